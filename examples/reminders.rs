//! Schedules reminders for unpaid invoices: a delay, an idempotency key and a cancellation.
//!
//! `cargo run --example reminders`

use std::time::Duration;

use anyhow::Result;
use eventbus::{Broker, EventId, State, consumer, event};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

#[event(name = "invoice.fell-due.v1")]
#[derive(Serialize, Deserialize)]
struct InvoiceFellDue {
    invoice: u32,
}

#[consumer]
async fn remind(event: &InvoiceFellDue, outgoing: State<UnboundedSender<String>>) -> Result<()> {
    Ok(outgoing.send(format!("Please pay invoice {}.", event.invoice))?)
}

async fn schedule(broker: &Broker, invoice: u32) -> Result<EventId> {
    let id = broker
        .publish(InvoiceFellDue { invoice })
        .delay(Duration::from_secs(2))
        .idempotency_key(invoice.to_string())
        .await?;
    println!("The reminder of invoice {invoice} is event {id}");
    Ok(id)
}

#[tokio::main]
async fn main() -> Result<()> {
    let (outgoing, mut reminders) = unbounded_channel::<String>();
    let broker = eventbus::builder().state(outgoing).run(eventbus::Memory).await?;

    let first = schedule(&broker, 1).await?;
    schedule(&broker, 2).await?;
    println!("A client repeats its request, and gets the same event:");
    schedule(&broker, 2).await?;
    println!("Invoice 1 is paid in time. Reminder cancelled: {}", broker.cancel(&first).await?);

    // `settled` does not wait for events that are not yet due.
    println!("Two seconds later: {}", reminders.recv().await.unwrap_or_default());
    broker.settled().await?;
    println!("Further reminders: {}", reminders.len());
    Ok(broker.stop().await?)
}
