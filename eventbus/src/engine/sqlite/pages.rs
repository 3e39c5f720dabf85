//! Reading a page of the log as one JSON value.
//!
//! sqlx copies each column under SQLite's global lock, and wakes another thread for each row.
//! That costs more than packing and unpacking the page does.

use std::sync::Arc;

use serde::Deserialize;

use crate::engine::sql::connection::corrupt;
use crate::engine::sql::{SqlStore, query};
use crate::engine::store::READ_BYTES;
use crate::vocabulary::envelope::{Envelope, Lineage, Text, TraceContext};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Payload, Position, Record};
use crate::vocabulary::time::from_micros;

/// The columns `position, published_at, {event}`, in that order.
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

pub(super) async fn read(
    store: &SqlStore,
    after: Position,
    mut through: Position,
) -> Result<Vec<Arc<Record>>> {
    loop {
        let page = query!("statements/read_log").bind(after).bind(through).bind(READ_BYTES);
        let Some(mut page) = store.read_rows(page).await?.pop() else {
            through = after.midpoint(through);
            continue;
        };
        let page: Vec<Packed> = serde_json::from_str(page.text()?).map_err(corrupt)?;
        let mut records: Vec<Arc<Record>> =
            page.into_iter().map(|it| Arc::new(it.into())).collect();
        // An aggregate promises no order.
        records.sort_by_key(|record| record.position);
        return Ok(records);
    }
}
