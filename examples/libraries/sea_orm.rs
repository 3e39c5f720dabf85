//! Publishes in a transaction of SeaORM, and writes an invoice exactly once in another.
//!
//! `DATABASE_URL=postgres://… cargo run --features libraries --example sea-orm`

use anyhow::Result;
use eventbus::{consumer, event};
use sea_orm::sea_query::Query;
use sea_orm::{ConnectionTrait, Database, DatabaseTransaction, TransactionTrait};
use serde::{Deserialize, Serialize};

#[event(name = "sea-orm.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

const TABLES: &str = "create table if not exists orders (id bigint);
    create table if not exists invoices (id bigint)";

#[consumer]
async fn invoice(order: &OrderPlaced, tx: &DatabaseTransaction) -> Result<()> {
    tx.execute(Query::insert().into_table("invoices").columns(["id"]).values([order.id.into()])?)
        .await?;
    println!("order {} has its invoice", order.id);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let database = Database::connect(&url).await?;
    database.execute_unprepared(TABLES).await?;
    let broker = eventbus::builder().connections(database.clone()).run(&url).await?;

    let mut tx = database.begin().await?;
    tx.execute_unprepared("insert into orders values (7)").await?;
    broker.publish_in(&mut tx, OrderPlaced { id: 7 }).await?;
    tx.commit().await?;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
