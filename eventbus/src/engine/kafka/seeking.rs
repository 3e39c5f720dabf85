//! Carrying out the seeks that operators have asked for.

use super::cluster::Offsets;
use super::lanes::partitions_of;
use super::store::KafkaStore;
use crate::engine::partition::{Partition, PartitionId, SeekRequest};
use crate::engine::roster::{ConsumerKey, ConsumerState};
use crate::engine::sql::{codec, query};
use crate::vocabulary::error::Result;
use crate::vocabulary::time;

impl KafkaStore {
    /// Says whether there were any. That of `just_asked` was made a moment ago.
    pub(super) async fn carry_out_seeks(
        &self,
        survey: &[ConsumerState],
        just_asked: Option<ConsumerKey>,
    ) -> Result<bool> {
        let mut any = false;
        for consumer in survey {
            if let Some(request) = consumer.kafka.as_ref().and_then(|it| it.seek.as_ref()) {
                self.carry_out(consumer, request, just_asked == Some(consumer.key)).await?;
                any = true;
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
        let targets: Vec<_> = partitions_of(consumer)
            .filter_map(|(lane, it)| {
                Some([lane.lease.lane.into(), it.base.into(), cursor(it)?.into()])
            })
            .collect();

        let mut session = self.sql.begin().await?;
        session.run(query!("../sql/statements/lock_lanes").bind(consumer.key)).await?;
        session.run(query!("../sql/statements/lock_meta")).await?;
        let take = query!("statements/take_seek").bind(consumer.key).bind(codec::to_json(request));
        // Another node may have been quicker, or the operator may have asked for another place.
        if session.run(take).await? == 0 {
            return session.commit().await;
        }
        let columns = ["sought", "old_base", "new_cursor"];
        session.run(query!("statements/seek_rows").given(&columns, targets.clone())).await?;
        session.run(query!("../sql/statements/seek_acknowledgements").bind(consumer.key)).await?;
        session.run(query!("statements/seek_lanes").given(&columns, targets)).await?;
        session.commit_revision().await
    }

    /// A consumer keeps the lanes of a topic that has been deleted.
    async fn existing_partitions(&self, consumer: &ConsumerState) -> Result<Vec<PartitionId>> {
        let mut wanted: Vec<_> = partitions_of(consumer).map(|(_, it)| it.id.clone()).collect();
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
