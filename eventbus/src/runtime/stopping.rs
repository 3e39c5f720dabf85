//! Winding a node down: workers first, then keepers, then the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::node::Node;
use crate::vocabulary::error::{Error, Result};

/// How long each of the last steps waits for the store.
const STORE_PATIENCE: Duration = Duration::from_secs(10);

/// Tasks that end together.
#[derive(Default)]
pub(super) struct Crew {
    tasks: TaskTracker,
    dismissed: CancellationToken,
}

impl Crew {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.dismissed.clone().run_until_cancelled_owned(task));
    }

    /// Waits for the tasks to return, and says whether they did before they had to be dropped.
    async fn finish_within(&self, limit: Duration) -> bool {
        self.tasks.close();
        let finished = timeout(limit, self.tasks.wait()).await.is_ok();
        self.dismissed.cancel();
        // A task that blocks its thread cannot be dropped.
        let _ = timeout(STORE_PATIENCE, self.tasks.wait()).await;
        finished
    }
}

#[derive(Default)]
pub(super) struct Shutdown {
    pub workers: Crew,
    pub keepers: Crew,
    pub chores: Crew,
    pub begun: CancellationToken,
    /// The same as `begun`, for checking without a lock.
    stopping: AtomicBool,
    closed: AtomicBool,
    /// The store may have this node as a member.
    pub has_joined: AtomicBool,
    /// Once it is over, whether all progress was saved.
    ended: watch::Sender<Option<bool>>,
}

impl Node {
    pub(super) fn is_stopping(&self) -> bool {
        self.shutdown.stopping.load(SeqCst)
    }

    pub fn check_not_stopping(&self) -> Result<()> {
        if self.is_stopping() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The store stays open while handlers finish.
    pub fn check_open(&self) -> Result<()> {
        if self.shutdown.closed.load(SeqCst) { Err(Error::Stopped) } else { Ok(()) }
    }

    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.shutdown.begun.run_until_cancelled(work).await.ok_or(Error::Stopped)
    }

    /// The work is done by a task of its own, so it is finished even if no one waits for it.
    pub fn begin_to_stop(self: &Arc<Self>) {
        // Under the lock, so that no consumer starts unseen.
        let consumers = self.consumers.lock();
        if self.shutdown.stopping.swap(true, SeqCst) {
            return;
        }
        self.shutdown.begun.cancel();
        for consumer in consumers.iter() {
            consumer.work.notify_waiters();
            consumer.attention.notify_one();
        }
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let node = self.clone();
            runtime.spawn(
                async move { node.shutdown.ended.send_replace(Some(node.wind_down().await)) },
            );
        }
    }

    pub async fn stop(self: &Arc<Self>) -> Result<()> {
        self.begin_to_stop();
        // A handler that stops its own broker cannot wait for itself.
        if self.handler_depth().is_some() {
            return Ok(());
        }
        let mut ended = self.shutdown.ended.subscribe();
        if ended.wait_for(Option::is_some).await.is_ok_and(|saved| *saved == Some(true)) {
            return Ok(());
        }
        Err(Error::Storage(
            "it could not be reached to save the last progress; the broker has stopped, and the \
             events handled since the last save will be delivered again"
                .into(),
        ))
    }

    async fn wind_down(&self) -> bool {
        let Shutdown { workers, keepers, chores, closed, .. } = &self.shutdown;
        let is_member = self.shutdown.has_joined.load(SeqCst);
        let limit = self.settings.stop_timeout;
        // Peers take each lane as it is released, once they know that this node wants none.
        let leave = async {
            if is_member {
                let _ = timeout(STORE_PATIENCE, self.store.renew(true)).await;
            }
        };
        let finish = async {
            if !workers.finish_within(limit).await {
                tracing::warn!(
                    ?limit,
                    "handlers were still running at the stop timeout, and were cancelled"
                );
            }
            keepers.finish_within(STORE_PATIENCE).await
        };
        let ((), saved) = tokio::join!(leave, finish);
        chores.finish_within(Duration::ZERO).await;
        closed.store(true, SeqCst);
        if is_member
            && saved
            && !matches!(timeout(STORE_PATIENCE, self.store.depart()).await, Ok(Ok(())))
        {
            tracing::warn!(
                "could not sign off from the store; the node's lease will run out instead"
            );
        }
        let _ = timeout(STORE_PATIENCE, self.store.close()).await;
        // Handlers may hold the broker, and so the node.
        let consumers = std::mem::take(&mut *self.consumers.lock());
        drop(consumers);
        self.telemetry.stopped();
        saved
    }
}
