//! Taking in events from the log, and rows from the store.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashSet;

use super::{Entry, Scheduler};
use crate::consumer::config::Ordering;
use crate::consumer::progress::{GroupId, LaneId, LoadedDelivery};
use crate::event::record::{Position, Record};
use crate::scheduler::group::{Blocked, OrderingGroup};
use crate::scheduler::lane::{Ownership, WindowEntry};
use crate::scheduler::outcome::note_interruption;

/// A consumer stops reading the log while it holds this many bytes of events.
pub(super) const LOG_WEIGHT: usize = 16 << 20;
/// It loads rows up to a higher mark, since the events of the log may be waiting for them.
const ROW_WEIGHT: usize = 2 * LOG_WEIGHT;
/// More rows are loaded once fewer groups than this are waiting to run some.
const FEW_GROUPS_WITH_ROWS: usize = 128;

/// A stretch of the log that a lane has room for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadRequest {
    pub lane: LaneId,
    pub number: u32,
    pub after: Position,
    pub through: Position,
}

#[derive(Debug, Default)]
pub(crate) struct RowsFound {
    /// Each is the first row of a group, then some of those behind it, all due.
    pub chains: Vec<Vec<LoadedDelivery>>,
    /// When to look again, if nothing else changes.
    pub again_in: Option<Duration>,
    /// No row of these lanes stands in any event's way.
    pub none_left: bool,
}

impl Scheduler {
    pub fn wants(&self) -> Vec<ReadRequest> {
        if self.paused || self.is_overweight() {
            return Vec::new();
        }
        let held = self.lanes.values().filter(|lane| lane.ownership == Ownership::Held);
        held.filter(|lane| lane.scanned < lane.horizon())
            .map(|lane| ReadRequest {
                lane: lane.lease.lane,
                number: lane.number,
                after: lane.scanned,
                through: lane.horizon(),
            })
            .collect()
    }

    /// None of its lanes will want an event up to here.
    pub fn scanned_through(&self) -> Option<Position> {
        let held = self.lanes.values().filter(|lane| lane.ownership == Ownership::Held);
        held.map(|lane| lane.scanned).min()
    }

    pub(super) fn is_overweight(&self) -> bool {
        self.weight >= LOG_WEIGHT
    }

    /// Takes the next events of a lane, each with its group's hash: all that it has up to
    /// `through`.
    pub fn admit(
        &mut self,
        lane_id: LaneId,
        events: impl IntoIterator<Item = (i64, Arc<Record>)>,
        through: Position,
        now: Instant,
    ) {
        let rows_may_precede = self.store_may_have_rows && self.ordering != Ordering::Unordered;
        let Some(lane) = self.lanes.get_mut(&lane_id) else { return };
        // An entry's `turn` is its priority. It interleaves the lanes as the log does.
        let turn_before = self.next_turn - lane.scanned;
        lane.scanned = through;
        let mut begun = Vec::new();
        for (hash, record) in events {
            let (id, position) = (GroupId { lane: lane_id, hash }, record.position);
            self.weight += record.weight();
            let slot = WindowEntry {
                position,
                group_hash: hash,
                admitted: now,
                record: Some(record.clone()),
            };
            lane.open.push_back(slot);
            let group = self.groups.entry(id).or_insert_with(|| {
                if rows_may_precede {
                    self.unchecked_groups.push(id);
                }
                OrderingGroup::new(if rows_may_precede { Blocked::Unknown } else { Blocked::No })
            });
            if group.queue.is_empty() {
                begun.push(id);
            }
            let readable = self.subscription.can_read(&record);
            let entry = Entry::new(id, record, self.job_limit, turn_before + position);
            group.queue.push_back(Entry { readable, ..entry });
        }
        for id in begun {
            self.review(id);
        }
    }

    /// Ends one reading of the log, so that later events take later turns.
    pub fn end_reading(&mut self) {
        self.next_turn += crate::scheduler::WINDOW;
    }

    /// The groups to ask the store about. They stay in doubt until [`Self::resolve`].
    pub fn unchecked_groups(&mut self) -> Vec<GroupId> {
        let groups = &self.groups;
        self.unchecked_groups
            .retain(|id| groups.get(id).is_some_and(|it| it.blocked == Blocked::Unknown));
        self.unchecked_groups.clone()
    }

