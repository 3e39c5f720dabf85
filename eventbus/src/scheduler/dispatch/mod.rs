//! One consumer's work on one node: what may run, and what must be saved.
//!
//! Workers take jobs and report outcomes at any time ([`jobs`]). One driver does all the I/O, one
//! step after another: it feeds in events and rows ([`intake`]) and writes progress out
//! ([`saving`]). So while the driver waits for an answer, only outcomes can make it stale, and
//! each outcome that matters marks its group as unsaved.

#[cfg(test)]
mod audit;
mod flow;
mod intake;
mod jobs;
mod overflow;
mod saving;
#[cfg(feature = "testing")]
mod steering;
mod suspects;
mod tenants;
mod throttle;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Instant;

use foldhash::HashMap;

use self::flow::FlowControl;
pub(crate) use self::flow::FlowRules;
pub(crate) use self::intake::{ReadRequest, RowsFound};
pub(crate) use self::jobs::Job;
use self::overflow::Overflow;
#[cfg(feature = "testing")]
pub(crate) use self::steering::SaveClock;
pub(crate) use self::suspects::CrashGuard;
use self::suspects::{Budget, Cohorts};
pub(crate) use self::throttle::OutageNews;
pub(crate) use super::group::Entry;
use super::group::{Blocked, OrderingGroup};
use super::interest::Subscription;
use super::lane::{Lane, Ownership};
use crate::consumer::config::{Config, Ordering};
use crate::consumer::progress::{ClaimedLane, GroupId, LaneId, Lease, PendingDelivery};
use crate::event::record::Position;

/// What the next save does to an event's row.
#[derive(Debug)]
enum Change {
    Put(PendingDelivery),
    /// A put that records a failed attempt, which is refunded if the store turns out to be down.
    Fail(PendingDelivery),
    Delete(GroupId),
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    subscription: Subscription,
    ordering: Ordering,
    budget: Budget,
    workers: usize,
    job_limit: usize,

    lanes: BTreeMap<LaneId, Lane>,
    groups: HashMap<GroupId, OrderingGroup>,
    /// An item is stale unless its turn is the one that its group is listed under.
    ready: BinaryHeap<Reverse<(i64, GroupId)>>,
    next_turn: i64,
    running_jobs: usize,
    /// Of all events in memory.
    weight: usize,
    paused: bool,
    flow: FlowControl,
    overflow: Option<Overflow>,

    /// Groups that may be of [`Blocked::Unknown`].
    unchecked_groups: Vec<GroupId>,
    store_may_have_rows: bool,
    load_at: Option<Instant>,
    loads_requested: u64,

    changes: BTreeMap<(LaneId, Position), Change>,
    /// Something waits for the next save.
    urgent: bool,
    last_save: Instant,
    saves_taken: u64,
    saves_written: u64,
    cohorts: Cohorts,
    /// The rows of the save being written that record a failed attempt.
    failures_in_save: Vec<usize>,
    outage: bool,
    #[cfg(feature = "testing")]
    save_clock: SaveClock,
}

impl Scheduler {
    /// A job has at most `job_limit` events.
    pub fn new(
        config: &Config,
        subscription: Subscription,
        job_limit: usize,
        now: Instant,
    ) -> Self {
        Self {
            subscription,
            ordering: config.ordering,
            budget: Budget { attempts: config.attempts, deaths: config.most_deaths() },
            workers: config.workers,
            job_limit,
            lanes: BTreeMap::new(),
            groups: HashMap::default(),
            ready: BinaryHeap::new(),
            next_turn: 0,
            running_jobs: 0,
            weight: 0,
            paused: false,
            flow: FlowControl::new(config.pause_after, now),
            overflow: None,
            unchecked_groups: Vec::new(),
            store_may_have_rows: false,
            load_at: None,
            loads_requested: 0,
            changes: BTreeMap::new(),
            urgent: false,
            last_save: now,
            saves_taken: 0,
            saves_written: 0,
            cohorts: Cohorts::default(),
            failures_in_save: Vec::new(),
            outage: false,
            #[cfg(feature = "testing")]
            save_clock: SaveClock::Real,
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
    }

    pub fn add_lane(&mut self, claimed: ClaimedLane, now: Instant) {
        self.lanes.insert(claimed.lease.lane, Lane::new(claimed, now));
        self.store_may_have_rows = true;
        self.request_load(now);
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
        let lanes = self.lanes.values().filter(|lane| lane.ownership != Ownership::Lost);
        lanes.map(|lane| lane.lease).collect()
    }

    /// The lanes that take new work.
    pub fn held(&self) -> Vec<LaneId> {
        let lanes = self.lanes.values().filter(|lane| lane.ownership == Ownership::Held);
        lanes.map(|lane| lane.lease.lane).collect()
    }

    /// Begins to hand over all but `quota` lanes, idle ones first.
    pub fn keep_at_most(&mut self, quota: usize) {
        let mut held: Vec<_> =
            self.lanes.values_mut().filter(|lane| lane.ownership == Ownership::Held).collect();
        held.sort_by_key(|lane| Reverse(lane.running));
        for lane in held.into_iter().skip(quota) {
            lane.ownership = Ownership::Leaving;
        }
    }

    /// Forgets a lane whose lease is gone. The outcomes of its running jobs will be ignored.
    pub fn lose(&mut self, id: LaneId) {
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        lane.ownership = Ownership::Lost;
        lane.open.clear();
        if lane.running == 0 {
            self.lanes.remove(&id);
        }
        for (_, group) in self.groups.extract_if(|group, _| group.lane == id) {
            self.weight -= group.queue.iter().map(|entry| entry.record.weight()).sum::<usize>();
        }
        self.changes.retain(|(lane, _), _| *lane != id);
    }

    /// Brings a group's standing up to date after any change to it.
    fn review(&mut self, id: GroupId) {
        let (Some(group), Some(lane)) = (self.groups.get_mut(&id), self.lanes.get(&id.lane)) else {
            return;
        };
        if group.is_spent() {
            self.groups.remove(&id);
            return;
        }
        let next = group.next_in_line(lane.cursor).filter(|_| group.running.is_none());
        let turn = next.map(|entry| entry.turn);
        if std::mem::replace(&mut group.listed, turn) != turn
            && let Some(turn) = turn
        {
            self.ready.push(Reverse((turn, id)));
        }
    }

    /// Leaves the group's order to its rows in the store, which are loaded as they come due.
    fn defer_to_store(&mut self, id: GroupId, blocked: Blocked) {
        if let (Some(group), Some(lane)) = (self.groups.get_mut(&id), self.lanes.get(&id.lane)) {
            group.blocked = blocked;
            self.weight -= group.drop_between(Position::MIN, lane.cursor);
        }
        if blocked == Blocked::Unknown {
            self.unchecked_groups.push(id);
        }
        self.review(id);
    }
}
