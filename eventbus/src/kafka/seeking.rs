//! Carrying out the seeks that operators have asked for.

use super::client::{Problem, is_refusal};
use super::cluster::Offsets;
use super::source::KafkaSource;
use crate::error::Result;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::{Partition, PartitionId, SeekRequest};
use crate::scheduler::regrouping::Regrouping;
use crate::scheduler::seeking::skips;
use crate::store::sql::{codec, query, seeking};
use crate::time;

/// Such a consumer never runs again, so its seek is due.
fn is_taken_over(consumer: &ConsumerState, snapshot: &[ConsumerState]) -> bool {
    let former = Regrouping::of(consumer, snapshot).and_then(|plan| plan.former);
    former.is_some_and(|former| former.key == consumer.key)
}

impl KafkaSource {
    /// Says whether there were any. That of `just_asked` was made a moment ago.
    pub(super) async fn carry_out_seeks(
        &self,
        snapshot: &[ConsumerState],
        just_asked: Option<ConsumerKey>,
        problems: &mut Vec<Problem>,
    ) -> Result<bool> {
        let mut any = false;
        for consumer in snapshot {
            let request = consumer.partitioned.as_ref().and_then(|it| it.seek.as_ref());
            if let Some(request) =
                request.filter(|_| consumer.may_seek_now() || is_taken_over(consumer, snapshot))
            {
                match self.carry_out(consumer, request, just_asked == Some(consumer.key)).await {
                    Err(error) if is_refusal(&error) => problems.push(Problem {
                        activity: format!("seeking {:?}", consumer.id),
                        cause: error.cause().to_string(),
                        failing: consumer.has_member(&self.sql.node_config.node),
                    }),
                    outcome => any |= outcome.map(|()| true)?,
                }
            }
        }
        Ok(any)
    }

    async fn carry_out(
        &self,
        consumer: &ConsumerState,
        request: &SeekRequest,
        fresh: bool,
    ) -> Result<()> {
        let partitions = self.existing_partitions(consumer).await?;
        let since = |micros| self.cluster.since(&partitions, time::from_micros(micros));
        let (offsets, ends) = match *request {
            SeekRequest::Earliest => (self.cluster.starts(&partitions).await?, Offsets::new()),
            SeekRequest::Latest { .. } if fresh => {
                (self.cluster.ends(&partitions).await?, Offsets::new())
            }
            SeekRequest::Latest { asked_at_micros: micros } | SeekRequest::Time { micros } => {
                (since(micros).await?, Offsets::new())
            }
            SeekRequest::Position(_) => {
                (self.cluster.starts(&partitions).await?, self.cluster.ends(&partitions).await?)
            }
        };
        let cursor = |partition: &Partition| {
            let offset = *offsets.get(&partition.id)?;
            let offset = match (request, ends.get(&partition.id)) {
                (SeekRequest::Position(at), Some(end)) => {
                    partition.offset_after(at - 1).min(*end).max(offset)
                }
                _ => offset,
            };
            Some(partition.base + offset)
        };
        let mut session = self.sql.begin().await?;
        let (now, _) = seeking::lock(&mut session, &consumer.id).await?;
        let take = query!("statements/take_seek").bind(consumer.key).bind(codec::to_json(request));
        // Another node may have been quicker, or the operator may have asked for another place.
        if now.paused && !now.may_seek_now() || session.run(take).await? == 0 {
            return session.commit().await;
        }
        // The offsets mean nothing in a topic that has been made anew since.
        let is_as_seen = |it: &Partition| {
            consumer.partitions().any(|(_, seen)| (&seen.id, seen.base) == (&it.id, it.base))
        };
        let sought = now.partitions().filter(|(_, partition)| is_as_seen(partition));
        let moves: Vec<_> = sought.filter_map(|(lane, it)| Some((lane, cursor(it)?))).collect();
        let skips = skips(
            *request == SeekRequest::Earliest,
            moves.iter().map(|(lane, to)| (lane.cursor, *to)),
        );
        let cursors: Vec<_> = moves.iter().map(|(lane, to)| (lane.lease.lane, *to)).collect();
        seeking::move_cursors(&mut session, consumer.key, &cursors, skips).await?;
        session.commit_revision().await
    }

    /// A consumer keeps the lanes of a topic that has been deleted.
    pub(super) async fn existing_partitions(
        &self,
        consumer: &ConsumerState,
    ) -> Result<Vec<PartitionId>> {
        let mut wanted: Vec<_> = consumer.partitions().map(|(_, it)| it.id.clone()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let mut existing = Vec::new();
        for of_topic in wanted.chunk_by(|a, b| a.topic == b.topic) {
            let count = self.cluster.partitions_of(&of_topic[0].topic).await?.unwrap_or(0);
            existing.extend(of_topic.iter().filter(|it| it.number < count).cloned());
        }
        Ok(existing)
    }
}
