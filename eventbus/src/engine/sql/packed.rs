//! Events of the log as one JSON value.

use std::sync::Arc;

use serde::Deserialize;

use super::connection::corrupt;
use crate::vocabulary::envelope::{Envelope, Lineage, Text, TraceContext};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Payload, Position, Record};
use crate::vocabulary::time::from_micros;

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
}

impl From<Packed> for Record {
    fn from(it: Packed) -> Self {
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
            },
        };
        let (position, published_at) = (it.position, from_micros(it.published_at));
        Self { position, published_at, envelope, payload: Payload::json(it.payload), origin: None }
    }
}

pub(crate) fn unpack(json: &str) -> Result<Vec<Arc<Record>>> {
    let events: Vec<Packed> = serde_json::from_str(json).map_err(corrupt)?;
    let mut records: Vec<Arc<Record>> = events.into_iter().map(|it| Arc::new(it.into())).collect();
    // An aggregate promises no order.
    records.sort_by_key(|record| record.position);
    Ok(records)
}
