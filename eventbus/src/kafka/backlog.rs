//! Reading what waits for a consumer in Kafka, for the deploy check.

use std::sync::Arc;

use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;

use super::probe::Probe;
use super::source::KafkaSource;
use super::wire::RecordLocation;
use crate::error::Result;
use crate::runtime::source::Meet;
use crate::scheduler::interest::{Interest, Subscription};
use crate::scheduler::membership::ConsumerState;

/// How many records are in memory at once.
const PAGE: i64 = 1000;

impl KafkaSource {
    pub(super) async fn scan_backlog(
        &self,
        consumer: &ConsumerState,
        meet: &mut Meet<'_>,
    ) -> Result<()> {
        let mut probe = Probe::new(&self.cluster, true)?;
        let everything =
            Subscription { takes: ["*"].into_iter().collect(), ..Subscription::default() };
        let everything = Arc::new(Interest::exact(everything, Default::default()));
        let existing = self.existing_partitions(consumer).await?;
        let (starts, ends) =
            (self.cluster.starts(&existing).await?, self.cluster.ends(&existing).await?);
        for (lane, partition) in consumer.partitions().filter(|(lane, _)| lane.private_to.is_none())
        {
            let id = &partition.id;
            let Some((start, end)) = starts.get(id).zip(ends.get(id)) else { continue };
            for first in
                (partition.offset_after(lane.cursor).max(*start)..*end).step_by(PAGE as usize)
            {
                let (mut decoder, wanted, own) =
                    (self.decoder(Vec::new())?, everything.clone(), partition.clone());
                let decode = move |message: &BorrowedMessage<'_>| {
                    let place = RecordLocation::of(&own, message.offset());
                    decoder
                        .decode(message, place, &wanted)
                        .ok()
                        .filter(|_| message.payload().is_some())
                };
                let range = [(id.number, first..(first + PAGE).min(*end))].into();
                probe
                    .read(&self.cluster, &id.topic, range, decode)
                    .await?
                    .iter()
                    .for_each(&mut *meet);
            }
        }
        Ok(())
    }
}
