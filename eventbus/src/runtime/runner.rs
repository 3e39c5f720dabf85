//! Running one job: filter its events, make the attempt, and classify a failure.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt as _;
use smallvec::SmallVec;

use super::consumer::Consumer;
use super::node::Node;
use super::outgoing::Outgoing;
use super::running::{RunningAttempt, WorkerSlot};
use crate::consumer::attempt::{Attempt, Scratch};
use crate::consumer::failure::{Disposition, Failure};
use crate::consumer::layer::Next;
use crate::consumer::metadata::{Metadata, ShutdownSignal};
use crate::error::panic_message;
use crate::health::Backoff;
use crate::scheduler::dispatch::{CrashGuard, Entry, Job};
use crate::scheduler::outcome::{FailureContext, Outcome, judge, pass_over, unavailable};
use crate::time;

/// The most reruns, with no attempt spent, after an outage of the store has failed a publish.
/// A handler that locks the store against its own publish would otherwise run
/// for ever.
const MOST_REFUNDS: u32 = 3;

/// How an attempt ended.
pub(super) struct Ending {
    pub result: Result<(), Failure>,
    /// The handler was dropped before it returned, perhaps in the middle of a query.
    pub cancelled: bool,
    /// An outage of the store failed one of its publishes.
    met_outage: bool,
}

/// The transaction that an attempt runs in.
pub(super) struct Lent<'a> {
    pub connection: &'a mut (dyn Any + Send + Sync),
    pub outgoing: Arc<Outgoing>,
}

fn panicked(culprit: &str, panic: &(dyn Any + Send)) -> Failure {
    format!("the {culprit} panicked: {}", panic_message(panic)).into()
}

/// Runs one worker's jobs, inside the [scope](WorkerSlot::scope) of its slot.
pub(crate) struct Runner {
    pub(super) node: Arc<Node>,
    pub(super) consumer: Arc<Consumer>,
    pub slot: Arc<WorkerSlot>,
    signal: Arc<ShutdownSignal>,
    events: Vec<Metadata>,
    /// Spaces out attempts that are not counted, and so have no retry delay.
    backoff: Backoff,
}

impl Runner {
    pub fn new(node: Arc<Node>, consumer: Arc<Consumer>) -> Self {
        let signal = Arc::new(ShutdownSignal::new(node.shutdown.begun.clone()));
        let slot = Arc::new(WorkerSlot { node: node.clone(), attempt: None.into() });
        consumer.add_worker(&slot);
        Self { node, consumer, slot, signal, events: Vec::new(), backoff: Backoff::default() }
    }

    pub async fn run(&mut self, job: &Job) -> Outcome {
        if job.guard == CrashGuard::Unreadable {
            job.spare();
            return self.pass_over(job);
        }
        let outcome = match self.apply_filter(&job.entries) {
            Err(failure) => {
                job.spare();
                self.classify_failure(&job.entries, &failure)
            }
            Ok(kept) if kept.is_empty() => {
                job.spare();
                Outcome::Handled
            }
            Ok(kept) if self.consumer.definition.is_transactional() => {
                Box::pin(self.run_in_transaction(job, &kept)).await
            }
            Ok(kept) => match self.attempt(&kept, None).await {
                Ending { result: Ok(()), .. } => Outcome::Handled,
                Ending { met_outage: true, .. } if job.reruns() < MOST_REFUNDS => {
                    Box::pin(self.await_store()).await;
                    Outcome::Rerun
                }
                Ending { result: Err(failure), .. } => {
                    self.classify_failure(&job.entries, &failure)
                }
            },
        };
        self.report(job, &outcome);
        match outcome {
            Outcome::Handled => self.backoff = Backoff::default(),
            Outcome::Again => drop(self.node.shutdown.unless_stopping(self.backoff.wait()).await),
            _ => {}
        }
        outcome
    }

    fn pass_over(&self, job: &Job) -> Outcome {
        let (settings, entry) = (&self.node.settings, &job.entries[0]);
        let now = settings.node_config.clock.instant();
        let waited = self.consumer.assignment().waited(entry.record.envelope.name(), now);
        let left = settings.unreadable_wait.saturating_sub(waited);
        let outcome = pass_over(&self.consumer.subscription, entry, left, time::now());
        self.report(job, &outcome);
        outcome
    }

