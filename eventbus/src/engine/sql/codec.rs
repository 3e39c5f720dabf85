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

/// Reads `position, published_at, {event}`.
pub(crate) fn record(row: &mut Row) -> Result<Arc<Record>> {
    record_from(None, row)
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
