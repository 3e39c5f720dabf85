//! Books each payment exactly once, and in its account's order, although a handler fails after it
//! has written.
//!
//! `cargo run --example ledger`

use anyhow::{Result, bail};
use eventbus::{Metadata, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{SqliteConnection, SqlitePool};

#[event(name = "payment.received.v1", key = account)]
#[derive(Serialize, Deserialize)]
struct PaymentReceived {
    account: String,
    cents: i64,
}

/// `keyed` keeps each account in order. The connection's writes commit with the acknowledgement.
#[consumer(keyed, retry_delay = "100ms", on_exhausted = hold)]
async fn book(
    payment: &PaymentReceived,
    connection: &mut SqliteConnection,
    metadata: &Metadata,
) -> Result<()> {
    sqlx::query("insert into entry (account, cents) values (?, ?)")
        .bind(&payment.account)
        .bind(payment.cents)
        .execute(connection)
        .await?;
    if payment.cents == 200 && metadata.attempt() == 1 {
        println!(
            "Booking 200 for {} fails after its insert; only that account waits.",
            payment.account
        );
        bail!("the fraud check timed out");
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = SqliteConnectOptions::new().filename(folder.path().join("ledger.db"));
    let pool = SqlitePool::connect_with(file.create_if_missing(true)).await?;
    sqlx::query("create table entry (id integer primary key, account text, cents integer)")
        .execute(&pool)
        .await?;
    let broker = eventbus::run(pool.clone()).await?;

    let payments = [("rent", 100), ("rent", 200), ("rent", 300), ("savings", 10), ("savings", 20)];
    broker
        .publish_all(
            payments.map(|(account, cents)| PaymentReceived { account: account.into(), cents }),
        )
        .await?;
    broker.settled().await?;

    let entries =
        sqlx::query_as::<_, (String, i64)>("select account, cents from entry order by id");
    for (account, cents) in entries.fetch_all(&pool).await? {
        println!("{account:<8} {cents:>4}");
    }
    Ok(broker.stop().await?)
}
