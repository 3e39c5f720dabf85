//! A small shop: an order is charged, and the payment brings a reminder a day later.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use eventbus::testing::{self, TestBroker};
use eventbus::{Broker, Builder, Memory, Registration, State, consumer, event};
pub use eventbus_tests::support::assert_mentions;
use futures_util::FutureExt as _;
use serde::{Deserialize, Serialize};

pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[event(name = "order.placed.v1", key = customer)]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub order: u32,
    pub customer: u32,
}

pub fn placed(order: u32) -> Placed {
    Placed { order, customer: order % 3 }
}

/// It is neither `Debug`, `PartialEq` nor `Clone`, which the kit must not need.
#[event(name = "order.paid.v1")]
#[derive(Serialize, Deserialize)]
pub struct Paid {
    pub order: u32,
}

#[event(name = "reminder.due.v1")]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ReminderDue {
    pub order: u32,
}

/// Declines so many more charges.
#[derive(Clone, Default)]
pub struct Bank(Arc<AtomicU32>);

impl Bank {
    pub fn declining(times: u32) -> Self {
        Self(Arc::new(times.into()))
    }
}

#[consumer(id = "charge")]
async fn charge(placed: &Placed, bank: State<Bank>, broker: Broker) -> anyhow::Result<()> {
    let declined = bank.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
    anyhow::ensure!(!declined, "card declined");
    broker.publish(Paid { order: placed.order }).await?;
    Ok(())
}

#[consumer(id = "remind", unordered)]
async fn remind(paid: &Paid, broker: Broker) -> anyhow::Result<()> {
    broker.publish(ReminderDue { order: paid.order }).delay(DAY).await?;
    Ok(())
}

pub fn shop(bank: Bank) -> Builder {
    eventbus::builder().only(["charge", "remind"]).state(bank)
}

pub fn alone(consumer: Registration) -> Builder {
    eventbus::builder().only([""; 0]).subscribe(consumer)
}

#[derive(Clone, Copy)]
pub enum Engine {
    Memory,
    Sqlite,
    #[cfg(feature = "postgres")]
    Postgres,
}

impl Engine {
    pub async fn start(self, builder: Builder) -> TestBroker {
        match self {
            Self::Memory => builder.test(Memory).await.unwrap(),
            Self::Sqlite => builder.test(testing::sqlite().await.unwrap()).await.unwrap(),
            #[cfg(feature = "postgres")]
            Self::Postgres => builder.test(server_url()).await.unwrap(),
        }
    }
}

#[cfg(feature = "postgres")]
pub fn server_url() -> String {
    eventbus_tests::support::server_variable("EVENTBUS_TEST_POSTGRES")
}

pub fn failure_of<T>(check: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(check)).err().expect("the check should fail");
    text_of(panic)
}

pub async fn failure_in(test: impl Future<Output = ()>) -> String {
    text_of(AssertUnwindSafe(test).catch_unwind().await.expect_err("the test should fail"))
}

fn text_of(panic: Box<dyn std::any::Any + Send>) -> String {
    panic.downcast().map_or_else(|other| other.downcast::<&str>().unwrap().to_string(), |it| *it)
}
