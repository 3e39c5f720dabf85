//! Waiting for a node to run out of work, and moving its clock to whatever is due next.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::kit::Kit;
use super::story;
use crate::runtime::node::Node;
use crate::runtime::rig::Steered;
use crate::vocabulary::dead_letter::DeadLetterFilter;
use crate::vocabulary::error::Result;
use crate::wiring::admin::Admin;

/// A wait gives up when nothing has happened for this long, beyond the handlers' own timeouts.
const PATIENCE: Duration = Duration::from_secs(60);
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
        node.check_not_stopping()?;
        let waited = async {
            tokio::select! {
                biased;
                waited = Box::pin(self.pass_time(node, until)) => waited,
                stall = self.stall(node) => self.fail(stall),
            }
        };
        node.unless_stopping(waited).await??;
        let dead_letters =
            Admin::of(node).dead_letters(&DeadLetterFilter::all(), usize::MAX).await?;
        self.journal.lock().dead_letters = dead_letters;
        self.unsettled.store(false, SeqCst);
        Ok(())
    }

    async fn pass_time(&self, node: &Arc<Node>, until: Until) -> Result<()> {
        self.catch_up(node).await?;
        for moves in 0_u64.. {
            match &self.saboteur {
                Some(saboteur) => saboteur.run_all(self, node).await?,
                None => self.run_out(node).await?,
            }
            let Some(step) = self.next_step(node, until).await? else { break };
            if moves >= ENDLESS.into() && !matches!(until, Until::Elapsed(_)) {
                self.fail(format_args!(
                    "the clock has moved {ENDLESS} times and more is still due, so some event \
                     schedules another for ever; use `advance` to run for a set time"
                ));
            }
            self.clock.advance(step);
            node.store.renew(false).await?;
            node.steered().iter().for_each(Steered::reload_rows);
        }
        Ok(())
    }

    /// How far to move the clock, if at all.
    async fn next_step(&self, node: &Arc<Node>, until: Until) -> Result<Option<Duration>> {
        let mut retries = Vec::new();
        for consumer in node.steered() {
            retries.extend(consumer.next_retry().await?);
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

    /// Waits until the workers have done all that is due. That is so once the keepers have caught
    /// up with no job running meanwhile, and have found none.
    async fn run_out(&self, node: &Arc<Node>) -> Result<()> {
        let is_idle = || node.steered().iter().all(Steered::is_idle);
        let jobs_ended = || self.journal.lock().jobs_ended;
        loop {
            self.check_depth();
            let before = jobs_ended();
            if !is_idle() {
                let _ = tokio::time::timeout(LOOK_AGAIN_AFTER, self.job_ended.notified()).await;
                continue;
            }
            node.steered().iter().for_each(Steered::request_save);
            self.catch_up(node).await?;
            if is_idle() && jobs_ended() == before {
                return Ok(());
            }
        }
    }

    pub async fn catch_up(&self, node: &Node) -> Result<()> {
        let head = node.catch_up().await;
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
        let timeouts = node.steered().into_iter().filter_map(|it| it.definition().config.timeout);
        let patience = PATIENCE + timeouts.max().unwrap_or_default();
        let progress = || (self.journal.lock().notes.len(), self.clock.elapsed());
        loop {
            let before = progress();
            tokio::time::sleep(patience).await;
            if progress() == before {
                break;
            }
        }
        let journal = self.journal.lock();
        let running = journal.running.iter();
        let running = running.map(|(id, event)| format!("{id} is still handling #{event}"));
        let mut causes: Vec<_> = running.chain(node.trouble()).collect();
        if causes.is_empty() {
            causes.push("does the test hold a transaction open, or another broker?".to_owned());
        }
        format!("nothing has happened for {}: {}", story::span(patience), causes.join("; "))
    }
}
