//! Calling a handler, and deciding what its answer means.

use std::any::Any;
use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt as _;
use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

use super::call::{Call, Scope, depth_below};
use super::consumer::Consumer;
use super::node::Node;
use super::troubles::Backoff;
use crate::policy::outcome::{Outcome, Rest, judge};
use crate::policy::scheduler::{Entry, Job};
use crate::vocabulary::failure::{Failure, Next, panic_message};
use crate::vocabulary::metadata::{HEARD_SHUTDOWN, Metadata};
use crate::vocabulary::time;

tokio::task_local! {
    /// The address of a worker's node, and the depth of what its handler publishes.
    static HANDLING: (usize, Cell<u32>);
    /// Whether an outage of the store failed a publish of the attempt in hand.
    static MET_OUTAGE: Cell<bool>;
}

/// How many attempts in a row an outage can excuse, though the store took a write before each. A
/// handler that locks the store against its own publish would otherwise run for ever.
const MOST_EXCUSES: u32 = 3;

pub(super) async fn as_handler_task(node: &Node, task: impl Future<Output = ()>) {
    let handling = (std::ptr::from_ref(node).addr(), Cell::new(0));
    let task = MET_OUTAGE.scope(Cell::new(false), HEARD_SHUTDOWN.scope(Cell::new(false), task));
    HANDLING.scope(handling, task).await;
}

impl Node {
    /// Inside one of this node's handlers, the depth of the events that it causes. It holds
    /// whichever `Broker` the handler publishes through.
    pub(super) fn handler_depth(&self) -> Option<u32> {
        let own = std::ptr::from_ref(self).addr();
        HANDLING.try_with(|(node, depth)| (*node == own).then(|| depth.get())).ok().flatten()
    }

    /// Takes note of why the store failed a publish, in case one of this node's handlers made it.
    #[cfg(sql)]
    pub(super) fn note_failed_publish(&self, error: &crate::Error) {
        use crate::engine::sql::handler_transaction::is_rejection;
        let is_outage = matches!(error, crate::Error::Storage(_)) && !is_rejection(error);
        if is_outage && self.handler_depth().is_some() {
            MET_OUTAGE.with(|met| met.set(true));
        }
    }
}

/// How an attempt went wrong.
pub(super) struct Fault {
    pub failure: Failure,
    /// The handler was dropped at its timeout, perhaps in the middle of a query.
    #[cfg_attr(not(sql), expect(dead_code))]
    pub cancelled: bool,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { failure, cancelled: false }
    }
}

fn panicked(culprit: &str, panic: &(dyn Any + Send)) -> Failure {
    format!("the {culprit} panicked: {}", panic_message(panic)).into()
}

/// Runs one worker's jobs.
pub(super) struct Runner {
    pub node: Arc<Node>,
    pub consumer: Arc<Consumer>,
    /// The worker's own, so that workers do not contend for its count.
    stopping: Arc<CancellationToken>,
    deliveries: Vec<Metadata>,
    /// Spaces out attempts that are not counted, and so have no retry delay.
    backoff: Backoff,
    /// Since the last success.
    excuses: u32,
}

impl Runner {
    pub fn new(node: Arc<Node>, consumer: Arc<Consumer>) -> Self {
        let stopping = Arc::new(node.shutdown.begun.clone());
        let (deliveries, backoff) = Default::default();
        Self { node, consumer, stopping, deliveries, backoff, excuses: 0 }
    }

    pub async fn run(&mut self, job: &Job) -> Outcome {
        let outcome = match self.sift(&job.entries) {
            Err(failure) => Outcome { handled: 0, rest: self.blame(&job.entries, &failure) },
            Ok(kept) if kept.is_empty() => Outcome::handled(job.entries.len()),
            #[cfg(sql)]
            Ok(kept) if self.consumer.definition.is_transactional() => {
                Box::pin(self.run_in_transaction(job, &kept)).await
            }
            Ok(kept) => match self.attempt(&kept, Scope::default()).await {
                Ok(()) => Outcome::handled(job.entries.len()),
                Err(_) if MET_OUTAGE.with(Cell::get) && self.excuses < MOST_EXCUSES => {
                    Box::pin(self.await_store()).await;
                    Outcome { handled: 0, rest: Rest::Again }
                }
                Err(fault) => {
                    Outcome { handled: 0, rest: self.blame(&job.entries, &fault.failure) }
                }
            },
        };
        #[cfg(feature = "testing")]
        if let Some(rig) = self.node.rig() {
            rig.job_ended(&self.consumer.definition.id, &job.entries, &outcome);
        }
        if outcome.handled > 0 {
            self.consumer.telemetry.handled(&job.entries[..outcome.handled]);
            (self.backoff, self.excuses) = Default::default();
        } else if matches!(outcome.rest, Rest::Again) {
            let _ = self.node.unless_stopping(self.backoff.wait()).await;
        }
        outcome
    }

    /// Waits until the store takes a write, so that an outage of any length costs one excuse.
    async fn await_store(&mut self) {
        self.excuses += 1;
        let node = &self.node;
        tracing::warn!(
            consumer = self.consumer.definition.id,
            "an outage failed a handler's publish"
        );
        let write = node.troubles.ride_out("worker", || node.store.renew(node.is_stopping()));
        let _ = node.unless_stopping(write).await;
    }

    /// The events that the consumer's filter keeps.
    fn sift<'e>(&self, entries: &'e [Entry]) -> Result<SmallVec<[&'e Entry; 1]>, Failure> {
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

    /// Calls the handler once, unless there are no events.
    pub async fn attempt(&mut self, entries: &[&Entry], scope: Scope<'_>) -> Result<(), Fault> {
        if entries.is_empty() {
            return Ok(());
        }
        let Self { node, consumer, stopping, deliveries, .. } = self;
        let config = &consumer.definition.config;
        MET_OUTAGE.with(|met| met.set(false));
        deliveries.extend(entries.iter().map(|Entry { record, history, .. }| Metadata {
            record: record.clone(),
            attempt: history.attempts.saturating_add(1),
            stopping: stopping.clone(),
        }));
        HANDLING.with(|(_, depth)| depth.set(depth_below(deliveries)));
        let call = async {
            let call = Call { node, deliveries, batched: config.batch.is_some(), scope };
            consumer.telemetry.observe(deliveries, || (consumer.definition.handler)(call)).await
        };
        let call = AssertUnwindSafe(call).catch_unwind().map(|answer| {
            answer.unwrap_or_else(|panic| Err(panicked("handler", &*panic))).map_err(Fault::from)
        });
        let result = match config.timeout {
            None => call.await,
            Some(limit) => tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
                let failure = format!("the handler timed out after {limit:?}").into();
                Err(Fault { failure, cancelled: true })
            }),
        };
        self.deliveries.clear();
        result
    }

    /// What becomes of events that failed together.
    pub fn blame(&self, entries: &[Entry], failure: &Failure) -> Rest {
        if failure.next == Next::Again || HEARD_SHUTDOWN.with(Cell::get) {
            return Rest::Again;
        }
        let [entry] = entries else { return Rest::Narrow(entries.len() / 2) };
        let config = &self.consumer.definition.config;
        let error_bytes = self.node.settings.tenancy.limits.error_bytes;
        let verdict = judge(config, entry.history.clone(), failure, error_bytes, time::now());
        self.consumer.telemetry.failed(&entry.record, &verdict);
        Rest::Failed(verdict)
    }
}
