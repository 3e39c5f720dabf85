//! A consumer's state, as the scheduler decides it and a store keeps it.
//!
//! A consumer is a set of *lanes*, each with a *cursor*. Every event at or below the cursor is
//! either finished or has a *row* of its own. Events above it have no row. Events that must run
//! in order form a *group*: all of a FIFO lane, one key of a keyed lane, or one unordered event.

use std::sync::Arc;
use std::time::Duration;

use super::dead_letter::FailedAttempt;
use crate::event::record::{Position, Record};

/// Unique in a store, and never reused.
pub(crate) type LaneId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupId {
    pub lane: LaneId,
    pub hash: i64,
}

/// The right to write a lane's state. Each change of hands raises the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lease {
    pub lane: LaneId,
    pub token: i64,
}

/// A lane as its new holder finds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClaimedLane {
    pub lease: Lease,
    pub number: u32,
    pub cursor: Position,
    /// Events up to here may have been running when a holder of the lane died.
    pub suspect_through: Position,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub attempts: u32,
    pub errors: Vec<FailedAttempt>,
}

impl History {
    pub fn last_error(&self) -> Option<&str> {
        self.errors.last().map(|failed| failed.error.as_str())
    }
}

/// A row to write. It holds a copy of its event, so it outlives the event's place in the log.
#[derive(Clone, Debug)]
pub(crate) struct PendingDelivery {
    pub group: GroupId,
    pub record: Arc<Record>,
    pub history: History,
    pub state: DeliveryState,
    /// It waits or is parked only because the node that met it could not read its event.
    pub unreadable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryState {
    /// Due once it is the first of its group.
    Queued,
    /// About to run. If its lane is taken over in this state, the attempt counts as spent.
    Running,
    RetryAfter(Duration),
    /// Its handler has asked to see it again after this long.
    Snoozed(Duration),
    Dead {
        reference: String,
    },
}

/// A row as it is read back.
#[derive(Debug)]
pub(crate) struct LoadedDelivery {
    pub group: GroupId,
    pub record: Arc<Record>,
    pub history: History,
    /// Its last attempt was cut short by the death of its node, and is not in `history.errors`.
    pub interrupted: bool,
    /// Neither dead nor waiting for a retry time.
    pub due: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CursorMove {
    pub lease: Lease,
    #[cfg_attr(not(any(sql, test)), expect(dead_code))]
    pub from: Position,
    pub to: Position,
    pub release: bool,
}

/// What one save writes. Writing it twice does no harm.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// Every lane that the save touches, in order of ID.
    pub cursors: Vec<CursorMove>,
    pub rows: Vec<PendingDelivery>,
    pub finished: Vec<(GroupId, Position)>,
}

impl Progress {
    pub fn touched_groups(&self) -> Vec<GroupId> {
        let rows = self.rows.iter().map(|row| row.group);
        let mut groups: Vec<_> = rows.chain(self.finished.iter().map(|row| row.0)).collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    /// The part of it that concerns the lanes that `held` accepts.
    pub fn only(&self, held: impl Fn(LaneId) -> bool) -> Self {
        Self {
            cursors: self.cursors.iter().filter(|it| held(it.lease.lane)).copied().collect(),
            rows: self.rows.iter().filter(|it| held(it.group.lane)).cloned().collect(),
            finished: self.finished.iter().filter(|it| held(it.0.lane)).copied().collect(),
        }
    }
}
