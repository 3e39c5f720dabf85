//! Events of the log as one JSON value.

use std::sync::Arc;

use serde::Deserialize;

use crate::error::Result;
use crate::event::envelope::{Envelope, Lineage, Text, TraceContext};
use crate::event::headers::Headers;
use crate::event::record::{Payload, Position, Record};
use crate::store::row::corrupt;
use crate::time::from_micros;

/// The columns `position, published_at, {event}`, in that order. Times are in microseconds.
#[derive(Deserialize)]
struct Packed {
    position: Position,
    published_at: i64,
    id: Text,
    name: Text,
    key: Option<Text>,
    occurred_at: i64,
    tenant: Option<String>,
    correlation_id: Option<String>,
    causation_id: Option<String>,
    traceparent: Option<Box<str>>,
    tracestate: Option<Box<str>>,
    depth: u32,
    payload: String,
    /// The relay leaves it out, since nodes of format 1 read its answer too.
    #[serde(default)]
    headers: Option<String>,
}

impl TryFrom<Packed> for Record {
    type Error = crate::error::Error;

    fn try_from(it: Packed) -> Result<Self> {
        let trace = it.traceparent.map(|parent| TraceContext { parent, state: it.tracestate });
        let envelope = Envelope {
            id: it.id.as_str().into(),
            name: it.name,
            key: it.key,
            occurred_at: from_micros(it.occurred_at),
            lineage: Lineage {
                tenant: it.tenant.map(Into::into),
                correlation_id: it.correlation_id.map(Into::into),
                causation_id: it.causation_id.map(Into::into),
                trace: trace.map(Arc::new),
                depth: it.depth,
                headers: Headers::from_json(it.headers.as_deref()).map_err(corrupt)?,
            },
        };
        let (position, published_at) = (it.position, from_micros(it.published_at));
        Ok(Self {
            position,
            published_at,
            envelope,
            payload: Payload::json(it.payload),
            origin: None,
        })
    }
}

#[cfg(feature = "postgres")]
pub(crate) fn unpack(json: &str) -> Result<Vec<Arc<Record>>> {
    records(serde_json::from_str(json).map_err(corrupt)?)
}

/// The same, for events whose payloads come apart from them, in the same order.
#[cfg(feature = "sqlite")]
pub(crate) fn unpack_with<'a>(
    json: &str,
    mut payloads: impl Iterator<Item = &'a str>,
) -> Result<Vec<Arc<Record>>> {
    let mut events: Vec<Packed> = serde_json::from_str(json).map_err(corrupt)?;
    let mismatch = || corrupt("a payload is not JSON");
    for event in &mut events {
        event.payload = payloads.next().ok_or_else(mismatch)?.to_owned();
    }
    payloads.next().map_or_else(|| records(events), |_| Err(mismatch()))
}

fn records(events: Vec<Packed>) -> Result<Vec<Arc<Record>>> {
    let records = events.into_iter().map(|it| Record::try_from(it).map(Arc::new));
    let mut records = records.collect::<Result<Vec<_>>>()?;
    // An aggregate promises no order.
    records.sort_by_key(|record| record.position);
    Ok(records)
}
