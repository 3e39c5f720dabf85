//! What the layers below `saga` know of a consumer that is one, and the events that it sends itself.
//! Their names and payloads are part of the stored format.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{DecodeError, panic_message};
use crate::event::Probe;
use crate::event::envelope::{Envelope, EventId, Lineage, Text, unversioned};
use crate::event::message::Selection;
use crate::event::record::{Origin, Payload, Record, SAGA};
use crate::time;

/// The header of an early event whose wait for a start is over.
const OVERDUE: &str = "ce_sagaoverdue";
const EARLY: &str = ".early.v1";
/// The timer of an instance that waits for its start. No function can have this name.
pub(crate) const START_WITHIN: &str = "start-within";

pub(crate) type Locate = dyn Fn(&Record) -> Result<Target, DecodeError> + Send + Sync;

#[cfg_attr(not(all(sql, feature = "schema")), allow(dead_code))]
pub(crate) struct SagaOutline {
    /// Its state's type, described as an event's is.
    pub state: &'static Probe,
    /// The names of the events that start an instance.
    pub starts: Vec<&'static str>,
    pub timers: Vec<&'static str>,
    /// It reads the state of instances that are over.
    pub has_late_steps: bool,
    /// Its steps' events, and those that it sends itself.
    pub takes: Selection,
    pub locate: Box<Locate>,
    /// Each name that a step takes, and the field with its instance's key, unless that is its own key.
    pub key_fields: Vec<(&'static str, Option<&'static str>)>,
}

/// The instance that an event is for.
pub(crate) struct Target {
    pub key: Text,
    /// Its step needs the events that came before the start.
    pub reads_early_events: bool,
}

impl SagaOutline {
    /// It runs users' code.
    pub fn target_of(&self, record: &Record) -> Result<Target, DecodeError> {
        catch_unwind(AssertUnwindSafe(|| (self.locate)(record))).unwrap_or_else(|panic| {
            let reason = format!("reading its key panicked: {}", panic_message(&*panic));
            Err(DecodeError::new(record.envelope.name(), reason))
        })
    }

    /// The instance of an event that this release cannot read, going by the fields that it knows.
    /// So the event holds that instance until a release can read it. `None` means its own key.
    pub fn likely_key(&self, record: &Record) -> Option<Text> {
        let json: Value = serde_json::from_str(&record.json().ok()?).ok()?;
        let read = |field: Option<&str>| match json.get(field?)? {
            Value::String(text) => Some(text.as_str().into()),
            Value::Number(number) => Some(number.to_string().into()),
            _ => None,
        };
        let stem = |name| unversioned(name).unwrap_or(name);
        match self.key_fields.iter().find(|it| stem(it.0) == stem(record.envelope.name())) {
            Some((_, field)) => read(*field),
            None => self.key_fields.iter().find_map(|it| read(it.1)),
        }
    }
}

pub(crate) fn timer_name(saga: &str, timer: &str) -> String {
    format!("{SAGA}{saga}.timer.{timer}.v1")
}

pub(crate) fn early_name(saga: &str) -> String {
    format!("{SAGA}{saga}{EARLY}")
}

/// An event that came before its instance's start waits as a delayed event of this payload, under
/// its own envelope. A start takes it from there. Otherwise the instance's timer has it delivered
/// again. A timer comes after the start in their group however late both are run, so a start that was
/// published in time always finds it.
#[derive(Serialize, Deserialize)]
struct Early {
    id: String,
    name: String,
    payload: String,
    /// When its wait is over, in microseconds.
    until: i64,
}

pub(crate) fn wrap_early(
    saga: &str,
    early: &Record,
    id: EventId,
    now: SystemTime,
    until: SystemTime,
) -> Result<Record, DecodeError> {
    let own = &early.envelope;
    let content = Early {
        id: own.id.to_string(),
        name: own.name().to_owned(),
        payload: early.sound_json()?.into_owned(),
        until: time::to_micros(until),
    };
    let correlation_id = Some(own.correlation_id().into());
    let lineage = Lineage { depth: 0, correlation_id, ..own.lineage.clone() };
    let envelope = Envelope { id, name: early_name(saga).into(), lineage, ..own.clone() };
    Ok(Record::unplaced(envelope, Payload::json(serde_json::json!(content).to_string()), now))
}

fn early_in(record: &Record) -> Option<Early> {
    let name = record.envelope.name().strip_prefix(SAGA)?;
    serde_json::from_str(&name.ends_with(EARLY).then(|| record.json().ok())??).ok()
}

/// When the wait of the early event that the record holds is over.
pub(crate) fn waits_until(record: &Record) -> Option<SystemTime> {
    early_in(record).map(|it| time::from_micros(it.until))
}

/// The early event that the record holds, in the record's own place.
pub(crate) fn unwrap_early(record: &Record) -> Option<Record> {
    let Early { id, name, payload, .. } = early_in(record)?;
    let mut envelope = Envelope { id: id.into(), name: name.into(), ..record.envelope.clone() };
    envelope.set_header(OVERDUE, record.envelope.id.as_str());
    // The saga has a receipt for the event under its first source.
    let origin = record.origin.as_ref().map(|it| {
        Arc::new(Origin {
            source: format!("{}#{}", it.source, record.envelope.id).into(),
            decode_error: None,
        })
    });
    let (position, published_at) = (record.position, record.published_at);
    Some(Record { position, published_at, envelope, payload: Payload::json(payload), origin })
}

/// Whether it is an early event that has come again, [unwrapped](unwrap_early) or not.
pub(crate) fn is_overdue(envelope: &Envelope) -> bool {
    let name = envelope.name();
    envelope.header(OVERDUE).is_some() || name.starts_with(SAGA) && name.ends_with(EARLY)
}
