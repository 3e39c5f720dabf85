//! What a running consumer's keeper and workers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::assignment::Assignment;
use super::definition::Definition;
use super::node::Node;
use super::telemetry::ConsumerTelemetry;
use crate::policy::scheduler::Scheduler;
use crate::vocabulary::message::Selection;

pub(super) struct Consumer {
    pub definition: Definition,
    pub takes: Selection,
    pub telemetry: ConsumerTelemetry,
    /// The name under which its workers report trouble with the store.
    pub transactions: String,
    /// Never held across an `await` or a call into users' code.
    pub scheduler: Mutex<Scheduler>,
    /// Wakes a worker.
    pub work: Notify,
    /// Wakes the keeper.
    pub attention: Notify,
    /// The number of the last save that was written.
    pub saved: watch::Sender<u64>,
    /// The number of the last survey that the keeper has acted on.
    pub followed: watch::Sender<u64>,
    /// The lapses of the node's lease that came before that survey.
    pub lapses_checked: AtomicU64,
    #[cfg(feature = "testing")]
    pub errands: super::rig::Errands,
    assignment: Mutex<Arc<Assignment>>,
}

impl Consumer {
    pub fn new(node: &Node, definition: Definition) -> Self {
        let job_limit = definition.config.batch.unwrap_or(1);
        #[cfg(sql)]
        let job_limit =
            super::transactional::events_per_commit(node, &definition).unwrap_or(job_limit);
        Self {
            takes: definition.takes(),
            telemetry: node.telemetry.of_consumer(&definition.id),
            transactions: format!("the transactions of {}", definition.id),
            scheduler: Mutex::new(Scheduler::new(&definition.config, job_limit, super::now())),
            definition,
            work: Notify::new(),
            attention: Notify::new(),
            saved: watch::Sender::default(),
            followed: watch::Sender::default(),
            lapses_checked: node.lease.lapses().into(),
            #[cfg(feature = "testing")]
            errands: Default::default(),
            assignment: Mutex::default(),
        }
    }

    pub fn assign(&self, assignment: Assignment) {
        *self.assignment.lock() = Arc::new(assignment);
        self.attention.notify_one();
    }

    pub fn assignment(&self) -> Arc<Assignment> {
        self.assignment.lock().clone()
    }

    /// Whether its lanes can be taken to be still its own. After a lapse of the lease, that takes
    /// a new survey.
    pub fn may_work(&self, node: &Node) -> bool {
        !node.is_stopping()
            && node.lease.is_valid()
            && self.lapses_checked.load(SeqCst) == node.lease.lapses()
    }

    /// Changes the scheduler, and wakes a worker if that leaves something to run.
    pub fn feed<T>(&self, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut scheduler = self.scheduler.lock();
        let (result, ready) = (change(&mut scheduler), scheduler.has_ready());
        drop(scheduler);
        if ready {
            self.work.notify_one();
        }
        result
    }

    /// Has the keeper write the save that `request` numbers, and waits for it.
    pub async fn save(&self, request: impl FnOnce(&mut Scheduler) -> u64) {
        let number = request(&mut self.scheduler.lock());
        self.attention.notify_one();
        let _ = self.saved.subscribe().wait_for(|saved| *saved >= number).await;
    }
}
