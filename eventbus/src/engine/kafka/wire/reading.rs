//! A Kafka record, from any producer, as an event.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::fmt::temporal::Pieces;
use rdkafka::Message;

use super::attributes::{Attributes, Bytes};
use crate::engine::partition::Floor;
use crate::vocabulary::envelope::{Envelope, Lineage, TraceContext};
use crate::vocabulary::message::Selection;
use crate::vocabulary::record::{Origin, Payload, Position, Record};
use crate::vocabulary::time;

/// Why a record is passed over.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unwanted {
    /// It names no event type, as a tombstone does not.
    NoCloudEvent,
    /// With its position in our own store's log, if it comes from there.
    OtherType { logged: Option<Position> },
    /// It lay behind the consumer when that came to Kafka, or was last moved.
    BelowFloor,
}

/// Where a record is read.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub position: Position,
    pub floor: &'a Floor,
}

pub(crate) struct Decoder {
    /// The identity of our own store.
    store: Arc<str>,
    /// That of the last sound event, which the next one is likely to share.
    origin: Arc<Origin>,
}

impl Decoder {
    pub fn new(store: Arc<str>) -> Self {
        Self { store, origin: Arc::default() }
    }

    /// An event that is wanted but malformed comes back with a flaw, for which it is parked.
    pub fn decode(
        &mut self,
        message: &impl Message,
        place: Place<'_>,
        wanted: &Selection,
    ) -> Result<Record, Unwanted> {
        let found = Attributes::of(message);
        let mut check = Check::default();
        let name = check.text("type", &found.name).ok_or(Unwanted::NoCloudEvent)?;
        let logged = self.own_position(&found);
        if !wanted.takes(&name) {
            return Err(Unwanted::OtherType { logged });
        }
        // A key only has to tell keys apart, so any bytes will do.
        let key = found.key.as_deref().or(message.key());
        let key = key.map(|key| storable(key).unwrap_or_else(|escaped| escaped));
        if logged.is_some_and(|at| place.floor.covers(at, key.as_deref())) {
            return Err(Unwanted::BelowFloor);
        }

        if check.required("specversion", &found.specversion).is_some_and(|it| !it.starts_with("1."))
        {
            check.note("its `specversion` is not 1.x");
        }
        let id = check.required("id", &found.id).unwrap_or_else(|| {
            format!("{}/{}/{}", message.topic(), message.partition(), message.offset()).into()
        });
        let source = check.required("source", &found.source).unwrap_or_default();
        let published_at = message.timestamp().to_millis().map_or_else(time::now, |millis| {
            time::clamped(time::from_micros(millis.saturating_mul(1000)))
        });
        let correlation_id = check.text("correlationid", &found.correlation_id);
        let envelope = Envelope {
            id: (*id).into(),
            name: (*name).into(),
            key: key.as_deref().map(Into::into),
            occurred_at: check.time(&found.time).unwrap_or(published_at),
            lineage: Lineage {
                tenant: check.text("tenantid", &found.tenant).map(Into::into),
                correlation_id: correlation_id.filter(|it| *it != id).map(Into::into),
                causation_id: check.text("causationid", &found.causation_id).map(Into::into),
                trace: hint(&found.traceparent).map(|parent| {
                    let state = hint(&found.tracestate).map(Into::into);
                    Arc::new(TraceContext { parent: parent.into(), state })
                }),
                // Only our own handlers make the cascades that `settled` follows.
                depth: logged.and(hint(&found.depth)).and_then(|it| it.parse().ok()).unwrap_or(0),
            },
        };
        let payload = Payload::json(check.json(&found));
        let origin = Some(self.origin(&source, check.flaw));
        Ok(Record { position: place.position, published_at, envelope, payload, origin })
    }

    /// Its position in our own store's log, if it comes from there.
    fn own_position(&self, found: &Attributes<'_>) -> Option<Position> {
        hint(&found.logged)?.strip_prefix(&*self.store)?.strip_prefix('/')?.parse().ok()
    }

    fn origin(&mut self, source: &str, flaw: Option<String>) -> Arc<Origin> {
        if let Some(flaw) = flaw {
            let flaw = format!("the Kafka record is not a CloudEvent with JSON data: {flaw}");
            return Arc::new(Origin { source: source.into(), flaw: Some(flaw.into()) });
        }
        if *self.origin.source != *source {
            self.origin = Arc::new(Origin { source: source.into(), flaw: None });
        }
        self.origin.clone()
    }
}

/// Reads attributes, and remembers the first thing wrong with them.
#[derive(Default)]
struct Check {
    flaw: Option<String>,
}

impl Check {
    fn note(&mut self, flaw: impl Into<String>) {
        self.flaw.get_or_insert_with(|| flaw.into());
    }

    fn text<'a>(&mut self, attribute: &str, bytes: &'a Bytes<'_>) -> Option<Cow<'a, str>> {
        Some(storable(bytes.as_deref()?).unwrap_or_else(|escaped| {
            self.note(format!("its `{attribute}` is not UTF-8, or holds NUL"));
            escaped
        }))
    }

    fn required<'a>(&mut self, attribute: &str, bytes: &'a Bytes<'_>) -> Option<Cow<'a, str>> {
        let text = self.text(attribute, bytes).filter(|text| !text.is_empty());
        if text.is_none() {
            self.note(format!("it has no `{attribute}`"));
        }
        text
    }

    fn time(&mut self, bytes: &Bytes<'_>) -> Option<SystemTime> {
        let pieces = Pieces::parse(bytes.as_deref().filter(|it| !it.is_empty())?);
        let parsed = pieces.ok().and_then(|pieces| {
            let local = pieces.date().to_datetime(pieces.time()?).duration_since(super::EPOCH);
            let offset =
                jiff::SignedDuration::from_secs(pieces.to_numeric_offset()?.seconds().into());
            time::storable(time::from_micros((local - offset).as_micros().try_into().ok()?))
        });
        if parsed.is_none() {
            self.note(
                "its `time` is not in the form 2026-01-31T12:00:00Z, with a zone or an offset",
            );
        }
        parsed
    }

    fn json(&mut self, found: &Attributes<'_>) -> String {
        if found.garbled {
            self.note("its `data_base64` is not base64");
        }
        let content_type = self.text("datacontenttype", &found.content_type);
        if let Some(other) = content_type.as_deref().filter(|it| !is_json(it)) {
            self.note(format!("its content type is {other:?}"));
        }
        // An event without data is what a unit struct is published as.
        let data = self.text("data", &found.data).filter(|data| !data.is_empty());
        let json = data.as_deref().unwrap_or("null");
        if content_type.is_none()
            && let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(json)
        {
            self.note(format!("its data is not JSON: {error}"));
        }
        json.to_owned()
    }
}

/// The bytes as text that every store can keep, or else with backslash escapes.
fn storable(bytes: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.contains(&0) => Ok(text.into()),
        _ => Err(bytes.escape_ascii().to_string().into()),
    }
}

/// An attribute that an event can do without, and that is dropped if it is malformed.
fn hint<'a>(bytes: &'a Bytes<'_>) -> Option<&'a str> {
    str::from_utf8(bytes.as_deref()?).ok().filter(|text| !text.contains('\0'))
}

fn is_json(content_type: &str) -> bool {
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    media_type.rsplit(['/', '+']).next().is_some_and(|it| it.eq_ignore_ascii_case("json"))
}
