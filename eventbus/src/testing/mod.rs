//! A kit for testing handlers on the real runtime, with virtual time. The manual is
//! `docs/testing.md`.
//!
//! [`Builder::test`](crate::Builder::test) starts a [`TestBroker`], and [`hostile`] repeats a test
//! with the duplicates, reorderings and interruptions that production will bring.
//!
//! ```
//! use eventbus::{Memory, consumer, event};
//!
//! #[event(name = "invoice.sent.v1")]
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct InvoiceSent { number: u32 }
//!
//! #[consumer(id = "archive")]
//! async fn archive(_: &InvoiceSent) -> Result<(), &'static str> {
//!     Err("the archive is full")
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
//! let broker = eventbus::builder().only(["archive"]).test(Memory).await?;
//! broker.publish(InvoiceSent { number: 7 }).await?;
//! broker.settle().await;
//!
//! let parked = broker.parked::<InvoiceSent>("archive").assert_one();
//! assert_eq!((parked.number, parked.attempts()), (7, 5));
//! # Ok(()) }
//! ```

mod broker;
#[cfg(sql)]
mod database;
mod events;
mod fault_injector;
mod journal;
mod kit;
#[cfg(feature = "postgres")]
mod postgres;
mod rounds;
#[cfg(feature = "sqlite")]
mod sqlite;
mod steering;
mod story;
mod waiting;

pub use self::broker::TestBroker;
#[cfg(sql)]
pub use self::database::TestDatabase;
pub use self::events::{Events, Seen};
#[cfg(feature = "postgres")]
pub use self::postgres::postgres;
pub use self::rounds::hostile;
#[cfg(feature = "sqlite")]
pub use self::sqlite::sqlite;

/// A database works outside the runtime. A paused runtime takes that for idleness, and fires every
/// timeout at once.
#[cfg(sql)]
fn check_that_time_runs() -> crate::error::Result<()> {
    let before = tokio::time::Instant::now();
    std::thread::sleep(std::time::Duration::from_micros(100));
    if before.elapsed().is_zero() {
        return Err(crate::Error::setup(
            "a database cannot be used while tokio's clock is paused; remove `start_paused`, since \
             retries and delays are virtual without it",
        ));
    }
    Ok(())
}
