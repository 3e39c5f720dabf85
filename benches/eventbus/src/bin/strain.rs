//! What trouble and size cost: held keys, a large open transaction, and many nodes.
//!
//! `strain URL [PART…]` runs the parts `resubmit`, `held`, `open` and `nodes`, or all of them. Each
//! measurement has a schema of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use eventbus::{
    Broker, Builder, Config, DeadLetterFilter, Delivery, OnExhausted, Postgres, Registration, event,
};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;

#[event(name = "bench.ticked.v1", key = key)]
#[derive(serde::Serialize, serde::Deserialize)]
struct Tick {
    key: u32,
    /// It fails until the consumer is mended.
    bad: bool,
}

/// One node with a keyed consumer that holds a failed key.
struct Site {
    pool: PgPool,
    broker: Broker,
    mended: Arc<AtomicBool>,
    handled: UnboundedReceiver<Instant>,
}

impl Site {
    async fn new(url: &str, schema: &str) -> Result<Self> {
        let (pool, mended) = (PgPool::connect(url).await?, Arc::new(AtomicBool::new(false)));
        let ((note, handled), is_mended) = (unbounded_channel(), mended.clone());
        let handler = move |tick: Delivery<Tick>| {
            let works = !tick.bad || is_mended.load(Ordering::Relaxed);
            std::future::ready(
                (works && note.send(Instant::now()).is_ok()).then_some(()).ok_or("broken"),
            )
        };
        let config = Config::keyed().attempts(1).on_exhausted(OnExhausted::Hold);
        let builder = eventbus::builder().subscribe(Registration::new("ticks", config, handler));
        let broker = builder.run(Postgres::new(pool.clone()).schema(schema)).await?;
        Ok(Self { pool, broker, mended, handled })
    }

    /// Gives so many keys a dead letter, and an event that waits behind it.
    async fn hold(&self, keys: u32) -> Result<()> {
        self.broker.publish_all((0..2 * keys).map(|n| Tick { key: n % keys, bad: true })).await?;
        Ok(self.broker.settled().await?)
    }

    /// From the commit to the handler, of healthy keys at 100 a second.
    async fn median_latency(&mut self) -> Result<Duration> {
        let mut latencies = Vec::new();
        for n in 0..300 {
            self.broker.publish(Tick { key: u32::MAX - n, bad: false }).await?;
            let committed = Instant::now();
            latencies.push(self.handled.recv().await.context("the node has stopped")? - committed);
            tokio::time::sleep_until((committed + Duration::from_millis(10)).into()).await;
        }
        latencies.sort_unstable();
        Ok(latencies[latencies.len() / 2])
    }
}

fn compare(what: &str, before: Duration, after: Duration) {
    println!("{what}: {before:.2?} and {after:.2?}, {:.2} times", after.div_duration_f64(before));
}

async fn cost_of_resubmitting(url: &str, keys: u32) -> Result<Duration> {
    let site = Site::new(url, &format!("resubmit_{keys}")).await?;
    site.hold(keys).await?;
    site.mended.store(true, Ordering::Relaxed);
    let began = Instant::now();
    site.broker.admin().resubmit_all(&DeadLetterFilter::all()).await?;
    site.broker.settled().await?;
    let took = began.elapsed();
    ensure!(site.handled.len() == 2 * keys as usize, "{} were handled", site.handled.len());
    site.broker.stop().await?;
    Ok(took / (2 * keys))
}

async fn held(url: &str) -> Result<()> {
    let mut site = Site::new(url, "held").await?;
    let before = site.median_latency().await?;
    site.hold(30_000).await?;
    compare("latency without and with 30,000 held keys", before, site.median_latency().await?);
    Ok(site.broker.stop().await?)
}

async fn open(url: &str) -> Result<()> {
    let mut site = Site::new(url, "open").await?;
    let (before, mut large) = (site.median_latency().await?, site.pool.begin().await?);
    site.broker
        .publish_all_in(&mut large, (0..500_000).map(|key| Tick { key, bad: false }))
        .await?;
    compare("latency without and with 500,000 open events", before, site.median_latency().await?);
    large.rollback().await?;
    Ok(site.broker.stop().await?)
}

/// How long so many nodes with five consumers take to start together, and to stop together, while
/// events are published.
async fn start_and_stop(url: &str, nodes: usize) -> Result<[Duration; 2]> {
    let consumer =
        |n| Registration::new(format!("c{n}"), Config::keyed(), async |_: Delivery<Tick>| {});
    let builder = || (0..5).map(consumer).fold(eventbus::builder(), Builder::subscribe);
    let engine = || {
        let pool = PgPoolOptions::new().max_connections(3).connect_lazy(url)?;
        anyhow::Ok(Postgres::new(pool).schema(format!("nodes_{nodes}")))
    };
    let web = builder().publish_only().run(engine()?).await?;
    let publisher = web.clone();
    let load = tokio::spawn(async move {
        while publisher.publish_all((0..20).map(|key| Tick { key, bad: false })).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    let (began, mut starting) = (Instant::now(), JoinSet::new());
    for _ in 0..nodes {
        starting.spawn(builder().run(engine()?));
    }
    let brokers = starting.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let start = began.elapsed();
    tokio::time::sleep(Duration::from_secs(5)).await;
    let began = Instant::now();
    let stopping = JoinSet::from_iter(brokers.into_iter().map(async |it| it.stop().await));
    stopping.join_all().await.into_iter().collect::<Result<(), _>>()?;
    let stop = began.elapsed();
    web.stop().await?;
    load.await?;
    Ok([start, stop])
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (url, parts) = arguments.split_first().context("expected the store's URL")?;
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    if wants("resubmit") {
        let (few, many) =
            (cost_of_resubmitting(url, 10_000).await?, cost_of_resubmitting(url, 100_000).await?);
        compare("time per event to resubmit 10,000 and 100,000 held keys", few, many);
    }
    if wants("held") {
        held(url).await?;
    }
    if wants("open") {
        open(url).await?;
    }
    if wants("nodes") {
        let (few, many) = (start_and_stop(url, 20).await?, start_and_stop(url, 50).await?);
        compare("starting 20 and 50 nodes", few[0], many[0]);
        compare("stopping them", few[1], many[1]);
    }
    Ok(())
}
