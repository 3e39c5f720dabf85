//! One consumer's work on one node: what may run, and what must be saved.
//!
//! Workers take jobs and report outcomes at any time ([`jobs`]). One keeper does all the I/O, one
//! step after another: it feeds in events and rows ([`intake`]) and writes progress out
//! ([`saving`]). So while the keeper waits for an answer, only outcomes can make it stale, and
//! each outcome that matters marks its strand as unsaved.

#[cfg(test)]
mod audit;
mod intake;
mod jobs;
mod saving;
#[cfg(feature = "testing")]
mod steering;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Instant;

use foldhash::HashMap;

pub(crate) use self::intake::{RowsFound, Want};
pub(crate) use self::jobs::{Care, Job};
use super::lane::{Lane, Tenure};
pub(crate) use super::strand::Entry;
use super::strand::{Strand, Way};
use crate::vocabulary::config::{Config, Ordering};
use crate::vocabulary::progress::{ClaimedLane, LaneId, Lease, Row, StrandId};
use crate::vocabulary::record::Position;

/// What the next save does to an event's row.
#[derive(Debug)]
enum Change {
    Put(Row),
    /// A put that records a failed attempt, which an outage excuses.
    Fail(Row),
    Delete(StrandId),
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    ordering: Ordering,
    attempts: u32,
    workers: usize,
    job_limit: usize,

    lanes: BTreeMap<LaneId, Lane>,
    strands: HashMap<StrandId, Strand>,
    /// An item is stale unless its turn is the one that its strand is listed under.
    ready: BinaryHeap<Reverse<(i64, StrandId)>>,
    next_turn: i64,
    running_jobs: usize,
    /// Of all events in memory.
    weight: usize,
    paused: bool,

    /// Strands that may be of [`Way::Unknown`].
    doubts: Vec<StrandId>,
    store_may_have_rows: bool,
    load_at: Option<Instant>,

    changes: BTreeMap<(LaneId, Position), Change>,
    /// Something waits for the next save.
    urgent: bool,
    last_save: Instant,
    saves_taken: u64,
    /// The rows of the save being written that record a failed attempt.
    failures_in_save: Vec<usize>,
    outage: bool,
}

impl Scheduler {
    /// A job has at most `job_limit` events.
    pub fn new(config: &Config, job_limit: usize, now: Instant) -> Self {
        Self {
            ordering: config.ordering,
            attempts: config.attempts,
            workers: config.workers,
            job_limit,
            lanes: BTreeMap::new(),
            strands: HashMap::default(),
            ready: BinaryHeap::new(),
            next_turn: 0,
            running_jobs: 0,
            weight: 0,
            paused: false,
            doubts: Vec::new(),
            store_may_have_rows: false,
            load_at: None,
            changes: BTreeMap::new(),
            urgent: false,
            last_save: now,
            saves_taken: 0,
            failures_in_save: Vec::new(),
            outage: false,
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
    }

    pub fn add_lane(&mut self, claimed: ClaimedLane, now: Instant) {
        self.lanes.insert(claimed.lease.lane, Lane::new(claimed, now));
        self.store_may_have_rows = true;
        self.load_at = Some(now);
    }

    /// Whether the lane is held, or still has work to wind up.
    pub fn knows(&self, lane: LaneId) -> bool {
        self.lanes.contains_key(&lane)
    }

    pub fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    /// The leases that have not been lost or released.
    pub fn leases(&self) -> Vec<Lease> {
        let lanes = self.lanes.values().filter(|lane| lane.tenure != Tenure::Lost);
        lanes.map(|lane| lane.lease).collect()
    }

    /// The lanes that take new work.
    pub fn held(&self) -> Vec<LaneId> {
        let lanes = self.lanes.values().filter(|lane| lane.tenure == Tenure::Held);
        lanes.map(|lane| lane.lease.lane).collect()
    }

    /// Begins to hand over all but `quota` lanes, idle ones first.
    pub fn keep_at_most(&mut self, quota: usize) {
        let mut held: Vec<_> =
            self.lanes.values_mut().filter(|lane| lane.tenure == Tenure::Held).collect();
        held.sort_by_key(|lane| Reverse(lane.running));
        for lane in held.into_iter().skip(quota) {
            lane.tenure = Tenure::Leaving;
        }
    }

    /// Forgets a lane whose lease is gone. The outcomes of its running jobs will be ignored.
    pub fn lose(&mut self, id: LaneId) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        lane.tenure = Tenure::Lost;
        lane.open.clear();
        if lane.running == 0 {
            self.lanes.remove(&id);
        }
        for (_, strand) in self.strands.extract_if(|strand, _| strand.lane == id) {
            self.weight -= strand.queue.iter().map(|entry| entry.record.weight()).sum::<usize>();
        }
        self.changes.retain(|(lane, _), _| *lane != id);
    }

    /// Brings a strand's standing up to date after any change to it.
    fn review(&mut self, id: StrandId) {
        let (Some(strand), Some(lane)) = (self.strands.get_mut(&id), self.lanes.get(&id.lane))
        else {
            return;
        };
        if strand.is_spent() {
            self.strands.remove(&id);
            return;
        }
        let next = strand.next_in_line(lane.cursor).filter(|_| strand.running.is_none());
        let turn = next.map(|entry| entry.turn);
        if std::mem::replace(&mut strand.listed, turn) != turn
            && let Some(turn) = turn
        {
            self.ready.push(Reverse((turn, id)));
        }
    }

    /// Leaves the strand's order to its rows in the store, which are loaded as they come due.
    fn defer_to_store(&mut self, id: StrandId, way: Way) {
        if let (Some(strand), Some(lane)) = (self.strands.get_mut(&id), self.lanes.get(&id.lane)) {
            strand.way = way;
            self.weight -= strand.drop_between(Position::MIN, lane.cursor);
        }
        if way == Way::Unknown {
            self.doubts.push(id);
        }
        self.review(id);
    }
}
