//! An event on its way through the bus, whatever its type.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use super::envelope::{Envelope, EventId};
use super::message::Message;
use super::message_type::{CHECKED, MessageType};
use crate::error::DecodeError;
use crate::event::{AnyValue, Probe};

/// An event's place in the log, from 1.
pub(crate) type Position = i64;

/// The name, and the key, of a record that stands for those that a source has lost.
pub(crate) const GAP: &str = "eventbus.gap.v1";
/// The name of a source's record that could not be made into an event.
pub(crate) const UNCONVERTED: &str = "eventbus.unconverted.v1";
/// The start of the names of the events that sagas send themselves.
pub(crate) const SAGA: &str = "eventbus.saga.";
/// The name of what is left in the log of an event whose content was removed.
pub(crate) const ERASED: &str = "eventbus.erased.v1";

/// One event, shared by all consumers of a node.
#[derive(Clone)]
pub struct Record {
    /// Given by the store, as is `published_at`.
    pub(crate) position: Position,
    pub(crate) published_at: SystemTime,
    pub(crate) envelope: Envelope,
    pub(crate) payload: Payload,
    /// Only an event that was read from a source other than the log has one.
    pub(crate) origin: Option<Arc<Origin>>,
}

#[derive(Debug, Default)]
pub(crate) struct Origin {
    /// The CloudEvents source, within which the event's ID is unique.
    pub source: Box<str>,
    /// Why no handler may have it. The payload is then kept only for an operator to see.
    pub decode_error: Option<Box<str>>,
}

#[derive(Clone)]
pub(crate) enum Payload {
    /// The published text, and the value that the first consumer to want it decoded.
    Json(String, OnceLock<Arc<AnyValue>>),
    /// The published value itself, on the memory engine.
    Value(Arc<AnyValue>, &'static Probe),
}

impl Payload {
    pub fn json(text: String) -> Self {
        Self::Json(text, OnceLock::new())
    }
}

impl Record {
    pub(crate) fn unplaced(envelope: Envelope, payload: Payload, now: SystemTime) -> Self {
        Self { position: 0, published_at: now, envelope, payload, origin: None }
    }

    /// What tells it from all other events. Another producer's ID is unique only within its source.
    pub(crate) fn identity(&self) -> String {
        let id = self.envelope.id.as_str();
        match self.origin.as_ref().filter(|_| uuid::Uuid::try_parse(id).is_err()) {
            Some(origin) => format!("{}\0{id}", origin.source),
            None => id.to_owned(),
        }
    }

    /// What the log keeps in its place once it is erased. `erase_in_log.sql` leaves the same.
    pub(crate) fn erased(&self) -> Self {
        let (id, lineage) = (self.envelope.id.clone(), Default::default());
        let envelope = Envelope {
            id,
            name: ERASED.into(),
            key: None,
            occurred_at: self.published_at,
            lineage,
        };
        Self {
            position: self.position,
            ..Self::unplaced(envelope, Payload::json("null".to_owned()), self.published_at)
        }
    }

    pub(crate) fn json(&self) -> Result<Cow<'_, str>, DecodeError> {
        match &self.payload {
            Payload::Json(text, _) => Ok(text.into()),
            Payload::Value(value, probe) => (probe.codec.encode)(&**value)
                .map(Cow::Owned)
                .map_err(|error| DecodeError::new(probe.name, error)),
        }
    }

