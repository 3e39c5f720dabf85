//! The events in memory that must run one after another.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::consumer::progress::{DeliveryState, GroupId, History, PendingDelivery};
use crate::event::record::{Position, Record};

/// An event that a consumer has yet to finish.
#[derive(Debug)]
pub(crate) struct Entry {
    pub group: GroupId,
    pub record: Arc<Record>,
    pub history: History,
    /// How often this attempt has been made again without being counted.
    pub reruns: u32,
    /// This release has a handler for it.
    pub(super) readable: bool,
    /// The number of the save that records it as running.
    pub(super) recorded_in: Option<u64>,
    /// The largest job that it may be part of, since a larger one failed.
    pub(super) job_limit: usize,
    /// Among groups that are ready, the lowest turn goes first.
    pub(super) turn: i64,
}

impl Entry {
    pub(super) fn new(group: GroupId, record: Arc<Record>, job_limit: usize, turn: i64) -> Self {
        let history = History::default();
        Self {
            group,
            record,
            history,
            reruns: 0,
            readable: true,
            recorded_in: None,
            job_limit,
            turn,
        }
    }

    pub fn position(&self) -> Position {
        self.record.position
    }

    pub(super) fn row(&self, state: DeliveryState) -> PendingDelivery {
        let (record, history) = (self.record.clone(), self.history.clone());
        PendingDelivery { group: self.group, record, history, state, unreadable: false }
    }
}

/// Whether the store has rows of the group that are not in memory, and come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blocked {
    No,
    /// The store has to be asked.
    Unknown,
    Yes,
}

#[derive(Debug)]
pub(super) struct OrderingGroup {
    /// In log order. Those that have rows come first, and are the first of the group's rows
    /// after any that are running.
    pub queue: VecDeque<Entry>,
    /// The position of its first event in a running job.
    pub running: Option<Position>,
    /// Rows may have been resubmitted ahead of that job since it began.
    pub superseded: bool,
    pub blocked: Blocked,
    /// It has changes that no save has taken, so the store's answers about it are stale.
    pub unsaved: bool,
    /// The turn under which it stands among the ready groups.
    pub listed: Option<i64>,
}

impl OrderingGroup {
    pub fn new(blocked: Blocked) -> Self {
        Self {
            queue: VecDeque::new(),
            running: None,
            superseded: false,
            blocked,
            unsaved: false,
            listed: None,
        }
    }

    /// The next event in order, if nothing in the store comes before it.
    pub fn next_in_line(&self, cursor: Position) -> Option<&Entry> {
        self.queue.front().filter(|entry| entry.position() <= cursor || self.blocked == Blocked::No)
    }

    pub fn is_waiting(&self, position: Position) -> bool {
        self.queue.binary_search_by_key(&position, Entry::position).is_ok()
    }

    pub fn has_rows_in_memory(&self, cursor: Position) -> bool {
        self.running.is_some_and(|first| first <= cursor)
            || self.queue.front().is_some_and(|entry| entry.position() <= cursor)
    }

    pub fn put_back(&mut self, entry: Entry) {
        let at = self.queue.partition_point(|queued| queued.position() < entry.position());
        self.queue.insert(at, entry);
    }

    /// Forgets the waiting events above `after` and up to `through`, and returns their weight.
    pub fn drop_between(&mut self, after: Position, through: Position) -> usize {
        let index = |last| self.queue.partition_point(|entry| entry.position() <= last);
        self.queue.drain(index(after)..index(through)).map(|entry| entry.record.weight()).sum()
    }

    pub fn is_spent(&self) -> bool {
        self.queue.is_empty() && self.running.is_none() && !self.unsaved
    }
}
