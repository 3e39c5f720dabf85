//! Taking in events from the log, and rows from the store.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashSet;

use super::{Entry, Scheduler};
use crate::policy::lane::{Slot, Tenure};
use crate::policy::outcome::note_interruption;
use crate::policy::strand::{Strand, Way};
use crate::vocabulary::config::Ordering;
use crate::vocabulary::progress::{History, LaneId, LoadedRow, StrandId};
use crate::vocabulary::record::{Position, Record};

/// A consumer stops reading the log while it holds this many bytes of events.
const LOG_WEIGHT: usize = 16 << 20;
/// It loads rows up to a higher mark, since the events of the log may be waiting for them.
const ROW_WEIGHT: usize = 2 * LOG_WEIGHT;
/// More rows are loaded once fewer strands than this are waiting to run some.
const FEW_STRANDS_WITH_ROWS: usize = 128;

/// A stretch of the log that a lane has room for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Want {
    pub lane: LaneId,
    pub number: u32,
    pub after: Position,
    pub through: Position,
}

#[derive(Debug, Default)]
pub(crate) struct RowsFound {
    /// Each is the first row of a strand, then some of those behind it, all due.
    pub chains: Vec<Vec<LoadedRow>>,
    /// When to look again, if nothing else changes.
    pub again_in: Option<Duration>,
    /// No row of these lanes stands in any event's way.
    pub none_left: bool,
}

impl Scheduler {
    pub fn wants(&self) -> Vec<Want> {
        if self.paused || self.is_overweight() {
            return Vec::new();
        }
        let held = self.lanes.values().filter(|lane| lane.tenure == Tenure::Held);
        held.filter(|lane| lane.scanned < lane.horizon())
            .map(|lane| Want {
                lane: lane.lease.lane,
                number: lane.number,
                after: lane.scanned,
                through: lane.horizon(),
            })
            .collect()
    }

    /// None of its lanes will want an event up to here.
    pub fn scanned_through(&self) -> Option<Position> {
        let held = self.lanes.values().filter(|lane| lane.tenure == Tenure::Held);
        held.map(|lane| lane.scanned).min()
    }

    pub(super) fn is_overweight(&self) -> bool {
        self.weight >= LOG_WEIGHT
    }

    /// Takes the next events of a lane, each with its strand's hash: all that it has up to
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
        // Turns interleave the lanes as the log does, without comparing positions across lanes.
        let turn_before = self.next_turn - lane.scanned;
        lane.scanned = through;
        let mut begun = Vec::new();
        for (hash, record) in events {
            let (id, position) = (StrandId { lane: lane_id, hash }, record.position);
            self.weight += record.weight();
            let slot =
                Slot { position, strand_hash: hash, admitted: now, record: Some(record.clone()) };
            lane.open.push_back(slot);
            let strand = self.strands.entry(id).or_insert_with(|| {
                if rows_may_precede {
                    self.doubts.push(id);
                }
                Strand::new(if rows_may_precede { Way::Unknown } else { Way::Clear })
            });
            if strand.queue.is_empty() {
                begun.push(id);
            }
            strand.queue.push_back(Entry {
                strand: id,
                record,
                history: History::default(),
                interrupted: false,
                job_limit: self.job_limit,
                turn: turn_before + position,
            });
        }
        for id in begun {
            self.review(id);
        }
    }

    /// Ends one reading of the log, so that later events take later turns.
    pub fn end_reading(&mut self) {
        self.next_turn += crate::policy::WINDOW;
    }

    /// The strands to ask the store about. They stay in doubt until [`Self::resolve`].
    pub fn doubts(&mut self) -> Vec<StrandId> {
        let strands = &self.strands;
        self.doubts.retain(|id| strands.get(id).is_some_and(|it| it.way == Way::Unknown));
        self.doubts.clone()
    }

    /// Takes the store's answer: which of the doubted strands have a row in their way.
    pub fn resolve(&mut self, blocked: &[StrandId]) {
        let blocked: HashSet<_> = blocked.iter().collect();
        for id in std::mem::take(&mut self.doubts) {
            if let Some(strand) = self.strands.get_mut(&id).filter(|it| it.way == Way::Unknown) {
                strand.way = if blocked.contains(&id) { Way::Blocked } else { Way::Clear };
                self.review(id);
            }
        }
    }

    /// An operator has resubmitted or discarded rows, so any strand may have a new first one.
    pub fn rows_changed_elsewhere(&mut self, now: Instant) {
        self.store_may_have_rows = true;
        self.load_at = Some(now);
        if self.ordering == Ordering::Unordered {
            return;
        }
        for strand in self.strands.values_mut() {
            strand.superseded = strand.running.is_some();
        }
        let strands: Vec<_> = self.strands.iter().map(|(id, it)| (*id, it.unsaved)).collect();
        for (id, unsaved) in strands {
            self.defer_to_store(id, if unsaved { Way::Blocked } else { Way::Unknown });
        }
    }

    /// When rows should next be loaded.
    pub fn load_at(&self) -> Option<Instant> {
        let at = self.load_at.filter(|_| !self.paused)?;
        // However heavy the events of the log are, the rows that they wait for must come in.
        let enough =
            if self.weight < ROW_WEIGHT { FEW_STRANDS_WITH_ROWS + self.workers } else { 1 };
        (self.strands_with_rows() < enough).then_some(at)
    }

    /// How many strands a load would find and have no use for.
    pub fn strands_with_rows(&self) -> usize {
        let has_rows = |(id, strand): &(&StrandId, &Strand)| {
            self.lanes.get(&id.lane).is_some_and(|lane| {
                lane.tenure == Tenure::Held && strand.has_rows_in_memory(lane.cursor)
            })
        };
        self.strands.iter().filter(has_rows).count()
    }

    /// A strand with rows in hand takes no more: saving their end will bring on another load.
    pub fn can_take_rows(&self, id: StrandId) -> bool {
        self.lanes.get(&id.lane).is_some_and(|lane| {
            let is_free = |it: &Strand| !it.unsaved && !it.has_rows_in_memory(lane.cursor);
            lane.tenure == Tenure::Held && self.strands.get(&id).is_none_or(is_free)
        })
    }

    pub fn load(&mut self, found: RowsFound, now: Instant, clock: SystemTime) {
        self.load_at = found.again_in.map(|wait| now + wait);
        self.store_may_have_rows &= !found.none_left;
        for chain in found.chains {
            let Some(id) = chain.first().map(|row| row.strand) else { continue };
            if !self.can_take_rows(id) {
                continue;
            }
            let strand = self.strands.entry(id).or_insert_with(|| Strand::new(Way::Blocked));
            strand.way = Way::Blocked;
            for LoadedRow { record, mut history, interrupted, .. } in chain.into_iter().rev() {
                if interrupted {
                    note_interruption(&mut history, clock);
                }
                self.weight += record.weight();
                // Rows are older than anything above a cursor, so they go first.
                let turn = i64::MIN + record.position.max(0);
                let job_limit = self.job_limit;
                let entry = Entry { strand: id, record, history, interrupted, job_limit, turn };
                strand.queue.push_front(entry);
            }
            self.review(id);
        }
    }
}