    pub(super) fn report(&self, job: &Job, outcome: &Outcome) {
        for observer in &self.node.settings.observers {
            observer.job_ended(&self.consumer, &job.entries, outcome);
        }
        self.consumer.telemetry.job_ended(&job.entries, outcome);
    }

    /// Waits until the store takes a write, so that an outage of any length costs one refund.
    async fn await_store(&mut self) {
        let node = &self.node;
        tracing::warn!(
            consumer = self.consumer.definition.id,
            "an outage failed a handler's publish"
        );
        let write =
            node.health().retry_forever("worker", || node.store.renew(node.shutdown.is_stopping()));
        let _ = node.shutdown.unless_stopping(write).await;
    }

    /// The events that the consumer's filter keeps.
    fn apply_filter<'e>(&self, entries: &'e [Entry]) -> Result<SmallVec<[&'e Entry; 1]>, Failure> {
        if let Some(error) = entries.iter().find_map(|it| it.record.placeholder_error()) {
            return Err(Failure::permanent(error.to_owned()));
        }
        let Some(filter) = &self.consumer.definition.config.filter else {
            return Ok(entries.iter().collect());
        };
        let mut kept = SmallVec::new();
        for entry in entries {
            let keeps = std::panic::catch_unwind(AssertUnwindSafe(|| (filter.keep)(&entry.record)));
            if keeps.map_err(|panic| panicked("filter", &*panic))?.map_err(Failure::permanent)? {
                kept.push(entry);
            }
        }
        Ok(kept)
    }

    /// Calls the layers and the handler once. There must be an event.
    pub(super) async fn attempt(&mut self, entries: &[&Entry], lent: Option<Lent<'_>>) -> Ending {
        let Self { node, consumer, slot, signal, events, .. } = self;
        let (connection, outgoing) = lent.map(|it| (it.connection, it.outgoing)).unzip();
        events.extend(entries.iter().map(|Entry { record, history, .. }| Metadata {
            record: record.clone(),
            attempt: history.attempts.saturating_add(1),
            signal: signal.clone(),
        }));
        slot.replace(Some(RunningAttempt {
            first: entries[0].record.clone(),
            batched: consumer.definition.config.batch.is_some(),
            depth: events.iter().map(|it| it.lineage.depth).max().unwrap_or(0).saturating_add(1),
            outgoing,
            met_outage: false,
            seen: None,
        }));
        let (mut scratch, decoded) = (Scratch::default(), OnceLock::new());
        let mut attempt = Attempt {
            consumer: &consumer.definition.id,
            events,
            decoded: &decoded,
            states: &node.settings.states,
            connection,
            scratch: &mut scratch,
            worker: &**slot,
        };
        let next = Next { layers: &consumer.layers, handler: &*consumer.definition.handler };
        let (result, cancelled) =
            match AssertUnwindSafe(next.run(&mut attempt)).catch_unwind().await {
                Ok(result) => (result, scratch.in_handler),
                Err(panic) => {
                    let culprit = if scratch.in_handler { "handler" } else { "layer" };
                    (Err(panicked(culprit, &*panic)), false)
                }
            };
        events.clear();
        let met_outage = slot.replace(None).is_some_and(|attempt| attempt.met_outage);
        Ending { result, cancelled, met_outage }
    }

    /// What becomes of events that failed together.
    pub(super) fn classify_failure(&self, entries: &[Entry], failure: &Failure) -> Outcome {
        let heard_shutdown = entries.iter().any(|it| self.signal.was_heard_by(it.position()));
        if failure.disposition == Disposition::Again || heard_shutdown {
            return Outcome::Again;
        }
        let config = &self.node.settings.node_config;
        let (error_bytes, chance) = (config.limits.error_bytes, config.clock.jitter());
        let context = FailureContext { at: config.clock.time_after_sleeps(), error_bytes, chance };
        let config = &self.consumer.definition.config;
        if let ([alone], Disposition::Retry | Disposition::RetryAfter(_)) =
            (entries, failure.disposition)
            && config.pause_after.is_some()
            && self.consumer.scheduler.lock().trips_on(alone)
        {
            return unavailable(failure, context);
        }
        judge(config, entries, failure, context)
    }
}
