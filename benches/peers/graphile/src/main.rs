//! graphile_worker: one job per event and consumer, with named queues where order is asked for.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use bench_harness::{Contestant, Event, INSERT_ORDER, Order, Scenario, Tally};
use chrono::DateTime;
use graphile_worker::{
    IntoTaskHandlerResult, JobSpec, LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions,
    WorkerUtils,
};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

static TALLY: OnceLock<Arc<Tally>> = OnceLock::new();

#[derive(Clone, Deserialize, Serialize)]
struct Delivery {
    consumer: usize,
    event: Event,
}

impl TaskHandler for Delivery {
    const IDENTIFIER: &'static str = "delivery";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {
        TALLY.get().expect("set before the worker starts").record(self.consumer, &self.event);
    }
}

struct Graphile {
    scenario: Scenario,
    pool: PgPool,
    utils: WorkerUtils,
}

impl Graphile {
    fn jobs(&self, event: Event) -> impl Iterator<Item = (Delivery, JobSpec)> {
        (0..self.scenario.consumers).map(move |consumer| {
            let queue_name = match self.scenario.order {
                Order::Fifo => Some(consumer.to_string()),
                Order::Keyed => Some(format!("{consumer}-{}", event.customer)),
                Order::Unordered | Order::Any => None,
            };
            // Jobs are fetched by `run_at` alone, and those added together would tie on it.
            let run_at =
                queue_name.as_ref().and_then(|_| DateTime::from_timestamp_millis(event.id));
            let spec = JobSpec { queue_name, run_at, ..JobSpec::default() };
            (Delivery { consumer, event: event.clone() }, spec)
        })
    }
}

impl Contestant for Graphile {
    async fn install(scenario: &Scenario) -> Result<()> {
        Ok(Self::open(scenario).await?.utils.migrate().await?)
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let options = PgPoolOptions::new().max_connections(scenario.pool_size());
        let pool = options.test_before_acquire(false).connect(&scenario.url).await?;
        let utils = WorkerUtils::new(pool.clone(), "graphile_worker");
        Ok(Self { scenario: scenario.clone(), pool, utils })
    }

    async fn publish(&self, event: Event) -> Result<()> {
        let mut tx = self.pool.begin().await?;
        sqlx::query(INSERT_ORDER).bind(event.id).bind(event.cents).execute(&mut *tx).await?;
        for (delivery, spec) in self.jobs(event) {
            self.utils.clone().with_executor(&mut tx).add_job(delivery, spec).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn fill(&self, events: Vec<Event>) -> Result<()> {
        let (deliveries, specs): (Vec<_>, Vec<_>) =
            events.into_iter().flat_map(|event| self.jobs(event)).unzip();
        self.utils.add_jobs(&deliveries.into_iter().zip(&specs).collect::<Vec<_>>()).await?;
        Ok(())
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        TALLY.get_or_init(|| tally.clone());
        let options = WorkerOptions::default().pg_pool(self.pool.clone()).define_job::<Delivery>();
        let options = if self.scenario.order == Order::Fifo {
            // A named queue yields its next job only after a completion, so batching could only delay it.
            options.concurrency(self.scenario.consumers).poll_interval(Duration::from_millis(1))
        } else {
            // The settings of its own throughput benchmark.
            options
                .concurrency(500)
                .poll_interval(Duration::from_millis(5))
                .local_queue(LocalQueueConfig::default().with_size(5000))
                .complete_job_batch_delay(Duration::from_millis(5))
        };
        let worker = options.listen_os_shutdown_signals(false).init().await?;
        tally.spawn(async move { Ok(worker.run().await?) });
        Ok(())
    }

    async fn settled(&self) -> Result<bool> {
        let empty = "SELECT NOT EXISTS (SELECT FROM graphile_worker._private_jobs)";
        Ok(sqlx::query_scalar(empty).fetch_one(&self.pool).await?)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    bench_harness::run::<Graphile>().await
}