    /// The JSON, if a handler may have it.
    pub(crate) fn sound_json(&self) -> Result<Cow<'_, str>, DecodeError> {
        match self.origin.as_ref().and_then(|origin| origin.decode_error.as_ref()) {
            Some(decode_error) => Err(DecodeError::new(self.envelope.name(), decode_error)),
            None => self.json(),
        }
    }

    /// Whether it is no event, and is only there to be parked.
    pub(crate) fn is_placeholder(&self) -> bool {
        [GAP, UNCONVERTED].contains(&self.envelope.name())
    }

    /// Why it is parked, if it is a placeholder.
    pub(crate) fn placeholder_error(&self) -> Option<&str> {
        self.origin.as_ref()?.decode_error.as_deref().filter(|_| self.is_placeholder())
    }

    pub(crate) fn published_value(&self) -> Option<&AnyValue> {
        match &self.payload {
            Payload::Json(..) => None,
            Payload::Value(value, _) => Some(&**value),
        }
    }

    /// The value that it holds already, if that is of this type.
    pub(crate) fn known_as(&self, wanted: &MessageType) -> Option<&Arc<AnyValue>> {
        let known = match &self.payload {
            Payload::Json(_, decoded) => decoded.get(),
            Payload::Value(value, _) => Some(value),
        };
        known.filter(|value| wanted.is_type_of(&***value))
    }

    /// The event as a value of this type, decoded at most once for all the consumers that take it.
    pub(crate) fn shared_of(&self, wanted: &MessageType) -> Result<Arc<AnyValue>, DecodeError> {
        if let Some(message) = self.known_as(wanted) {
            return Ok(message.clone());
        }
        let message = Arc::<AnyValue>::from(wanted.restore(self)?);
        if let Payload::Json(_, decoded) = &self.payload {
            decoded.get_or_init(|| message.clone());
        }
        Ok(message)
    }

    pub(crate) fn shared<M: Message>(&self) -> Result<Arc<M>, DecodeError> {
        Ok(self.shared_of(&M::__TYPE)?.downcast().expect(CHECKED))
    }

    /// The event as a value of the probe's type.
    pub(crate) fn shared_as(&self, probe: &'static Probe) -> Result<Arc<AnyValue>, DecodeError> {
        match &self.payload {
            Payload::Value(value, own) if own.name == probe.name => Ok(value.clone()),
            _ => probe.restore(self).map(Arc::from),
        }
    }

    /// Roughly the bytes that holding it costs.
    pub(crate) fn weight(&self) -> usize {
        const OVERHEAD: usize = 300;
        let payload = if let Payload::Json(text, _) = &self.payload { text.len() } else { 0 };
        OVERHEAD + payload + self.envelope.lineage.headers.bytes()
    }
}

impl fmt::Debug for Record {
    // Payloads stay out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("position", &self.position)
            .field("envelope", &self.envelope)
            .finish_non_exhaustive()
    }
}

/// The events of one call to `publish`, which a store takes whole or not at all.
pub(crate) struct Publication {
    pub records: Vec<Record>,
    pub due: Option<Due>,
    pub idempotency_key: Option<IdempotencyKey>,
    /// Its one event replaces a pending one with this key. Its window is the longest that the first
    /// of them is put off. It comes with a due time.
    pub debounce: Option<IdempotencyKey>,
}

impl Publication {
    /// One event with no option but a delay.
    pub fn of(record: Record, delay: Option<Duration>) -> Self {
        Self {
            records: vec![record],
            due: delay.map(Due::After),
            idempotency_key: None,
            debounce: None,
        }
    }

    /// What later publications with its idempotency key are answered with.
    pub fn ids(&self) -> PublishedIds {
        let first_id = self.records.first().map_or_else(|| "".into(), |it| it.envelope.id.clone());
        PublishedIds { first_id, events: self.records.len() }
    }
}

/// When a delayed event enters the log, by the store's clock.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    After(Duration),
    At(SystemTime),
}

impl Due {
    /// How long it is until then, by this process's clock.
    pub fn time_left(self) -> Duration {
        match self {
            Self::After(delay) => delay,
            Self::At(time) => time.duration_since(SystemTime::now()).unwrap_or_default(),
        }
    }
}

/// An idempotency key, joined with the name and tenant that it is unique within.
pub(crate) struct IdempotencyKey {
    pub scope: String,
    pub window: Duration,
}

impl IdempotencyKey {
    /// The scope is part of the stored format, and PostgreSQL's `publish` function builds it too.
    pub fn new(name: &str, tenant: Option<&str>, key: &str, window: Duration) -> Self {
        let tenant = tenant.map(|tenant| format!("{}:{tenant}", tenant.len())).unwrap_or_default();
        Self { scope: format!("{name}\n{tenant}\n{key}"), window }
    }
}

/// The IDs of a publication, such as the earlier one that holds an idempotency key.
#[derive(Clone)]
pub(crate) struct PublishedIds {
    pub first_id: EventId,
    pub events: usize,
}
