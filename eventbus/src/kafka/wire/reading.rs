//! A Kafka record, from any producer, as an event.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use jiff::fmt::temporal::Pieces;
use rdkafka::Message;

use super::attributes::{Attributes, Bytes};
use crate::error::{DecodeError, panic_message};
use crate::event::Probe;
use crate::event::envelope::{Envelope, Lineage, Text, TraceContext};
use crate::event::headers::{ATTRIBUTE, Headers};
use crate::event::message::{Selection, variant_for};
use crate::event::record::{Origin, Payload, Position, Record, UNCONVERTED};
use crate::kafka::converting::{Converters, ForeignEvent, KafkaRecord};
use crate::scheduler::interest::Interest;
use crate::scheduler::partition::{LogFloor, Partition};
use crate::time;

/// Why a record is passed over.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unwanted {
    /// It names no event type.
    NoCloudEvent,
    /// It has no value, and is no event that could do without.
    Tombstone,
    /// With its position in our own store's log, if it comes from there.
    OtherType { name: Text, logged: Option<Position> },
    /// It lay behind the consumer when that came to Kafka, or was last moved.
    BelowFloor,
}

impl Unwanted {
    /// What it is counted as, unless some consumer `knows` its name.
    pub fn reason(&self, knows: &Selection) -> Option<&'static str> {
        match self {
            Self::NoCloudEvent => Some("not_cloud_event"),
            Self::Tombstone => Some("tombstone"),
            Self::OtherType { name, .. } if !knows.takes(name) => Some("unknown_type"),
            Self::OtherType { .. } | Self::BelowFloor => None,
        }
    }
}

/// Where a record is read.
#[derive(Clone, Copy)]
pub(crate) struct RecordLocation<'a> {
    pub position: Position,
    pub floor: &'a LogFloor,
    pub bad_headers: &'a [(Position, usize)],
}

impl<'a> RecordLocation<'a> {
    pub fn of(partition: &'a Partition, offset: i64) -> Self {
        let Partition { base, floor, bad_headers, .. } = partition;
        Self { position: base + offset + 1, floor, bad_headers }
    }
}

pub(crate) struct Decoder {
    /// The identity of our own store.
    store: Arc<str>,
    /// That of the last sound event, which the next one is likely to share.
    origin: Arc<Origin>,
    converters: Converters,
    /// The types that the consumer takes.
    probes: Vec<&'static Probe>,
}

impl Decoder {
    pub fn new(store: Arc<str>, converters: Converters, probes: Vec<&'static Probe>) -> Self {
        Self { store, origin: Arc::default(), converters, probes }
    }

    /// An event that is wanted but malformed comes back with a `decode_error`, for which it is parked.
    pub fn decode(
        &mut self,
        message: &impl Message,
        place: RecordLocation<'_>,
        wanted: &Interest,
    ) -> Result<Record, Unwanted> {
        let mut found = Attributes::of(message, place);
        let unconverted =
            if found.name.is_none() { self.convert(message, &mut found)? } else { None };
        let mut check = Check::default();
        let name = check.text("type", &found.name).ok_or(Unwanted::NoCloudEvent)?;
        let logged = self.own_position(&found);
        if !wanted.wants(&name) && unconverted.is_none() {
            return Err(Unwanted::OtherType { name: (*name).into(), logged });
        }
        // A key only has to tell keys apart, so any bytes will do.
        let key = found.key.as_deref().or(message.key());
        let key = key.map(|key| storable(key).unwrap_or_else(|escaped| escaped));
        if place.floor.hides(message.offset(), logged, &name, key.as_deref()) {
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
        found.correlation_id.take_if(|it| **it == *id.as_bytes());
        let correlation_id = check.text("correlationid", &found.correlation_id);
        let envelope = Envelope {
            id: (*id).into(),
            name: (*name).into(),
            key: key.as_deref().map(Into::into),
            occurred_at: parse_time(&found.time).unwrap_or(published_at),
            lineage: Lineage {
                tenant: check.text("tenantid", &found.tenant).map(Into::into),
                correlation_id: correlation_id.map(Into::into),
                causation_id: check.text("causationid", &found.causation_id).map(Into::into),
                trace: hint(&found.traceparent).map(|parent| {
                    let state = hint(&found.tracestate).map(Into::into);
                    Arc::new(TraceContext { parent: parent.into(), state })
                }),
                // Only our own handlers make the cascades that `settled` follows.
                depth: logged.and(hint(&found.depth)).and_then(|it| it.parse().ok()).unwrap_or(0),
                headers: plain_headers(&found),
            },
        };
        let payload = Payload::json(check.json(&found));
        let flaw = |it| format!("the Kafka record is not a CloudEvent with JSON data: {it}");
        let origin = Some(self.origin(&source, unconverted.or(check.decode_error.map(flaw))));
        let record = Record { position: place.position, published_at, envelope, payload, origin };
        if message.payload().is_none() && self.needs_data(&record) {
            return Err(Unwanted::Tombstone);
        }
        Ok(record)
    }

    /// Has the topic's converter fill in the attributes. If it fails, they become those of a
    /// placeholder, and the error is returned.
    fn convert<'a>(
        &self,
        message: &'a impl Message,
        found: &mut Attributes<'a>,
    ) -> Result<Option<String>, Unwanted> {
        let value = message.payload().ok_or(Unwanted::Tombstone)?;
        let convert = self.converters.0.get(message.topic()).ok_or(Unwanted::NoCloudEvent)?;
        let record = KafkaRecord { key: message.key(), value, headers: &found.plain };
        let converted = catch_unwind(AssertUnwindSafe(|| convert(&record)))
            .unwrap_or_else(|panic| Err(format!("it panicked: {}", panic_message(&*panic)).into()));
        let (event, error) = match converted {
            Ok(event) => (event.ok_or(Unwanted::NoCloudEvent)?, None),
            Err(error) => {
                // As a decoder's complaint, it is kept out of the log.
                let reason = format!("its converter failed: {error}").replace('\0', "\\0");
                (
                    ForeignEvent::new(UNCONVERTED, value),
                    Some(DecodeError::new(message.topic(), reason).to_string()),
                )
            }
        };
        found.take_converted(event, message);
        Ok(error)
    }

