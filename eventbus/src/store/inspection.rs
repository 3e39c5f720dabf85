//! What an operator can ask a store about its events, and the answers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use wildmatch::WildMatch;

use crate::consumer::dead_letter::{Bookmark, FailedAttempt};
use crate::consumer::progress::LaneId;
use crate::error::Error;
use crate::event::envelope::Envelope;
use crate::event::record::{Position, Record};

/// An event as the store has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredEvent {
    /// Its place in the log, from 1.
    pub position: u64,
    /// When it was published.
    pub published_at: SystemTime,
    /// Its ID, name, tenant and the rest.
    pub envelope: Envelope,
    pub(crate) record: Arc<Record>,
}

impl StoredEvent {
    pub(crate) fn new(record: Arc<Record>) -> Self {
        Self {
            position: record.position.unsigned_abs(),
            published_at: record.published_at,
            envelope: record.envelope.clone(),
            record,
        }
    }

    /// The payload as it was stored. `None` only on the memory engine, for a value that cannot be
    /// written as JSON.
    pub fn payload(&self) -> Option<String> {
        self.record.json().ok().map(Into::into)
    }
}

/// Which events to search for, list or tail. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EventFilter {
    pub(crate) id: Option<String>,
    pub(crate) name: Option<WildMatch>,
    pub(crate) key: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) text: Option<String>,
    /// As [`squeezed`] leaves it.
    pub(crate) search: Option<String>,
    pub(crate) since: Option<SystemTime>,
    pub(crate) until: Option<SystemTime>,
}

impl EventFilter {
    /// Every event.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only the one with this ID.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Only those whose name fits. `*` stands for any run of characters, `?` for one.
    pub fn name(self, pattern: impl Into<String>) -> Self {
        Self { name: Some(WildMatch::new(&pattern.into())), ..self }
    }

    /// Only those with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Only those of this tenant.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Only those with this correlation ID.
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        Self { correlation_id: Some(id.into()), ..self }
    }

    /// Only those whose JSON contains exactly this text.
    pub fn containing(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// Only those whose JSON contains this text as a page shows it: in any letter case, with any
    /// white space, and perhaps cut off by `…`.
    pub fn search(self, text: impl Into<String>) -> Self {
        Self { search: Some(squeezed(text.into().trim_end().trim_end_matches('…'))), ..self }
    }

    /// Only those published at or after this time.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those published at or before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    pub(crate) fn accepts(&self, record: &Record) -> bool {
        let envelope = &record.envelope;
        let is = |wanted: &Option<String>, actual| wanted.is_none() || wanted.as_deref() == actual;
        is(&self.id, Some(envelope.id.as_str()))
            && is(&self.key, envelope.key())
            && is(&self.tenant, envelope.tenant())
            && is(&self.correlation_id, Some(envelope.correlation_id()))
            && self.name.as_ref().is_none_or(|pattern| pattern.matches(envelope.name()))
            && self.since.is_none_or(|since| record.published_at >= since)
            && self.until.is_none_or(|until| record.published_at <= until)
            && self.text.as_ref().is_none_or(|it| record.json().is_ok_and(|json| json.contains(it)))
            && self
                .search
                .as_ref()
                .is_none_or(|it| record.json().is_ok_and(|json| squeezed(&json).contains(it)))
    }
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|it| !it.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// An event that is waiting for its time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DelayedEvent {
    /// When it enters the log.
    pub due_at: SystemTime,
    /// Its ID, name, tenant and the rest.
    pub envelope: Envelope,
    record: Arc<Record>,
}

impl DelayedEvent {
    pub(crate) fn new(record: Arc<Record>) -> Self {
        Self { due_at: record.published_at, envelope: record.envelope.clone(), record }
    }

    /// See [`StoredEvent::payload`].
    pub fn payload(&self) -> Option<String> {
        self.record.json().ok().map(Into::into)
    }

    /// Its place in the list, for [`Admin::delayed`](crate::Admin::delayed).
    pub fn bookmark(&self) -> Bookmark {
        Bookmark::of(0, &self.record)
    }
}

/// An event that a consumer has failed at and will try again, has long been working on, or has
/// been given again by an operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Retry {
    /// The event.
    pub event: StoredEvent,
    /// The attempts spent so far.
    pub attempts: u32,
    /// The last 20 failed attempts, oldest first.
    pub errors: Vec<FailedAttempt>,
    /// Whether an attempt is known to be under way.
    pub running: bool,
    /// When the next attempt may begin.
    pub due_at: SystemTime,
    /// When an operator last resubmitted it.
    pub resubmitted_at: Option<SystemTime>,
    pub(crate) lane: LaneId,
}

impl Retry {
    /// Its place in the list, for [`Admin::retries`](crate::Admin::retries).
    pub fn bookmark(&self) -> RetryBookmark {
        RetryBookmark(self.event.record.position, self.lane)
    }
}

/// A place in a list of retries, after which the next page starts. Its text can go into a URL, and
/// parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryBookmark(pub(crate) Position, pub(crate) LaneId);

impl fmt::Display for RetryBookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.0, self.1)
    }
}

impl FromStr for RetryBookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.split_once('_')
            .and_then(|(position, lane)| Some(Self(position.parse().ok()?, lane.parse().ok()?)))
            .ok_or_else(|| Error::Refused(format!("{text:?} is not the text of a bookmark")))
    }
}

/// The dead letters that one consumer parked for one cause.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetterGroup {
    /// The consumer's ID.
    pub consumer: String,
    /// The first line of their last error, with `#` for each ID and number.
    /// [`DeadLetterFilter::cause`](crate::DeadLetterFilter::cause) takes it.
    pub cause: String,
    /// How many there are.
    pub count: u64,
    /// When the oldest was published.
    pub oldest: SystemTime,
    /// When the newest was published.
    pub newest: SystemTime,
}

/// Where an event is a dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParkedAt {
    /// The ID of the consumer that gave up.
    pub consumer: String,
    /// The dead letter's [`reference`](crate::DeadLetter::reference).
    pub reference: String,
}
