//! The application that the tests observe.

use std::time::Duration;

use eventbus::{Broker, Builder, Config, Delivery, Registration, RetryDelay, event};
use eventbus_tests::support::{Recorder, within};
use serde::{Deserialize, Serialize};

#[cfg(feature = "dashboard")]
use crate::stores::Store;

#[event(name = "order.placed.v1", key = number)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderPlaced {
    pub number: u64,
    pub note: String,
}

#[event(name = "order.billed.v1")]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OrderBilled {
    pub number: u64,
}

#[eventbus::schedule(cron = "0 0 29 2 *", id = "leap")]
fn leap(_: eventbus::Tick) -> OrderPlaced {
    order(29)
}

/// Runs the schedule `leap`, and a consumer that records its events.
pub async fn with_a_schedule(store: &Store, numbers: &Recorder<u64>) -> Broker {
    let broker = shop([recording("stock", numbers)]).only(["leap"]).run(store.url()).await.unwrap();
    let is_stored = async || !broker.admin().schedules().await.unwrap().is_empty();
    eventbus_tests::support::eventually("the schedule", is_stored).await;
    broker
}

#[derive(Serialize, Deserialize)]
struct Delivering {
    number: u64,
}

#[eventbus::saga(id = "delivering")]
impl Delivering {
    #[start]
    fn placed(order: &OrderPlaced, saga: &mut eventbus::Saga) -> Self {
        saga.set_timer("lost", Duration::from_secs(3600));
        Self { number: order.number }
    }

    #[timer]
    fn lost(&mut self) {}
}

pub fn order(number: u64) -> OrderPlaced {
    OrderPlaced { number, note: String::new() }
}

pub fn shop(consumers: impl IntoIterator<Item = Registration>) -> Builder {
    let nothing_linked = eventbus::builder().only([""; 0]);
    consumers.into_iter().fold(nothing_linked, Builder::subscribe)
}

pub fn two_attempts() -> Config {
    Config::fifo().attempts(2).retry_delay(RetryDelay::fixed(Duration::from_millis(1)))
}

/// Notes the number of each order.
pub fn recording(id: &str, numbers: &Recorder<u64>) -> Registration {
    let numbers = numbers.clone();
    Registration::new(id, Config::fifo(), move |order: Delivery<OrderPlaced>| {
        numbers.record(order.number);
        async {}
    })
}

/// Fails at each order that has a note, with the note as its error.
pub fn fussy(id: &str, config: Config) -> Registration {
    Registration::new(id, config, |order: Delivery<OrderPlaced>| async move {
        if order.note.is_empty() { Ok(()) } else { Err(order.note.clone()) }
    })
}

/// Publishes an `OrderBilled` for each order.
pub fn billing() -> Registration {
    Registration::new("billing", Config::fifo(), |order: Delivery<OrderPlaced>| async move {
        order.broker().publish(OrderBilled { number: order.number }).await.map(drop)
    })
}

pub async fn settle(broker: &Broker) {
    within("the broker to settle", broker.settled()).await.unwrap();
}

/// A running broker, whose consumer `stock` has parked an order for each of these errors.
#[cfg(feature = "dashboard")]
pub async fn with_dead_letters(store: &Store, errors: &[&str]) -> Broker {
    let stock = fussy("stock", Config::fifo().attempts(1));
    let broker = shop([stock]).run(store.url()).await.unwrap();
    let orders =
        (1..).zip(errors).map(|(number, note)| OrderPlaced { number, note: note.to_string() });
    broker.publish_all(orders).await.unwrap();
    settle(&broker).await;
    broker
}
