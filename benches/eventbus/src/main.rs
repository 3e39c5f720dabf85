//! eventbus, on each of its engines.

mod consumers;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use bench_harness::{Contestant, Event, INSERT_ORDER, Scenario, Store, Tally};
use eventbus::{Broker, Builder, Kafka, Memory};
use sqlx::pool::PoolOptions;
use sqlx::{Database, PgPool, Pool, SqlitePool};
use tokio::sync::OnceCell;

use self::consumers::Placed;

enum Tables {
    None,
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

struct Eventbus {
    scenario: Scenario,
    tables: Tables,
    /// The node that consumes, if it was started first.
    publisher: OnceCell<Broker>,
    nodes: OnceLock<Vec<Broker>>,
}

async fn pool<D: Database>(scenario: &Scenario) -> sqlx::Result<Pool<D>> {
    let options = PoolOptions::new().max_connections(scenario.pool_size());
    options.test_before_acquire(false).connect(&scenario.url).await
}

impl Eventbus {
    async fn run(&self, builder: Builder) -> Result<Broker> {
        Ok(match &self.tables {
            Tables::None => builder.run(Memory).await?,
            Tables::Sqlite(pool) => builder.run(pool.clone()).await?,
            Tables::Postgres(pool) if self.scenario.store == Store::Kafka => {
                let Scenario { brokers, topic, .. } = &self.scenario;
                builder.run(Kafka::new(brokers, pool.clone()).topic("*", topic)).await?
            }
            Tables::Postgres(pool) => builder.run(pool.clone()).await?,
        })
    }

    async fn publisher(&self) -> Result<&Broker> {
        let start = || Box::pin(self.run(consumers::builder(&self.scenario, None)));
        self.publisher.get_or_try_init(start).await
    }
}

impl Contestant for Eventbus {
    async fn install(scenario: &Scenario) -> Result<()> {
        if scenario.store != Store::Memory {
            Self::open(scenario).await?.publisher().await?.stop().await?;
        }
        Ok(())
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let tables = match scenario.store {
            Store::Memory => Tables::None,
            Store::Sqlite => Tables::Sqlite(pool(scenario).await?),
            Store::Postgres | Store::Kafka => Tables::Postgres(pool(scenario).await?),
        };
        let (publisher, nodes) = Default::default();
        Ok(Self { scenario: scenario.clone(), tables, publisher, nodes })
    }

    async fn publish(&self, event: Event) -> Result<()> {
        let broker = self.publisher().await?;
        macro_rules! place_order {
            ($pool:ident) => {
                Box::pin(async {
                    let mut tx = $pool.begin().await?;
                    let order = sqlx::query(INSERT_ORDER).bind(event.id).bind(event.cents);
                    order.execute(&mut *tx).await?;
                    broker.publish_in(&mut tx, Placed::from(event)).await?;
                    anyhow::Ok(tx.commit().await?)
                })
            };
        }
        match &self.tables {
            Tables::None => Ok(broker.publish(Placed::from(event)).await.map(drop)?),
            Tables::Sqlite(pool) => place_order!(pool).await,
            Tables::Postgres(pool) => place_order!(pool).await,
        }
    }

    async fn fill(&self, events: Vec<Event>) -> Result<()> {
        self.publisher().await?.publish_all(events.into_iter().map(Placed::from)).await?;
        Ok(())
    }

    async fn relay(&self) -> Result<()> {
        let node = self.run(eventbus::builder().only([""; 0])).await?;
        node.settled().await?;
        Ok(node.stop().await?)
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        let mut nodes = Vec::new();
        for _ in 0..self.scenario.nodes {
            nodes.push(self.run(consumers::builder(&self.scenario, Some(tally.clone()))).await?);
        }
        let _ = self.publisher.set(nodes[0].clone());
        self.nodes.set(nodes).ok().context("already consuming")
    }

    async fn settled(&self) -> Result<bool> {
        for node in self.nodes.get().context("not consuming")? {
            node.settled().await?;
        }
        Ok(true)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    bench_harness::run::<Eventbus>().await
}
