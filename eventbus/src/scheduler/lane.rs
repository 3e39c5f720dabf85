//! A lane's cursor, and the unfinished events above it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::WINDOW;
use crate::consumer::progress::{ClaimedLane, Lease};
use crate::event::record::{Position, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ownership {
    Held,
    /// It starts nothing more, and is released by the first save after its last job ends.
    Leaving,
    /// It is remembered only until its last job ends, so that it is not claimed again meanwhile.
    Lost,
}

/// An event above the cursor.
#[derive(Debug)]
pub(super) struct WindowEntry {
    pub position: Position,
    pub group_hash: i64,
    pub admitted: Instant,
    /// `None` once the event is finished, or has a row on its way to the store.
    pub record: Option<Arc<Record>>,
}

#[derive(Debug)]
pub(super) struct Lane {
    pub lease: Lease,
    pub number: u32,
    pub ownership: Ownership,
    /// As of the last save that was taken. A save is repeated until it is written or refused.
    pub cursor: Position,
    /// As of the last save that was written.
    pub saved_cursor: Position,
    /// The log has been read up to here.
    pub scanned: Position,
    /// The next save must move the cursor at least this far.
    pub floor: Position,
    /// Someone waits for the cursor to be saved at or beyond this.
    pub awaited: Position,
    pub last_finished: Position,
    pub suspect_through: Position,
    /// In log order. The first is never finished.
    pub open: VecDeque<WindowEntry>,
    /// The first open event, and when it was first seen to be that.
    pub first_open_since: Option<(Position, Instant)>,
    pub running: usize,
    pub saved_at: Instant,
}

impl Lane {
    pub fn new(claimed: ClaimedLane, now: Instant) -> Self {
        let ClaimedLane { lease, number, cursor, suspect_through } = claimed;
        Self {
            lease,
            number,
            ownership: Ownership::Held,
            cursor,
            saved_cursor: cursor,
            scanned: cursor,
            floor: cursor,
            awaited: cursor,
            last_finished: cursor,
            suspect_through,
            open: VecDeque::new(),
            first_open_since: None,
            running: 0,
            saved_at: now,
        }
    }

    /// The last position that may be read.
    pub fn horizon(&self) -> Position {
        self.saved_cursor.saturating_add(WINDOW)
    }

    /// How far the cursor can move without any event needing a row.
    pub fn finished_through(&self) -> Position {
        self.open.front().map_or(self.scanned, |slot| slot.position - 1)
    }

    pub fn close(&mut self, position: Position) {
        self.last_finished = self.last_finished.max(position);
        if self.open.front().is_some_and(|slot| slot.position == position) {
            self.pop_open();
        } else if let Ok(at) = self.open.binary_search_by_key(&position, |slot| slot.position) {
            self.open[at].record = None;
        }
    }

    pub fn pop_open(&mut self) -> Option<WindowEntry> {
        let first = self.open.pop_front();
        while self.open.pop_front_if(|slot| slot.record.is_none()).is_some() {}
        first
    }

    pub fn is_ready_to_leave(&self) -> bool {
        self.ownership == Ownership::Leaving && self.running == 0
    }
}
