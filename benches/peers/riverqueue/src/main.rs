//! River's Rust client, with the settings that `peers/go/river.go` explains.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use bench_harness::{Contestant, Event, INSERT_EFFECT, INSERT_ORDER, Order, Scenario, Tally, Work};
use riverqueue::migrate::PostgresMigrator;
use riverqueue::{
    BoxError, Client, FETCH_COOLDOWN_MIN, InsertOpts, Job, JobArgs, QueueConfig, WorkContext,
    WorkOutcome, Workers,
};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

/// The tally, and the pool if handlers write.
static RUN: OnceLock<(Arc<Tally>, Option<PgPool>)> = OnceLock::new();

#[derive(Clone, Debug, Deserialize, JobArgs, Serialize)]
#[river(kind = "delivery")]
struct Delivery {
    consumer: usize,
    event: Event,
}

async fn work(context: WorkContext, job: Job<Delivery>) -> Result<WorkOutcome, BoxError> {
    let (tally, pool) = RUN.get().expect("set before the client starts");
    let Delivery { consumer, event } = &job.args;
    tally.record(*consumer, event);
    if let Some(pool) = pool {
        let mut tx = pool.begin().await?;
        sqlx::query(INSERT_EFFECT).bind(event.id).bind(event.cents).execute(&mut *tx).await?;
        context.job_complete_tx(&mut tx).await?;
        tx.commit().await?;
    }
    Ok(WorkOutcome::Complete)
}

struct River {
    scenario: Scenario,
    pool: PgPool,
    client: Client,
    queues: u32,
}

impl River {
    fn jobs(&self, event: Event) -> impl Iterator<Item = (Delivery, InsertOpts)> {
        let options =
            InsertOpts::default().with_queue(format!("queue_{}", event.customer % self.queues));
        (0..self.scenario.consumers)
            .map(move |consumer| (Delivery { consumer, event: event.clone() }, options.clone()))
    }
}

impl Contestant for River {
    async fn install(scenario: &Scenario) -> Result<()> {
        PostgresMigrator::new(PgPool::connect(&scenario.url).await?).migrate_up().await?;
        Ok(())
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let options = PgPoolOptions::new().max_connections(scenario.pool_size());
        let pool = options.test_before_acquire(false).connect(&scenario.url).await?;
        let (queues, each, cooldown) = match scenario.order {
            Order::Fifo => (1, 1, FETCH_COOLDOWN_MIN),
            Order::Keyed => (16, 1, FETCH_COOLDOWN_MIN),
            _ if scenario.work == Work::Latency => (1, 2000, FETCH_COOLDOWN_MIN),
            _ => (1, 2000, Duration::from_millis(2)),
        };
        let mut workers = Workers::new();
        workers.add_fn(work)?;
        let queue = QueueConfig::new(each).with_fetch_poll_interval(Duration::from_millis(20));
        let client = Client::builder(pool.clone()).workers(workers).fetch_cooldown(cooldown);
        let client =
            (0..queues).fold(client, |it, n| it.queue(format!("queue_{n}"), queue.clone()));
        Ok(Self { scenario: scenario.clone(), pool, client: client.build()?, queues })
    }

    async fn publish(&self, event: Event) -> Result<()> {
        let mut tx = self.pool.begin().await?;
        sqlx::query(INSERT_ORDER).bind(event.id).bind(event.cents).execute(&mut *tx).await?;
        self.client.insert_many(Vec::from_iter(self.jobs(event))).tx(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    async fn fill(&self, events: Vec<Event>) -> Result<()> {
        self.client.insert_many(events.into_iter().flat_map(|event| self.jobs(event))).await?;
        Ok(())
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        RUN.get_or_init(|| (tally, self.scenario.transactional.then(|| self.pool.clone())));
        self.client.start()?.detach();
        Ok(())
    }

    async fn settled(&self) -> Result<bool> {
        let done = "SELECT min(state) = 'completed' AND max(state) = 'completed' FROM river_job";
        Ok(sqlx::query_scalar(done).fetch_one(&self.pool).await?)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    bench_harness::run::<River>().await
}
