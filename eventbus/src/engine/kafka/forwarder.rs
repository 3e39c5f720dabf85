//! Sending a stretch of the log to Kafka, so that no event overtakes one that failed.
//!
//! Kafka rejects a gap in a producer's sequence numbers, which keeps pipelined requests in order.
//! But it takes any number as the first that it sees of a producer in a partition, so if the first
//! request fails, the second passes it, and librdkafka then reports both as written. Records
//! therefore go in *waves*, and a wave has several for a partition only once that has taken one.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rdkafka::error::RDKafkaErrorCode;
use tokio::time::Instant;

use super::producer::{Fate, Producer};
use super::store::KafkaStore;
use super::topics::{check_name, partition_of};
use super::wire::Encoder;
use crate::engine::partition::PartitionId;
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::failure::Failure;
use crate::vocabulary::record::{Position, Record};

/// How long Kafka may stay silent before the lane is free to pass to a node that can reach it.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
/// How long what was learnt of topics and partitions is trusted.
const MEMORY: Duration = Duration::from_secs(60);
const ACTIVITY: &str = "forwarding to Kafka";

/// A position alone would not do: a database that loses commits gives theirs to other events.
type Mark = (Position, EventId);

fn mark(record: &Record) -> Mark {
    (record.position, record.envelope.id.clone())
}

pub(crate) struct Forwarder {
    store: Arc<KafkaStore>,
    /// It is out while it sends, so that a call that is dropped takes it along.
    producer: Option<Producer>,
    /// By event name, the topic and how many partitions it has.
    routes: HashMap<Box<str>, (Arc<str>, u32)>,
    /// The partitions that have acknowledged a record of the producer's.
    begun: HashSet<PartitionId>,
    learnt_since: Instant,
    /// Which events of a batch that failed were acknowledged, and which refused. The runtime comes
    /// back with that batch or its parts, and nothing is sent twice.
    answers: HashMap<Mark, Result<(), String>>,
}

impl Forwarder {
    pub fn new(store: Arc<KafkaStore>, connect: bool) -> Result<Self> {
        // Connecting now tells of a wrong address before the first event does.
        let producer = connect.then(|| Producer::new(&store.cluster.link)).transpose()?;
        let (routes, begun, answers) = Default::default();
        Ok(Self { store, producer, routes, begun, learnt_since: Instant::now(), answers })
    }

    /// Succeeds once Kafka has acknowledged every record. Only a refusal counts as an attempt.
    pub async fn forward(&mut self, records: &[&Record]) -> Result<(), Failure> {
        if !records.iter().any(|record| self.answers.contains_key(&mark(record))) {
            self.answers.clear();
        }
        let link = self.store.cluster.link.clone();
        if let Err(error) = self.send_all(records).await {
            link.report(ACTIVITY, Some(&error));
            // What it knows of a topic's partitions may be out of date.
            self.producer = None;
            self.forget();
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            return Err(Failure::excused(error));
        }
        link.report(ACTIVITY, None);
        let refusal = records.iter().find_map(|it| self.answers.get(&mark(it))?.clone().err());
        if refusal.is_none() || records.len() == 1 {
            records.iter().for_each(|record| drop(self.answers.remove(&mark(record))));
        }
        refusal.map_or(Ok(()), |refusal| Err(Failure::permanent(refusal)))
    }

    fn forget(&mut self) {
        self.routes.clear();
        self.begun.clear();
        self.learnt_since = Instant::now();
    }

