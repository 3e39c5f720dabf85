//! A service for many tenants. One layer sets row security for every handler, and a header carries
//! the acting user from an order to its invoice and on to the audit trail.
//!
//! `DATABASE_URL=postgres://… cargo run --example tenants`, as a role that is no superuser.

#[cfg(all(test, feature = "postgres"))]
mod tests;

use anyhow::{Context as _, Result};
use eventbus::{Attempt, Broker, Builder, Failure, FromAttempt, Layer, Next, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};

#[event(name = "order.placed.v1", key = number)]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    number: i64,
    cents: i64,
}

#[event(name = "invoice.issued.v1")]
#[derive(Serialize, Deserialize)]
struct InvoiceIssued {
    order_number: i64,
}

/// The setting lasts until the end of the transaction.
async fn act_for(tenant: &str, connection: &mut PgConnection) -> sqlx::Result<()> {
    let set = sqlx::query("select set_config('app.tenant', $1, true)").bind(tenant);
    set.execute(connection).await.map(drop)
}

struct RowSecurity;

impl Layer for RowSecurity {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let tenant = attempt.events()[0].tenant().ok_or_else(|| Failure::permanent("no tenant"))?;
        if let Some(connection) = attempt.connection::<PgConnection>() {
            act_for(tenant, connection).await?;
        }
        next.run(attempt).await
    }
}

/// The user who set the cascade off.
struct Actor<'a>(&'a str);

impl<'a> FromAttempt<'a> for Actor<'a> {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        Ok(Self(attempt.events()[0].header("actor").unwrap_or("system")))
    }
}

/// Neither handler names a tenant.
#[consumer(id = "billing.invoice", keyed)]
async fn invoice(order: &OrderPlaced, connection: &mut PgConnection, broker: Broker) -> Result<()> {
    let insert = sqlx::query("insert into invoice (order_number, cents) values ($1, $2)");
    insert.bind(order.number).bind(order.cents).execute(connection).await?;
    broker.publish(InvoiceIssued { order_number: order.number }).await?;
    Ok(())
}

#[consumer(id = "audit.invoices")]
async fn audit(
    issued: &InvoiceIssued,
    actor: Actor<'_>,
    connection: &mut PgConnection,
) -> Result<()> {
    let insert = "insert into audit (actor, action)
                  select $1, format('invoiced order %s for %s cents', $2, sum(cents))
                  from invoice where order_number = $2";
    sqlx::query(insert).bind(actor.0).bind(issued.order_number).execute(connection).await?;
    Ok(())
}

fn service() -> Builder {
    eventbus::builder().layer(RowSecurity).inherit_headers(["actor"]).on_publish(|envelope| {
        envelope.tenant().map(drop).ok_or_else(|| "every event needs a tenant".into())
    })
}

async fn create_tables(pool: &PgPool) -> sqlx::Result<()> {
    sqlx::raw_sql(include_str!("schema.sql")).execute(pool).await.map(drop)
}

/// Both tenants have an order with the number 1.
async fn place_orders(broker: &Broker) -> Result<()> {
    for (tenant, actor, cents) in [("acme", "ann", 500), ("globex", "gil", 70)] {
        let order = OrderPlaced { number: 1, cents };
        broker.publish(order).tenant(tenant).header("actor", actor).await?;
    }
    Ok(())
}

async fn audit_trail(pool: &PgPool, tenant: &str) -> sqlx::Result<Vec<String>> {
    let mut transaction = pool.begin().await?;
    act_for(tenant, &mut transaction).await?;
    sqlx::query_scalar("select actor || ' ' || action from audit")
        .fetch_all(&mut *transaction)
        .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let pool = PgPool::connect(&std::env::var("DATABASE_URL").context("set DATABASE_URL")?).await?;
    create_tables(&pool).await?;
    let broker = service().run(&pool).await?;
    place_orders(&broker).await?;
    broker.settled().await?;
    for tenant in ["acme", "globex"] {
        println!("{tenant}: {:?}", audit_trail(&pool, tenant).await?);
    }
    Ok(broker.stop().await?)
}
