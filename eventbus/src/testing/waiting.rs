//! Waiting for a node to run out of work, and moving its clock to whatever is due next.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::kit::Kit;
use super::steering::{Steered, steered};
use super::story;
use crate::admin::Admin;
use crate::broker::schedules;
use crate::consumer::dead_letter::DeadLetterFilter;
use crate::error::Result;
use crate::runtime::node::Node;

/// A wait gives up when nothing has happened for this long, beyond the handlers' own timeouts.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// A cascade that is deeper than this, or a wait that moves the clock more often, has no end.
const ENDLESS: u32 = 1000;
/// A job's end is announced just before its scheduler hears of it.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) enum Until {
    NothingIsLeft,
    RetriesEnd,
    Elapsed(Duration),
}

impl Kit {
    pub async fn wait(&self, node: &Arc<Node>, until: Until) -> Result<()> {
        let _alone = self.waiting.lock().await;
        node.shutdown.check_not_stopping()?;
        let waited = async {
            tokio::select! {
                biased;
                waited = Box::pin(self.pass_time(node, until)) => waited,
                stall = self.stall(node) => self.fail(stall),
            }
        };
        node.shutdown.unless_stopping(waited).await??;
        let dead_letters =
            Admin::of(node).dead_letters(&DeadLetterFilter::all(), usize::MAX).await?;
        self.journal.lock().dead_letters = dead_letters;
        self.unsettled.store(false, SeqCst);
        Ok(())
    }

    async fn pass_time(&self, node: &Arc<Node>, until: Until) -> Result<()> {
        let mut moves = 0;
        loop {
            let tick = schedules::publish_due(node).await?;
            if moves == 0 || tick.is_some() {
                self.catch_up(node).await?;
            }
            match &self.fault_injector {
                Some(fault_injector) => fault_injector.run_all(self, node).await?,
                None => self.run_out(node).await?,
            }
            let Some(step) = self.next_step(node, until).await? else { break };
            // Each wait for a rate gets an event done, and a schedule is never the reason for a move.
            let tick = tick.filter(|it| *it < step);
            let is_for_rate =
                steered(node).iter().any(|it| it.next_permit() == Some((step, false)));
            moves += u32::from(tick.is_none() && !is_for_rate);
            if moves > ENDLESS && !matches!(until, Until::Elapsed(_)) {
                self.fail(format_args!(
                    "the clock has moved {ENDLESS} times and more is still due, so some event \
                     schedules another, snoozes or is unavailable for ever; use `advance` to run for a set time"
                ));
            }
            self.clock.advance(tick.unwrap_or(step));
            #[cfg(feature = "postgres")]
            if let Some(server) = self.server_clock.get() {
                server.set(self.clock.time()).await?;
            }
            node.store.renew(false).await?;
            steered(node).iter().for_each(Steered::reload_rows);
        }
        Ok(())
    }

    /// How far to move the clock, if at all.
    async fn next_step(&self, node: &Arc<Node>, until: Until) -> Result<Option<Duration>> {
        let mut retries = Vec::new();
        for consumer in steered(node) {
            retries.extend(consumer.next_retry().await?);
            retries.extend(consumer.next_permit().map(|(wait, _)| wait));
        }
        let delayed = node.store.poll().await?.next_delayed;
        let next = retries.iter().copied().chain(delayed).min();
        Ok(match until {
            Until::NothingIsLeft => next,
            Until::RetriesEnd => next.filter(|_| !retries.is_empty()),
            Until::Elapsed(end) => {
                let left = end.saturating_sub(self.clock.elapsed());
                (!left.is_zero()).then(|| next.map_or(left, |next| next.min(left)))
            }
        })
    }

    /// Waits until the workers have done all that is due. That is so once the drivers have caught
    /// up with no job running meanwhile, and have found none.
    async fn run_out(&self, node: &Arc<Node>) -> Result<()> {
        let is_idle = || steered(node).iter().all(Steered::is_idle);
        let jobs_ended = || self.journal.lock().jobs_ended;
        loop {
            self.check_depth();
            let before = jobs_ended();
            if !is_idle() {
                let _ = tokio::time::timeout(LOOK_AGAIN_AFTER, self.job_ended.notified()).await;
                continue;
            }
            steered(node).iter().for_each(Steered::request_save);
            self.catch_up(node).await?;
            if is_idle() && jobs_ended() == before {
                return Ok(());
            }
        }
    }

    pub async fn catch_up(&self, node: &Node) -> Result<()> {
        let head = self.idle.catch_up(node).await;
        loop {
            let after = self.journal.lock().head();
            let page = if after < head { node.store.read(after, head).await? } else { Vec::new() };
            if page.is_empty() {
                return Ok(());
            }
            let at = self.clock.elapsed();
            self.journal.lock().log.extend(page.into_iter().map(|record| (at, record)));
        }
    }

    pub fn check_depth(&self) {
        if self.journal.lock().deepest > ENDLESS {
            self.fail(format_args!(
                "a cascade is over {ENDLESS} events deep, so handlers publish to each other for ever"
            ));
        }
    }

    /// Resolves, with an explanation, once nothing has happened for too long.
    async fn stall(&self, node: &Arc<Node>) -> String {
        let timeouts = steered(node).into_iter().filter_map(|it| it.definition().config.timeout);
        let timeout = IDLE_TIMEOUT + timeouts.max().unwrap_or_default();
        let progress = || (self.journal.lock().notes.len(), self.clock.elapsed());
        loop {
            let before = progress();
            tokio::time::sleep(timeout).await;
            if progress() == before {
                break;
            }
        }
        let journal = self.journal.lock();
        let running = journal.running.iter();
        let running = running.map(|(id, event)| format!("{id} is still handling #{event}"));
        let mut causes: Vec<_> = running.chain(node.health().worst()).collect();
        if causes.is_empty() {
            causes.push("does the test hold a transaction open, or another broker?".to_owned());
        }
        format!("nothing has happened for {}: {}", story::span(timeout), causes.join("; "))
    }
}
