//! Publishes in a transaction of sqlx 0.8, and writes an invoice exactly once in another.
//!
//! `DATABASE_URL=postgres://… cargo run --features libraries --example sqlx08`

#[path = "adapters/sqlx08.rs"]
mod adapter;

use adapter::{Pool, Tx};
use anyhow::Result;
use eventbus::{consumer, event};
use serde::{Deserialize, Serialize};
use sqlx08 as sqlx;

#[event(name = "sqlx08.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

const TABLES: &str = "create table if not exists orders (id bigint);
    create table if not exists invoices (id bigint)";

#[consumer]
async fn invoice(order: &OrderPlaced, tx: &mut Tx) -> Result<()> {
    sqlx::query("insert into invoices values ($1)").bind(order.id).execute(&mut *tx.0).await?;
    println!("order {} has its invoice", order.id);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let pool = sqlx::PgPool::connect(&url).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;
    let broker = eventbus::builder().connections(Pool(pool.clone())).run(&url).await?;

    let mut tx = Tx(pool.begin().await?);
    sqlx::query("insert into orders values (7)").execute(&mut *tx.0).await?;
    broker.publish_in(&mut tx, OrderPlaced { id: 7 }).await?;
    tx.0.commit().await?;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
