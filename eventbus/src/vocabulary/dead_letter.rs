//! Events that a consumer gave up on.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::message::Message;
use super::progress::{History, LaneId};
use super::record::{Position, Record};
use super::time;

/// An event that was parked after its last attempt. It stays until it is resubmitted or discarded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeadLetter {
    /// What [`Broker::resubmit`](crate::Broker::resubmit) takes. An event that is parked again
    /// gets a new one.
    pub reference: String,
    /// The ID of the consumer that gave up.
    pub consumer: String,
    /// The attempts spent since it was published or last resubmitted.
    pub attempts: u32,
    /// The text of the last error.
    pub last_error: String,
    /// The last 20 failed attempts, oldest first, those before a resubmission included.
    pub errors: Vec<FailedAttempt>,
    /// The event's ID, name, tenant and the rest.
    pub envelope: Envelope,
    /// When the event was published.
    pub published_at: SystemTime,
    pub(crate) record: Arc<Record>,
    lane: LaneId,
}

impl DeadLetter {
    pub(crate) fn new(
        reference: String,
        consumer: String,
        lane: LaneId,
        record: Arc<Record>,
        history: History,
    ) -> Self {
        Self {
            reference,
            consumer,
            attempts: history.attempts,
            last_error: history.last_error().unwrap_or_default().to_owned(),
            errors: history.errors,
            envelope: record.envelope.clone(),
            published_at: record.published_at,
            record,
            lane,
        }
    }

    /// The event, if it is an `E`, or upcasts to one, and decodes.
    pub fn event<E: Message>(&self) -> Option<E> {
        E::__restore(&self.record).ok()
    }

    /// The payload as it was stored, even if it does not decode. `None` only on the memory
    /// engine, for a value that cannot be written as JSON.
    pub fn payload(&self) -> Option<String> {
        self.record.json().ok().map(Into::into)
    }

    pub(crate) fn rank(&self) -> Rank {
        Rank::of(self.lane, &self.record)
    }
}

/// Where a dead letter stands in the order "oldest first".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub published_micros: i64,
    pub position: Position,
    pub lane: LaneId,
}

impl Rank {
    pub fn of(lane: LaneId, record: &Record) -> Self {
        Self {
            published_micros: time::to_micros(record.published_at),
            position: record.position,
            lane,
        }
    }
}

/// Which dead letters to list, resubmit or discard. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeadLetterFilter {
    pub(crate) consumer: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) cause: Option<String>,
    pub(crate) error: Option<String>,
    pub(crate) event_name: Option<String>,
    pub(crate) since: Option<SystemTime>,
    pub(crate) until: Option<SystemTime>,
    pub(crate) after: Option<Rank>,
}

impl DeadLetterFilter {
    /// Every dead letter.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only those of this consumer.
    pub fn consumer(self, id: impl Into<String>) -> Self {
        Self { consumer: Some(id.into()), ..self }
    }

    /// Only those with this cause, as `eventbus dead-letters groups` and the dashboard show it.
    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Only those whose last error contains exactly this text.
    pub fn error(self, text: impl Into<String>) -> Self {
        Self { error: Some(text.into()), ..self }
    }

    /// Only those of events with this name, version included.
    pub fn event_name(self, name: impl Into<String>) -> Self {
        Self { event_name: Some(name.into()), ..self }
    }

    /// Only those of events published at or after this time.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those of events published at or before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Only those that are listed after `last`: the next page. `last` need not still exist.
    pub fn after(self, last: &DeadLetter) -> Self {
        Self { after: Some(last.rank()), ..self }
    }
}

/// One attempt that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// Which attempt it was, from 1.
    pub attempt: u32,
    /// The error's text, with its causes.
    pub error: String,
    /// When it failed, by the clock of the node that noted it.
    pub at: SystemTime,
}

/// A [`FailedAttempt`] in the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredAttempt {
    attempt: u32,
    error: String,
    at_micros: i64,
}

impl From<&FailedAttempt> for StoredAttempt {
    fn from(FailedAttempt { attempt, error, at }: &FailedAttempt) -> Self {
        Self { attempt: *attempt, error: error.clone(), at_micros: time::to_micros(*at) }
    }
}

impl From<StoredAttempt> for FailedAttempt {
    fn from(StoredAttempt { attempt, error, at_micros }: StoredAttempt) -> Self {
        Self { attempt, error, at: time::from_micros(at_micros) }
    }
}
