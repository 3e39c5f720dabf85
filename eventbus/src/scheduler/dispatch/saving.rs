//! Deciding when to save, and what.

use std::time::{Duration, Instant};

use super::{Change, Scheduler};
use crate::consumer::config::Ordering;
use crate::consumer::progress::{
    CursorMove, DeliveryState, GroupId, History, LaneId, PendingDelivery, Progress,
};
use crate::event::record::Position;
use crate::scheduler::WINDOW;
use crate::scheduler::group::Blocked;
use crate::scheduler::lane::{Lane, Ownership, WindowEntry};

/// How long handled events stay unsaved.
const SAVE_EVERY: Duration = Duration::from_millis(200);
/// How long a cursor that only passed other consumers' events stays unsaved.
const SAVE_SKIPS_EVERY: Duration = Duration::from_secs(1);
/// How long events may hold a cursor back before they get rows.
const PIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The same, for one event that leaves workers with nothing to do.
const STARVED_PIN_TIMEOUT: Duration = Duration::from_millis(25);

impl Scheduler {
    /// Has each cursor saved as soon as it reaches its lane's goal, and says whether all have been.
    pub fn await_cursors(&mut self, goal: impl Fn(LaneId) -> Position) -> bool {
        let mut reached = true;
        for lane in self.lanes.values_mut().filter(|lane| lane.ownership != Ownership::Lost) {
            let position = goal(lane.lease.lane);
            lane.awaited = lane.awaited.max(position);
            reached &= lane.saved_cursor >= position;
        }
        reached
    }

    /// How long the driver may sleep if no one wakes it.
    pub fn sleep_limit(&mut self) -> Option<Duration> {
        if self.is_starved() {
            return Some(STARVED_PIN_TIMEOUT);
        }
        // Events that wait for a tenant's permit may come to need rows.
        let may_overflow =
            self.tells_tenants_apart() && self.lanes.values().any(|it| !it.open.is_empty());
        let busy = self.running_jobs > 0 || (self.has_ready() || may_overflow) && !self.paused;
        let unsaved = self
            .lanes
            .values()
            .any(|lane| lane.finished_through() > lane.cursor || self.needs_saving_at_once(lane));
        (busy || unsaved || !self.changes.is_empty()).then_some(SAVE_EVERY / 4)
    }

    /// What should be saved now, if anything, and the number of that save. The driver must write
    /// it and call [`Self::saved`] before it takes anything else in.
    pub fn take_progress(&mut self, now: Instant) -> Option<(Progress, u64)> {
        #[cfg(feature = "testing")]
        let now = self.save_clock.read(now)?;
        self.unpin_cursors(now);
        self.make_way_for_other_tenants(now);
        let since = now.saturating_duration_since(self.last_save);
        let rows_pressing = !self.changes.is_empty()
            && (since >= SAVE_EVERY || !self.has_candidate() && self.any_group_awaits_save());
        if !self.urgent && !rows_pressing && !self.lanes.values().any(|it| self.is_due(it, now)) {
            return None;
        }
        // Lanes that would soon be due come along, which saves each a transaction of its own.
        let soon_due = |lane: &Lane| {
            let advance = lane.finished_through() - lane.cursor;
            advance >= WINDOW / 4 || advance > 0 && lane.last_finished > lane.cursor
        };
        let due = self.lanes.values().filter(|lane| self.is_due(lane, now) || soon_due(lane));
        let mut ids: Vec<_> = due.map(|lane| lane.lease.lane).collect();
        ids.extend(self.changes.keys().map(|(lane, _)| lane));
        ids.sort_unstable();
        ids.dedup();

        let cursors = ids.into_iter().filter_map(|id| self.move_cursor(id, now)).collect();
        let mut progress = Progress { cursors, ..Progress::default() };
        self.failures_in_save.clear();
        for ((_, position), change) in std::mem::take(&mut self.changes) {
            match change {
                Change::Delete(group) => progress.finished.push((group, position)),
                Change::Put(row) => progress.rows.push(row),
                Change::Fail(row) => {
                    self.failures_in_save.push(progress.rows.len());
                    progress.rows.push(row);
                }
            }
        }
        self.store_may_have_rows |= !progress.rows.is_empty();
        for id in progress.touched_groups() {
            let Some(group) = self.groups.get_mut(&id) else { continue };
            group.unsaved = false;
            if group.blocked != Blocked::No && !self.has_rows_in_memory(id) {
                self.request_load(now);
            }
            self.review(id);
        }
        self.last_save = now;
        self.urgent = false;
        self.saves_taken += 1;
        Some((progress, self.saves_taken))
    }

