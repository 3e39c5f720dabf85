//! Waiting for what one consumer makes of one event. One task asks the store for all of a node's
//! waiters together.

mod passing;
mod search;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use self::search::Search;
use super::node::Node;
use crate::consumer::definition::is_internal;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::ERASED;
use crate::scheduler::membership::ConsumerState;
use crate::store::Store;
use crate::store::inspect::{EventSummary, RowOfEvent};

/// Nothing announces the progress of other nodes, so the store is asked, ever less often.
const SHORTEST_GAP: Duration = Duration::from_millis(5);
const LONGEST_GAP: Duration = Duration::from_millis(250);

/// What [`Broker::wait_for`](crate::Broker::wait_for) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The consumer is done with the event. It is so too if a filter, a seek, an erasure or the
    /// discarding of its dead letter has skipped it, or if a saga keeps it for a start that has yet to come.
    Handled,
    /// The event is one of the consumer's dead letters.
    Parked,
}

#[derive(Default)]
pub(crate) struct Waiters {
    new: Mutex<Vec<Waiter>>,
    arrived: Notify,
}

struct Waiter {
    id: EventId,
    consumer: String,
    search: Search,
    /// The consumer has had a row for the event, which may outlast the event's place in the log.
    had_row: bool,
    /// `None` once it has been answered.
    answer: Option<oneshot::Sender<Result<Outcome>>>,
}

impl Waiter {
    fn answer(&mut self, answer: Result<Outcome>) {
        // Its caller may have gone.
        let _ = self.answer.take().map(|it| it.send(answer));
    }
}

impl Waiters {
    pub async fn wait_for(&self, id: EventId, consumer: String) -> Result<Outcome> {
        let (answer, answered) = oneshot::channel();
        self.new.lock().push(Waiter {
            id,
            consumer,
            search: Search::default(),
            had_row: false,
            answer: Some(answer),
        });
        self.arrived.notify_one();
        answered.await.unwrap_or(Err(Error::Stopped))
    }
}

pub(super) async fn serve(node: Arc<Node>) {
    let (mut waiters, mut gap) = (Vec::<Waiter>::new(), SHORTEST_GAP);
    loop {
        let mut progressed = std::pin::pin!(node.consumers.progressed.notified());
        progressed.as_mut().enable();
        waiters.append(&mut node.waiters.new.lock());
        waiters.retain(|it| it.answer.as_ref().is_some_and(|answer| !answer.is_closed()));
        if waiters.is_empty() {
            node.waiters.arrived.notified().await;
            gap = SHORTEST_GAP;
            continue;
        }
        let began = Instant::now();
        // The node's own tasks report an outage.
        if let Err(error) = look(&node, &mut waiters).await {
            tracing::debug!(%error, "`wait_for` could not ask the store");
        }
        tokio::time::sleep(began.elapsed().clamp(SHORTEST_GAP, LONGEST_GAP)).await;
        let is_searching = waiters.iter().any(|it| it.answer.is_some() && it.search.is_under_way());
        gap = tokio::select! {
            () = node.waiters.arrived.notified() => SHORTEST_GAP,
            () = progressed => gap,
            () = tokio::time::sleep(if is_searching { SHORTEST_GAP } else { gap }) => (gap * 2).min(LONGEST_GAP),
        };
    }
}

/// Answers those who can be answered now. Cursors are read before the rows, since an event passes
/// from the first to the second, and again after them, since a seek takes it back.
async fn look(node: &Node, waiters: &mut [Waiter]) -> Result<()> {
    let store = &*node.store;
    search::advance(store, waiters).await?;
    let snapshot = store.snapshot().await?;
    let passed = passing::passed(store, &snapshot, waiters).await?;
    let mut rows = HashMap::<_, Vec<_>>::default();
    for row in store.rows_of(&Vec::from_iter(waiters.iter().map(|it| &it.id))).await? {
        rows.entry(row.event.clone()).or_default().push(row);
    }
    let mut done = Vec::new();
    for (waiter, has_passed) in waiters.iter_mut().zip(passed) {
        let rows = rows.get(&waiter.id).map_or(&[][..], Vec::as_slice);
        let verdict = judge(waiter, &snapshot, rows, has_passed);
        done.push(matches!(verdict, Ok(Some(Outcome::Handled))));
        match verdict.transpose() {
            Some(Ok(Outcome::Handled)) => {}
            Some(answer) => waiter.answer(answer),
            None => hurry(node, waiter, &snapshot),
        }
    }
    if done.contains(&true) { confirm(store, waiters, &done).await } else { Ok(()) }
}

