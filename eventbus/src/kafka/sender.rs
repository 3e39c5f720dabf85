//! Sending a stretch of the log to Kafka, so that no event overtakes one that failed.
//!
//! Kafka rejects a gap in a producer's sequence numbers, which keeps pipelined requests in order.
//! But it takes any number as the first that it sees of a producer in a partition, so if the first
//! request fails, the second passes it, and librdkafka then reports both as written. Records
//! therefore go in *waves*, and a wave has several for a partition only once that has taken one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rdkafka::error::RDKafkaErrorCode;
use tokio::time::Instant;

use super::client::{describe, is_refusal};
use super::history::digest;
use super::ledger::{self, Routing, Written};
use super::producer::{Producer, SendResult};
use super::source::KafkaSource;
use super::topics::{check_name, partition_of};
use super::wire::Encoder;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::{Position, Record};
use crate::runtime::source::Source as _;
use crate::scheduler::partition::PartitionId;

/// How long Kafka may stay silent before the lane is free to pass to a node that can reach it.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a partition is trusted to know the producer.
const BEGUN_LASTS: Duration = Duration::from_secs(60);
/// How long a topic is trusted to have as many partitions.
const ROUTES_LAST: Duration = Duration::from_secs(5);
/// How long a topic waits for its consumers, before its keys move to added partitions.
const LONGEST_DRAIN: Duration = Duration::from_secs(15);

/// A position alone would not do: a database that loses commits gives theirs to other events.
type SentEvent = (Position, EventId);

fn mark(record: &Record) -> SentEvent {
    (record.position, record.envelope.id.clone())
}

/// The topics that take no events at present, each with the cause, unless it only has to drain.
pub(super) type Blocked = BTreeMap<String, Option<String>>;

pub(super) struct Sender {
    store: Arc<KafkaSource>,
    /// It is out while it sends, so that a call that is dropped takes it along.
    producer: Option<Producer>,
    /// By event name, its topic.
    topics: HashMap<Box<str>, Arc<str>>,
    /// Over how many partitions each topic's keys are spread.
    routes: HashMap<Arc<str>, u32>,
    routes_since: Instant,
    /// The partitions that have acknowledged a record of the producer's.
    begun: HashSet<PartitionId>,
    begun_since: Instant,
    /// Which events were acknowledged, and which refused. A caller that comes back with the same
    /// events, or some of them, has nothing sent twice.
    answers: HashMap<SentEvent, Result<(), String>>,
    /// What the ledger does not have yet.
    unnoted: BTreeMap<PartitionId, Vec<Written>>,
}

impl Sender {
    pub fn new(store: Arc<KafkaSource>, connect: bool) -> Result<Self> {
        // Connecting now tells of a wrong address before the first event does.
        let producer = connect.then(|| Producer::new(&store.cluster.clients)).transpose()?;
        let (topics, routes, begun, answers, unnoted) = Default::default();
        let (routes_since, begun_since) = (Instant::now(), Instant::now());
        Ok(Self {
            store,
            producer,
            topics,
            routes,
            routes_since,
            begun,
            begun_since,
            answers,
            unnoted,
        })
    }

    pub fn topic_of(&mut self, record: &Record) -> Arc<str> {
        let name = record.envelope.name();
        if let Some(topic) = self.topics.get(name) {
            return topic.clone();
        }
        self.topics.entry(name.into()).or_insert(self.store.cluster.topics.of(name).into()).clone()
    }

    /// `None` while the event is neither acknowledged nor refused.
    pub fn answer(&self, record: &Record) -> Option<&Result<(), String>> {
        self.answers.get(&mark(record))
    }

    pub fn set_answer(&mut self, record: &Record, answer: Result<(), String>) {
        self.answers.insert(mark(record), answer);
    }

    pub fn forget_answers(&mut self, records: &[&Record]) {
        records.iter().for_each(|record| drop(self.answers.remove(&mark(record))));
    }

