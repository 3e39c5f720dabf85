//! Giving a known consumer lanes for the partitions that it is meant to read, and has none for.

use super::client::Problem;
use super::cluster::{Layout, Offsets};
use super::lanes::{self, NewLane, has_lane};
use super::source::KafkaSource;
use crate::consumer::config::Ordering;
use crate::error::Result;
use crate::event::message::Selection;
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::partition::{LogFloor, PartitionId, TakenSince};
use crate::store::sql::registration::Registrar;
use crate::store::sql::{query, snapshot};
use crate::time;

fn reads_topic(consumer: &ConsumerState, topic: &str) -> bool {
    consumer.partitions().any(|(lane, it)| *it.id.topic == *topic && lane.private_to.is_none())
}

/// That of a lane which skips the log up to `head`, unless the consumer's own floor does.
fn floor_at(consumer: &ConsumerState, head: i64) -> Option<LogFloor> {
    let own = consumer.partitioned.as_ref().map(|it| it.floor.lowest());
    (own < Some(head)).then(|| LogFloor::at(head))
}

/// Why a consumer with this ordering cannot read these partitions.
pub(super) fn fifo_mistake(
    id: &str,
    ordering: Ordering,
    known: Option<&ConsumerState>,
    partitions: &[PartitionId],
) -> Option<String> {
    let first = partitions.first().filter(|_| ordering == Ordering::Fifo)?;
    // Partitions that were added under it must not strand their records, or stop its nodes.
    let has_it = |it: &ConsumerState| {
        it.ordering == ordering && it.partitions().any(|(_, it)| it.id == *first)
    };
    if known.is_some_and(has_it) {
        return None;
    }
    if partitions.len() > 1 {
        return Some(format!(
            "consumer {id:?} is `fifo`, but Kafka topic {:?} has {} partitions, which share no \
             order; make it `keyed` or `unordered`, or send its events to a topic of one partition \
             with `Kafka::topic`",
            first.topic,
            partitions.len()
        ));
    }
    let shared = known.filter(|known| !known.broadcast)?.partitions();
    let (_, unread) =
        shared.into_iter().find(|(lane, it)| it.id != *first && lane.cursor < it.head())?;
    Some(format!(
        "consumer {id:?} is `fifo`, and has yet to finish {} before it can go on to topic {:?}; \
         run the old binary until `settled` returns",
        unread.id, first.topic
    ))
}

impl KafkaSource {
    /// Says whether it added any lane.
    pub(super) async fn grow(
        &self,
        consumer: &ConsumerState,
        layout: &Layout,
        problems: &mut Vec<Problem>,
    ) -> Result<bool> {
        let (node, declared) =
            (&*self.sql.node_config.node, self.declared.lock().get(&consumer.key).cloned());
        let own = declared.as_ref().filter(|_| consumer.has_member(node));
        let takes = match own {
            Some(own) if consumer.broadcast => &own.declaration.subscription.takes,
            _ if consumer.broadcast || consumer.partitioned.is_none() => return Ok(false),
            _ => &consumer.subscription.takes,
        };
        let mut report = |activity: &str, cause: String, failing| {
            problems.push(Problem {
                activity: format!("{activity} for {:?}", consumer.id),
                cause,
                failing,
            });
        };
        let mut new = Vec::new();
        for of_topic in
            layout.partitions(&self.cluster.topics.reach(takes)).chunk_by(|a, b| a.topic == b.topic)
        {
            let topic = &of_topic[0].topic;
            let mistake = fifo_mistake(&consumer.id, consumer.ordering, Some(consumer), of_topic);
            if consumer.ordering == Ordering::Fifo && of_topic.len() > 1 && mistake.is_none() {
                let cause = format!(
                    "topic {topic:?} now has {} partitions. This store's events stay in the first, but \
                     others' records have no one order; make it `keyed`",
                    of_topic.len()
                );
                report("keeping one order", cause, false);
            }
            let missing: Vec<_> =
                of_topic.iter().filter(|it| !has_lane(consumer, node, it)).cloned().collect();
            if missing.is_empty() {
                continue;
            }
            let placed = match (mistake, own) {
                (Some(mistake), _) => Err(mistake),
                (None, Some(own)) if consumer.broadcast => {
                    let offsets = self.cluster.since(&missing, own.since).await;
                    let lanes =
                        offsets.map(|it| NewLane::each(it, Some(own.floor.clone())).collect());
                    lanes.map_err(|error| error.cause().to_string())
                }
                (None, _) => {
                    let placed = self.place(consumer, &missing, layout).await;
                    placed.map_err(|error| error.cause().to_string())
                }
            };
            match placed {
                Ok(lanes) => new.extend(lanes),
                Err(cause) => report(&format!("opening topic {topic:?}"), cause, own.is_some()),
            }
        }
        if new.is_empty() {
            return Ok(false);
        }
        self.add_lanes(consumer, new).await.map(|()| true)
    }

