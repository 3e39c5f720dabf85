//! The events in memory that must run one after another.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::vocabulary::progress::{History, Row, RowState, StrandId};
use crate::vocabulary::record::{Position, Record};

/// An event that a consumer has yet to finish.
#[derive(Debug)]
pub(crate) struct Entry {
    pub strand: StrandId,
    pub record: Arc<Record>,
    pub history: History,
    /// Its last attempt ended with the death of a node.
    pub interrupted: bool,
    /// The largest job that it may be part of, since a larger one failed.
    pub(super) job_limit: usize,
    /// Among strands that are ready, the lowest turn goes first.
    pub(super) turn: i64,
}

impl Entry {
    pub fn position(&self) -> Position {
        self.record.position
    }

    pub(super) fn row(&self, state: RowState) -> Row {
        let (record, history) = (self.record.clone(), self.history.clone());
        Row { strand: self.strand, record, history, state }
    }
}

/// Whether the store has rows of the strand that are not in memory, and come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Clear,
    /// The store has to be asked.
    Unknown,
    Blocked,
}

#[derive(Debug)]
pub(super) struct Strand {
    /// In log order. Those that have rows come first, and are the first of the strand's rows
    /// after any that are running.
    pub queue: VecDeque<Entry>,
    /// The position of its first event in a running job.
    pub running: Option<Position>,
    /// Rows may have been resubmitted ahead of that job since it began.
    pub superseded: bool,
    pub way: Way,
    /// It has changes that no save has taken, so the store's answers about it are stale.
    pub unsaved: bool,
    /// The turn under which it stands among the ready strands.
    pub listed: Option<i64>,
}

impl Strand {
    pub fn new(way: Way) -> Self {
        Self {
            queue: VecDeque::new(),
            running: None,
            superseded: false,
            way,
            unsaved: false,
            listed: None,
        }
    }

    /// The next event in order, if nothing in the store comes before it.
    pub fn next_in_line(&self, cursor: Position) -> Option<&Entry> {
        self.queue.front().filter(|entry| entry.position() <= cursor || self.way == Way::Clear)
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
