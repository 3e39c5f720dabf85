//! An event as the headers of a Kafka record.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::SignedDuration;
use rdkafka::message::{Header, OwnedHeaders};

use crate::event::record::Record;
use crate::time;

/// Kafka's retention goes by a record's timestamp, and would delete an old backlog on arrival.
const OLDEST_TIMESTAMP: Duration = Duration::from_secs(5 * 60);

pub(crate) struct Encoder {
    pub source: String,
    /// The identity of the store whose log the events come from.
    pub store: Arc<str>,
}

impl Encoder {
    pub fn headers(&self, record: &Record) -> OwnedHeaders {
        let envelope = &record.envelope;
        let since_epoch = SignedDuration::from_micros(time::to_micros(envelope.occurred_at));
        let time = format!("{}Z", super::EPOCH.saturating_add(since_epoch));
        let logged = format!("{}/{}", self.store, record.position);
        let depth = envelope.lineage.depth;
        let depth = (depth > 0).then(|| depth.to_string());
        let headers = [
            ("ce_specversion", Some("1.0")),
            ("ce_id", Some(envelope.id.as_str())),
            ("ce_source", Some(self.source.as_str())),
            ("ce_type", Some(envelope.name())),
            ("ce_time", Some(&time)),
            ("content-type", Some("application/json")),
            ("ce_tenantid", envelope.tenant()),
            ("ce_correlationid", Some(envelope.correlation_id())),
            ("ce_causationid", envelope.causation_id()),
            ("ce_partitionkey", envelope.key()),
            ("ce_traceparent", envelope.traceparent()),
            ("ce_tracestate", envelope.tracestate()),
            // OpenTelemetry's Kafka instrumentation looks for these two.
            ("traceparent", envelope.traceparent()),
            ("tracestate", envelope.tracestate()),
            ("ce_eventbuslog", Some(&logged)),
            ("ce_eventbusdepth", depth.as_deref()),
        ];
        let all = OwnedHeaders::new_with_capacity(headers.len());
        let present = headers.into_iter().filter(|(_, value)| value.is_some());
        let present = present.chain(envelope.headers().map(|(name, value)| (name, Some(value))));
        present.fold(all, |all, (key, value)| all.insert(Header { key, value }))
    }

    /// In milliseconds since 1970.
    pub fn timestamp(record: &Record, now: SystemTime) -> i64 {
        time::to_micros(record.published_at.max(now - OLDEST_TIMESTAMP)) / 1000
    }
}
