//! A plain table of JSON text: one insert per event, and pages read back by primary key.

use std::sync::Arc;

use anyhow::Result;
use bench_harness::{Contestant, Event, INSERT_ORDER, Scenario, Tally};
use sqlx::pool::PoolOptions;
use sqlx::{Pool, Postgres, QueryBuilder, Row, Sqlite};

const INSERT: &str = "INSERT INTO events (payload) VALUES ($1)";
const PAGE: &str = "SELECT id, payload FROM events WHERE id > $1 ORDER BY id LIMIT 1000";

// A macro, because the bounds that make sqlx generic over a database are longer than this code, and
// its `Any` driver would add a cost that a floor must not have.
macro_rules! table {
    ($name:ident, $database:ty, $create:literal) => {
        pub struct $name(Pool<$database>);

        impl Contestant for $name {
            async fn install(scenario: &Scenario) -> Result<()> {
                let Self(pool) = Self::open(scenario).await?;
                sqlx::query($create).execute(&pool).await?;
                Ok(())
            }

            async fn open(scenario: &Scenario) -> Result<Self> {
                let options = PoolOptions::new().max_connections(scenario.pool_size());
                Ok(Self(options.test_before_acquire(false).connect(&scenario.url).await?))
            }

            async fn publish(&self, event: Event) -> Result<()> {
                let mut tx = self.0.begin().await?;
                let order = sqlx::query(INSERT_ORDER).bind(event.id).bind(event.cents);
                order.execute(&mut *tx).await?;
                sqlx::query(INSERT).bind(serde_json::to_string(&event)?).execute(&mut *tx).await?;
                Ok(tx.commit().await?)
            }

            async fn fill(&self, events: Vec<Event>) -> Result<()> {
                let payloads: Vec<String> =
                    events.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
                let mut insert = QueryBuilder::<$database>::new("INSERT INTO events (payload) ");
                insert.push_values(payloads, |mut row, payload| {
                    row.push_bind(payload);
                });
                insert.build().execute(&self.0).await?;
                Ok(())
            }

            /// Stops at the end of the table: a cursor on a serial ID is only right once writers are done.
            async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
                let mut connection = self.0.acquire().await?;
                let mut cursor = 0_i64;
                loop {
                    let rows = sqlx::query(PAGE).bind(cursor).fetch_all(&mut *connection).await?;
                    let Some(last) = rows.last() else { return Ok(()) };
                    cursor = last.try_get(0)?;
                    for row in &rows {
                        tally.record(0, &serde_json::from_str(row.try_get(1)?)?);
                    }
                }
            }

            /// A floor saves no cursor.
            async fn settled(&self) -> Result<bool> {
                Ok(true)
            }
        }
    };
}

table!(PostgresTable, Postgres, "CREATE TABLE events (id bigserial PRIMARY KEY, payload text)");
table!(SqliteTable, Sqlite, "CREATE TABLE events (id INTEGER PRIMARY KEY, payload TEXT)");
