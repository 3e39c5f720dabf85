//! Keeping the store's lanes in step with Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;

use super::client::Problem;
use super::cluster::{Layout, Offsets};
use super::history::History;
use super::inspecting::{Known, Stuck};
use super::ledger::{self, Watermark};
use super::source::{Declared, KafkaSource};
use super::topics::TopicSelection;
use crate::consumer::config::Ordering;
use crate::error::{Error, Result};
use crate::runtime::source::Source as _;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::partition::{Partition, PartitionId};
use crate::store::Membership as _;

pub(super) const WATCH_EVERY: Duration = Duration::from_secs(3);

/// What one look at Kafka found.
pub(super) struct ClusterSnapshot {
    /// The store, with the lanes that the look has left.
    pub snapshot: Vec<ConsumerState>,
    /// A topic that could not be inspected is among its refused ones.
    pub layout: Layout,
    pub ends: Offsets,
    pub problems: Vec<Problem>,
}

impl KafkaSource {
    pub async fn keep_lanes_in_step(&self) {
        loop {
            // It is only a hint, so either end of the wait will do.
            let _ = tokio::time::timeout(WATCH_EVERY, self.nudge.notified()).await;
            let snapshot = match self.is_read() {
                true => self.catch_up().await.map(|it| it.snapshot),
                false => self.sql.snapshot().await,
            };
            if let Ok(snapshot) = snapshot {
                self.mirror(&snapshot).await;
            }
        }
    }

    /// The topics of the consumers that this node runs, or of all that it has registered.
    pub(super) fn reach(&self, only_running: bool) -> TopicSelection {
        let declared = self.declared.lock();
        let reach = |it: &Declared| self.cluster.topics.reach(&it.declaration.subscription.takes);
        declared.values().filter(|it| it.join || !only_running).map(reach).collect()
    }

    /// Brings the lanes up to date, and reports what stands in the way. Each partition's end in the
    /// snapshot is at least what it was when the call began.
    pub(super) async fn catch_up(&self) -> Result<ClusterSnapshot> {
        let outcome = async {
            let mut found = self.look(self.reach(false)).await?;
            if self.carry_out_seeks(&found.snapshot, None, &mut found.problems).await? {
                found.snapshot = self.sql.snapshot().await?;
            }
            self.save_skipped().await.map(|()| found)
        };
        let outcome = outcome.await;
        self.reading.report(&outcome);
        let mut found = outcome?;
        let lanes = found.snapshot.iter_mut().flat_map(|consumer| &mut consumer.lanes);
        for partition in lanes.filter_map(|lane| lane.partition.as_mut()) {
            partition.end = found.ends.get(&partition.id).copied().unwrap_or(0);
        }
        let (own, layout) = (self.reach(true), &found.layout);
        let is_missing =
            |it: &&String| !layout.topics.contains_key(*it) && !layout.refused.contains_key(*it);
        let missing: Vec<_> =
            own.named.iter().filter(is_missing).map(|it| (it, self.cluster.missing(it))).collect();
        let refused =
            layout.refused.iter().chain(missing.iter().map(|(topic, error)| (*topic, error)));
        found.problems.extend(refused.map(|(topic, error)| Problem {
            activity: format!("reading topic {topic:?}"),
            cause: error.cause().to_string(),
            failing: own.includes(topic),
        }));
        self.problems.lock().replace(&self.cluster.clients, &found.problems);
        Ok(found)
    }

    /// Looks at the topics within reach, creating those that are missing, and at all others that
    /// a consumer of the store reads. It adds lanes, and repairs those that have lost records.
    pub(super) async fn look(&self, reach: TopicSelection) -> Result<ClusterSnapshot> {
        let _one_at_a_time = self.looking.lock().await;
        // In this order, nothing that is known can be ahead of what Kafka says, and each consumer
        // that needs a row of the ledger is in the snapshot.
        let stuck: Vec<_> = self.stuck.lock().iter().filter_map(Weak::upgrade).collect();
        let mut watermarks = ledger::watermarks(&self.sql).await?;
        let mut snapshot = self.sql.snapshot().await?;

        let readers: TopicSelection = self.readers(&snapshot).map(|(_, reach)| reach).collect();
        let written = watermarks.keys().filter(|it| readers.includes(&it.topic));
        let read = snapshot.iter().flat_map(ConsumerState::partitions).map(|(_, it)| &it.id);
        let others: BTreeSet<_> = read.chain(written).map(|it| it.topic.to_string()).collect();
        let mut layout = self.cluster.layout(&reach, others.clone()).await?;

        let (mut problems, mut grown) = (Vec::new(), false);
        for consumer in &snapshot {
            grown |= self.grow(consumer, &layout, &mut problems).await?;
        }
        if grown {
            snapshot = self.sql.snapshot().await?;
        }

        let topics: BTreeSet<_> = layout.topics.keys().cloned().chain(others).collect();
        let unread = watermarks.extract_if(.., |id, _| !topics.contains(&*id.topic)).collect();
        self.forget(unread).await?;
        let topics: Vec<_> =
            topics.into_iter().filter(|it| !layout.refused.contains_key(it)).collect();
        let inspections = topics.iter().map(|topic| {
            let count = layout.topics.get(topic).copied().unwrap_or(0);
            self.inspect(topic, self.known(topic, count, &mut watermarks, &snapshot, &stuck))
        });
        let (mut ends, mut changed) = (Offsets::new(), false);
        for (topic, outcome) in topics.iter().zip(join_all(inspections).await) {
            match outcome {
                Ok((of_topic, has_changed)) => {
                    ends.extend(of_topic);
                    changed |= has_changed;
                }
                Err(error) => drop(layout.refused.insert(topic.clone(), error)),
            }
        }
        if changed {
            snapshot = self.sql.snapshot().await?;
        }
        Ok(ClusterSnapshot { snapshot, layout, ends, problems })
    }

