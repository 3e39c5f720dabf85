//! obix: singleton subscribers, whose one order serves every scenario.
//!
//! The contestant `obix` collects batches, as its documentation advises for throughput. `obix-consume`
//! takes a transaction per event.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use bench_harness::{Contestant, Event, INSERT_EFFECT, INSERT_ORDER, Scenario, Tally, Work};
use job::{JobSvcConfig, JobType, Jobs};
use obix::prelude::es_entity::AtomicOperation;
use obix::{
    DEFAULT_NOTIFY_DEBOUNCE, EventCtx, EventDelivery, FlushOp, Handled, MailboxConfig, Outbox,
    OutboxEventJobConfig, SingletonSubscriber, Subscription,
};
use sqlx::PgPool;
use sqlx::migrate::Migrator;
use sqlx::postgres::PgPoolOptions;

const BATCH: usize = 1000;

type HandlerError = Box<dyn std::error::Error + Send + Sync>;

struct Obix {
    scenario: Scenario,
    pool: PgPool,
    outbox: Outbox<Event>,
    running: OnceLock<(Jobs, Vec<Subscription<Event>>)>,
}

impl Contestant for Obix {
    async fn install(scenario: &Scenario) -> Result<()> {
        // obix ships its schema as files in its package, and has no function that applies them.
        let folder = std::env::var_os("OBIX_MIGRATIONS").context("OBIX_MIGRATIONS is not set")?;
        let pool = PgPool::connect(&scenario.url).await?;
        Ok(Migrator::new(PathBuf::from(folder)).await?.run(&pool).await?)
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let options = PgPoolOptions::new().max_connections(scenario.pool_size());
        let pool = options.test_before_acquire(false).connect(&scenario.url).await?;
        let urgent = scenario.work == Work::Latency;
        let config = MailboxConfig::builder()
            .event_buffer_size(BATCH)
            // Its documentation wants the cache well above a page of 1,000.
            .event_cache_size(10 * BATCH)
            .notify_debounce(if urgent { Duration::ZERO } else { DEFAULT_NOTIFY_DEBOUNCE })
            .build();
        let outbox = Outbox::init(&pool, config).await?;
        Ok(Self { scenario: scenario.clone(), pool, outbox, running: OnceLock::new() })
    }

    async fn publish(&self, event: Event) -> Result<()> {
        let mut op = self.outbox.begin_op().await?;
        insert(INSERT_ORDER, &mut op, (event.id, event.cents)).await?;
        self.outbox.publish_persisted_in_op(&mut op, event).await?;
        Ok(op.commit().await?)
    }

    async fn fill(&self, events: Vec<Event>) -> Result<()> {
        let mut op = self.outbox.begin_op().await?;
        self.outbox.publish_all_persisted(&mut op, events).await?;
        Ok(op.commit().await?)
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        let mut jobs = Jobs::init(JobSvcConfig::builder().pool(self.pool.clone()).build()?).await?;
        let mut subscriptions = Vec::new();
        for index in 0..self.scenario.consumers {
            let job_type = JobType::new(format!("consumer-{index}").leak());
            let config = OutboxEventJobConfig::new(job_type).with_max_batch_size(BATCH);
            let subscriber = Subscriber {
                index,
                tally: tally.clone(),
                batched: self.scenario.contestant == "obix",
                transactional: self.scenario.transactional,
            };
            let registration =
                self.outbox.register_singleton_subscriber(&mut jobs, config, subscriber);
            subscriptions.push(registration.await?);
        }
        jobs.start_poll().await?;
        self.running.set((jobs, subscriptions)).ok().context("already consuming")
    }

    async fn settled(&self) -> Result<bool> {
        let (_, subscriptions) = self.running.get().context("not consuming")?;
        for subscription in subscriptions {
            if !subscription.load().await?.is_caught_up() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Subscriber {
    index: usize,
    tally: Arc<Tally>,
    batched: bool,
    transactional: bool,
}

impl Subscriber {
    async fn write(&self, op: &mut impl AtomicOperation, row: (i64, i64)) -> sqlx::Result<()> {
        if self.transactional { insert(INSERT_EFFECT, op, row).await } else { Ok(()) }
    }
}

impl SingletonSubscriber<Event> for Subscriber {
    type Batch = Vec<(i64, i64)>;

    async fn handle_persistent<'inv>(
        &self,
        context: EventCtx<'inv, Self::Batch>,
        delivery: &EventDelivery<Event>,
    ) -> Result<Handled<'inv>, HandlerError> {
        let Some(event) = &delivery.payload else { return Ok(context.skip()) };
        self.tally.record(self.index, event);
        let row = (event.id, event.cents);
        if self.batched {
            return Ok(context.collect(row));
        }
        let mut op = context.consume().await?;
        self.write(&mut op, row).await?;
        Ok(op.commit())
    }

    async fn flush(&self, op: &mut FlushOp<'_>, rows: Self::Batch) -> Result<(), HandlerError> {
        for row in rows {
            self.write(op, row).await?;
        }
        Ok(())
    }
}

async fn insert(
    sql: &str,
    op: &mut impl AtomicOperation,
    (id, cents): (i64, i64),
) -> sqlx::Result<()> {
    sqlx::query(sql).bind(id).bind(cents).execute(op.as_executor()).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    bench_harness::run::<Obix>().await
}
