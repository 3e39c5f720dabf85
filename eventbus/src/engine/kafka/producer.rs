//! Sending some records and waiting for Kafka's answer to each.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message as _};
use tokio::sync::Notify;

use super::client::{Context, Detached, Link, create};
use super::settings::Role;
use super::wire::Encoder;
use crate::engine::partition::PartitionId;
use crate::vocabulary::error::Result;
use crate::vocabulary::record::Record;

/// What became of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It was not sent, or Kafka has not answered.
    Unknown,
    Acknowledged,
    /// librdkafka would not take it, so the producer is as good as before.
    Declined(RDKafkaErrorCode),
    /// Its request failed, which may be for the sake of another record in it.
    Failed(RDKafkaErrorCode),
}

/// After a request has failed, it sends nothing more, and has to be replaced.
pub(super) struct Producer {
    client: Detached<ThreadedProducer<Reports>>,
}

struct Reports {
    context: Context,
    tally: Mutex<Tally>,
    complete: Notify,
}

#[derive(Default)]
struct Tally {
    fates: Vec<Fate>,
    answers: usize,
    /// How many records were sent, once they all have been.
    expected: Option<usize>,
}

impl Producer {
    pub fn new(link: &Arc<Link>) -> Result<Self> {
        let context = Context(link.clone());
        let reports = Reports { context, tally: Mutex::default(), complete: Notify::new() };
        Ok(Self { client: Detached::new(create(&link.settings.client(Role::Producer), reports)?) })
    }

    /// Sends each record to its topic, in order, and stops at the first that is declined. The
    /// producer must not be used again if the call is dropped, or [`Self::is_spent`].
    pub async fn send(
        &mut self,
        encoder: &Encoder,
        records: &[&(PartitionId, &Record)],
        patience: Duration,
    ) -> Vec<Fate> {
        let reports = self.client.context();
        *reports.tally.lock() =
            Tally { fates: vec![Fate::Unknown; records.len()], ..Tally::default() };
        let now = SystemTime::now();
        let mut sent = 0;
        for (PartitionId { topic, number }, record) in records {
            let json = record.json().unwrap_or_default();
            let mut outgoing = BaseRecord::<str, str, _>::with_opaque_to(topic, sent)
                .partition(number.cast_signed())
                .payload(&json)
                .headers(encoder.headers(record))
                .timestamp(Encoder::timestamp(record, now));
            outgoing.key = record.envelope.key();
            if let Err((error, _)) = self.client.send(outgoing) {
                reports.tally.lock().fates[sent] = Fate::Declined(code_of(&error));
                break;
            }
            sent += 1;
        }
        reports.tally.lock().expected = Some(sent);
        let answered = async {
            while reports.tally.lock().answers < sent {
                reports.complete.notified().await;
            }
        };
        // Whatever has no answer by then stays unknown.
        let _ = tokio::time::timeout(patience, answered).await;
        reports.tally.lock().fates.clone()
    }

    pub fn is_spent(&self) -> bool {
        let tally = self.client.context().tally.lock();
        tally.expected.is_some_and(|expected| tally.answers < expected)
            || tally.fates.iter().any(|fate| matches!(fate, Fate::Failed(_)))
            || self.client.client().fatal_error().is_some()
    }
}

fn code_of(error: &KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail)
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.context.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(error, reason);
    }
}

impl ProducerContext for Reports {
    /// The record's index in its call.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        let mut tally = self.tally.lock();
        if let Some(fate) = tally.fates.get_mut(index) {
            *fate = match result {
                Ok(record) if record.offset() >= 0 => Fate::Acknowledged,
                // librdkafka only infers this success, from that of a later request.
                Ok(_) => Fate::Failed(RDKafkaErrorCode::OutOfOrderSequenceNumber),
                Err((error, _)) => Fate::Failed(code_of(error)),
            };
        }
        tally.answers += 1;
        if tally.expected == Some(tally.answers) {
            self.complete.notify_one();
        }
    }
}
