//! Keeping the store's lanes in step with Kafka: new partitions, their ends, and topics that
//! were made anew.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cluster::{Layout, Offsets};
use super::lanes::{self, NewLane, has_lane, partitions_of};
use super::registration::fifo_mistake;
use super::store::{Declared, KafkaStore};
use super::topics::Reach;
use crate::engine::partition::PartitionId;
use crate::engine::roster::{ConsumerState, Enrolment};
use crate::engine::sql::registration::Registrar;
use crate::engine::sql::{query, roster};
use crate::engine::store::Roster as _;
use crate::policy::WINDOW;
use crate::vocabulary::error::{Error, Result};

const WATCH_EVERY: Duration = Duration::from_secs(3);
pub(super) const ACTIVITY: &str = "reading from Kafka";

impl KafkaStore {
    pub async fn watch(&self) {
        loop {
            // It is only a hint, so either end of the wait will do.
            let _ = tokio::time::timeout(WATCH_EVERY, self.nudge.notified()).await;
            let outcome = self.catch_up().await;
            self.cluster.link.report(ACTIVITY, outcome.as_ref().err().map(|error| error as _));
            if let Ok(survey) = outcome {
                self.mirror(&survey).await;
            }
        }
    }

    /// Brings the lanes up to date, and returns a survey that shows them so. Each partition's end
    /// in it is at least what it was when the call began.
    pub async fn catch_up(&self) -> Result<Vec<ConsumerState>> {
        let declared: Vec<_> = self.declared.lock().clone().into_iter().collect();
        let reach = |it: &Declared| self.cluster.topics.reach(&it.declaration.takes);
        let Sight { mut survey, layout, ends, mut stale } =
            self.look(declared.iter().map(|(_, it)| reach(it)).collect()).await?;
        for (key, declared) in &declared {
            if let Some(consumer) = survey.iter().find(|consumer| consumer.key == *key) {
                stale |= self
                    .grow(consumer, declared, layout.partitions(&reach(declared)), &ends)
                    .await?;
            }
        }
        if stale {
            survey = self.sql.survey().await?;
        }
        if self.carry_out_seeks(&survey, None).await? {
            survey = self.sql.survey().await?;
        }
        // Another node may have stored an end that it had seen earlier, or the topic may be gone.
        let lanes = survey.iter_mut().flat_map(|consumer| &mut consumer.lanes);
        for partition in lanes.filter_map(|lane| lane.partition.as_mut()) {
            partition.end = ends.get(&partition.id).copied().unwrap_or(0);
        }
        Ok(survey)
    }

    /// Looks at the topics within reach, creating those that are missing, and at all others that
    /// have lanes. It records their ends, and restarts the lanes of topics that began anew.
    pub(super) async fn look(&self, reach: Reach) -> Result<Sight> {
        let _one_at_a_time = self.looking.lock().await;
        // The survey comes first, so that no end or cursor in it can be ahead of what Kafka says.
        let survey = self.sql.survey().await?;
        let lanes = || survey.iter().flat_map(partitions_of);
        let mut layout = self.cluster.layout(&reach).await?;
        let others: BTreeSet<_> = lanes().map(|(_, partition)| &*partition.id.topic).collect();
        for topic in others.into_iter().filter(|topic| !reach.includes(topic)) {
            let partitions = self.cluster.partitions_of(topic).await?;
            layout.topics.extend(partitions.map(|count| (topic.to_owned(), count)));
        }
        let ends = self.cluster.ends(&layout.all_partitions()).await?;

        let rewound = self.rewound.lock().clone();
        let (mut restarts, mut moved) = (Vec::new(), Offsets::new());
        for (lane, partition) in lanes() {
            // A topic may have been made anew with fewer partitions.
            let exists = layout.topics.contains_key(&*partition.id.topic);
            let Some(end) = ends.get(&partition.id).copied().or(exists.then_some(0)) else {
                continue;
            };
            let known_end = partition.end.max(partition.offset_after(lane.cursor));
            if end < known_end
                || known_end > 0 && layout.created.contains(&*partition.id.topic)
                || rewound.contains(&(lane.lease.lane, partition.base))
            {
                tracing::error!(
                    "{} has lost records or was made anew; it is read again from its start",
                    partition.id
                );
                restarts.push([lane.lease.lane.into(), partition.base.into()]);
            }
            if end != partition.end {
                moved.insert(partition.id.clone(), end);
            }
        }
        let restarted = !restarts.is_empty();
        if restarted || !moved.is_empty() {
            let mut session = self.sql.begin().await?;
            // No position is used twice: not those of rows, nor of what may have run beyond them.
            let restart = query!("statements/restart_lanes").bind(WINDOW);
            session.run(restart.given(&["lane", "old_base"], restarts)).await?;
            if restarted {
                session.run(query!("../sql/statements/lock_meta")).await?;
            }
            lanes::note_ends(&mut session, &moved).await?;
            if restarted { session.commit_revision().await? } else { session.commit().await? }
        }
        self.rewound.lock().retain(|it| !rewound.contains(it));
        Ok(Sight { survey, layout, ends, stale: restarted })
    }

