//! Spans, named by OpenTelemetry's conventions for messaging.

use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Span};

use super::TARGET;
#[cfg(feature = "otel")]
use super::propagation;
use crate::consumer::metadata::Metadata;
use crate::error::Error;
use crate::event::envelope::Lineage;
use crate::event::record::Record;

const SYSTEM: &str = "eventbus";

/// Without a subscriber, `tracing` would still gather each span's fields for the `log` crate.
pub(super) fn may_be_wanted() -> bool {
    Level::INFO <= LevelFilter::current()
}

/// The span of one call to publish.
pub(crate) struct Sending(pub Span);

impl Sending {
    /// Opens the span, and makes it the parent of the events' handlers.
    #[cfg_attr(not(feature = "otel"), expect(unused_variables))]
    pub fn begin(name: &str, lineage: &mut Lineage) -> Self {
        let span = if may_be_wanted() { sending(name) } else { Span::none() };
        #[cfg(feature = "otel")]
        propagation::inject_context(&span, &mut lineage.trace);
        Self(span)
    }

    pub fn carries(&self, records: &[Record]) {
        match records {
            _ if self.0.is_disabled() => {}
            [record] => identify(&self.0, record),
            batch => count(&self.0, batch.len()),
        }
    }

    /// The error's text is left to the caller, since it may quote the payload.
    pub fn failed(&self, error: &Error) {
        match error {
            Error::Storage(_) => fail(&self.0, "storage", "the event store failed"),
            _ => fail(&self.0, "refused", "the event was refused"),
        }
    }
}

fn sending(name: &str) -> Span {
    tracing::info_span!(
        target: TARGET,
        "send",
        otel.name = %format_args!("send {name}"),
        otel.kind = "producer",
        otel.status_description = Empty,
        messaging.system = SYSTEM,
        messaging.operation.name = "send",
        "messaging.operation.type" = "send",
        messaging.destination.name = name,
        messaging.message.id = Empty,
        messaging.message.conversation_id = Empty,
        messaging.batch.message_count = Empty,
        "error.type" = Empty,
    )
}

/// The span of one call of a handler.
pub(super) fn processing(consumer: &str, deliveries: &[Metadata]) -> Span {
    let Some(first) = deliveries.first().filter(|_| may_be_wanted()) else { return Span::none() };
    let name = deliveries.iter().all(|it| it.name() == first.name()).then(|| first.name());
    let span = tracing::info_span!(
        target: TARGET,
        parent: None,
        "process",
        otel.name = name.map_or_else(|| "process".to_owned(), |name| format!("process {name}")),
        otel.kind = "consumer",
        otel.status_description = Empty,
        messaging.system = SYSTEM,
        messaging.operation.name = "process",
        "messaging.operation.type" = "process",
        messaging.destination.name = name,
        messaging.consumer.group.name = consumer,
        messaging.message.id = Empty,
        messaging.message.conversation_id = Empty,
        messaging.batch.message_count = Empty,
        eventbus.attempt = deliveries.iter().map(|it| i64::from(it.attempt)).max(),
        "error.type" = Empty,
    );
    if span.is_disabled() {
        return span;
    }
    #[cfg(feature = "otel")]
    propagation::extract_context(&span, deliveries);
    match deliveries {
        [only] => identify(&span, &only.record),
        batch => count(&span, batch.len()),
    }
    span
}

fn identify(span: &Span, Record { envelope, .. }: &Record) {
    span.record("messaging.message.id", envelope.id().as_str());
    span.record("messaging.message.conversation_id", envelope.correlation_id());
}

/// Signed, since OpenTelemetry has no unsigned numbers and would be given text.
fn count(span: &Span, events: usize) {
    span.record("messaging.batch.message_count", i64::try_from(events).unwrap_or(i64::MAX));
}

/// A description also sets the span's status to "error".
pub(super) fn fail(span: &Span, kind: &'static str, description: &str) {
    span.record("error.type", kind).record("otel.status_description", description);
}