    /// Whether the consumer's type for the event cannot be made without data, as a unit struct can.
    fn needs_data(&self, record: &Record) -> bool {
        variant_for(&self.probes, record).is_some_and(|at| {
            let restored = catch_unwind(AssertUnwindSafe(|| self.probes[at].restore(record)));
            restored.is_ok_and(|it| it.is_err())
        })
    }

    /// Its position in our own store's log, if it comes from there.
    fn own_position(&self, found: &Attributes<'_>) -> Option<Position> {
        hint(&found.logged)?.strip_prefix(&*self.store)?.strip_prefix('/')?.parse().ok()
    }

    fn origin(&mut self, source: &str, decode_error: Option<String>) -> Arc<Origin> {
        if let Some(decode_error) = decode_error {
            return Arc::new(Origin {
                source: source.into(),
                decode_error: Some(decode_error.into()),
            });
        }
        if *self.origin.source != *source {
            self.origin = Arc::new(Origin { source: source.into(), decode_error: None });
        }
        self.origin.clone()
    }
}

/// Reads attributes, and remembers the first thing wrong with them.
#[derive(Default)]
struct Check {
    decode_error: Option<String>,
}

impl Check {
    fn note(&mut self, decode_error: impl Into<String>) {
        self.decode_error.get_or_insert_with(|| decode_error.into());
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

fn parse_time(bytes: &Bytes<'_>) -> Option<SystemTime> {
    let pieces = Pieces::parse(bytes.as_deref()?).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?).duration_since(super::EPOCH);
    let offset = jiff::SignedDuration::from_secs(pieces.to_numeric_offset()?.seconds().into());
    time::storable(time::from_micros((local - offset).as_micros().try_into().ok()?))
}

/// A header is text, so other bytes are kept with backslash escapes. The last of a name counts.
fn plain_headers(found: &Attributes<'_>) -> Headers {
    let mut headers = Headers::default();
    let plain = found.plain.iter().map(|(name, value)| ((*name).to_owned(), *value));
    let others = found.others.iter().map(|(name, value)| (format!("{ATTRIBUTE}{name}"), &**value));
    for (name, value) in plain.chain(others) {
        headers.set(name, storable(value).unwrap_or_else(|escaped| escaped).into_owned());
    }
    headers
}

/// The bytes as text that every store can keep, or else with backslash escapes.
fn storable(bytes: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    match str::from_utf8(bytes) {
        Ok(text) if !has_nul(bytes) => Ok(text.into()),
        _ => Err(bytes.escape_ascii().to_string().into()),
    }
}

/// An attribute that an event can do without, and that is dropped if it is malformed.
fn hint<'a>(bytes: &'a Bytes<'_>) -> Option<&'a str> {
    str::from_utf8(bytes.as_deref()?).ok().filter(|text| !has_nul(text.as_bytes()))
}

/// With no early exit, the loop is vectorised, which is faster for text as short as a record's.
fn has_nul(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, byte| found | (*byte == 0))
}

fn is_json(content_type: &str) -> bool {
    if content_type == "application/json" {
        return true;
    }
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    media_type.rsplit(['/', '+']).next().is_some_and(|it| it.eq_ignore_ascii_case("json"))
}
