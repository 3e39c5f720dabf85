//! Sending some records and waiting for Kafka's answer to each.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};
use rdkafka::{ClientContext, Message as _};
use tokio::sync::Notify;

use super::client::{ClientFactory, Context, Detached, create};
use super::settings::Role;
use super::wire::Encoder;
use crate::error::Result;
use crate::event::record::Record;
use crate::scheduler::partition::PartitionId;

/// What became of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SendResult {
    /// It was not sent, or Kafka has not answered.
    Unknown,
    /// With its offset.
    Acknowledged(i64),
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
    results: Mutex<SendResults>,
    complete: Notify,
}

#[derive(Default)]
struct SendResults {
    each: Vec<SendResult>,
    answers: usize,
    /// How many records were sent, once they all have been.
    expected: Option<usize>,
}

impl Producer {
    pub fn new(clients: &Arc<ClientFactory>) -> Result<Self> {
        let context = Context(clients.clone());
        let reports = Reports { context, results: Mutex::default(), complete: Notify::new() };
        Ok(Self {
            client: Detached::new(create(&clients.settings.client(Role::Producer), reports)?),
        })
    }

    /// Sends each record to its topic, in order, and stops at the first that is declined. The
    /// producer must not be used again if the call is dropped, or [`Self::is_spent`].
    pub async fn send(
        &mut self,
        encoder: &Encoder,
        records: &[&(PartitionId, &Record)],
        timeout: Duration,
        deletion: impl Future<Output = &PartitionId>,
    ) -> Vec<SendResult> {
        let reports = self.client.context();
        *reports.results.lock() = SendResults {
            each: vec![SendResult::Unknown; records.len()],
            ..SendResults::default()
        };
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
                reports.results.lock().each[sent] = SendResult::Declined(code_of(&error));
                break;
            }
            sent += 1;
        }
        reports.results.lock().expected = Some(sent);
        let answered = async {
            while reports.results.lock().answers < sent {
                reports.complete.notified().await;
            }
        };
        // Whatever has no answer by then stays unknown.
        let deleted = tokio::select! {
            biased;
            _ = tokio::time::timeout(timeout, answered) => None,
            deleted = deletion => Some(deleted),
        };
        let mut results = reports.results.lock();
        for (result, (target, _)) in results.each.iter_mut().zip(records) {
            if *result == SendResult::Unknown && deleted == Some(target) {
                *result = SendResult::Failed(RDKafkaErrorCode::UnknownTopicOrPartition);
            }
        }
        results.each.clone()
    }

    pub fn is_spent(&self) -> bool {
        let results = self.client.context().results.lock();
        results.expected.is_some_and(|expected| results.answers < expected)
            || results.each.iter().any(|result| matches!(result, SendResult::Failed(_)))
            || self.client.client().fatal_error().is_some()
    }
}

fn code_of(error: &KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail)
}

impl ClientContext for Reports {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(
        &self,
        config: Option<&str>,
    ) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.context.generate_oauth_token(config)
    }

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
        let mut results = self.results.lock();
        if let Some(slot) = results.each.get_mut(index) {
            *slot = match result {
                Ok(record) if record.offset() >= 0 => SendResult::Acknowledged(record.offset()),
                // librdkafka only infers this success, from that of a later request.
                Ok(_) => SendResult::Failed(RDKafkaErrorCode::OutOfOrderSequenceNumber),
                Err((error, _)) => SendResult::Failed(code_of(error)),
            };
        }
        results.answers += 1;
        if results.expected == Some(results.answers) {
            self.complete.notify_one();
        }
    }
}
