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
#[cfg(feature = "sqlite")]
mod database;
mod events;
mod journal;
mod kit;
mod rounds;
mod saboteur;
mod story;
mod waiting;

pub use self::broker::TestBroker;
#[cfg(feature = "sqlite")]
pub use self::database::sqlite;
pub use self::events::{Events, Seen};
pub use self::rounds::hostile;
