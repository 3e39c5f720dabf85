//! Events and histories as columns.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::{Row, corrupt};
use super::statement::Value;
use crate::vocabulary::config::Ordering;
use crate::vocabulary::dead_letter::StoredAttempt;
use crate::vocabulary::envelope::{Envelope, Lineage, TraceContext};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::History;
use crate::vocabulary::record::{Origin, Payload, Record};

/// What `{event}` stands for.
pub(crate) const EVENT_COLUMNS: [&str; 11] = [
    "id",
    "name",
    "key",
    "occurred_at",
    "tenant",
    "correlation_id",
    "causation_id",
    "traceparent",
    "tracestate",
    "depth",
    "payload",
];

pub(crate) fn event_values(record: &Record) -> [Value<'_>; EVENT_COLUMNS.len()] {
    let envelope = &record.envelope;
    [
        envelope.id.as_str().into(),
        envelope.name().into(),
        envelope.key().into(),
        envelope.occurred_at.into(),
        envelope.tenant().into(),
        envelope.lineage.correlation_id.as_deref().into(),
        envelope.causation_id().into(),
        envelope.traceparent().into(),
        envelope.tracestate().into(),
        envelope.lineage.depth.into(),
        // Only records that are already JSON reach a durable store.
        record.json().ok().into(),
    ]
}

pub(crate) type ReadRecord = fn(&mut Row) -> Result<Arc<Record>>;

/// Reads `position, published_at, {event}`.
pub(crate) fn record(row: &mut Row) -> Result<Arc<Record>> {
    record_from(None, row)
}

/// Reads the same, with all but the payload packed into one JSON array.
#[cfg(feature = "sqlite")]
pub(crate) fn packed_record(row: &mut Row) -> Result<Arc<Record>> {
    use crate::vocabulary::time::from_micros;
    type Text = Option<Box<str>>;
    #[derive(serde::Deserialize)]
    struct Heading<'a> {
        position: i64,
        published_at: i64,
        #[serde(borrow)]
        id: std::borrow::Cow<'a, str>,
        name: &'a str,
        key: Text,
        occurred_at: i64,
        tenant: Text,
        correlation_id: Text,
        causation_id: Text,
        traceparent: Text,
        tracestate: Text,
        depth: u32,
    }
    let it: Heading<'_> = serde_json::from_str(row.text()?).map_err(corrupt)?;
    let trace = it.traceparent.map(|parent| TraceContext { parent, state: it.tracestate });
    let envelope = Envelope {
        id: (*it.id).into(),
        name: it.name.into(),
        key: it.key.map(Into::into),
        occurred_at: from_micros(it.occurred_at),
        lineage: Lineage {
            tenant: it.tenant.map(Into::into),
            correlation_id: it.correlation_id.map(Into::into),
            causation_id: it.causation_id.map(Into::into),
            trace: trace.map(Arc::new),
            depth: it.depth,
        },
    };
    let (position, published_at) = (it.position, from_micros(it.published_at));
    let payload = Payload::json(row.text()?.to_owned());
    Ok(Arc::new(Record { position, published_at, envelope, payload, origin: None }))
}

/// Reads `source, flaw, position, published_at, {event}`.
pub(crate) fn record_with_origin(row: &mut Row) -> Result<Arc<Record>> {
    let source = row.optional_text()?.map(Into::into);
    let flaw = row.optional_text()?.map(Into::into);
    record_from(source.map(|source| Arc::new(Origin { source, flaw })), row)
}

fn record_from(origin: Option<Arc<Origin>>, row: &mut Row) -> Result<Arc<Record>> {
    let (position, published_at) = (row.int()?, row.time()?);
    let envelope = Envelope {
        id: row.text()?.into(),
        name: row.text()?.into(),
        key: row.optional_text()?.map(Into::into),
        occurred_at: row.time()?,
        lineage: Lineage {
            tenant: row.optional_text()?.map(Into::into),
            correlation_id: row.optional_text()?.map(Into::into),
            causation_id: row.optional_text()?.map(Into::into),
            trace: trace(row)?,
            depth: row.count()?,
        },
    };
    let payload = Payload::json(row.text()?.to_owned());
    Ok(Arc::new(Record { position, published_at, envelope, payload, origin }))
}

fn trace(row: &mut Row) -> Result<Option<Arc<TraceContext>>> {
    let parent = row.optional_text()?.map(Into::into);
    let state = row.optional_text()?.map(Into::into);
    Ok(parent.map(|parent| Arc::new(TraceContext { parent, state })))
}

pub(crate) fn errors_value(history: &History) -> Value<'static> {
    to_json(&history.errors.iter().map(StoredAttempt::from).collect::<Vec<_>>())
}

/// Reads `attempts, errors`.
pub(crate) fn history(row: &mut Row) -> Result<History> {
    let attempts = row.count()?;
    let errors: Vec<StoredAttempt> = from_json(row)?;
    Ok(History { attempts, errors: errors.into_iter().map(Into::into).collect() })
}

pub(crate) fn ordering(row: &mut Row) -> Result<Ordering> {
    let stored = row.text()?;
    let known = [Ordering::Fifo, Ordering::Unordered, Ordering::Keyed];
    known.into_iter().find(|it| it.as_str() == stored).ok_or_else(|| corrupt("an unknown ordering"))
}

pub(crate) fn to_json(value: &impl Serialize) -> Value<'static> {
    serde_json::to_string(value).ok().into()
}

pub(crate) fn from_json<T: DeserializeOwned>(row: &mut Row) -> Result<T> {
    serde_json::from_str(row.text()?).map_err(corrupt)
}

pub(crate) fn from_optional_json<T: DeserializeOwned>(row: &mut Row) -> Result<Option<T>> {
    row.optional_text()?.map(serde_json::from_str).transpose().map_err(corrupt)
}