    async fn add_lanes(&self, consumer: &ConsumerState, mut new: Vec<NewLane>) -> Result<()> {
        let (node, key) = (&*self.sql.node_config.node, consumer.key);
        let mut session = Registrar::begin(self.sql.begin().await?, false).await?.session;
        let snapshot = snapshot::snapshot(&mut session).await?;
        let is_same = |now: &&ConsumerState| now.key == key && now.broadcast == consumer.broadcast;
        if let Some(consumer) = snapshot.iter().find(is_same) {
            new.retain(|lane| !has_lane(consumer, node, &lane.partition));
            if !consumer.broadcast {
                lanes::add_shared(&mut session, key, &new, 0).await?;
            } else if consumer.has_member(node) {
                lanes::add_private(&mut session, key, &new).await?;
            }
        }
        session.commit_revision().await
    }

    /// Where a shared consumer begins in partitions of one topic that it was meant to read already.
    pub(super) async fn place(
        &self,
        consumer: &ConsumerState,
        partitions: &[PartitionId],
        layout: &Layout,
    ) -> Result<Vec<NewLane>> {
        let Some(topic) = partitions.first().map(|it| &*it.topic) else { return Ok(Vec::new()) };
        if reads_topic(consumer, topic) || layout.created.contains(topic) {
            return Ok(NewLane::each(partitions.iter().map(|it| (it.clone(), 0)).collect(), None)
                .collect());
        }
        let mut lanes = self.resumed(&consumer.id, partitions).await?;
        let is_left = |it: &&PartitionId| lanes.iter().all(|lane| lane.partition != **it);
        let rest: Vec<_> = partitions.iter().filter(is_left).cloned().collect();
        let since = self.taken_since(consumer, topic);
        let mut offsets = match since.micros {
            0 => self.cluster.starts(&rest).await?,
            micros => self.cluster.since(&rest, time::from_micros(micros)).await?,
        };
        self.reach_back_to_own_events(topic, since.head, &mut offsets).await?;
        lanes.extend(NewLane::each(offsets, floor_at(consumer, since.head)));
        Ok(lanes)
    }

    /// Gives the consumer a lane without asking Kafka, if the partition has had events that it needs.
    pub(super) async fn place_at_own_events(
        &self,
        consumer: &ConsumerState,
        id: &PartitionId,
    ) -> Result<()> {
        let (head, mut offsets) =
            (self.taken_since(consumer, &id.topic).head, [(id.clone(), i64::MAX)].into());
        self.reach_back_to_own_events(&id.topic, head, &mut offsets).await?;
        offsets.retain(|_, offset| *offset < i64::MAX);
        if offsets.is_empty() {
            return Ok(());
        }
        self.add_lanes(consumer, NewLane::each(offsets, floor_at(consumer, head)).collect()).await
    }

    /// Lanes at the offsets of the consumer's group. Those that this store committed are of a
    /// consumer that it has since deleted.
    pub(super) async fn resumed(
        &self,
        id: &str,
        partitions: &[PartitionId],
    ) -> Result<Vec<NewLane>> {
        let committed = self.cluster.committed(id, partitions, &self.identity()?).await?;
        Ok(NewLane::each(committed, Some(LogFloor::default())).collect())
    }

    /// The earliest among the consumer's names that go to the topic.
    fn taken_since(&self, consumer: &ConsumerState, topic: &str) -> TakenSince {
        let goes_there = |entry: &&str| {
            self.cluster.topics.reach(&Selection::from_iter([*entry])).includes(topic)
        };
        let since = |entry| consumer.partitioned.as_ref()?.taken_since.get(entry).copied();
        let entries = consumer.subscription.takes.entries().filter(goes_there);
        entries.map(|entry| since(entry).unwrap_or_default()).min().unwrap_or_default()
    }

    /// Lowers each offset to the first of our events beyond `head`, even if Kafka has deleted it.
    async fn reach_back_to_own_events(
        &self,
        topic: &str,
        head: i64,
        offsets: &mut Offsets,
    ) -> Result<()> {
        for row in self
            .sql
            .read_rows(query!("statements/find_first_forwarded").bind(topic).bind(head))
            .await?
        {
            let (id, first) = (
                PartitionId { topic: topic.into(), number: row.get("number")? },
                row.get("first_offset")?,
            );
            offsets.entry(id).and_modify(|offset| *offset = (*offset).min(first));
        }
        Ok(())
    }
}
