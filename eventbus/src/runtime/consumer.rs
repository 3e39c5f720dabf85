//! A running consumer: what its driver and its workers share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::assignment::Assignment;
use super::node::Node;
use super::running::WorkerSlot;
use crate::consumer::definition::{Definition, is_internal};
use crate::consumer::layer::{AnyLayer, Timeout};
use crate::event::record::Record;
use crate::scheduler::dispatch::{Entry, Scheduler};
use crate::scheduler::interest::Subscription;
use crate::scheduler::membership::SlowCall;
use crate::scheduler::outcome::Outcome;
use crate::telemetry::ConsumerTelemetry;

/// All that a node runs.
#[derive(Default)]
pub(crate) struct Consumers {
    /// In the order in which they were started.
    pub(super) running: Mutex<Vec<Arc<Consumer>>>,
    /// Held from checking new consumers against the running ones until they run too.
    pub adding: tokio::sync::Mutex<()>,
    /// Held by an attempt that must run alone.
    pub(super) alone: tokio::sync::Mutex<()>,
    /// Notified whenever a driver has saved or claimed something.
    pub(super) progressed: Notify,
}

impl Consumers {
    pub fn all(&self) -> Vec<Arc<Consumer>> {
        self.running.lock().clone()
    }

    /// The ID of each, with the one that it is renamed from.
    pub fn identities(&self) -> Vec<(String, Option<String>)> {
        let identity = |it: &Definition| (it.id.clone(), it.config.renamed_from.clone());
        self.running.lock().iter().map(|consumer| identity(&consumer.definition)).collect()
    }
}

/// Hears what a node's consumers do beyond their attempts, which a layer would see.
pub(crate) trait Observer: Send + Sync {
    fn consumer_starts(&self, _: &Consumer) {}

    /// The scheduler has yet to hear of the outcome.
    fn job_ended(&self, _: &Consumer, _: &[Entry], _: &Outcome) {}

    /// A step of the consumer's driver has found nothing to do.
    fn driver_rests(&self, _: &Consumer) {}
}

pub(crate) struct Consumer {
    pub definition: Definition,
    pub subscription: Subscription,
    /// Outermost first.
    pub(super) layers: Vec<Arc<dyn AnyLayer>>,
    pub(super) telemetry: Arc<ConsumerTelemetry>,
    /// A snapshot has shown it lanes.
    pub(super) has_had_lanes: AtomicBool,
    /// The name under which its workers report a problem with the store.
    pub(super) transactions: String,
    /// Never held across an `await` or a call into users' code.
    pub scheduler: Mutex<Scheduler>,
    pub(super) wake_worker: Notify,
    pub wake_driver: Notify,
    /// The number of the last save that was written.
    pub(super) saved: watch::Sender<u64>,
    /// The number of the last snapshot that the driver has acted on.
    pub(super) followed: watch::Sender<u64>,
    /// The lapses of the node's lease that came before that snapshot.
    pub(super) lapses_checked: AtomicU64,
    /// As of the watchdog's last look. They are known here even if one of them keeps the node from
    /// writing to the store.
    pub slow_calls: Mutex<Vec<SlowCall>>,
    assignment: Mutex<Arc<Assignment>>,
    workers: Mutex<Vec<Weak<WorkerSlot>>>,
}

impl Consumer {
    pub(super) fn new(node: &Node, definition: Definition) -> Self {
        let (config, subscription) = (&definition.config, Subscription::declared_by(&definition));
        let telemetry = Arc::new(node.telemetry.of_consumer(&definition.id));
        let mut layers = Vec::<Arc<dyn AnyLayer>>::new();
        layers.extend(config.timeout.map(|limit| Arc::new(Timeout(limit)) as _));
        layers.push(telemetry.clone());
        if !is_internal(&definition.id) {
            layers.extend(node.settings.layers.iter().cloned());
        }
        let job_limit = config.batch.unwrap_or(1);
        let scheduler = Scheduler::new(config, subscription.clone(), job_limit, super::now());
        Self {
            transactions: format!("the transactions of {}", definition.id),
            definition,
            subscription,
            layers,
            telemetry,
            has_had_lanes: false.into(),
            scheduler: scheduler.into(),
            wake_worker: Notify::new(),
            wake_driver: Notify::new(),
            saved: watch::Sender::default(),
            followed: watch::Sender::default(),
            lapses_checked: node.lease.lapses().into(),
            slow_calls: Mutex::default(),
            assignment: Mutex::default(),
            workers: Mutex::default(),
        }
    }

    pub(super) fn add_worker(&self, slot: &Arc<WorkerSlot>) {
        let mut workers = self.workers.lock();
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(slot));
    }

    /// See [`WorkerSlot::observe`].
    pub(super) fn running_attempts(&self) -> Vec<(Arc<Record>, Duration)> {
        self.workers.lock().iter().filter_map(|worker| worker.upgrade()?.observe()).collect()
    }

    pub fn assign(&self, assignment: Assignment) {
        self.has_had_lanes.fetch_or(!assignment.lanes.is_empty(), SeqCst);
        *self.assignment.lock() = Arc::new(assignment);
        self.wake_driver.notify_one();
    }

    pub fn assignment(&self) -> Arc<Assignment> {
        self.assignment.lock().clone()
    }

    /// Whether its lanes can be taken to be still its own. After a lapse of the lease, that takes
    /// a new snapshot.
    pub fn may_work(&self, node: &Node) -> bool {
        !node.shutdown.is_stopping()
            && node.lease.is_valid()
            && self.lapses_checked.load(SeqCst) == node.lease.lapses()
    }

    /// Changes the scheduler, and wakes a worker if that leaves something to run.
    pub fn feed<T>(&self, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut scheduler = self.scheduler.lock();
        let (result, ready) = (change(&mut scheduler), scheduler.has_ready());
        drop(scheduler);
        if ready {
            self.wake_worker.notify_one();
        }
        result
    }

    /// Has the driver write the save that `request` numbers, and waits for it.
    pub async fn save(&self, request: impl FnOnce(&mut Scheduler) -> u64) {
        let number = request(&mut self.scheduler.lock());
        self.wake_driver.notify_one();
        let _ = self.saved.subscribe().wait_for(|saved| *saved >= number).await;
    }
}
