//! A saga takes three orders through success, a timeout, and a timeout with a refund.
//!
//! `cargo run --example fulfilment`

use std::time::Duration;

use anyhow::Result;
use eventbus::{Saga, State, consumer, event, saga};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[event(name = "order.placed.v1", key = id)]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: u32,
}

#[event(name = "payment.received.v1")]
#[derive(Serialize, Deserialize)]
struct PaymentReceived {
    order: u32,
    cents: u64,
}

#[event(name = "stock.reserved.v1")]
#[derive(Serialize, Deserialize)]
struct StockReserved {
    order: u32,
}

#[event(name = "order.concluded.v1", key = id)]
#[derive(Serialize, Deserialize)]
struct OrderConcluded {
    id: u32,
    result: Conclusion,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Conclusion {
    Confirmed,
    Cancelled,
    Refunded { cents: u64 },
}

#[derive(Serialize, Deserialize)]
struct Fulfilment {
    id: u32,
    paid: Option<u64>,
    reserved: bool,
}

#[saga(id = "orders.fulfilment")]
impl Fulfilment {
    #[start]
    fn placed(order: &OrderPlaced, saga: &mut Saga) -> Self {
        saga.set_timer("deadline", Duration::from_secs(2));
        Self { id: order.id, paid: None, reserved: false }
    }

    #[on(key = order)]
    fn paid(&mut self, payment: &PaymentReceived, saga: &mut Saga) {
        self.paid = Some(payment.cents);
        self.confirm_if_ready(saga);
    }

    #[on(key = order)]
    fn reserved(&mut self, _: &StockReserved, saga: &mut Saga) {
        self.reserved = true;
        self.confirm_if_ready(saga);
    }

    #[timer]
    fn deadline(&mut self, saga: &mut Saga) {
        let refund = self.paid.map(|cents| Conclusion::Refunded { cents });
        self.conclude(refund.unwrap_or(Conclusion::Cancelled), saga);
    }

    #[late(key = order)]
    fn paid_too_late(&self, payment: &PaymentReceived, saga: &mut Saga) {
        self.conclude(Conclusion::Refunded { cents: payment.cents }, saga);
    }

    fn confirm_if_ready(&self, saga: &mut Saga) {
        if self.paid.is_some() && self.reserved {
            self.conclude(Conclusion::Confirmed, saga);
        }
    }

    fn conclude(&self, result: Conclusion, saga: &mut Saga) {
        saga.publish(OrderConcluded { id: self.id, result });
        saga.complete();
    }
}

/// Steps do no I/O, so an ordinary consumer tells the customer.
#[consumer]
async fn notify(order: &OrderConcluded, outgoing: State<UnboundedSender<String>>) -> Result<()> {
    Ok(outgoing.send(format!("Order {}: {:?}", order.id, order.result))?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (outgoing, mut messages) = unbounded_channel::<String>();
    let broker = eventbus::builder().state(outgoing).run(eventbus::Memory).await?;

    println!("Order 1 is paid and in stock, 2 is never paid, and 3 is paid but sold out.");
    broker.publish_all((1..=3).map(|id| OrderPlaced { id })).await?;
    broker.publish_all([1, 3].map(|order| PaymentReceived { order, cents: 2_500 })).await?;
    broker.publish_all([1, 2].map(|order| StockReserved { order })).await?;
    for _ in 1..=3 {
        println!("{}", messages.recv().await.unwrap_or_default());
    }
    Ok(broker.stop().await?)
}