    /// Forgets the answers of earlier calls, unless they are about some of these events.
    pub fn turn_to(&mut self, records: &[&Record]) {
        if !self.answers.is_empty() && records.iter().all(|it| self.answer(it).is_none()) {
            self.answers.clear();
            self.unnoted.clear();
        }
    }

    /// Each event gets an answer, unless its topic is among those returned. An error means that
    /// Kafka as a whole, or the store, is out of reach.
    pub async fn send(&mut self, records: &[&Record]) -> Result<Blocked> {
        if self.routes_since.elapsed() > ROUTES_LAST {
            (self.topics, self.routes, self.routes_since) =
                (HashMap::default(), HashMap::default(), Instant::now());
        }
        if self.begun_since.elapsed() > BEGUN_LASTS {
            (self.begun, self.begun_since) = (HashSet::default(), Instant::now());
        }
        let outcome = self.send_all(records).await;
        if outcome.is_err() {
            self.start_afresh();
        }
        if !self.unnoted.is_empty() {
            let mut session = self.store.sql.begin().await?;
            ledger::note(&mut session, &self.unnoted).await?;
            session.commit().await?;
            self.unnoted.clear();
        }
        outcome
    }

    /// What it knows of a topic's partitions may be out of date.
    fn start_afresh(&mut self) {
        self.producer = None;
        self.routes.clear();
        self.begun.clear();
    }

    async fn send_all(&mut self, records: &[&Record]) -> Result<Blocked> {
        let (mut waiting, mut blocked) = (Vec::with_capacity(records.len()), Blocked::new());
        for &record in records {
            if self.answer(record).is_none() {
                waiting.extend(self.target_of(record, &mut blocked).await?.map(|it| (it, record)));
            }
        }
        let (encoder, routes) = (self.store.encoder()?, self.routes.clone());
        let mut suspects = HashSet::default();
        while !waiting.is_empty() {
            // The one that Kafka refuses among several is found by sending each alone.
            let wave =
                if suspects.is_empty() { self.next_wave(&waiting) } else { vec![&waiting[0]] };
            let results = self.send_wave(&encoder, &wave).await?;
            let mut trouble = None;
            for ((target, record), result) in wave.iter().zip(&results) {
                match *result {
                    SendResult::Acknowledged(offset) => {
                        self.acknowledged(target, record, offset, routes[&target.topic])
                    }
                    SendResult::Failed(code) if is_records_fault(code) && wave.len() > 1 => {
                        suspects.insert(mark(record));
                    }
                    SendResult::Failed(code) | SendResult::Declined(code)
                        if is_records_fault(code) =>
                    {
                        self.set_answer(record, Err(refusal(&target.topic, record, code)));
                    }
                    SendResult::Failed(code) | SendResult::Declined(code) => {
                        // One failure ends the producer, which then drops the other topics' records.
                        if trouble.as_ref().is_none_or(|(_, first)| is_purge(*first)) {
                            trouble = Some((target.topic.clone(), code));
                        }
                    }
                    SendResult::Unknown => {}
                }
            }
            let (was_alone, before) = (wave.len() == 1, waiting.len());
            waiting.retain(|(_, record)| self.answer(record).is_none());
            suspects.retain(|suspect| !self.answers.contains_key(suspect));
            if waiting.len() == before && (was_alone || suspects.is_empty()) {
                let (topic, cause) = match trouble {
                    Some((topic, code)) => (topic, describe(code, "Write")),
                    None => {
                        (waiting[0].0.topic.clone(), format!("no answer for {SILENCE_TIMEOUT:?}"))
                    }
                };
                blocked.insert(topic.to_string(), Some(self.explain(&topic, &cause).await?));
                waiting.retain(|(target, _)| target.topic != topic);
                suspects.clear();
                self.start_afresh();
            }
        }
        Ok(blocked)
    }

    /// Why the topic takes nothing, if Kafka answers otherwise.
    async fn explain(&self, topic: &str, cause: &str) -> Result<String> {
        let cluster = &self.store.cluster;
        match cluster.partitions_of(topic).await {
            Err(error) if !is_refusal(&error) => Err(error),
            _ => Ok(cluster
                .clients
                .explain(format_args!("cannot write to topic {topic:?}: {cause}"))),
        }
    }

