//! Moving a running node by hand.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::watch;

use crate::consumer::definition::Definition;
use crate::error::Result;
use crate::event::record::Position;
use crate::runtime::consumer::Consumer;
use crate::runtime::node::Node;
use crate::runtime::now;
use crate::runtime::runner::Runner;
use crate::scheduler::dispatch::{Job, SaveClock};
use crate::scheduler::outcome::Outcome;
use crate::store::Lanes;

/// Lets the kit wait until the drivers have found nothing more to do.
#[derive(Default)]
pub(super) struct IdleBarrier {
    /// By consumer ID, how often its driver has come to rest.
    rests: watch::Sender<HashMap<String, u64>>,
}

impl IdleBarrier {
    pub fn note_rest(&self, consumer: &Consumer) {
        let id = consumer.definition.id.clone();
        self.rests.send_modify(|rests| *rests.entry(id).or_default() += 1);
    }

    /// Waits until the drivers have taken in all that is committed and due, and returns the head.
    pub async fn catch_up(&self, node: &Node) -> Position {
        loop {
            let head = node.poller.fresh_head().await;
            let mut complete = true;
            for consumer in node.consumers.all() {
                // The step before the first rest may have begun too early.
                self.next_rest(&consumer).await;
                self.next_rest(&consumer).await;
                let lanes = consumer.assignment().lanes.len();
                complete &= lanes > 0 && consumer.scheduler.lock().held().len() == lanes;
            }
            if complete {
                return head;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn next_rest(&self, consumer: &Consumer) {
        let (id, mut rests) = (&consumer.definition.id, self.rests.subscribe());
        let before = rests.borrow().get(id).copied();
        consumer.wake_driver.notify_one();
        let _ = rests.wait_for(|rests| rests.get(id).copied() > before).await;
    }
}

/// The node's consumers, in the order in which they were started.
pub(super) fn steered(node: &Arc<Node>) -> Vec<Steered> {
    let steer = |consumer| Steered { node: node.clone(), consumer };
    node.consumers.all().into_iter().map(steer).collect()
}

/// A running consumer, as the kit moves it.
pub(super) struct Steered {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
}

impl Steered {
    pub fn definition(&self) -> &Definition {
        &self.consumer.definition
    }

    pub fn has_work(&self) -> bool {
        self.consumer.scheduler.lock().has_work()
    }

    pub fn is_idle(&self) -> bool {
        self.consumer.scheduler.lock().is_idle()
    }

    pub fn set_save_clock(&self, clock: SaveClock) {
        self.consumer.scheduler.lock().set_save_clock(clock);
    }

    pub fn request_save(&self) {
        self.consumer.scheduler.lock().request_save();
    }

    pub fn reload_rows(&self) {
        let time = self.node.settings.node_config.clock.instant().into_std();
        self.consumer.feed(|scheduler| {
            scheduler.tick(time);
            scheduler.rows_changed_elsewhere(now());
        });
    }

    /// How long until work that waits for a rate may go on, or else for a probe, which says so.
    pub fn next_permit(&self) -> Option<(Duration, bool)> {
        let (mut scheduler, clock) =
            (self.consumer.scheduler.lock(), &self.node.settings.node_config.clock);
        Some((scheduler.resumes_at()? - clock.instant().into_std(), scheduler.is_probing()))
    }

    /// Forgets all that is not saved, as a lost lease does.
    pub fn lose_lanes(&self) {
        let mut scheduler = self.consumer.scheduler.lock();
        for lease in scheduler.leases() {
            scheduler.lose(lease.lane);
        }
    }

    /// How long until a retry falls due, unless the consumer is paused.
    pub async fn next_retry(&self) -> Result<Option<Duration>> {
        let (assignment, ids) = (self.consumer.assignment(), self.consumer.scheduler.lock().held());
        if assignment.paused || ids.is_empty() {
            return Ok(None);
        }
        let holds = self.consumer.definition.config.holds();
        let lanes = Lanes { consumer: assignment.key, ids: &ids, holds };
        Ok(self.node.store.heads(lanes, 1).await?.next_due)
    }

    /// Runs the job that [`next_by`](crate::scheduler::dispatch::Scheduler::next_by) picks, as a
    /// worker would. Dropping the future hands the job back unspent.
    pub async fn run_job(&self, limit: usize, rank: impl Fn(Position) -> i64) {
        struct Taken<'c>(&'c Consumer, Job, Option<Outcome>);
        impl Drop for Taken<'_> {
            fn drop(&mut self) {
                let outcome = self.2.take().unwrap_or(Outcome::Again);
                self.0.scheduler.lock().finish(&mut self.1, outcome);
            }
        }

        let mut job = Job::default();
        if !self.consumer.scheduler.lock().next_by(&mut job, limit, rank) {
            return;
        }
        let mut taken = Taken(&self.consumer, job, None);
        let mut runner = Runner::new(self.node.clone(), self.consumer.clone());
        let slot = runner.slot.clone();
        slot.scope(async { taken.2 = Some(runner.run(&taken.1).await) }).await;
    }
}
