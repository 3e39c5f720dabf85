//! What is going wrong in the background. A problem is logged when it begins and when it ends,
//! however many tasks meet it and however often.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::error::Result;

/// The worst come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Component {
    Store,
    Task,
    /// A consumer cannot go on with this binary.
    Version,
    /// A broadcast consumer has missed events.
    Gap,
    /// A source other than the log, while events wait for it.
    Source,
    /// Polling makes up for it, so the node stays healthy, as it does with those below.
    Listening,
    /// Work on such a source that none of this node's events waits for.
    #[cfg_attr(not(kafka), expect(dead_code))]
    SourceUpkeep,
}

/// A node's problem with a source, as others are told of it. It is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SourceProblem {
    pub activity: String,
    pub cause: String,
    pub failing: bool,
}

impl Component {
    fn is_of_source(self) -> bool {
        matches!(self, Self::Source | Self::SourceUpkeep)
    }
}

#[derive(Debug, Default)]
pub(crate) struct HealthRegistry {
    /// The latest cause for each task that has a problem with the component.
    open: Mutex<BTreeMap<Component, BTreeMap<String, String>>>,
    /// Spares the lock while all is well.
    any: AtomicBool,
    /// A problem with a source has begun or ended.
    pub source_changed: Notify,
}

impl HealthRegistry {
    pub fn report(&self, component: Component, task: &str, cause: &dyn Display) {
        let mut open = self.open.lock();
        let tasks = open.entry(component).or_default();
        let is_first = tasks.is_empty();
        let is_new = tasks.insert(task.to_owned(), cause.to_string()).is_none();
        self.any.store(true, Relaxed);
        drop(open);
        match component {
            // Each of a source's activities fails for reasons of its own.
            _ if is_new && component.is_of_source() => {
                self.source_changed.notify_one();
                tracing::warn!(error = %cause, "{task} is held up, and will go on when it can")
            }
            Component::Store if is_first => {
                tracing::warn!(task, %cause, "the store is failing; retrying")
            }
            Component::Task if is_first => {
                tracing::error!(task, %cause, "a background task failed; restarting it")
            }
            Component::Version if is_first => {
                tracing::warn!(task, %cause, "a consumer cannot run on this binary")
            }
            Component::Gap if is_first => {
                tracing::error!(task, %cause, "a broadcast consumer has missed events")
            }
            Component::Listening if is_first => {
                tracing::warn!(%cause, "cannot listen for events; polling meanwhile")
            }
            _ => tracing::debug!(task, %cause, "the trouble goes on"),
        }
    }

    pub fn clear(&self, component: Component, task: &str) {
        if !self.any.load(Relaxed) {
            return;
        }
        let mut open = self.open.lock();
        let Some(tasks) = open.get_mut(&component) else { return };
        let (had_it, is_last) = (tasks.remove(task).is_some(), tasks.is_empty());
        if is_last {
            open.remove(&component);
            self.any.store(!open.is_empty(), Relaxed);
        }
        drop(open);
        match component {
            _ if had_it && component.is_of_source() => {
                self.source_changed.notify_one();
                tracing::info!("{task} works again");
            }
            _ if is_last => tracing::info!(?component, "the trouble is over"),
            _ => {}
        }
    }

    /// The problem that makes the node unhealthy, if any.
    pub fn worst(&self) -> Option<String> {
        let open = self.open.lock();
        let (task, cause) = open.range(..Component::Listening).next()?.1.first_key_value()?;
        Some(format!("{task}: {cause}"))
    }

    pub fn source_problems(&self) -> Vec<SourceProblem> {
        let open = self.open.lock();
        let of_source = open.iter().filter(|(component, _)| component.is_of_source());
        let problems = of_source.flat_map(|(component, tasks)| {
            tasks.iter().map(|(activity, cause)| SourceProblem {
                activity: activity.clone(),
                cause: cause.clone(),
                failing: *component == Component::Source,
            })
        });
        problems.collect()
    }

    /// Repeats a request to the store until it succeeds.
    pub async fn retry_forever<T, Request: Future<Output = Result<T>>>(
        &self,
        task: &str,
        mut request: impl FnMut() -> Request,
    ) -> T {
        let mut backoff = Backoff::default();
        loop {
            match request().await {
                Ok(answer) => {
                    self.clear(Component::Store, task);
                    return answer;
                }
                Err(error) => self.report(Component::Store, task, &error),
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