    /// Gives the consumer a lane for each new partition, and says whether there were any.
    async fn grow(
        &self,
        consumer: &ConsumerState,
        Declared { declaration, since, floor, .. }: &Declared,
        mut partitions: Vec<PartitionId>,
        ends: &Offsets,
    ) -> Result<bool> {
        let node = &*self.sql.tenancy.node;
        let mistake = fifo_mistake(declaration, &Enrolment::Known(consumer), &partitions);
        let activity = format!("reading all partitions for {:?}", consumer.id);
        self.cluster.link.report(&activity, mistake.as_ref().map(|mistake| mistake as _));
        partitions.retain(|partition| !has_lane(consumer, node, partition));
        let has_no_part = consumer.broadcast && !consumer.has_member(node);
        if partitions.is_empty() || mistake.is_some() || has_no_part {
            return Ok(false);
        }
        let mut new: Vec<_> = if consumer.broadcast {
            NewLane::each(self.cluster.since(&partitions, *since).await?, Some(floor.clone()))
                .collect()
        } else {
            NewLane::each(self.cluster.starts(&partitions).await?, None).collect()
        };

        let mut session = Registrar::begin(self.sql.begin().await?, false).await?.session;
        let survey = roster::survey(&mut session).await?;
        let key = consumer.key;
        let is_same = |now: &&ConsumerState| now.key == key && now.broadcast == consumer.broadcast;
        if let Some(consumer) = survey.iter().find(is_same) {
            new.retain(|lane| !has_lane(consumer, node, &lane.partition));
            if !consumer.broadcast {
                lanes::add_shared(&mut session, key, &new, 0).await?;
            } else if consumer.has_member(node) {
                lanes::add_private(&mut session, key, &new).await?;
            }
        }
        lanes::note_ends(&mut session, ends).await?;
        session.commit_revision().await.map(|()| true)
    }

    /// Makes sure of a topic that an event is about to be sent to, and counts its partitions.
    pub(super) async fn open_topic(&self, topic: &str) -> Result<u32> {
        if let Some(partitions) = self.cluster.partitions_of(topic).await? {
            return Ok(partitions);
        }
        // Lanes of an earlier topic of this name have to restart before the new one fills.
        let reach = Reach { named: [topic.to_owned()].into(), ..Reach::default() };
        let partitions = self.look(reach).await?.layout.topics.get(topic).copied();
        self.nudge.notify_one();
        partitions.ok_or_else(|| Error::Storage(self.cluster.missing(topic).into()))
    }
}

/// What one look at Kafka found.
pub(super) struct Sight {
    /// The store, just before.
    pub survey: Vec<ConsumerState>,
    pub layout: Layout,
    pub ends: Offsets,
    /// The look has changed lanes since the survey.
    pub stale: bool,
}
