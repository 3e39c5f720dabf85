//! What is going wrong in the background. Each kind of trouble is logged when it begins and ends,
//! however many tasks meet it and however often.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Concern {
    Store,
    Task,
    /// A consumer cannot go on with this binary.
    Version,
    /// Polling makes up for it, so the node stays healthy.
    Listening,
}

#[derive(Default)]
pub(crate) struct Troubles {
    /// The latest cause for each task that has the concern.
    open: Mutex<BTreeMap<Concern, BTreeMap<String, String>>>,
    /// Spares the lock while all is well.
    any: AtomicBool,
}

impl Troubles {
    pub fn report(&self, concern: Concern, task: &str, cause: &dyn Display) {
        let mut open = self.open.lock();
        let begins = !open.contains_key(&concern);
        open.entry(concern).or_default().insert(task.to_owned(), cause.to_string());
        self.any.store(true, Relaxed);
        drop(open);
        match concern {
            _ if !begins => tracing::debug!(task, %cause, "the trouble goes on"),
            Concern::Store => tracing::warn!(task, %cause, "the store is failing; retrying"),
            Concern::Task => {
                tracing::error!(task, %cause, "a background task failed; restarting it")
            }
            Concern::Version => tracing::warn!(task, %cause, "a consumer waits for another binary"),
            Concern::Listening => {
                tracing::warn!(%cause, "cannot listen for events; polling meanwhile")
            }
        }
    }

    pub fn clear(&self, concern: Concern, task: &str) {
        if !self.any.load(Relaxed) {
            return;
        }
        let mut open = self.open.lock();
        let Some(tasks) = open.get_mut(&concern) else { return };
        tasks.remove(task);
        if tasks.is_empty() {
            open.remove(&concern);
            self.any.store(!open.is_empty(), Relaxed);
            drop(open);
            tracing::info!(?concern, "the trouble is over");
        }
    }

    /// The trouble that makes the node unhealthy, if any.
    pub fn worst(&self) -> Option<String> {
        let open = self.open.lock();
        let (task, cause) = open.range(..Concern::Listening).next()?.1.first_key_value()?;
        Some(format!("{task}: {cause}"))
    }

    /// Repeats a request to the store until it succeeds.
    pub async fn ride_out<T, Request: Future<Output = crate::vocabulary::error::Result<T>>>(
        &self,
        task: &str,
        mut request: impl FnMut() -> Request,
    ) -> T {
        let mut backoff = Backoff::default();
        loop {
            match request().await {
                Ok(answer) => {
                    self.clear(Concern::Store, task);
                    return answer;
                }
                Err(error) => self.report(Concern::Store, task, &error),
            }
            backoff.wait().await;
        }
    }
}

pub(crate) struct Backoff {
    next: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { next: Duration::from_millis(20) }
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        const LONGEST: Duration = Duration::from_secs(1);
        let wait = self.next;
        self.next = (wait * 2).min(LONGEST);
        tokio::time::sleep(wait).await;
    }
}
