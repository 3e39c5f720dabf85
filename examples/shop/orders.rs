//! The business: paying for an order, and what follows from it.

use eventbus::{Broker, Metadata, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

#[event(name = "order.paid.v1", key = order_id)]
#[derive(Serialize, Deserialize)]
struct OrderPaid {
    order_id: i64,
    cents: i64,
}

/// Says whether there was an unpaid order with this ID.
pub async fn pay(pool: &PgPool, broker: &Broker, order_id: i64) -> anyhow::Result<bool> {
    let mut tx = pool.begin().await?;
    let update = "update shop_order set paid = true where id = $1 and not paid returning cents";
    let cents = sqlx::query_scalar(update).bind(order_id).fetch_optional(&mut *tx).await?;
    let Some(cents) = cents else { return Ok(false) };
    broker.publish_in(&mut tx, OrderPaid { order_id, cents }).await?;
    tx.commit().await?;
    Ok(true)
}

/// The invoice commits together with the acknowledgement, so there is exactly one.
#[consumer(keyed, workers = 4)]
async fn write_invoice(paid: &OrderPaid, tx: &mut PgConnection) -> sqlx::Result<()> {
    let insert = sqlx::query("insert into shop_invoice (order_id, cents) values ($1, $2)");
    insert.bind(paid.order_id).bind(paid.cents).execute(tx).await?;
    Ok(())
}

/// An effect outside the database can repeat after a crash. The event's ID stays the same, so it is
/// the idempotency key to give a mail service.
#[consumer(unordered)]
async fn send_receipt(paid: &OrderPaid, metadata: &Metadata) {
    println!("receipt for order {}, with idempotency key {}", paid.order_id, metadata.id());
}
