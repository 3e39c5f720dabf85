//! Handing out jobs, and taking their outcomes.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use uuid::Uuid;

use super::{Change, CrashGuard, Entry, Scheduler};
use crate::consumer::flow::tenant_of;
use crate::consumer::progress::{DeliveryState, GroupId, Lease, PendingDelivery};
use crate::scheduler::group::Blocked;
use crate::scheduler::lane::Ownership;
use crate::scheduler::outcome::{Outcome, Verdict};

/// Events for one worker to run, in this order. The buffers are reused from job to job.
#[derive(Debug, Default)]
pub(crate) struct Job {
    pub entries: Vec<Entry>,
    pub guard: CrashGuard,
    /// Of the lanes that its events are in.
    pub leases: Vec<Lease>,
    groups: Vec<GroupId>,
    /// That of all its events, if the consumer tells tenants apart.
    pub(super) tenant: Option<Arc<str>>,
    pub(super) is_probe: bool,
    pub(super) is_spared: AtomicBool,
    /// The events that the last job handled. Dropping one may run users' code, so that is left to
    /// the worker, outside the scheduler's lock.
    pub spent: Vec<Entry>,
}

impl Job {
    /// Notes that the handler was not called, so that the job counts against no rate.
    pub fn spare(&self) {
        self.is_spared.store(true, Relaxed);
    }

    pub fn reruns(&self) -> u32 {
        self.entries.iter().map(|entry| entry.reruns).max().unwrap_or(0)
    }
}

impl Scheduler {
    /// Fills the empty `job`, and says whether there was anything to run.
    pub fn next(&mut self, job: &mut Job) -> bool {
        if self.paused || self.outage || !self.is_open() {
            return false;
        }
        if self.tells_tenants_apart() {
            let Some(tenant) = self.first_tenant() else { return false };
            job.tenant = Some(tenant);
        }
        let mut limit = if self.flow.throttle.is_down() { 1 } else { self.job_limit };
        job.guard = CrashGuard::None;
        while job.entries.len() < limit
            && let Some(id) = match &job.tenant {
                Some(tenant) => self.first_group_of(tenant),
                None => self.first_ready(),
            }
            && let (Some(group), Some(lane)) =
                (self.groups.get_mut(&id), self.lanes.get_mut(&id.lane))
        {
            let before = job.entries.len();
            while let Some(entry) = group.next_in_line(lane.cursor) {
                let guard = CrashGuard::of(entry, lane, self.budget, self.saves_written);
                let own_limit = if guard.allows_company() { entry.job_limit } else { 1 };
                let is_others =
                    job.tenant.as_deref().is_some_and(|it| it != tenant_of(&entry.record.envelope));
                if job.entries.len() >= limit.min(own_limit) || is_others {
                    break;
                }
                (limit, job.guard) = (limit.min(own_limit), guard.max(job.guard));
                job.entries.extend(group.queue.pop_front());
            }
            let Some(first) = job.entries.get(before) else { break };
            (group.running, group.listed) = (Some(first.position()), None);
            lane.running += 1;
            job.groups.push(id);
            if !job.leases.contains(&lane.lease) {
                job.leases.push(lane.lease);
            }
        }
        if job.entries.is_empty() {
            return false;
        }
        self.running_jobs += 1;
        self.take_permits(job);
        true
    }

    /// Whether a job could start, unless the consumer is paused.
    pub fn has_ready(&mut self) -> bool {
        self.has_candidate() && self.is_open()
    }

    pub(super) fn first_ready(&mut self) -> Option<GroupId> {
        while let Some(&Reverse((turn, id))) = self.ready.peek() {
            if self.groups.get(&id).is_some_and(|group| group.listed == Some(turn))
                && self.lanes.get(&id.lane).is_some_and(|lane| lane.ownership == Ownership::Held)
            {
                return Some(id);
            }
            self.ready.pop();
        }
        None
    }

    /// Whether a job that had to wait before starting may still start.
    pub fn may_start(&self, job: &Job) -> bool {
        let held = |lease: &Lease| {
            self.lanes.get(&lease.lane).is_some_and(|lane| lane.ownership == Ownership::Held)
        };
        !self.paused && job.leases.iter().all(held)
    }

    /// Asks for a save now, and returns its number.
    pub fn request_save(&mut self) -> u64 {
        self.urgent = true;
        self.saves_taken + 1
    }

