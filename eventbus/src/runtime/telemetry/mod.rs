//! The one seam at which publishing and handling are observed. `docs/telemetry.md` lists the names
//! that it gives out, and they are as much a promise as the API.
//!
//! With no subscriber and no recorder, an event costs two branches here: no allocation, no lookup
//! and no reading of a clock.

mod activity;
mod meters;
#[cfg(feature = "otel")]
mod propagation;
mod spans;

use std::sync::Arc;

use metrics::Histogram;
use tokio::time::Instant;
use tracing::{Instrument as _, Span};

pub(crate) use self::activity::Marks;
use self::meters::{ConsumerMeters, Meters};
pub(super) use self::spans::Sending;
use crate::policy::outcome::Verdict;
use crate::policy::scheduler::Entry;
use crate::vocabulary::error::DecodeError;
use crate::vocabulary::failure::Failure;
use crate::vocabulary::metadata::Metadata;
use crate::vocabulary::record::Record;

/// The target of the spans, and of what is logged about single events.
const TARGET: &str = "eventbus";

pub(super) struct NodeTelemetry {
    /// `None` if no recorder was installed when the node started.
    meters: Option<Arc<Meters>>,
}

impl NodeTelemetry {
    pub fn start() -> Self {
        Self { meters: Meters::if_recorded().map(Arc::new) }
    }

    pub fn stopped(&self) {
        if let Some(meters) = &self.meters {
            meters.stopped();
        }
    }

    pub fn published(&self, name: &str, events: usize) {
        if let Some(meters) = &self.meters {
            meters.published(name, events);
        }
    }

    pub fn of_consumer(&self, id: &str) -> ConsumerTelemetry {
        let meters = self.meters.clone().map(|node| ConsumerMeters::new(node, id));
        ConsumerTelemetry { consumer: id.to_owned(), meters }
    }
}

pub(super) struct ConsumerTelemetry {
    consumer: String,
    meters: Option<ConsumerMeters>,
}

impl ConsumerTelemetry {
    /// Wraps one call of the handler. It is dropped if the handler panics or times out.
    pub async fn observe<Answer: Future<Output = Result<(), Failure>>>(
        &self,
        deliveries: &[Metadata],
        call: impl FnOnce() -> Answer,
    ) -> Result<(), Failure> {
        if self.meters.is_none() && !spans::may_be_wanted() {
            return call().await;
        }
        let span = spans::processing(&self.consumer, deliveries);
        let timer = self.meters.as_ref().map(|meters| (&meters.duration, Instant::now()));
        let mut attempt = Attempt { span: &span, timer, answered: false };
        let answer = async { call().await }.instrument(span.clone()).await;
        attempt.answered = true;
        if let Err(failure) = &answer {
            spans::fail(&span, "failure", without_payload(&failure.message));
        }
        answer
    }

    /// Events that are done with, those that a filter skipped included.
    pub fn handled(&self, entries: &[Entry]) {
        if let Some(meters) = &self.meters {
            meters.handled(entries.iter().map(|entry| entry.record.published_at));
        }
    }

    /// An attempt that was spent.
    pub fn failed(&self, record: &Record, Verdict { history, retry_after }: &Verdict) {
        if let Some(meters) = &self.meters {
            meters.failed(retry_after.is_none());
        }
        let (consumer, event, id) = (&self.consumer, record.envelope.name(), record.envelope.id());
        let (attempt, error) = (history.attempts, history.last_error().map(without_payload));
        match retry_after {
            Some(delay) => tracing::warn!(
                target: TARGET, consumer, event, ?id, attempt, error, ?delay, "an attempt failed"
            ),
            None => tracing::error!(
                target: TARGET, consumer, event, ?id, attempt, error, "parked as a dead letter"
            ),
        }
    }
}

/// Notes the end of a call on drop, so that one which never answers is noted too.
struct Attempt<'a> {
    span: &'a Span,
    timer: Option<(&'a Histogram, Instant)>,
    answered: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some((duration, began)) = self.timer {
            duration.record(began.elapsed());
        }
        let (kind, description) = match self.answered {
            true => return,
            false if std::thread::panicking() => ("panic", "the handler panicked"),
            false => ("cancelled", "the handler outlasted its timeout or the broker"),
        };
        spans::fail(self.span, kind, description);
    }
}

/// A decoder quotes the value that it rejects, so its reason stays in the dead letter.
fn without_payload(error: &str) -> &str {
    if DecodeError::is_told_in(error) { "the payload does not decode" } else { error }
}
