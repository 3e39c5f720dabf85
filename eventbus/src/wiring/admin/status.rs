//! The state of a store and its consumers, at a glance.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::counts::Waiting;
use super::verdict::{self, Health, Problem};
use super::{Admin, backlog};
use crate::engine::inspect::RowCounts;
use crate::engine::roster::ConsumerState;
use crate::vocabulary::config::Ordering;
use crate::vocabulary::error::Result;

/// What [`Admin::status`] found. As JSON, it is what `eventbus status --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The name of the store's engine.
    pub engine: &'static str,
    /// When it was taken, by the store's clock.
    #[serde(skip)]
    pub at: SystemTime,
    /// That of the worst problem.
    pub health: Health,
    /// What needs an operator, worst first.
    pub problems: Vec<Problem>,
    /// In order of ID.
    pub consumers: Vec<ConsumerStatus>,
    /// How many events the log holds.
    pub events: u64,
    /// The position of the last event to enter the log.
    pub head: u64,
    /// Committed events that have yet to enter the log.
    pub unrelayed: u64,
    /// The age of the oldest of those.
    #[serde(rename = "relay_lag_seconds", serialize_with = "seconds")]
    pub relay_lag: Option<Duration>,
    /// Delayed events that have not been released.
    pub delayed: u64,
    /// The live nodes that run any consumer.
    pub nodes: usize,
}

/// One consumer's part of a [`Status`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// Its ID.
    pub id: String,
    /// The order in which it takes events.
    #[serde(serialize_with = "text")]
    pub ordering: Ordering,
    /// Whether each node gets every event. The backlog is then the slowest node's.
    pub broadcast: bool,
    /// The names and patterns of its events.
    pub takes: Vec<String>,
    /// Its events that are neither handled nor parked, those not yet relayed and retries included.
    pub backlog: u64,
    /// The backlog was too long or too scattered to count exactly.
    pub backlog_estimated: bool,
    /// The time since the oldest event of the backlog was published.
    #[serde(rename = "oldest_waiting_seconds", serialize_with = "seconds")]
    pub oldest_waiting: Option<Duration>,
    /// The events that have failed and will be tried again.
    pub retries: u64,
    /// The events that it gave up on.
    pub dead_letters: u64,
    /// The live nodes that run it.
    pub nodes: usize,
    /// An operator has paused it.
    pub paused: bool,
    /// No live node runs it, and its events are being kept for it.
    pub orphaned: bool,
    /// It has `on_exhausted = hold`, and a dead letter that holds its key or its queue.
    pub held: bool,
    /// That of its worst problem.
    pub health: Health,
}

impl Admin {
    /// Each consumer's backlog, retries and dead letters, and a verdict on what is wrong.
    ///
    /// This value and its clones remember what they have counted, so later calls cost little
    /// however long the backlog is.
    pub async fn status(&self) -> Result<Status> {
        let store = self.store()?;
        let mut counter = self.counter.lock().await;
        // Cursors first: an event that gets a row meanwhile is then counted twice, and not missed.
        let survey = store.survey().await?;
        let overview = store.overview().await?;
        let unreached = backlog::unreached(store, &mut counter, &survey, &overview).await?;

        let consumers = survey.iter().zip(unreached).map(|(consumer, unreached)| {
            let rows = overview.rows.iter().find(|rows| rows.consumer == consumer.key);
            describe(consumer, rows.copied().unwrap_or_default(), unreached, overview.now)
        });
        let mut consumers: Vec<_> = consumers.collect();
        consumers.sort_by(|a, b| a.id.cmp(&b.id));
        let oldest_unrelayed = overview.unrelayed.iter().map(|tally| tally.oldest).min();
        Ok(verdict::judge(Status {
            engine: store.traits().name,
            at: overview.now,
            health: Health::Healthy,
            problems: Vec::new(),
            consumers,
            events: overview.log.len(),
            head: overview.log.through.unsigned_abs(),
            unrelayed: overview.unrelayed.iter().map(|tally| tally.events).sum(),
            relay_lag: age(oldest_unrelayed, overview.now),
            delayed: overview.delayed,
            nodes: survey.iter().flat_map(live_nodes).collect::<BTreeSet<_>>().len(),
        }))
    }
}

fn describe(
    consumer: &ConsumerState,
    rows: RowCounts,
    unreached: Waiting,
    now: SystemTime,
) -> ConsumerStatus {
    let backlog: Waiting =
        [unreached, Waiting::exactly(rows.live, rows.oldest_live)].into_iter().sum();
    ConsumerStatus {
        id: consumer.id.clone(),
        ordering: consumer.ordering,
        broadcast: consumer.broadcast,
        takes: consumer.takes.entries().map(str::to_owned).collect(),
        backlog: backlog.events,
        backlog_estimated: backlog.estimated,
        oldest_waiting: age(backlog.oldest, now),
        retries: rows.retrying,
        dead_letters: rows.dead,
        nodes: live_nodes(consumer).count(),
        paused: consumer.paused,
        orphaned: !consumer.broadcast && !consumer.is_running(),
        held: rows.holds && rows.dead > 0,
        health: Health::Healthy,
    }
}

fn live_nodes(consumer: &ConsumerState) -> impl Iterator<Item = &str> {
    consumer.members.iter().filter(|member| !member.expired).map(|member| member.node.as_str())
}

fn age(since: Option<SystemTime>, now: SystemTime) -> Option<Duration> {
    since.map(|since| now.duration_since(since).unwrap_or_default())
}

fn seconds<S: Serializer>(age: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    age.map(|age| age.as_millis() as f64 / 1000.0).serialize(serializer)
}

fn text<S: Serializer>(ordering: &Ordering, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(ordering)
}
