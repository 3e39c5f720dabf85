//! The shapes that `--json` prints. Scripts depend on them.

use std::collections::BTreeMap;

use eventbus::StoredEvent;
use eventbus::{Envelope, FailedAttempt};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::times;

pub fn parsed(payload: &str) -> Option<&RawValue> {
    serde_json::from_str(payload).ok()
}

/// An event without its payload.
#[derive(Serialize)]
pub struct EventSummary<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u64>,
    key: Option<&'a str>,
    tenant: Option<&'a str>,
    correlation_id: &'a str,
    causation_id: Option<&'a str>,
    traceparent: Option<&'a str>,
    headers: BTreeMap<&'a str, &'a str>,
    occurred_at: String,
    published_at: String,
}

impl<'a> EventSummary<'a> {
    pub fn new(of: &'a Envelope, position: Option<u64>, published: std::time::SystemTime) -> Self {
        Self {
            id: of.id().as_str(),
            name: of.name(),
            position,
            key: of.key(),
            tenant: of.tenant(),
            correlation_id: of.correlation_id(),
            causation_id: of.causation_id(),
            traceparent: of.traceparent(),
            headers: of.headers().collect(),
            occurred_at: times::exact(of.occurred_at()),
            published_at: times::exact(published),
        }
    }
}

#[derive(Serialize)]
pub struct Event<'a> {
    #[serde(flatten)]
    heading: EventSummary<'a>,
    /// The stored text itself, so that no number is rounded.
    payload: Option<Box<RawValue>>,
    /// In place of a payload that is not JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_text: Option<String>,
}

impl<'a> Event<'a> {
    pub fn new(heading: EventSummary<'a>, text: Option<String>) -> Self {
        let payload = text.as_deref().and_then(parsed).map(ToOwned::to_owned);
        Self { heading, payload_text: text.filter(|_| payload.is_none()), payload }
    }

    pub fn stored(event: &'a StoredEvent) -> Self {
        let heading = EventSummary::new(&event.envelope, Some(event.position), event.published_at);
        Self::new(heading, event.payload())
    }
}

#[derive(Serialize)]
pub struct Attempt<'a> {
    attempt: u32,
    at: String,
    error: &'a str,
}

pub fn attempts(failed: &[FailedAttempt]) -> Vec<Attempt<'_>> {
    let attempts = failed.iter();
    attempts
        .map(|it| Attempt { attempt: it.attempt, at: times::exact(it.at), error: &it.error })
        .collect()
}

#[derive(Serialize)]
pub struct DeadLetter<'a> {
    reference: &'a str,
    consumer: &'a str,
    attempts: u32,
    last_error: &'a str,
    errors: Vec<Attempt<'a>>,
    resubmitted_at: Option<String>,
    event: Event<'a>,
}

impl<'a> DeadLetter<'a> {
    pub fn new(letter: &'a eventbus::DeadLetter) -> Self {
        let heading = EventSummary::new(&letter.envelope, None, letter.published_at);
        Self {
            reference: &letter.reference,
            consumer: &letter.consumer,
            attempts: letter.attempts,
            last_error: &letter.last_error,
            errors: attempts(&letter.errors),
            resubmitted_at: letter.resubmitted_at.map(times::exact),
            event: Event::new(heading, letter.payload()),
        }
    }
}