    fn acknowledged(
        &mut self,
        target: &PartitionId,
        record: &Record,
        offset: i64,
        partitions: u32,
    ) {
        if self.producer.is_some() && !self.begun.contains(target) {
            self.begun.insert(target.clone());
        }
        self.set_answer(record, Ok(()));
        if self.store.is_read() {
            let runs = self.unnoted.entry(target.clone()).or_default();
            // The topic may have been made anew in the middle of the batch.
            if runs.last().and_then(|it| it.places.last()).is_none_or(|last| last.0 >= offset) {
                runs.push(Written { partitions, places: Vec::new(), digest: 0 });
            }
            let Some(written) = runs.last_mut() else { return };
            written.places.push((offset, record.position));
            let (key, json) =
                (record.envelope.key().map(str::as_bytes), record.json().unwrap_or_default());
            written.digest = digest(key, Some(json.as_bytes()));
        }
    }

    /// `None` if the event is refused, or its topic blocked.
    async fn target_of(
        &mut self,
        record: &Record,
        blocked: &mut Blocked,
    ) -> Result<Option<PartitionId>> {
        let topic = self.topic_of(record);
        if blocked.contains_key(&*topic) {
            return Ok(None);
        }
        if !self.routes.contains_key(&topic) {
            if let Err(refusal) = check_name(&topic) {
                self.set_answer(record, Err(refusal));
                return Ok(None);
            }
            match self.spread_of(&topic).await {
                Ok(Some(partitions)) => drop(self.routes.insert(topic.clone(), partitions)),
                Err(error) if !is_refusal(&error) => return Err(error),
                other => drop(
                    blocked.insert(topic.to_string(), other.err().map(|it| it.cause().to_string())),
                ),
            }
        }
        let Some(&partitions) = self.routes.get(&topic) else { return Ok(None) };
        // Events without a key take turns.
        let turn = record.position as u32 % partitions.max(1);
        let number = record.envelope.key().map_or(turn, |key| partition_of(key, partitions));
        Ok(Some(PartitionId { topic, number }))
    }

    /// Over how many of the topic's partitions its events go. Added partitions move keys, so they
    /// are used only once the store's consumers have passed what went before. `None` asks to wait
    /// for that, which is worth it only while they are close behind.
    async fn spread_of(&self, topic: &str) -> Result<Option<u32>> {
        let partitions = self.store.open_topic(topic).await?;
        if partitions == 1 || !self.store.is_read() {
            return Ok(Some(partitions));
        }
        let Routing { fifo, keyed, partitions: before, waited } =
            ledger::routing(&self.store.sql, topic).await?;
        Ok(match before {
            _ if fifo => Some(1),
            Some(fewer) if fewer < partitions && keyed => (waited > LONGEST_DRAIN).then_some(fewer),
            _ => Some(partitions),
        })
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

    async fn send_wave(
        &mut self,
        encoder: &Encoder,
        wave: &[&(PartitionId, &Record)],
    ) -> Result<Vec<SendResult>, Error> {
        let clients = &self.store.cluster.clients;
        let mut producer = match self.producer.take() {
            Some(producer) => producer,
            None => Producer::new(clients)?,
        };
        let begun = std::mem::take(&mut self.begun);
        let targets: Vec<_> = wave.iter().map(|(target, _)| target).collect();
        let deletion = self.store.cluster.deletion_among(targets);
        let results = producer.send(encoder, wave, SILENCE_TIMEOUT, deletion).await;
        if results.iter().any(|it| matches!(it, SendResult::Acknowledged(_))) {
            clients.answered();
        }
        if !producer.is_spent() {
            (self.producer, self.begun) = (Some(producer), begun);
        }
        Ok(results)
    }
}

fn is_purge(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{Fatal, PurgeInflight, PurgeQueue};
    matches!(code, Fatal | PurgeInflight | PurgeQueue)
}

/// Whether the error lies with a record, so that sending it again cannot help.
fn is_records_fault(code: RDKafkaErrorCode) -> bool {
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