    /// The shared consumers that read Kafka, each with its topics.
    fn readers<'a>(
        &self,
        snapshot: &'a [ConsumerState],
    ) -> impl Iterator<Item = (&'a ConsumerState, TopicSelection)> {
        let readers = snapshot.iter().filter(|it| it.partitioned.is_some() && !it.broadcast);
        readers.map(|it| (it, self.cluster.topics.reach(&it.subscription.takes)))
    }

    /// The partitions that the topic has, and those that it had.
    fn known<'a>(
        &self,
        topic: &str,
        count: u32,
        watermarks: &mut BTreeMap<PartitionId, Watermark>,
        snapshot: &'a [ConsumerState],
        stuck: &[Arc<Stuck>],
    ) -> Vec<Known<'a>> {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for lane in snapshot
            .iter()
            .flat_map(ConsumerState::partitions)
            .filter(|it| *it.1.id.topic == *topic)
        {
            lanes.entry(lane.1.id.number).or_default().push(lane);
        }
        let stored = watermarks.keys().filter(|it| *it.topic == *topic).map(|it| it.number);
        let numbers: BTreeSet<_> = (0..count).chain(lanes.keys().copied()).chain(stored).collect();
        let readers = self.readers(snapshot).filter(|(_, reach)| reach.includes(topic));
        let readers: Vec<_> = readers.map(|(consumer, _)| consumer).collect();
        let known = |number| {
            let id = PartitionId { topic: topic.into(), number };
            let lanes: Vec<(&LaneState, &Partition)> = lanes.remove(&number).unwrap_or_default();
            let is_here = |it: &&Arc<Stuck>| {
                lanes.iter().any(|(lane, own)| (lane.lease.lane, own.base) == (it.lane, it.base))
            };
            let reads = |it: &ConsumerState| it.partitions().any(|(_, it)| it.id == id);
            Known {
                exists: number < count,
                watermark: watermarks.remove(&id).unwrap_or_default(),
                unplaced: readers.iter().copied().filter(|it| !reads(it)).collect(),
                has_idle_keys: readers.iter().any(|it| {
                    it.ordering == Ordering::Keyed && (it.paused || !it.is_running()) && reads(it)
                }),
                stuck: stuck.iter().filter(is_here).cloned().collect(),
                lanes,
                id,
            }
        };
        numbers.into_iter().map(known).collect()
    }

    /// Nobody reads these partitions, so the log need not keep their events.
    async fn forget(&self, mut unread: BTreeMap<PartitionId, Watermark>) -> Result<()> {
        unread.retain(|_, it| !it.is_blank());
        if unread.is_empty() {
            return Ok(());
        }
        let mut session = self.sql.begin().await?;
        for (id, mut watermark) in unread {
            watermark.verified_through = watermark.last_row();
            (watermark.history, watermark.arrivals) = (History::default(), Vec::new());
            watermark.save(&mut session, &id, i64::MAX).await?;
        }
        session.commit().await
    }

    /// Makes sure of a topic that an event is about to be sent to, and counts its partitions.
    pub(super) async fn open_topic(&self, topic: &str) -> Result<u32> {
        if let Some(partitions) = self.cluster.partitions_of(topic).await? {
            return Ok(partitions);
        }
        let mut layout = self.cluster.layout(&TopicSelection::only(topic), BTreeSet::new()).await?;
        self.nudge.notify_one();
        let refusal =
            |refused: Option<Error>| refused.unwrap_or_else(|| self.cluster.missing(topic));
        layout.topics.get(topic).copied().ok_or_else(|| refusal(layout.refused.remove(topic)))
    }
}
