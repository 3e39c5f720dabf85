//! A task that takes one job after another from the scheduler.

use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::node::Node;
use super::now;
use super::runner::Runner;
use crate::scheduler::dispatch::{CrashGuard, Job};
use crate::scheduler::outcome::{Outcome, Verdict};

/// A busy worker wakes the driver after this many events, so that reading and saving overlap
/// with handling.
const EVENTS_PER_NUDGE: usize = 512;

struct Worker {
    runner: Runner,
    job: Job,
    /// Of `job`, until the scheduler has taken it.
    outcome: Option<Outcome>,
    events_since_nudge: usize,
}

/// Runs until the node is stopping.
pub(crate) async fn work(node: Arc<Node>, consumer: Arc<Consumer>) {
    let mut worker = Worker {
        runner: Runner::new(node.clone(), consumer.clone()),
        job: Job::default(),
        outcome: None,
        events_since_nudge: 0,
    };
    let slot = worker.runner.slot.clone();
    slot.scope(async {
        loop {
            if worker.exchange_job() {
                worker.run().await;
                tokio::task::coop::consume_budget().await;
                continue;
            }
            let mut woken = std::pin::pin!(consumer.wake_worker.notified());
            woken.as_mut().enable();
            if node.shutdown.is_stopping() {
                return;
            }
            woken.await;
        }
    })
    .await;
}

impl Worker {
    /// Hands in the last job, and says whether there is a next.
    fn exchange_job(&mut self) -> bool {
        let Runner { node, consumer, .. } = &self.runner;
        let may_work = consumer.may_work(node);
        self.events_since_nudge += self.job.entries.len();

        let mut scheduler = consumer.scheduler.lock();
        if scheduler.has_flow_control() || matches!(self.outcome, Some(Outcome::Unavailable(_))) {
            scheduler.tick(node.settings.node_config.clock.instant().into_std());
        }
        let finished =
            self.outcome.take().map(|outcome| scheduler.finish(&mut self.job, outcome)).is_some();
        let found = may_work && scheduler.next(&mut self.job);
        let more = found && consumer.definition.config.workers > 1 && scheduler.has_ready();
        let urgent = scheduler.is_urgent();
        let needs_permits = scheduler.may_need_permits();
        drop(scheduler);

        if more {
            consumer.wake_worker.notify_one();
        }
        if needs_permits
            || finished && (urgent || !found || self.events_since_nudge >= EVENTS_PER_NUDGE)
        {
            self.events_since_nudge = 0;
            consumer.wake_driver.notify_one();
        }
        self.job.spent.clear();
        found
    }

    async fn run(&mut self) {
        match self.job.guard {
            CrashGuard::None | CrashGuard::Unreadable => {
                self.outcome = Some(self.runner.run(&self.job).await)
            }
            CrashGuard::Recorded => Box::pin(self.run_recorded()).await,
            CrashGuard::Alone(at_most) => Box::pin(self.run_alone(at_most)).await,
            CrashGuard::Exhausted => {
                let history = self.job.entries[0].history.clone();
                let outcome = Outcome::Failed(vec![Verdict { history, retry_after: None }]);
                self.runner.report(&self.job, &outcome);
                self.outcome = Some(outcome);
            }
        }
    }

    /// Runs events that may kill the process, once the store knows that they are running.
    async fn run_recorded(&mut self) {
        self.outcome = Some(if self.record().await {
            self.runner.run(&self.job).await
        } else {
            Outcome::Again
        });
    }

    /// Says whether the job may start.
    async fn record(&mut self) -> bool {
        let Runner { node, consumer, .. } = &self.runner;
        let saved = consumer.save(|scheduler| scheduler.record_attempt(&mut self.job, now()));
        node.shutdown.unless_stopping(saved).await.is_ok()
            && consumer.may_work(node)
            && consumer.scheduler.lock().may_start(&self.job)
    }

    /// Runs an event that was running at the last death. The node's other such events wait for it,
    /// but not for long, since its handler may be slow or hang.
    async fn run_alone(&mut self, at_most: Duration) {
        let (node, consumer) = (self.runner.node.clone(), self.runner.consumer.clone());
        let turn = node.shutdown.unless_stopping(node.consumers.alone.lock()).await;
        if turn.is_err() || !self.record().await {
            self.outcome = Some(Outcome::Again);
            return;
        }
        let mut run = std::pin::pin!(async {
            let outcome = self.runner.run(&self.job).await;
            // Until its end is saved, the next death would be counted against it too.
            consumer.feed(|scheduler| scheduler.finish(&mut self.job, outcome));
            let _ = node
                .shutdown
                .unless_stopping(consumer.save(|scheduler| scheduler.request_save()))
                .await;
        });
        if tokio::time::timeout(at_most, &mut run).await.is_err() {
            drop(turn);
            run.await;
        }
    }
}

impl Drop for Worker {
    /// A job that is cut short goes back unspent, so that its lanes can still be released.
    fn drop(&mut self) {
        if !self.job.entries.is_empty() {
            let outcome = self.outcome.take().unwrap_or(Outcome::Again);
            self.runner.consumer.feed(|scheduler| scheduler.finish(&mut self.job, outcome));
            self.runner.consumer.wake_driver.notify_one();
        }
    }
}
