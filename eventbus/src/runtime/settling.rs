//! Waiting until consumers have dealt with all that was published.

use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::node::Node;
use super::source::Goal;
use crate::consumer::config::Ordering;
use crate::consumer::definition::is_internal;
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::partition::Partition;
use crate::scheduler::regrouping::Regrouping;
use crate::store::Lanes;

/// Nothing announces the progress of other nodes, so the store is asked, ever less often.
const FIRST_LOOK: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

impl Goal {
    fn of(&self, lane: LaneId) -> Position {
        match self {
            Self::Log(through) => *through,
            Self::Partitions(partitions) => partitions.get(&lane).map_or(0, Partition::head),
        }
    }

    /// Forgets an end of the log that a failover has lost, and partitions that were made anew.
    fn review(&mut self, head: Position, snapshot: &[ConsumerState]) {
        let partitions = match self {
            Self::Log(through) => return *through = head.min(*through),
            Self::Partitions(partitions) => partitions,
        };
        for lane in snapshot.iter().flat_map(|consumer| &consumer.lanes) {
            let base = lane.partition.as_ref().map(|it| it.base);
            if partitions.get(&lane.lease.lane).is_some_and(|it| Some(it.base) != base) {
                partitions.remove(&lane.lease.lane);
            }
        }
    }
}

/// Each round settles the log up to its head. What the handlers of round `n` publish has a depth of
/// at least `n`, so once nothing new is that deep, the rest is others' traffic.
pub(crate) async fn settle(node: &Node) {
    let mut through = node.poller.fresh_head().await;
    for round in 1.. {
        settle_through(node, through).await;
        let head = node.poller.fresh_head().await;
        if head == through || retry_quietly(|| node.store.deepest(through)).await < round {
            break;
        }
        through = head;
    }
}

/// The forwarder comes first, since the others read what it writes.
async fn settle_through(node: &Node, through: Position) {
    let (forwarder, readers): (Vec<_>, Vec<_>) =
        node.consumers.all().into_iter().partition(|it| is_internal(&it.definition.id));
    for consumers in [forwarder, readers] {
        let Some(first) = consumers.first() else { continue };
        let id = &first.definition.id;
        let (source, is_forwarder) = (node.sources.of(id), is_internal(id));
        reach(node, consumers, retry_quietly(|| source.goal(through)).await).await;
        if is_forwarder {
            let main = node.sources.main();
            retry_quietly(|| main.check_forwarded(through)).await;
        }
    }
}

async fn reach(node: &Node, mut waiting: Vec<Arc<Consumer>>, mut goal: Goal) {
    let mut wait = FIRST_LOOK;
    loop {
        let mut progressed = std::pin::pin!(node.consumers.progressed.notified());
        progressed.as_mut().enable();
        let mut worth_asking = wait == LONGEST_WAIT;
        for consumer in &waiting {
            let mut scheduler = consumer.scheduler.lock();
            let reached = scheduler.await_cursors(|lane| goal.of(lane));
            worth_asking |= reached || !scheduler.has_ready();
            if !reached {
                consumer.wake_driver.notify_one();
            }
        }
        if worth_asking {
            let snapshot = retry_quietly(|| node.store.snapshot()).await;
            goal.review(*node.poller.head.borrow(), &snapshot);
            for consumer in std::mem::take(&mut waiting) {
                if !retry_quietly(|| has_settled(node, &consumer, &snapshot, &goal)).await {
                    waiting.push(consumer);
                }
            }
        }
        if waiting.is_empty() {
            return;
        }
        wait = match tokio::time::timeout(wait, progressed).await {
            Ok(()) => FIRST_LOOK,
            Err(_) => (wait * 2).min(LONGEST_WAIT),
        };
    }
}

/// The cursors are read before the rows, since an event passes from the first to the second.
async fn has_settled(
    node: &Node,
    consumer: &Consumer,
    snapshot: &[ConsumerState],
    goal: &Goal,
) -> Result<bool> {
    let config = &consumer.definition.config;
    let Some(state) = ConsumerState::find(snapshot, &consumer.definition.id) else {
        return Ok(false);
    };
    if state.paused {
        return Ok(true);
    }
    let mut readers = state.staying().filter(|it| it.ordering.is_some());
    let will_recall =
        readers.any(|it| state.unreadable.iter().any(|aside| it.subscription.knows(&aside.name)));
    if state.awaits_seek()
        || Regrouping::of(state, snapshot).is_some()
        || will_recall && !state.broadcast
    {
        return Ok(false);
    }
    // The cursor of a FIFO queue stays behind an event that holds it.
    let ordering =
        if state.broadcast || config.key.is_some() { config.ordering } else { state.ordering };
    let may_be_held =
        ordering == Ordering::Fifo && (config.holds() || !state.unreadable.is_empty());
    let lanes: Vec<_> = state.lanes_for(node.id()).collect();
    let goal = |lane: &LaneState| goal.of(lane.lease.lane);
    let is_held =
        |lane: &LaneState| lane.partition.as_ref().is_some_and(|it| it.is_held(state.holds));
    let has_passed = |lane: &&LaneState| lane.cursor >= goal(lane) || is_held(lane);
    if !may_be_held && !lanes.iter().all(has_passed) {
        return Ok(false);
    }
    for alike in lanes.chunk_by(|a, b| goal(a) == goal(b)) {
        let ids: Vec<_> = alike.iter().map(|lane| lane.lease.lane).collect();
        let asked = Lanes { consumer: state.key, ids: &ids, holds: config.holds() };
        let mut rows = node.store.outstanding(asked, goal(alike[0]), None).await?;
        if rows.runnable && !state.flow.paused_tenants.is_empty() {
            rows.runnable = has_rows_of_running_tenants(node, state, asked, goal(alike[0])).await?;
        }
        // A name that the snapshot lacks may be one that another node can read.
        let is_unseen = rows.unreadable && state.unreadable.is_empty();
        if rows.runnable
            || is_unseen
            || !(rows.held || rows.unreadable || alike.iter().all(has_passed))
        {
            return Ok(false);
        }
    }
    // A partitioned consumer has no lane until a partition appears. Otherwise, it is about to join again.
    Ok(!lanes.is_empty() || state.partitioned.is_some() && state.has_member(node.id()))
}

async fn has_rows_of_running_tenants(
    node: &Node,
    state: &ConsumerState,
    lanes: Lanes<'_>,
    through: Position,
) -> Result<bool> {
    let mut after = None;
    loop {
        let mut page = node.store.tenants_with_rows(state.key, after.as_deref(), 100).await?;
        for tenant in page.iter().filter(|it| !state.flow.paused_tenants.contains(*it)) {
            if node.store.outstanding(lanes, through, Some(tenant)).await?.runnable {
                return Ok(true);
            }
        }
        let Some(last) = page.pop() else { return Ok(false) };
        after = Some(last);
    }
}

/// Waits out an outage in silence: the node's own tasks report it, and this one may be dropped.
async fn retry_quietly<T, Request: Future<Output = Result<T>>>(
    mut request: impl FnMut() -> Request,
) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(error) => tracing::debug!(%error, "`settled` could not ask the store"),
        }
        tokio::time::sleep(LONGEST_WAIT).await;
    }
}