    async fn send_all(&mut self, records: &[&Record]) -> Result<()> {
        if self.learnt_since.elapsed() > MEMORY {
            self.forget();
        }
        let mut waiting = Vec::with_capacity(records.len());
        for &record in records {
            if !self.answers.contains_key(&mark(record)) {
                waiting.extend(self.target_of(record).await?.map(|target| (target, record)));
            }
        }
        let encoder = self.store.encoder()?;
        let mut suspects = HashSet::default();
        while !waiting.is_empty() {
            // The one that Kafka refuses among several is found by sending each alone.
            let wave =
                if suspects.is_empty() { self.next_wave(&waiting) } else { vec![&waiting[0]] };
            let fates = self.send(&encoder, &wave).await?;
            let mut trouble = None;
            for ((target, record), fate) in wave.iter().zip(&fates) {
                let answer = match *fate {
                    Fate::Acknowledged => Ok(()),
                    Fate::Failed(code) if is_refusal(code) && wave.len() > 1 => {
                        suspects.insert(mark(record));
                        continue;
                    }
                    Fate::Failed(code) | Fate::Declined(code) if is_refusal(code) => {
                        Err(refusal(&target.topic, record, code))
                    }
                    Fate::Failed(code) | Fate::Declined(code) => {
                        trouble.get_or_insert_with(|| {
                            format!("cannot write to {:?}: {code}", target.topic)
                        });
                        continue;
                    }
                    Fate::Unknown => continue,
                };
                if answer.is_ok() && self.producer.is_some() && !self.begun.contains(target) {
                    self.begun.insert(target.clone());
                }
                self.answers.insert(mark(record), answer);
            }
            let was_alone = wave.len() == 1;
            let before = waiting.len();
            waiting.retain(|(_, record)| !self.answers.contains_key(&mark(record)));
            suspects.retain(|suspect| !self.answers.contains_key(suspect));
            if waiting.len() == before && (was_alone || suspects.is_empty()) {
                let trouble = trouble.unwrap_or_else(|| format!("no answer for {PATIENCE:?}"));
                return Err(self.store.cluster.link.failure(trouble));
            }
        }
        Ok(())
    }

    /// `None` if the event can never be sent.
    async fn target_of(&mut self, record: &Record) -> Result<Option<PartitionId>> {
        let name = record.envelope.name();
        if !self.routes.contains_key(name) {
            let topic = self.store.cluster.topics.of(name);
            if let Err(refusal) = check_name(&topic) {
                self.answers.insert(mark(record), Err(refusal));
                return Ok(None);
            }
            let known = self.routes.values().find(|(known, _)| **known == topic).cloned();
            let route = match known {
                Some(route) => route,
                None => (topic.as_str().into(), self.store.open_topic(&topic).await?),
            };
            self.routes.insert(name.into(), route);
        }
        let (topic, partitions) = &self.routes[name];
        // Events without a key take turns.
        let turn = record.position as u32 % partitions.max(&1);
        let number = record.envelope.key().map_or(turn, |key| partition_of(key, *partitions));
        Ok(Some(PartitionId { topic: topic.clone(), number }))
    }

    fn next_wave<'w, 'r>(
        &self,
        waiting: &'w [(PartitionId, &'r Record)],
    ) -> Vec<&'w (PartitionId, &'r Record)> {
        let mut beginning = HashSet::default();
        let may_go = |(target, _): &&'w (PartitionId, _)| {
            self.begun.contains(target) || beginning.insert(target)
        };
        waiting.iter().filter(may_go).collect()
    }

    async fn send(
        &mut self,
        encoder: &Encoder,
        wave: &[&(PartitionId, &Record)],
    ) -> Result<Vec<Fate>, Error> {
        let link = &self.store.cluster.link;
        let mut producer = match self.producer.take() {
            Some(producer) => producer,
            None => Producer::new(link)?,
        };
        let begun = std::mem::take(&mut self.begun);
        let fates = producer.send(encoder, wave, PATIENCE).await;
        if fates.contains(&Fate::Acknowledged) {
            link.answered();
        }
        if !producer.is_spent() {
            (self.producer, self.begun) = (Some(producer), begun);
        }
        Ok(fates)
    }
}

/// Whether the error lies with a record, so that sending it again cannot help.
fn is_refusal(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{
        InvalidRecord, InvalidTimestamp, MessageBatchTooLarge, MessageSizeTooLarge,
    };
    matches!(code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord | InvalidTimestamp)
}

fn refusal(topic: &str, record: &Record, code: RDKafkaErrorCode) -> String {
    let advice = match code {
        RDKafkaErrorCode::InvalidRecord => {
            "a compacted topic takes only events that have a key".into()
        }
        RDKafkaErrorCode::InvalidTimestamp => {
            "check the clocks, and the topic's timestamp limits".into()
        }
        _ => format!(
            "its payload has {} bytes, so raise both the topic's `max.message.bytes` and the \
             client's `message.max.bytes`",
            record.json().map_or(0, |json| json.len())
        ),
    };
    format!("Kafka refuses the event for topic {topic:?}: {code}; {advice}")
}
