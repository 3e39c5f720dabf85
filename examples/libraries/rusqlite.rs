//! Publishes in a transaction of rusqlite.
//!
//! `cargo run --features libraries --example rusqlite`

#[path = "adapters/rusqlite.rs"]
mod adapter;

use anyhow::Result;
use eventbus::{consumer, event};
use rusqlite::{Connection, TransactionBehavior};
use serde::{Deserialize, Serialize};

#[event(name = "rusqlite.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

#[consumer]
async fn confirm(order: &OrderPlaced) {
    println!("order {} is confirmed", order.id);
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("shop.db");
    let broker = eventbus::run(format!("sqlite://{}", file.display())).await?;

    tokio::task::block_in_place(|| {
        let mut connection = Connection::open(&file)?;
        let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.execute_batch("create table orders (id integer); insert into orders values (7)")?;
        broker.publish(OrderPlaced { id: 7 }).blocking_in(&mut adapter::Tx(&tx))?;
        anyhow::Ok(tx.commit()?)
    })?;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
