//! Spans, metrics and logs of publishing and handling. `docs/telemetry.md` lists the names
//! that it gives out, and they are as much a promise as the API.
//!
//! With no subscriber and no recorder, an event costs a look for each of them: no allocation and
//! no reading of a clock.

mod meters;
#[cfg(feature = "otel")]
mod propagation;
mod spans;

use std::sync::{Arc, OnceLock};

use metrics::Histogram;
use tokio::time::Instant;
use tracing::{Instrument as _, Span};

use self::meters::{ConsumerMeters, LateMeters};
pub(crate) use self::spans::Sending;
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::layer::{Layer, Next};
use crate::error::DecodeError;
use crate::event::record::Record;
use crate::scheduler::dispatch::Entry;
use crate::scheduler::outcome::{Outcome, Verdict};

/// The target of the spans, and of what is logged about single events.
const TARGET: &str = "eventbus";

pub(crate) struct NodeTelemetry {
    meters: Arc<LateMeters>,
}

impl NodeTelemetry {
    pub fn start() -> Self {
        let meters = Arc::<LateMeters>::default();
        meters.get();
        Self { meters }
    }

    pub fn stopped(&self) {
        self.meters.stopped();
    }

    pub fn has_recorder(&self) -> bool {
        self.meters.get().is_some()
    }

    /// Whether an event was published, handled or failed here since the last call.
    pub fn was_active(&self) -> bool {
        self.meters.get().is_some_and(|meters| meters.was_active())
    }

    pub fn published(&self, name: &str, events: usize) {
        if let Some(meters) = self.meters.get() {
            meters.published(name, events);
        }
    }

    pub fn of_consumer(&self, id: &str) -> ConsumerTelemetry {
        let (consumer, node) = (id.to_owned(), self.meters.clone());
        let telemetry = ConsumerTelemetry { consumer, node, meters: OnceLock::new() };
        telemetry.meters();
        telemetry
    }
}

pub(crate) struct ConsumerTelemetry {
    consumer: String,
    node: Arc<LateMeters>,
    meters: OnceLock<ConsumerMeters>,
}

impl ConsumerTelemetry {
    fn meters(&self) -> Option<&ConsumerMeters> {
        let node = self.node.get()?;
        Some(self.meters.get_or_init(|| ConsumerMeters::new(node.clone(), &self.consumer)))
    }

    /// Events that a filter skipped count as handled.
    pub fn job_ended(&self, entries: &[Entry], outcome: &Outcome) {
        match (outcome, self.meters.get()) {
            (Outcome::Handled, Some(meters)) => {
                meters.handled(entries.iter().map(|entry| entry.record.published_at));
            }
            (Outcome::Failed(verdicts), _) => {
                entries
                    .iter()
                    .zip(verdicts)
                    .for_each(|(it, verdict)| self.failed(&it.record, verdict));
            }
            (Outcome::SetAside(Verdict { retry_after: None, .. }), meters) => {
                meters.inspect(|meters| meters.parked());
                let (consumer, envelope) = (&self.consumer, &entries[0].record.envelope);
                tracing::error!(
                    target: TARGET, consumer, event = envelope.name(), id = ?envelope.id(),
                    "parked until a release of the consumer can read it"
                );
            }
            (Outcome::Unavailable(error), _) => {
                let (consumer, error) = (&self.consumer, without_payload(error));
                tracing::warn!(target: TARGET, consumer, error, "what the handler depends on is unavailable");
            }
            _ => {}
        }
    }

    fn failed(&self, record: &Record, Verdict { history, retry_after }: &Verdict) {
        if let Some(meters) = self.meters() {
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

impl Layer for ConsumerTelemetry {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let span = spans::processing(&self.consumer, attempt.events());
        let timer = self.meters().map(|meters| (&meters.duration, Instant::now()));
        let mut running = Running { span: &span, timer, answered: false };
        let answer = next.run(attempt).instrument(span.clone()).await;
        running.answered = true;
        if let Err(failure) = &answer {
            spans::fail(&span, "failure", without_payload(&failure.message));
        }
        answer
    }

    fn __is_idle(&self) -> bool {
        self.meters().is_none() && !spans::may_be_wanted()
    }
}

/// Notes the end of an attempt on drop, so that one which panics or times out is noted too.
struct Running<'a> {
    span: &'a Span,
    timer: Option<(&'a Histogram, Instant)>,
    answered: bool,
}

impl Drop for Running<'_> {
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
    if DecodeError::is_quoted_in(error) { "the payload does not decode" } else { error }
}
