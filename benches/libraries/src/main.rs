//! Publishing through each database library, and as its floor, a bare insert through the same one.

use std::sync::Arc;

use anyhow::{Result, bail};
use bench_harness::{Contestant, Event, INSERT_ORDER, Scenario, Tally};
use diesel::r2d2::{self, ConnectionManager};
use diesel::{ExpressionMethods as _, PgConnection, insert_into};
use diesel_async::AsyncPgConnection;
use diesel_async::pooled_connection::deadpool;
use diesel_async::pooled_connection::{
    AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod,
};
use eventbus::{Broker, event};
use sea_orm::{ConnectionTrait as _, DbBackend, Statement, TransactionTrait as _};
use serde::{Deserialize, Serialize};
use tokio_postgres::NoTls;
use tokio_postgres::types::Type;

const INSERT: &str = "INSERT INTO events (payload) VALUES ($1)";

diesel::table! { orders { id -> BigInt, cents -> BigInt } }
diesel::table! { events { id -> BigInt, payload -> Text } }

#[event(name = "order.placed.v1", key = customer)]
#[derive(Serialize, Deserialize)]
struct Placed {
    customer: u32,
    id: i64,
    sku: String,
    cents: i64,
    note: String,
}

enum Pool {
    /// It prepares nothing.
    TokioPostgres(deadpool_postgres::Pool),
    Deadpool(deadpool_postgres::Pool),
    Diesel(r2d2::Pool<ConnectionManager<PgConnection>>),
    DieselAsync(deadpool::Pool<AsyncPgConnection>),
    SeaOrm(sea_orm::DatabaseConnection),
}

struct Writer {
    url: String,
    pool: Pool,
    /// The floor has none.
    broker: Option<Broker>,
}

impl Contestant for Writer {
    async fn install(scenario: &Scenario) -> Result<()> {
        let client = connect(&scenario.url).await?;
        Ok(client
            .batch_execute("CREATE TABLE events (id bigserial PRIMARY KEY, payload text)")
            .await?)
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let (url, size) = (&scenario.url, scenario.pool_size());
        let clients = || {
            let manager = deadpool_postgres::Manager::new(url.parse()?, NoTls);
            anyhow::Ok(deadpool_postgres::Pool::builder(manager).max_size(size as usize).build()?)
        };
        let pool = match &*scenario.library {
            "tokio-postgres" => Pool::TokioPostgres(clients()?),
            "deadpool-postgres" => Pool::Deadpool(clients()?),
            "diesel" => {
                let pool = r2d2::Pool::builder().max_size(size).test_on_check_out(false);
                Pool::Diesel(pool.build(ConnectionManager::new(url))?)
            }
            "diesel-async" => {
                let mut config = ManagerConfig::default();
                config.recycling_method = RecyclingMethod::Fast;
                let manager = AsyncDieselConnectionManager::new_with_config(url, config);
                Pool::DieselAsync(deadpool::Pool::builder(manager).max_size(size as usize).build()?)
            }
            "sea-orm" => {
                let mut options = sea_orm::ConnectOptions::new(url);
                options.max_connections(size).test_before_acquire(false).sqlx_logging(false);
                Pool::SeaOrm(sea_orm::Database::connect(options).await?)
            }
            other => bail!("no library is called {other}"),
        };
        let broker = match &*scenario.contestant {
            "floor" => None,
            _ => Some(eventbus::builder().publish_only().run(url).await?),
        };
        Ok(Self { url: url.clone(), pool, broker })
    }

    async fn publish(&self, Event { id, customer, sku, cents, note }: Event) -> Result<()> {
        let placed = Placed { customer, id, sku, cents, note };
        macro_rules! publish_or {
            ($tx:expr, |$json:ident| $insert:expr) => {
                match &self.broker {
                    Some(broker) => drop(broker.publish_in($tx, placed).await?),
                    None => {
                        let $json = serde_json::to_string(&placed)?;
                        $insert.await?;
                    }
                }
            };
        }
        let order = insert_into(orders::table).values((orders::id.eq(id), orders::cents.eq(cents)));
        let bare = |json: String| insert_into(events::table).values(events::payload.eq(json));
        match &self.pool {
            Pool::TokioPostgres(pool) => {
                let mut client = pool.get().await?;
                let mut tx = tokio_postgres::Client::transaction(&mut client).await?;
                tx.query_typed(INSERT_ORDER, &[(&id, Type::INT8), (&cents, Type::INT8)]).await?;
                publish_or!(&mut tx, |json| tx.query_typed(INSERT, &[(&json, Type::TEXT)]));
                Ok(tx.commit().await?)
            }
            Pool::Deadpool(pool) => {
                let mut client = pool.get().await?;
                let mut tx = client.transaction().await?;
                tx.execute(&tx.prepare_cached(INSERT_ORDER).await?, &[&id, &cents]).await?;
                publish_or!(&mut tx, |json| tx
                    .execute(&tx.prepare_cached(INSERT).await?, &[&json]));
                Ok(tx.commit().await?)
            }
            Pool::Diesel(pool) => {
                use diesel::{Connection as _, RunQueryDsl as _};
                let (pool, broker) = (pool.clone(), self.broker.clone());
                let place = move |tx: &mut PgConnection| {
                    order.execute(tx)?;
                    match broker {
                        Some(broker) => drop(broker.publish(placed).blocking_in(tx)?),
                        None => drop(bare(serde_json::to_string(&placed)?).execute(tx)?),
                    }
                    anyhow::Ok(())
                };
                tokio::task::spawn_blocking(move || {
                    PgConnection::transaction(&mut *pool.get()?, place)
                })
                .await?
            }
            Pool::DieselAsync(pool) => {
                use diesel_async::{
                    AnsiTransactionManager as Manager, RunQueryDsl as _, TransactionManager as _,
                };
                let tx = &mut *pool.get().await?;
                Manager::begin_transaction(tx).await?;
                order.execute(tx).await?;
                publish_or!(tx, |json| bare(json).execute(tx));
                Ok(Manager::commit_transaction(tx).await?)
            }
            Pool::SeaOrm(pool) => {
                let statement = |sql, values: Vec<_>| {
                    Statement::from_sql_and_values(DbBackend::Postgres, sql, values)
                };
                let mut tx = pool.begin().await?;
                tx.execute_raw(statement(INSERT_ORDER, vec![id.into(), cents.into()])).await?;
                publish_or!(&mut tx, |json| tx.execute_raw(statement(INSERT, vec![json.into()])));
                Ok(tx.commit().await?)
            }
        }
    }

    async fn fill(&self, _: Vec<Event>) -> Result<()> {
        bail!("this program plays only `publish`")
    }

    /// No node relays, so the events are still in the outbox.
    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        let table = if self.broker.is_some() { "eventbus.outbox" } else { "events" };
        for row in
            connect(&self.url).await?.query(&format!("SELECT payload FROM {table}"), &[]).await?
        {
            tally.record(0, &serde_json::from_str(row.get(0))?);
        }
        Ok(())
    }

    async fn settled(&self) -> Result<bool> {
        Ok(true)
    }
}

async fn connect(url: &str) -> Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[tokio::main]
async fn main() -> Result<()> {
    bench_harness::run::<Writer>().await
}