    /// Takes the store's answer: which of the doubted groups have a row in their way.
    pub fn resolve(&mut self, blocked: &[GroupId]) {
        let blocked: HashSet<_> = blocked.iter().collect();
        for id in std::mem::take(&mut self.unchecked_groups) {
            if let Some(group) =
                self.groups.get_mut(&id).filter(|it| it.blocked == Blocked::Unknown)
            {
                group.blocked = if blocked.contains(&id) { Blocked::Yes } else { Blocked::No };
                self.review(id);
            }
        }
    }

    /// An operator has resubmitted or discarded rows, so any group may have a new first one.
    pub fn rows_changed_elsewhere(&mut self, now: Instant) {
        self.store_may_have_rows = true;
        self.request_load(now);
        if self.ordering == Ordering::Unordered {
            return;
        }
        for group in self.groups.values_mut() {
            group.superseded = group.running.is_some();
        }
        let groups: Vec<_> = self.groups.iter().map(|(id, it)| (*id, it.unsaved)).collect();
        for (id, unsaved) in groups {
            self.defer_to_store(id, if unsaved { Blocked::Yes } else { Blocked::Unknown });
        }
    }

    pub(super) fn request_load(&mut self, now: Instant) {
        self.load_at = Some(now);
        self.loads_requested += 1;
    }

    /// A load that takes several steps is out of date if this has changed meanwhile.
    pub fn loads_requested(&self) -> u64 {
        self.loads_requested
    }

    /// When rows should next be loaded.
    pub fn load_at(&self) -> Option<Instant> {
        let at = self.load_at.filter(|_| !self.paused)?;
        // Each tenant has a small share then, and a new one must not wait for the others' to end.
        if self.tells_tenants_apart() && self.weight < LOG_WEIGHT / 2 {
            return Some(at);
        }
        // However heavy the events of the log are, the rows that they wait for must come in.
        let enough = if self.weight < ROW_WEIGHT { FEW_GROUPS_WITH_ROWS + self.workers } else { 1 };
        (self.groups_with_rows() < enough).then_some(at)
    }

    /// The groups whose rows are in memory. A load finds them again, so its limit is raised by this.
    pub fn groups_with_rows(&self) -> usize {
        let has_rows = |(id, group): &(&GroupId, &OrderingGroup)| {
            self.lanes.get(&id.lane).is_some_and(|lane| {
                lane.ownership == Ownership::Held && group.has_rows_in_memory(lane.cursor)
            })
        };
        self.groups.iter().filter(has_rows).count()
    }

    /// A group with rows in hand takes no more: saving their end will bring on another load.
    pub fn can_take_rows(&self, id: GroupId) -> bool {
        self.lanes.get(&id.lane).is_some_and(|lane| {
            let is_free = |it: &OrderingGroup| !it.unsaved && !it.has_rows_in_memory(lane.cursor);
            lane.ownership == Ownership::Held && self.groups.get(&id).is_none_or(is_free)
        })
    }

    pub fn load(&mut self, found: RowsFound, now: Instant, clock: SystemTime) {
        self.load_at = found.again_in.map(|wait| now + wait);
        self.store_may_have_rows &= !found.none_left;
        // Rows are older than anything above a cursor, so they go first. But in an outage, one that
        // keeps snoozing would then take every probe.
        let last_turn = self.flow.throttle.is_down().then(|| {
            self.end_reading();
            self.next_turn
        });
        for chain in found.chains {
            let Some(id) = chain.first().map(|row| row.group) else { continue };
            if !self.can_take_rows(id) {
                continue;
            }
            let group = self.groups.entry(id).or_insert_with(|| OrderingGroup::new(Blocked::Yes));
            group.blocked = Blocked::Yes;
            for LoadedDelivery { record, mut history, interrupted, .. } in chain.into_iter().rev() {
                if interrupted {
                    note_interruption(&mut history, self.budget.attempts, clock);
                }
                self.weight += record.weight();
                let turn = last_turn.unwrap_or(i64::MIN + record.position.max(0));
                let readable = self.subscription.can_read(&record);
                let entry =
                    Entry { history, readable, ..Entry::new(id, record, self.job_limit, turn) };
                group.queue.push_front(entry);
            }
            self.review(id);
        }
    }
}