    /// Whether an outcome has left something that the driver should save without delay.
    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    /// Takes a job's outcome, and leaves the job empty.
    pub fn finish(&mut self, job: &mut Job, outcome: Outcome) {
        self.return_permits(job, &outcome);
        let guard = job.guard;
        let entries = job.entries.drain(..);
        match outcome {
            Outcome::Handled => {
                for entry in entries {
                    self.complete(&entry);
                    job.spent.push(entry);
                }
            }
            Outcome::Again => entries.for_each(|entry| self.hand_back(entry, guard)),
            // They go last, so that one event which always fails cannot keep an outage going.
            Outcome::Unavailable(_) => {
                self.end_reading();
                let turn = self.next_turn;
                entries.for_each(|it| self.hand_back(Entry { turn, ..it }, guard));
            }
            Outcome::Snoozed(delay) => {
                for entry in entries {
                    let row = entry.row(DeliveryState::Snoozed(delay));
                    self.send_to_store(Change::Put, row);
                }
            }
            Outcome::Rerun => {
                entries.for_each(|it| self.hand_back(Entry { reruns: it.reruns + 1, ..it }, guard));
            }
            Outcome::Narrow(limit) => {
                for entry in entries {
                    let job_limit = entry.job_limit.min(limit.max(1));
                    self.hand_back(Entry { job_limit, reruns: 0, ..entry }, guard);
                }
            }
            Outcome::Failed(verdicts) => {
                // An outage now does not excuse the death of a node earlier.
                let change =
                    if guard == CrashGuard::Exhausted { Change::Put } else { Change::Fail };
                entries.zip(verdicts).for_each(|(entry, it)| self.fail(change, entry, it));
            }
            Outcome::SetAside(verdict) => {
                let change = |row| Change::Put(PendingDelivery { unreadable: true, ..row });
                entries.zip([verdict]).for_each(|(entry, it)| self.fail(change, entry, it));
            }
        }
        for id in job.groups.drain(..) {
            self.end_run(id);
        }
        job.leases.clear();
        self.running_jobs -= 1;
    }

    fn hand_back(&mut self, mut entry: Entry, guard: CrashGuard) {
        // While it waits, the deaths of others that run alone must not count against it.
        if !guard.allows_company() {
            entry.recorded_in = None;
            self.put(Change::Put, entry.row(DeliveryState::Queued));
        }
        match self.groups.get_mut(&entry.group) {
            Some(group) => group.put_back(entry),
            None => self.weight -= entry.record.weight(),
        }
    }

    fn complete(&mut self, entry: &Entry) {
        self.weight -= entry.record.weight();
        if let Some(overflow) = &mut self.overflow {
            overflow.handled_since += 1;
        }
        let (id, position) = (entry.group, entry.position());
        let Some(lane) = self.lanes.get_mut(&id.lane) else { return };
        if position > lane.cursor {
            lane.close(position);
            // A row that no save has taken yet need not be written at all.
            self.changes.remove(&(id.lane, position));
        } else if let Some(group) = self.groups.get_mut(&id) {
            group.unsaved = true;
            self.changes.insert((id.lane, position), Change::Delete(id));
        }
    }

    fn fail(&mut self, change: fn(PendingDelivery) -> Change, entry: Entry, verdict: Verdict) {
        let Verdict { history, retry_after } = verdict;
        let dead = || DeliveryState::Dead { reference: Uuid::now_v7().simple().to_string() };
        let state = retry_after.map_or_else(dead, DeliveryState::RetryAfter);
        let Entry { group, record, .. } = entry;
        self.send_to_store(
            change,
            PendingDelivery { group, record, history, state, unreadable: false },
        );
    }

    /// The event leaves memory, and comes back from the store when it is due. So no retry runs
    /// before its failure is saved, and the store's clock times it.
    fn send_to_store(&mut self, change: fn(PendingDelivery) -> Change, row: PendingDelivery) {
        self.weight -= row.record.weight();
        let (id, position) = (row.group, row.record.position);
        self.put(change, row);
        if let Some(lane) = self.lanes.get_mut(&id.lane) {
            lane.close(position);
        }
        self.defer_to_store(id, Blocked::Yes);
    }

    pub(super) fn put(&mut self, change: fn(PendingDelivery) -> Change, row: PendingDelivery) {
        let (id, position) = (row.group, row.record.position);
        if let (Some(group), Some(lane)) = (self.groups.get_mut(&id), self.lanes.get_mut(&id.lane))
        {
            group.unsaved = true;
            lane.floor = lane.floor.max(position);
            self.changes.insert((id.lane, position), change(row));
            self.urgent = true;
        }
    }

    fn end_run(&mut self, id: GroupId) {
        if let (Some(group), Some(lane)) = (self.groups.get_mut(&id), self.lanes.get(&id.lane)) {
            group.running = None;
            // Rows that the job handed back must not get ahead of resubmitted ones.
            if std::mem::take(&mut group.superseded) && group.has_rows_in_memory(lane.cursor) {
                self.defer_to_store(id, Blocked::Yes);
                self.request_load(self.last_save);
            }
        }
        self.review(id);
        let Some(lane) = self.lanes.get_mut(&id.lane) else { return };
        lane.running -= 1;
        if lane.running == 0 && lane.ownership != Ownership::Held {
            self.urgent = true;
            if lane.ownership == Ownership::Lost {
                self.lanes.remove(&id.lane);
            }
        }
    }
}
