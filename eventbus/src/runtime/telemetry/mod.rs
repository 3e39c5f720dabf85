//! The one seam at which publishing and handling are observed.

use tracing::Span;

use crate::policy::outcome::Verdict;
use crate::policy::scheduler::Entry;
use crate::vocabulary::envelope::Lineage;
use crate::vocabulary::failure::Failure;
use crate::vocabulary::metadata::Metadata;
use crate::vocabulary::record::Record;

/// The span of one call to publish.
pub(super) fn publishing(name: &str, _lineage: &mut Lineage) -> Span {
    tracing::info_span!("send", event = name)
}

pub(super) fn published(name: &str, events: usize) {
    tracing::trace!(event = name, events, "published");
}

pub(super) struct ConsumerTelemetry {
    consumer: String,
}

impl ConsumerTelemetry {
    pub fn new(consumer: &str) -> Self {
        Self { consumer: consumer.to_owned() }
    }

    /// Wraps one call of the handler. It is dropped if the handler panics or times out.
    pub fn observe(
        &self,
        deliveries: &[Metadata],
        call: impl Future<Output = Result<(), Failure>>,
    ) -> impl Future<Output = Result<(), Failure>> {
        let span =
            tracing::info_span!("process", consumer = self.consumer, events = deliveries.len());
        tracing::Instrument::instrument(call, span)
    }

    /// Events that are done with, those that a filter skipped included.
    pub fn handled(&self, entries: &[Entry]) {
        tracing::trace!(consumer = self.consumer, events = entries.len(), "handled");
    }

    /// An attempt that was spent.
    pub fn failed(&self, record: &Record, Verdict { history, retry_after }: &Verdict) {
        let (consumer, event, id) = (&self.consumer, record.envelope.name(), record.envelope.id());
        let (attempt, error) = (history.attempts, history.last_error());
        match retry_after {
            Some(delay) => {
                tracing::warn!(consumer, event, ?id, attempt, error, ?delay, "an attempt failed")
            }
            None => {
                tracing::error!(consumer, event, ?id, attempt, error, "parked as a dead letter")
            }
        }
    }
}
