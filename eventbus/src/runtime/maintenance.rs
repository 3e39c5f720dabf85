//! Deleting what retention no longer keeps.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::node::Node;
use crate::scheduler::retention::DEFAULT_RETENTION;
use crate::store::Pruned;

/// Leaves room for other writers between two steps.
const PAUSE: Duration = Duration::from_millis(5);

/// The retention that is in force, as far as this node knows.
pub(super) struct Retention(Mutex<Duration>);

impl Retention {
    pub fn new(own: Option<Duration>) -> Self {
        Self(own.unwrap_or(DEFAULT_RETENTION).into())
    }

    pub fn get(&self) -> Duration {
        *self.0.lock()
    }
}

fn interval(retention: Duration) -> Duration {
    (retention / 2).clamp(Duration::from_millis(100), Duration::from_secs(30))
}

pub(super) async fn prune(node: Arc<Node>) {
    // Soon, so that a program which never runs for long still prunes.
    let soon = interval(node.retention.get()).min(Duration::from_secs(1));
    let mut wait = soon;
    loop {
        tokio::time::sleep(wait).await;
        let pruned = node.health().retry_forever("pruner", || node.store.prune()).await;
        let Some(Pruned { more, retention }) = pruned else {
            wait = soon;
            continue;
        };
        *node.retention.0.lock() = retention;
        // A longer retention than this node's own may end with another node.
        let own = node.settings.retention_by_name.values().chain(&node.settings.retention);
        let shortest = own.copied().fold(retention, Duration::min);
        wait = if more { PAUSE } else { interval(shortest) };
    }
}
