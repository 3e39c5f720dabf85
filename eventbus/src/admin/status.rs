//! The state of a store and its consumers, at a glance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::Admin;
use super::flow::FlowStatus;
use super::sagas::SagaStatus;
use super::schedules::ScheduleStatus;
use super::verdict::{self, Health, Problem};
use crate::consumer::config::Ordering;
use crate::error::Result;
use crate::runtime::source::Waiting;
use crate::scheduler::membership::ConsumerState;
use crate::store::inspect::Overview;
use crate::time;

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
    /// In order of ID.
    pub schedules: Vec<ScheduleStatus>,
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
    /// How long handled events stay in the log.
    #[serde(rename = "retention_seconds", serialize_with = "whole_seconds")]
    pub retention: Duration,
    /// The same, for the patterns of names that have their own.
    #[serde(rename = "retention_seconds_by_name", serialize_with = "each_in_whole_seconds")]
    pub retention_by_name: BTreeMap<String, Duration>,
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
    /// Whether it reads another source's partitions, so that its positions are not the log's.
    pub partitioned: bool,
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
    /// It has been told to seek, which takes effect when it next runs.
    pub seek_pending: bool,
    /// The events that wait for a release of it that can read them, by name.
    pub unreadable: Vec<UnreadableEvents>,
    /// The calls that have outlasted [`slow_handler`](crate::Builder::slow_handler), longest first.
    pub slow_handlers: Vec<SlowHandler>,
    /// The live nodes on which it is broadcast and has missed events.
    pub nodes_with_missed_events: usize,
    /// The records of a source other than the log that it has passed over as no event of anyone's.
    pub skipped: Vec<SkippedRecords>,
    /// Its limits, and what waits by design.
    pub flow: FlowStatus,
    /// Its instances, if it is a saga.
    pub saga: Option<SagaStatus>,
    /// That of its worst problem.
    pub health: Health,
}

/// Events of one name that the running releases of a consumer neither take nor ignore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UnreadableEvents {
    /// Their name.
    pub name: String,
    /// Those that wait in their place, each first in its key or queue. They are in the backlog.
    pub waiting: u64,
    /// Those that have waited too long. They are among the dead letters.
    pub parked: u64,
}

/// How many records of one topic a consumer has passed over for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SkippedRecords {
    /// The topic.
    pub topic: String,
    /// `not_cloud_event`, `tombstone` or `unknown_type`.
    pub reason: String,
    /// Their number since the consumer was registered.
    pub records: u64,
}

/// A call of a handler that is taking long.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowHandler {
    /// The name of its event, or of the first of its batch.
    pub event: String,
    /// That event's ID.
    pub event_id: String,
    /// For how long it has been running.
    #[serde(rename = "running_seconds", serialize_with = "whole_seconds")]
    pub running_for: Duration,
}

impl Admin {
    /// Each consumer's backlog, retries and dead letters, and a verdict on what is wrong.
    ///
    /// This value and its clones remember what they have counted, so later calls cost little
    /// however long the backlog is.
    pub async fn status(&self) -> Result<Status> {
        let store = self.store()?;
        // Cursors first: an event that gets a row meanwhile is then counted twice, and not missed.
        let mut snapshot = store.snapshot().await?;
        if let Some(node) = &self.node {
            for consumer in node.consumers.all() {
                let (id, calls) = (&consumer.definition.id, consumer.slow_calls.lock());
                let members =
                    snapshot.iter_mut().filter(|it| it.id == *id).flat_map(|it| &mut it.members);
                members
                    .filter(|it| it.node == node.id())
                    .for_each(|it| it.slow_calls.clone_from(&calls));
            }
        }
        let overview = store.overview().await?;
        let unreached = self.sources.lag(&snapshot, &overview).await?;

        let consumers = snapshot
            .iter()
            .zip(unreached)
            .map(|(it, unreached)| describe(it, unreached, &overview));
        let mut consumers: Vec<_> = consumers.collect();
        for (status, saga) in consumers.iter_mut().zip(&snapshot).filter(|(_, it)| it.flow.is_saga)
        {
            status.saga =
                Some(SagaStatus::new(store.count_instances(saga.key).await?, overview.now));
        }
        consumers.sort_by(|a, b| a.id.cmp(&b.id));
        let oldest_unrelayed = overview.unrelayed.iter().map(|tally| tally.oldest).min();
        Ok(verdict::judge(Status {
            engine: store.capabilities().name,
            at: overview.now,
            health: Health::Healthy,
            problems: verdict::of_source(&overview.source.problems),
            consumers,
            schedules: self.schedules().await?,
            events: overview.log.len(),
            head: overview.log.through.unsigned_abs(),
            unrelayed: overview.unrelayed.iter().map(|tally| tally.events).sum(),
            relay_lag: age(oldest_unrelayed, overview.now),
            delayed: overview.delayed,
            nodes: snapshot.iter().flat_map(live_nodes).collect::<BTreeSet<_>>().len(),
            retention: overview.retention.general(),
            retention_by_name: overview.retention.by_name,
        }))
    }
}

