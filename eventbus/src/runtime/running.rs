//! The attempt that a worker is running. Any `Broker` that its handler uses finds it here, and so
//! does the watchdog.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::node::Node;
use super::outgoing::Outgoing;
use crate::event::envelope::Lineage;
use crate::event::record::Record;

tokio::task_local! {
    static WORKER: Arc<WorkerSlot>;
}

pub(crate) struct WorkerSlot {
    pub node: Arc<Node>,
    pub attempt: Mutex<Option<RunningAttempt>>,
}

pub(crate) struct RunningAttempt {
    pub(super) first: Arc<Record>,
    pub(super) batched: bool,
    /// The depth of the events that it publishes: one more than that of its deepest event.
    pub depth: u32,
    /// Set if it runs in a transaction.
    pub outgoing: Option<Arc<Outgoing>>,
    /// An outage of the store has failed one of its publishes.
    pub met_outage: bool,
    /// When the watchdog first saw it. An attempt itself reads no clock.
    pub(super) seen: Option<Instant>,
}

impl RunningAttempt {
    /// What the events that it causes inherit. Which events share a batch is chance, so a batch
    /// hands down only its depth.
    pub fn lineage(&self, node: &Node) -> Lineage {
        let inherited = match self.batched {
            true => Lineage::default(),
            false => self.first.envelope.child_context(&node.settings.inherited_headers),
        };
        Lineage { depth: self.depth, ..inherited }
    }
}

impl WorkerSlot {
    /// Runs a task in which handlers are called.
    pub async fn scope(self: Arc<Self>, task: impl Future<Output = ()>) {
        WORKER.scope(self, task).await;
    }

    pub(super) fn replace(&self, attempt: Option<RunningAttempt>) -> Option<RunningAttempt> {
        std::mem::replace(&mut self.attempt.lock(), attempt)
    }

    /// The attempt's first event, and for how long this method has known of the attempt.
    pub(super) fn observe(&self) -> Option<(Arc<Record>, Duration)> {
        let mut attempt = self.attempt.lock();
        let attempt = attempt.as_mut()?;
        Some((attempt.first.clone(), attempt.seen.get_or_insert_with(Instant::now).elapsed()))
    }
}

/// Inside one of this node's handlers, what `ask` makes of the attempt.
pub(crate) fn with<T>(node: &Node, ask: impl FnOnce(&mut RunningAttempt) -> T) -> Option<T> {
    let of_worker = |worker: &Arc<WorkerSlot>| {
        worker.attempt.lock().as_mut().filter(|_| worker.node.id() == node.id()).map(ask)
    };
    WORKER.try_with(of_worker).ok().flatten()
}

pub(crate) fn is_in_handler(node: &Node) -> bool {
    with(node, |_| ()).is_some()
}