fn judge(
    waiter: &mut Waiter,
    snapshot: &[ConsumerState],
    rows: &[RowOfEvent],
    has_passed: bool,
) -> Result<Option<Outcome>> {
    let consumer = ConsumerState::require(snapshot, &waiter.consumer)?;
    let mut own = rows.iter().filter(|it| it.consumer == consumer.key).peekable();
    if own.peek().is_some() {
        waiter.had_row = true;
        return Ok(own.any(|it| it.dead).then_some(Outcome::Parked));
    }
    let Some(name) = waiter.search.name() else {
        let is_gone = waiter.search.has_failed(&waiter.id);
        if is_gone && waiter.had_row {
            waiter.answer(Ok(Outcome::Handled));
        }
        return if is_gone { Err(Error::UnknownEvent(waiter.id.to_string())) } else { Ok(None) };
    };
    if name == ERASED {
        return Ok(Some(Outcome::Handled));
    }
    let refused = |why: &str| Err(Error::Refused(format!("consumer {:?} {why}", consumer.id)));
    if !consumer.wanted()(name) {
        return refused(&format!("does not take `{}`", name.escape_debug()));
    }
    if consumer.broadcast && !consumer.is_running() {
        return refused("is `broadcast`, and no node runs it");
    }
    if waiter.search.found().is_some_and(|it| began_after(consumer, it)) {
        return refused("began to take such events only after this one was published");
    }
    let is_forwarder = |key| snapshot.iter().any(|it| it.key == key && is_internal(&it.id));
    let is_unsent =
        consumer.partitioned.is_some() && rows.iter().any(|it| is_forwarder(it.consumer));
    Ok((has_passed && !is_unsent).then_some(Outcome::Handled))
}

fn began_after(consumer: &ConsumerState, event: &EventSummary) -> bool {
    let mut entries = consumer.subscription.takes.fitting(event.envelope.name()).peekable();
    entries.peek().is_some()
        && entries.all(|entry| {
            consumer.taken_after.get(entry).is_some_and(|it| event.position <= it.possibly)
        })
        && consumer.partitioned.as_ref().is_none_or(|it| event.position <= it.floor.lowest())
        && !consumer.awaits_seek()
}

/// Has this node save its cursor as soon as it has passed the event.
fn hurry(node: &Node, waiter: &Waiter, snapshot: &[ConsumerState]) {
    let stored =
        ConsumerState::find(snapshot, &waiter.consumer).filter(|it| it.partitioned.is_none());
    let (Some(stored), Some(event)) = (stored, waiter.search.found()) else { return };
    for consumer in node.consumers.all().iter().filter(|it| it.assignment().key == stored.key) {
        if !consumer.scheduler.lock().await_cursors(|_| event.position) {
            consumer.wake_driver.notify_one();
        }
    }
}

/// Answers those that are `done`, unless a seek or a failover has come between.
async fn confirm(store: &dyn Store, waiters: &mut [Waiter], done: &[bool]) -> Result<()> {
    let passed = passing::passed(store, &store.snapshot().await?, waiters).await?;
    let events =
        waiters.iter().zip(done).filter(|(_, done)| **done).filter_map(|(it, _)| it.search.found());
    let times: HashMap<_, _> =
        store.times(&Vec::from_iter(events.map(|it| it.position))).await?.into_iter().collect();
    for ((waiter, has_passed), _) in
        waiters.iter_mut().zip(passed).zip(done).filter(|(_, done)| **done)
    {
        let Some(event) = waiter.search.found() else { continue };
        // A failover may have given its position to another event.
        if times.get(&event.position).is_some_and(|at| *at != event.published_at) {
            waiter.search = Search::default();
        } else if has_passed || event.envelope.name() == ERASED {
            waiter.answer(Ok(Outcome::Handled));
        }
    }
    Ok(())
}