    /// A group that is working through its rows needs neither a save nor a load until they end.
    fn any_group_awaits_save(&self) -> bool {
        self.groups.iter().any(|(id, group)| group.unsaved && !self.has_rows_in_memory(*id))
    }

    pub(super) fn has_rows_in_memory(&self, id: GroupId) -> bool {
        let (group, lane) = (self.groups.get(&id), self.lanes.get(&id.lane));
        group.zip(lane).is_some_and(|(group, lane)| group.has_rows_in_memory(lane.cursor))
    }

    fn is_due(&self, lane: &Lane, now: Instant) -> bool {
        if lane.ownership == Ownership::Lost {
            return false;
        }
        let through = lane.finished_through();
        let interval = if lane.last_finished > lane.cursor { SAVE_EVERY } else { SAVE_SKIPS_EVERY };
        self.needs_saving_at_once(lane)
            || through > lane.cursor
                && (now - lane.saved_at >= interval
                    || through - lane.cursor >= WINDOW / 2
                    || (lane.cursor + 1..=through).contains(&lane.awaited))
    }

    fn needs_saving_at_once(&self, lane: &Lane) -> bool {
        lane.is_ready_to_leave()
            || lane.floor > lane.cursor
            || lane.open.front().is_some_and(|slot| self.waits_for_store(lane, slot))
    }

    /// Whether the event queues behind a row, and so is better off with a row of its own. In a
    /// FIFO lane nothing could use the room that it would free.
    fn waits_for_store(&self, lane: &Lane, slot: &WindowEntry) -> bool {
        let id = GroupId { lane: lane.lease.lane, hash: slot.group_hash };
        self.ordering != Ordering::Fifo
            && self.groups.get(&id).is_some_and(|group| {
                group.blocked == Blocked::Yes && group.is_waiting(slot.position)
            })
    }

    /// Whether a worker is idle for want of room to read more of the log.
    fn is_starved(&mut self) -> bool {
        self.ordering != Ordering::Fifo
            && (1..self.workers).contains(&self.running_jobs)
            && !self.has_candidate()
            && !self.tells_tenants_apart()
            && (self.is_overweight() || self.lanes.values().any(|it| it.scanned >= it.horizon()))
    }

