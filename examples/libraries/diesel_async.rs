//! Publishes in a transaction of diesel-async, and writes an invoice exactly once in another.
//!
//! `DATABASE_URL=postgres://… cargo run --features libraries --example diesel-async`

use anyhow::Result;
use diesel::{ExpressionMethods, insert_into};
use diesel_async::pooled_connection::AsyncDieselConnectionManager;
use diesel_async::pooled_connection::deadpool::Pool;
use diesel_async::{AsyncConnection, AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use eventbus::{consumer, event};
use serde::{Deserialize, Serialize};

#[event(name = "diesel-async.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

const TABLES: &str = "create table if not exists orders (id bigint);
    create table if not exists invoices (id bigint)";

diesel::table! { orders { id -> BigInt } }
diesel::table! { invoices { id -> BigInt } }

#[consumer]
async fn invoice(order: &OrderPlaced, connection: &mut AsyncPgConnection) -> Result<()> {
    insert_into(invoices::table).values(invoices::id.eq(order.id)).execute(connection).await?;
    println!("order {} has its invoice", order.id);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let pool =
        Pool::builder(AsyncDieselConnectionManager::<AsyncPgConnection>::new(&url)).build()?;
    let mut connection = pool.get().await?;
    connection.batch_execute(TABLES).await?;
    let broker = eventbus::builder().connections(pool).run(&url).await?;

    let placing = connection.transaction(async |tx| {
        insert_into(orders::table).values(orders::id.eq(7)).execute(tx).await?;
        anyhow::Ok(broker.publish_in(tx, OrderPlaced { id: 7 }).await?)
    });
    placing.await?;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
