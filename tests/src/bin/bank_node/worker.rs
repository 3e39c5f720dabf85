//! Three consumers that note what they are given, and two that keep the ledger.

use anyhow::ensure;
use eventbus::{Broker, Metadata, State, consumer, event};
use eventbus_tests::bank::{Journal, Note, Observer, Serial};
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use crate::OrderPlaced;

#[event(name = "bank.payer-debited.v1", key = payee)]
#[derive(Serialize, Deserialize)]
struct PayerDebited {
    serial: Serial,
    payee: i32,
    cents: i64,
}

/// A few events fail their first attempt, so that faults meet retries too.
fn stumble(serial: Serial, metadata: &Metadata) -> anyhow::Result<()> {
    ensure!(serial % 499 != 7 || metadata.attempt() > 1, "this event always fails at first");
    Ok(())
}

#[consumer(fifo, attempts = 100, retry_delay = "5ms")]
async fn fifo(
    order: &OrderPlaced,
    metadata: &Metadata,
    journal: State<Journal>,
) -> anyhow::Result<()> {
    stumble(order.serial, metadata)
        .map(|()| journal.note(Note::Handled(Observer::Fifo, order.serial)))
}

#[consumer(keyed, attempts = 100, retry_delay = "5ms")]
async fn keyed(
    order: &OrderPlaced,
    metadata: &Metadata,
    journal: State<Journal>,
) -> anyhow::Result<()> {
    // It gives a later event of the same key the chance to overtake.
    tokio::task::yield_now().await;
    stumble(order.serial, metadata)
        .map(|()| journal.note(Note::Handled(Observer::Keyed, order.serial)))
}

#[consumer(unordered, attempts = 100, retry_delay = "5ms")]
async fn unordered(
    order: &OrderPlaced,
    metadata: &Metadata,
    journal: State<Journal>,
) -> anyhow::Result<()> {
    stumble(order.serial, metadata)
        .map(|()| journal.note(Note::Handled(Observer::Unordered, order.serial)))
}

fn is_transfer(order: &OrderPlaced) -> bool {
    order.cents != 0
}

#[consumer(keyed, workers = 3, filter = is_transfer, attempts = 100, retry_delay = "5ms")]
async fn debit(
    order: &OrderPlaced,
    metadata: &Metadata,
    broker: Broker,
    transaction: &mut PgConnection,
) -> anyhow::Result<()> {
    let &OrderPlaced { serial, account, payee, cents } = order;
    book(transaction, serial, account, -cents).await?;
    broker.publish(PayerDebited { serial, payee, cents }).await?;
    stumble(serial, metadata)
}

/// With one worker, its events share commits.
#[consumer(keyed, workers = 1, attempts = 100, retry_delay = "5ms")]
async fn credit(
    debited: &PayerDebited,
    metadata: &Metadata,
    transaction: &mut PgConnection,
) -> anyhow::Result<()> {
    book(transaction, debited.serial, debited.payee, debited.cents).await?;
    stumble(debited.serial, metadata)
}

/// Not idempotent, on purpose: a second booking would stand beside the first.
async fn book(
    transaction: &mut PgConnection,
    serial: Serial,
    account: i32,
    cents: i64,
) -> sqlx::Result<()> {
    let book = "with changed as (update balance set cents = cents + $3 where account = $2 returning account)
        insert into booking (serial, account, cents) select $1, account, $3 from changed";
    sqlx::query(book).bind(serial).bind(account).bind(cents).execute(transaction).await.map(drop)
}
