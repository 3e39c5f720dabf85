//! Publishes in a transaction of tokio-postgres, and writes an invoice exactly once in another.
//!
//! `DATABASE_URL=postgres://… cargo run --features libraries --example tokio-postgres`

use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use eventbus::{consumer, event};
use serde::{Deserialize, Serialize};
use tokio_postgres::{NoTls, Transaction};

#[event(name = "tokio-postgres.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

const TABLES: &str = "create table if not exists orders (id bigint);
    create table if not exists invoices (id bigint)";

#[consumer]
async fn invoice(order: &OrderPlaced, tx: &Transaction<'_>) -> Result<()> {
    tx.execute("insert into invoices values ($1)", &[&order.id]).await?;
    println!("order {} has its invoice", order.id);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let pool = Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(8).build()?;
    let mut client = pool.get().await?;
    client.batch_execute(TABLES).await?;
    let broker = eventbus::builder().connections(pool).run(&url).await?;

    let mut tx = client.transaction().await?;
    tx.execute("insert into orders values (7)", &[]).await?;
    broker.publish_in(&mut tx, OrderPlaced { id: 7 }).await?;
    tx.commit().await?;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
