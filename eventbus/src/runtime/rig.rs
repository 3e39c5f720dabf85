//! Where the test kit meets the runtime: what it is told, and what it can make a node do.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::watch;

use super::attempt::{self, Runner};
use super::consumer::Consumer;
use super::definition::Definition;
use super::node::Node;
pub(crate) use super::publishing::Storing;
use crate::engine::store::Lanes;
use crate::policy::outcome::Outcome;
use crate::policy::scheduler::{Entry, Job};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Position, Publication};

#[async_trait]
pub(crate) trait Rig: fmt::Debug + Send + Sync {
    /// Whether it runs the jobs itself, so that the node needs no workers.
    fn runs_jobs(&self) -> bool;

    /// The time by which keepers judge whether to save, or `None` while they must not.
    fn saving_time(&self, now: Instant) -> Option<Instant>;

    fn enrolling(self: Arc<Self>, definition: Definition) -> Definition;

    fn sealed(&self, publication: Publication) -> Publication;

    fn storing<'a>(&'a self, storing: Storing<'a>) -> Storing<'a>;

    fn job_ended(&self, consumer: &str, entries: &[Entry], outcome: &Outcome);

    /// Stands in for `settled`, whose retries would never fall due.
    async fn settled(&self, node: &Arc<Node>) -> Result<()>;
}

/// Lets the rig wait until a keeper has found nothing more to do.
#[derive(Default)]
pub(super) struct Errands {
    asked: AtomicU64,
    done: watch::Sender<u64>,
}

impl Errands {
    pub fn asked(&self) -> u64 {
        self.asked.load(SeqCst)
    }

    /// `asked` is as of the beginning of a step that did nothing.
    pub fn done(&self, asked: u64) {
        self.done.send_if_modified(|done| std::mem::replace(done, asked) != asked);
    }
}

impl Node {
    pub(super) fn rig(&self) -> Option<&Arc<dyn Rig>> {
        self.settings.rig.as_ref()
    }

    pub(super) fn rigged_definition(&self, definition: Definition) -> Definition {
        match self.rig() {
            Some(rig) => rig.clone().enrolling(definition),
            None => definition,
        }
    }

    pub(super) fn rigged_publication(&self, publication: Publication) -> Publication {
        match self.rig() {
            Some(rig) => rig.sealed(publication),
            None => publication,
        }
    }

    pub(super) fn rigged_storing<'a>(&'a self, storing: Storing<'a>) -> Storing<'a> {
        match self.rig() {
            Some(rig) => rig.storing(storing),
            None => storing,
        }
    }

    /// In the order in which they were started.
    pub fn steered(self: &Arc<Self>) -> Vec<Steered> {
        let steer = |consumer| Steered { node: self.clone(), consumer };
        self.running().into_iter().map(steer).collect()
    }

    /// Waits until the keepers have taken in all that is committed and due, and returns the head.
    pub async fn catch_up(&self) -> Position {
        loop {
            let head = self.fresh_head().await;
            let mut complete = true;
            for consumer in self.running() {
                let asked = consumer.errands.asked.fetch_add(1, SeqCst) + 1;
                consumer.attention.notify_one();
                let _ = consumer.errands.done.subscribe().wait_for(|done| *done >= asked).await;
                let lanes = consumer.assignment().lanes.len();
                complete &= lanes > 0 && consumer.scheduler.lock().held().len() == lanes;
            }
            if complete {
                return head;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub fn trouble(&self) -> Option<String> {
        self.troubles.worst()
    }
}

/// A running consumer, as the rig moves it.
pub(crate) struct Steered {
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

    pub fn request_save(&self) {
        self.consumer.scheduler.lock().request_save();
    }

    pub fn reload_rows(&self) {
        self.consumer.scheduler.lock().rows_changed_elsewhere(super::now());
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

    /// Runs the job that [`next_by`](crate::policy::scheduler::Scheduler::next_by) picks, as a
    /// worker would. Dropping the future hands the job back unspent.
    pub async fn run_job(&self, limit: usize, rank: impl Fn(Position) -> i64) {
        struct InHand<'c>(&'c Consumer, Job, Option<Outcome>);
        impl Drop for InHand<'_> {
            fn drop(&mut self) {
                let outcome = self.2.take().unwrap_or(Outcome::handled(0));
                self.0.scheduler.lock().finish(&mut self.1, outcome);
            }
        }

        let mut job = Job::default();
        if !self.consumer.scheduler.lock().next_by(&mut job, limit, rank) {
            return;
        }
        let mut in_hand = InHand(&self.consumer, job, None);
        let mut runner = Runner::new(self.node.clone(), self.consumer.clone());
        let run = async { in_hand.2 = Some(runner.run(&in_hand.1).await) };
        attempt::as_handler_task(&self.node, run).await;
    }
}
