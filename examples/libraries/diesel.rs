//! Publishes in a transaction of Diesel, which blocks its thread.
//!
//! `DATABASE_URL=postgres://… cargo run --features libraries --example diesel`

use anyhow::Result;
use diesel::prelude::*;
use eventbus::{Broker, consumer, event};
use serde::{Deserialize, Serialize};

#[event(name = "diesel.order-placed.v1")]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    id: i64,
}

table! { orders { id -> BigInt } }

#[consumer]
async fn confirm(order: &OrderPlaced) {
    println!("order {} is confirmed", order.id);
}

fn place_order(url: &str, broker: &Broker) -> Result<()> {
    let mut connection = PgConnection::establish(url)?;
    diesel::sql_query("create table if not exists orders (id bigint)").execute(&mut connection)?;
    connection.transaction(|tx| {
        diesel::insert_into(orders::table).values(orders::id.eq(7)).execute(tx)?;
        broker.publish(OrderPlaced { id: 7 }).blocking_in(tx)?;
        Ok(())
    })
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL")?;
    let broker = eventbus::run(&url).await?;

    let publisher = broker.clone();
    tokio::task::spawn_blocking(move || place_order(&url, &publisher)).await??;

    broker.settled().await?;
    Ok(broker.stop().await?)
}