fn describe(consumer: &ConsumerState, unreached: Waiting, overview: &Overview) -> ConsumerStatus {
    let rows = overview.rows.iter().find(|rows| rows.consumer == consumer.key);
    let (rows, now) = (rows.copied().unwrap_or_default(), overview.now);
    let unreadable = overview
        .unreadable
        .iter()
        .filter(|it| it.consumer == consumer.key && it.live + it.dead > 0);
    let live = || consumer.members.iter().filter(|member| !member.expired);
    let slow = live().flat_map(|member| &member.slow_calls).map(|call| SlowHandler {
        event: call.name.clone(),
        event_id: call.id.clone(),
        running_for: now.duration_since(time::from_micros(call.since_micros)).unwrap_or_default(),
    });
    let mut slow_handlers: Vec<_> = slow.collect();
    slow_handlers.sort_by_key(|it| std::cmp::Reverse(it.running_for));
    let skipped = overview.source.skipped.iter().filter(|it| it.consumer == consumer.key);
    let flow = FlowStatus::of(consumer, rows, unreached.oldest, overview);
    let backlog: Waiting =
        [unreached, Waiting::exactly(rows.live, rows.oldest_live)].into_iter().sum();
    ConsumerStatus {
        id: consumer.id.clone(),
        ordering: consumer.declared_ordering(),
        flow,
        saga: None,
        broadcast: consumer.broadcast,
        partitioned: consumer.partitioned.is_some(),
        takes: consumer.subscription.takes.entries().map(str::to_owned).collect(),
        backlog: backlog.events,
        backlog_estimated: backlog.estimated,
        oldest_waiting: age(backlog.oldest, now),
        retries: rows.retrying,
        dead_letters: rows.dead,
        nodes: live_nodes(consumer).count(),
        paused: consumer.paused,
        orphaned: !consumer.broadcast && !consumer.is_running(),
        held: consumer.holds && rows.dead > 0,
        seek_pending: consumer.awaits_seek(),
        unreadable: unreadable
            .map(|it| UnreadableEvents { name: it.name.clone(), waiting: it.live, parked: it.dead })
            .collect(),
        slow_handlers,
        nodes_with_missed_events: live().filter(|member| member.missed_events).count(),
        skipped: skipped
            .map(|it| SkippedRecords {
                topic: it.topic.clone(),
                reason: it.reason.clone(),
                records: it.records,
            })
            .collect(),
        health: Health::Healthy,
    }
}

fn live_nodes(consumer: &ConsumerState) -> impl Iterator<Item = &str> {
    consumer.members.iter().filter(|member| !member.expired).map(|member| member.node.as_str())
}

pub(super) fn age(since: Option<SystemTime>, now: SystemTime) -> Option<Duration> {
    since.map(|since| now.duration_since(since).unwrap_or_default())
}

pub(super) fn seconds<S: Serializer>(
    age: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    age.map(|age| age.as_millis() as f64 / 1000.0).serialize(serializer)
}

pub(super) fn whole_seconds<S: Serializer>(
    span: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    span.as_secs().serialize(serializer)
}

fn each_in_whole_seconds<S: Serializer>(
    spans: &BTreeMap<String, Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(spans.iter().map(|(name, span)| (name, span.as_secs())))
}

fn text<S: Serializer>(ordering: &Ordering, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(ordering)
}
