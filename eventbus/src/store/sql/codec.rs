//! Events and histories as columns.

use std::sync::Arc;

use serde::Serialize;

use crate::consumer::config::Ordering;
use crate::consumer::dead_letter::StoredAttempt;
use crate::consumer::progress::History;
use crate::error::Result;
use crate::event::envelope::{Envelope, Lineage, TraceContext};
use crate::event::headers::Headers;
use crate::event::record::{Origin, Payload, Record};
use crate::store::connection::Value;
use crate::store::row::{Row, corrupt};

/// What `{event}` stands for.
pub(crate) const EVENT_COLUMNS: [&str; 12] = [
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
    "headers",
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
        envelope.lineage.headers.to_json().into(),
    ]
}

/// Reads the columns `position, published_at, {event}`, which must stand together in that order.
pub(crate) fn record(row: &Row) -> Result<Arc<Record>> {
    record_from(row, row.find("position")?, None)
}

/// The same, with the columns `source` and `flaw`.
pub(crate) fn record_with_origin(row: &Row) -> Result<Arc<Record>> {
    let decode_error = row.get::<Option<&str>>("flaw")?.map(Into::into);
    let source = row.get::<Option<&str>>("source")?.map(Into::into);
    let origin = source.map(|source| Arc::new(Origin { source, decode_error }));
    record_from(row, row.find("position")?, origin)
}

fn record_from(row: &Row, first: usize, origin: Option<Arc<Origin>>) -> Result<Arc<Record>> {
    let text = |column: usize| row.at::<&str>(first + column);
    let optional = |column: usize| row.at::<Option<&str>>(first + column);
    let (parent, state) = (optional(9)?.map(Into::into), optional(10)?.map(Into::into));
    let envelope = Envelope {
        id: text(2)?.into(),
        name: text(3)?.into(),
        key: optional(4)?.map(Into::into),
        occurred_at: row.at(first + 5)?,
        lineage: Lineage {
            tenant: optional(6)?.map(Into::into),
            correlation_id: optional(7)?.map(Into::into),
            causation_id: optional(8)?.map(Into::into),
            trace: parent.map(|parent| Arc::new(TraceContext { parent, state })),
            depth: row.at(first + 11)?,
            headers: Headers::from_json(optional(13)?).map_err(corrupt)?,
        },
    };
    let (position, published_at) = (row.at(first)?, row.at(first + 1)?);
    let payload = Payload::json(text(12)?.to_owned());
    Ok(Arc::new(Record { position, published_at, envelope, payload, origin }))
}

/// A record with its weight.
pub(crate) fn weighed_record(row: &Row) -> Result<(Arc<Record>, usize)> {
    record(row).map(|record| (record.clone(), record.weight()))
}

pub(crate) fn errors_value(history: &History) -> Value<'static> {
    to_json(&history.errors.iter().map(StoredAttempt::from).collect::<Vec<_>>())
}

pub(crate) fn history(row: &Row) -> Result<History> {
    let errors = row.json::<Vec<StoredAttempt>>("errors")?.into_iter().map(Into::into).collect();
    Ok(History { attempts: row.get("attempts")?, errors })
}

pub(crate) fn ordering(row: &Row) -> Result<Option<Ordering>> {
    let known = [Ordering::Fifo, Ordering::Unordered, Ordering::Keyed];
    let find = |stored| known.into_iter().find(|it| it.as_str() == stored);
    let stored = row.get::<Option<&str>>("ordering")?;
    stored.map(|it| find(it).ok_or_else(|| corrupt("an unknown ordering"))).transpose()
}

pub(crate) fn to_json(value: &impl Serialize) -> Value<'static> {
    serde_json::to_string(value).ok().into()
}
