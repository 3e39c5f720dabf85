//! Winding a node down: workers first, then drivers, then the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::node::Node;
use super::watchdog::log_cancelled_attempts;
use crate::error::{Error, Result};

/// How long each of the last steps waits for the store.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// Tasks that end together.
#[derive(Default)]
pub(crate) struct TaskGroup {
    tasks: TaskTracker,
    cancelled: CancellationToken,
}

impl TaskGroup {
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.cancelled.clone().run_until_cancelled_owned(task));
    }

    /// Waits for the tasks to return, and says whether they did before they had to be dropped.
    async fn finish_within(&self, limit: Duration, before_dropping: impl FnOnce()) -> bool {
        self.tasks.close();
        let finished = timeout(limit, self.tasks.wait()).await.is_ok();
        before_dropping();
        self.cancelled.cancel();
        // A task that blocks its thread cannot be dropped.
        let _ = timeout(STORE_TIMEOUT, self.tasks.wait()).await;
        finished
    }
}

#[derive(Default)]
pub(crate) struct Shutdown {
    pub workers: TaskGroup,
    pub drivers: TaskGroup,
    pub background: TaskGroup,
    pub begun: CancellationToken,
    /// The same as `begun`, for checking without a lock.
    stopping: AtomicBool,
    closed: AtomicBool,
    /// The store may have this node as a member.
    has_joined: AtomicBool,
    /// Once it is over, whether all progress was saved.
    ended: watch::Sender<Option<bool>>,
}

impl Shutdown {
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    pub fn check_not_stopping(&self) -> Result<()> {
        if self.is_stopping() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// The store stays open while handlers finish.
    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(SeqCst) { Err(Error::Stopped) } else { Ok(()) }
    }

    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.begun.run_until_cancelled(work).await.ok_or(Error::Stopped)
    }

    pub(super) fn note_membership(&self) {
        self.has_joined.store(true, SeqCst);
    }

    pub(super) async fn ended(&self) -> Result<()> {
        let mut ended = self.ended.subscribe();
        if ended.wait_for(Option::is_some).await.is_ok_and(|saved| *saved == Some(true)) {
            return Ok(());
        }
        Err(Error::Storage(
            "it could not be reached to save the last progress; the broker has stopped, and the \
             events handled since the last save will be delivered again"
                .into(),
        ))
    }
}

pub(super) fn begin(node: &Arc<Node>) {
    // Under the lock, so that no consumer starts unseen.
    let consumers = node.consumers.running.lock();
    if node.shutdown.stopping.swap(true, SeqCst) {
        return;
    }
    node.shutdown.begun.cancel();
    for consumer in consumers.iter() {
        consumer.wake_worker.notify_waiters();
        consumer.wake_driver.notify_one();
    }
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        let node = node.clone();
        runtime
            .spawn(async move { node.shutdown.ended.send_replace(Some(shut_down(&node).await)) });
    }
}

/// Says whether all progress was saved.
async fn shut_down(node: &Node) -> bool {
    let Shutdown { workers, drivers, background, closed, .. } = &node.shutdown;
    let (is_member, limit) = (node.shutdown.has_joined.load(SeqCst), node.settings.stop_timeout);
    // Peers take each lane as it is released, once they know that this node wants none.
    let leave = async {
        if is_member {
            let _ = timeout(STORE_TIMEOUT, node.store.renew(true)).await;
        }
    };
    let finish = async {
        workers.finish_within(limit, || log_cancelled_attempts(node, limit)).await;
        drivers.finish_within(STORE_TIMEOUT, || ()).await
    };
    let ((), saved) = tokio::join!(leave, finish);
    background.finish_within(Duration::ZERO, || ()).await;
    closed.store(true, SeqCst);
    if is_member
        && saved
        && !matches!(timeout(STORE_TIMEOUT, node.store.depart()).await, Ok(Ok(())))
    {
        tracing::warn!("could not sign off from the store; the node's lease will run out instead");
    }
    node.announcer.withdraw(&*node.store).await;
    let _ = timeout(STORE_TIMEOUT, node.sources.close()).await;
    // Handlers may hold the broker, and so the node.
    let consumers = std::mem::take(&mut *node.consumers.running.lock());
    drop(consumers);
    node.telemetry.stopped();
    saved
}
