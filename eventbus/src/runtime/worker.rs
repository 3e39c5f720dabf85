//! A task that takes one job after another from the scheduler.

use std::sync::Arc;

use super::attempt::{self, Runner};
use super::consumer::Consumer;
use super::node::Node;
use crate::policy::outcome::{Outcome, Rest, Verdict};
use crate::policy::scheduler::{Care, Job};

/// A busy worker wakes the keeper after this many events, so that reading and saving overlap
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
pub(super) async fn work(node: Arc<Node>, consumer: Arc<Consumer>) {
    let mut worker = Worker {
        runner: Runner::new(node.clone(), consumer.clone()),
        job: Job::default(),
        outcome: None,
        events_since_nudge: 0,
    };
    attempt::as_handler_task(&node, async {
        loop {
            if worker.exchange_job() {
                worker.run().await;
                tokio::task::coop::consume_budget().await;
                continue;
            }
            let mut woken = std::pin::pin!(consumer.work.notified());
            woken.as_mut().enable();
            if node.is_stopping() {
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
        let finished =
            self.outcome.take().map(|outcome| scheduler.finish(&mut self.job, outcome)).is_some();
        let found = may_work && scheduler.next(&mut self.job);
        let more = found && consumer.definition.config.workers > 1 && scheduler.has_ready();
        let urgent = scheduler.is_urgent();
        drop(scheduler);

        if more {
            consumer.work.notify_one();
        }
        if finished && (urgent || !found || self.events_since_nudge >= EVENTS_PER_NUDGE) {
            self.events_since_nudge = 0;
            consumer.attention.notify_one();
        }
        self.job.spent.clear();
        found
    }

    async fn run(&mut self) {
        match self.job.care {
            Care::None => self.outcome = Some(self.runner.run(&self.job).await),
            Care::Recorded | Care::Alone => Box::pin(self.run_carefully()).await,
            Care::Exhausted => {
                let entry = &self.job.entries[0];
                let verdict = Verdict { history: entry.history.clone(), retry_after: None };
                self.runner.consumer.telemetry.failed(&entry.record, &verdict);
                self.outcome = Some(Outcome { handled: 0, rest: Rest::Failed(verdict) });
            }
        }
    }

    /// Runs an event that may kill the process, once the store knows that it is running.
    async fn run_carefully(&mut self) {
        let (node, consumer) = (self.runner.node.clone(), self.runner.consumer.clone());
        let (job, alone) = (&self.job, self.job.care == Care::Alone);
        let recorded = node.unless_stopping(async {
            let turn = match alone {
                true => (Some(node.care.write().await), None),
                false => (None, Some(node.care.read().await)),
            };
            consumer.save(|scheduler| scheduler.record_attempt(job)).await;
            turn
        });
        let turn = recorded.await;
        if turn.is_err() || !consumer.may_work(&node) || !consumer.scheduler.lock().may_start(job) {
            self.outcome = Some(Outcome::handled(0));
            return;
        }
        let outcome = self.runner.run(job).await;
        if !alone {
            self.outcome = Some(outcome);
            return;
        }
        // Until its end is saved, the next death would be counted against it too.
        consumer.feed(|scheduler| scheduler.finish(&mut self.job, outcome));
        let _ = node.unless_stopping(consumer.save(|scheduler| scheduler.request_save())).await;
    }
}

impl Drop for Worker {
    /// A job that is cut short goes back unspent, so that its lanes can still be released.
    fn drop(&mut self) {
        if !self.job.entries.is_empty() {
            let outcome = self.outcome.take().unwrap_or(Outcome::handled(0));
            self.runner.consumer.feed(|scheduler| scheduler.finish(&mut self.job, outcome));
            self.runner.consumer.attention.notify_one();
        }
    }
}
