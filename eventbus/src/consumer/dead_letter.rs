//! Events that a consumer gave up on.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::progress::{History, LaneId};
use super::search::TextSearch;
use crate::error::Error;
use crate::event::envelope::Envelope;
use crate::event::message::Message;
use crate::event::record::{Position, Record};
use crate::time;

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
    /// When an operator last resubmitted it.
    pub resubmitted_at: Option<SystemTime>,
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
        resubmitted_at: Option<SystemTime>,
    ) -> Self {
        Self {
            reference,
            consumer,
            attempts: history.attempts,
            last_error: history.last_error().unwrap_or_default().to_owned(),
            errors: history.errors,
            envelope: record.envelope.clone(),
            published_at: record.published_at,
            resubmitted_at,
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

    /// Its place in a list, for [`DeadLetterFilter::after`].
    pub fn bookmark(&self) -> Bookmark {
        Bookmark::of(self.lane, &self.record)
    }
}

/// A place in a list of dead letters or of delayed events, after which the next page starts. Its text can go
/// into a URL, and parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark {
    pub(crate) published_micros: i64,
    pub(crate) position: Position,
    pub(crate) lane: LaneId,
}

impl Bookmark {
    pub(crate) fn of(lane: LaneId, record: &Record) -> Self {
        Self {
            published_micros: time::to_micros(record.published_at),
            position: record.position,
            lane,
        }
    }
}

impl From<&DeadLetter> for Bookmark {
    fn from(letter: &DeadLetter) -> Self {
        letter.bookmark()
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.published_micros, self.position, self.lane)
    }
}

impl FromStr for Bookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers: Option<Vec<_>> = text.split('_').map(|it| it.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[micros, position, lane]) => {
                let published_micros = time::to_micros(time::clamped(time::from_micros(micros)));
                Ok(Self { published_micros, position, lane })
            }
            _ => Err(Error::Refused(format!("{text:?} is not the text of a bookmark"))),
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
    pub(crate) event_id: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) key: Option<String>,
    pub(crate) search: Option<TextSearch>,
    pub(crate) since: Option<SystemTime>,
    pub(crate) until: Option<SystemTime>,
    pub(crate) after: Option<Bookmark>,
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

    /// Only the one with this reference.
    pub fn reference(self, reference: impl Into<String>) -> Self {
        Self { reference: Some(reference.into()), ..self }
    }

    /// Only those with this cause, as `eventbus dead-letters groups` and the dashboard show it.
    pub fn cause(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Only those whose last error contains exactly this text.
    pub fn error(self, text: impl Into<String>) -> Self {
        Self { error: Some(text.into()), ..self }
    }

    /// Only those whose last error contains this text as a page shows it: in any letter case, and
    /// with anything in the place of `#` or `…`.
    pub fn search(self, text: impl Into<String>) -> Self {
        Self { search: Some(TextSearch::new(&text.into())), ..self }
    }

    /// Only those of the event with this ID.
    pub fn event_id(self, id: impl Into<String>) -> Self {
        Self { event_id: Some(id.into()), ..self }
    }

    /// Only those of this tenant's events.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Only those of events with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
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
    pub fn after(self, last: impl Into<Bookmark>) -> Self {
        Self { after: Some(last.into()), ..self }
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