    /// Makes way past slow events and slow keys.
    fn unpin_cursors(&mut self, now: Instant) {
        if self.ordering == Ordering::Fifo {
            return;
        }
        let starved = self.is_starved();
        let timeout = if starved { STARVED_PIN_TIMEOUT } else { PIN_TIMEOUT };
        for lane in self.lanes.values_mut() {
            let Some(first) = lane.open.front() else { continue };
            let since = lane.first_open_since.filter(|seen| seen.0 == first.position);
            let (_, since) = *lane.first_open_since.insert(since.unwrap_or((first.position, now)));
            if now - since >= timeout && lane.last_finished > first.position {
                lane.floor = lane.floor.max(lane.last_finished);
            } else if starved && now - first.admitted >= PIN_TIMEOUT {
                lane.floor = lane.scanned;
            }
        }
        if !starved {
            return;
        }
        // Every group that is left is running, so what queues behind those moves to the store.
        let pinned = |id: &GroupId| {
            self.lanes.get(&id.lane).is_some_and(|it| it.floor > it.cursor || it.open.is_empty())
        };
        let queues = self.groups.iter().filter(|(id, group)| {
            group.blocked == Blocked::No && !group.queue.is_empty() && pinned(id)
        });
        for id in queues.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.defer_to_store(id, Blocked::Yes);
        }
    }

    /// Moves a cursor as far as it should go, and gives a row to each unfinished event it passes.
    fn move_cursor(&mut self, id: LaneId, now: Instant) -> Option<CursorMove> {
        let lane = self.lanes.get(&id).filter(|lane| lane.ownership != Ownership::Lost)?;
        let release = lane.is_ready_to_leave();
        let floor = if release { lane.floor.max(lane.last_finished) } else { lane.floor };
        let mut passed = Vec::new();
        while let Some(lane) = self.lanes.get(&id)
            && let Some(slot) = lane.open.front()
            && (slot.position <= floor || self.waits_for_store(lane, slot))
        {
            let WindowEntry { position, group_hash, record, .. } =
                self.lanes.get_mut(&id)?.pop_open()?;
            let group = GroupId { lane: id, hash: group_hash };
            let row = PendingDelivery {
                group,
                record: record?,
                history: History::default(),
                state: DeliveryState::Queued,
                unreadable: false,
            };
            self.changes.entry((id, position)).or_insert(Change::Put(row));
            passed.push(group);
        }
        let lane = self.lanes.get_mut(&id)?;
        let from = lane.cursor;
        (lane.cursor, lane.saved_at) = (lane.finished_through(), now);
        let moved = CursorMove { lease: lane.lease, from, to: lane.cursor, release };
        let unloads = self.tells_tenants_apart();
        for id in passed {
            if let Some(group) =
                self.groups.get_mut(&id).filter(|it| unloads || it.blocked != Blocked::No)
            {
                group.blocked = Blocked::Yes;
                self.weight -= group.drop_between(from, moved.to);
                if !group.has_rows_in_memory(moved.to) {
                    self.request_load(now);
                }
                self.review(id);
            }
        }
        Some(moved)
    }

    /// The store could not be reached. Handlers that failed meanwhile most likely failed for the
    /// same reason, so their attempts are given back. Nothing starts until a save is written.
    pub fn save_failed(&mut self, progress: &mut Progress) {
        self.outage = true;
        for at in self.failures_in_save.drain(..) {
            progress.rows.get_mut(at).into_iter().for_each(refund_attempt);
        }
        self.refund_unsaved_failures();
    }

    fn refund_unsaved_failures(&mut self) {
        for change in self.changes.values_mut() {
            if let Change::Fail(row) = change {
                refund_attempt(row);
                *change = Change::Put(row.clone());
            }
        }
    }

    /// The save was written, except for the lanes in `refused`, whose leases are gone.
    pub fn saved(&mut self, progress: &Progress, refused: &[LaneId]) {
        self.saves_written = self.saves_taken;
        if std::mem::take(&mut self.outage) {
            self.refund_unsaved_failures();
        }
        for moved in &progress.cursors {
            let id = moved.lease.lane;
            if moved.release || refused.contains(&id) {
                self.lose(id);
            } else if let Some(lane) = self.lanes.get_mut(&id) {
                lane.saved_cursor = moved.to;
            }
        }
        for id in progress.touched_groups() {
            if let Some(group) = self.groups.get_mut(&id)
                && group.blocked == Blocked::Yes
                && !group.unsaved
            {
                group.blocked = Blocked::Unknown;
                self.unchecked_groups.push(id);
            }
        }
    }
}

fn refund_attempt(row: &mut PendingDelivery) {
    row.history.attempts = row.history.attempts.saturating_sub(1);
    row.history.errors.pop();
    row.state = DeliveryState::Queued;
}
