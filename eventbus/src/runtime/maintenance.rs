//! Deleting what retention no longer keeps.

use std::sync::Arc;
use std::time::Duration;

use super::node::Node;

/// Leaves room for other writers between two steps.
const PAUSE: Duration = Duration::from_millis(5);

pub(super) async fn prune(node: Arc<Node>) {
    let retention = node.settings.retention;
    let interval = (retention / 2).clamp(Duration::from_millis(100), Duration::from_secs(30));
    // Soon, so that a program which never runs for long still prunes.
    let mut wait = interval.min(Duration::from_secs(1));
    loop {
        tokio::time::sleep(wait).await;
        let more = node.troubles.ride_out("pruner", || node.store.prune(retention)).await;
        wait = if more { PAUSE } else { interval };
    }
}
