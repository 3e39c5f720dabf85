//! Handing out jobs, and taking their outcomes.

use std::cmp::Reverse;

use uuid::Uuid;

use super::{Change, Entry, Scheduler};
use crate::policy::lane::{Lane, Tenure};
use crate::policy::outcome::{Outcome, Rest, Verdict};
use crate::policy::strand::Way;
use crate::vocabulary::progress::{Lease, Row, RowState, StrandId};

/// Events for one worker to run, in this order. The buffers are reused from job to job.
#[derive(Debug, Default)]
pub(crate) struct Job {
    pub entries: Vec<Entry>,
    pub care: Care,
    /// Of the lanes that its events are in.
    pub leases: Vec<Lease>,
    strands: Vec<StrandId>,
    /// The events that the last job handled. Dropping one may run users' code, so that is left to
    /// the worker, outside the scheduler's lock.
    pub spent: Vec<Entry>,
}

/// The precautions for an event that may be the one that killed a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Care {
    #[default]
    None,
    /// The attempt is recorded before it runs, so that it counts even if the process dies.
    Recorded,
    /// Recorded, and no other recorded attempt runs in the process meanwhile. So an event that
    /// merely runs beside a killer loses one attempt at most, and never its last.
    Alone,
    /// It died in its last attempt, and is parked without another.
    Exhausted,
}

impl Scheduler {
    /// Fills the empty `job`, and says whether there was anything to run.
    pub fn next(&mut self, job: &mut Job) -> bool {
        if self.paused || self.outage {
            return false;
        }
        let mut limit = self.job_limit;
        while job.entries.len() < limit
            && let Some(id) = self.first_ready()
            && let (Some(strand), Some(lane)) =
                (self.strands.get_mut(&id), self.lanes.get_mut(&id.lane))
        {
            let before = job.entries.len();
            while let Some(entry) = strand.next_in_line(lane.cursor) {
                let care = care_for(entry, lane, self.attempts);
                let own_limit = if care == Care::None { entry.job_limit } else { 1 };
                if job.entries.len() >= limit.min(own_limit) {
                    break;
                }
                (limit, job.care) = (limit.min(own_limit), care);
                job.entries.extend(strand.queue.pop_front());
            }
            let Some(first) = job.entries.get(before) else { break };
            self.ready.pop();
            (strand.running, strand.listed) = (Some(first.position()), None);
            lane.running += 1;
            job.strands.push(id);
            if !job.leases.contains(&lane.lease) {
                job.leases.push(lane.lease);
            }
        }
        self.running_jobs += usize::from(!job.entries.is_empty());
        !job.entries.is_empty()
    }

    pub fn has_ready(&mut self) -> bool {
        self.first_ready().is_some()
    }

    fn first_ready(&mut self) -> Option<StrandId> {
        while let Some(&Reverse((turn, id))) = self.ready.peek() {
            if self.strands.get(&id).is_some_and(|strand| strand.listed == Some(turn))
                && self.lanes.get(&id.lane).is_some_and(|lane| lane.tenure == Tenure::Held)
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
            self.lanes.get(&lease.lane).is_some_and(|lane| lane.tenure == Tenure::Held)
        };
        !self.paused && job.leases.iter().all(held)
    }

    /// Asks for the job's attempt to be recorded, and returns the number of the save that will.
    pub fn record_attempt(&mut self, job: &Job) -> u64 {
        for entry in &job.entries {
            self.put(Change::Put, entry.row(RowState::Running));
        }
        self.request_save()
    }

    /// Asks for a save now, and returns its number.
    pub fn request_save(&mut self) -> u64 {
        self.urgent = true;
        self.saves_taken + 1
    }

    /// Whether an outcome has left something that the keeper should save without delay.
    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    /// Takes a job's outcome, and leaves the job empty.
    pub fn finish(&mut self, job: &mut Job, Outcome { handled, rest }: Outcome) {
        let mut entries = job.entries.drain(..);
        for entry in entries.by_ref().take(handled) {
            self.complete(&entry);
            job.spent.push(entry);
        }
        let mut failed = None;
        let mut job_limit = usize::MAX;
        match rest {
            Rest::Again => {}
            Rest::Narrow(limit) => job_limit = limit.max(1),
            Rest::Failed(verdict) => failed = entries.next().map(|entry| (entry, verdict)),
        }
        for mut entry in entries {
            entry.job_limit = entry.job_limit.min(job_limit);
            if job.care != Care::None {
                self.put(Change::Put, entry.row(RowState::Queued));
            }
            match self.strands.get_mut(&entry.strand) {
                Some(strand) => strand.put_back(entry),
                None => self.weight -= entry.record.weight(),
            }
        }
        if let Some((entry, verdict)) = failed {
            // An outage now does not excuse the death of a node earlier.
            let change = if job.care == Care::Exhausted { Change::Put } else { Change::Fail };
            self.fail(change, entry, verdict);
        }
        for id in job.strands.drain(..) {
            self.end_run(id);
        }
        job.leases.clear();
        self.running_jobs -= 1;
    }

    fn complete(&mut self, entry: &Entry) {
        self.weight -= entry.record.weight();
        let (id, position) = (entry.strand, entry.position());
        let Some(lane) = self.lanes.get_mut(&id.lane) else { return };
        if position > lane.cursor {
            lane.close(position);
            // A row that no save has taken yet need not be written at all.
            self.changes.remove(&(id.lane, position));
        } else if let Some(strand) = self.strands.get_mut(&id) {
            strand.unsaved = true;
            self.changes.insert((id.lane, position), Change::Delete(id));
        }
    }

    /// The event leaves memory, and comes back from the store when its retry is due. So no retry
    /// runs before its failure is saved, and the store's clock times it.
    fn fail(&mut self, change: fn(Row) -> Change, entry: Entry, verdict: Verdict) {
        let Verdict { history, retry_after } = verdict;
        self.weight -= entry.record.weight();
        let dead = || RowState::Dead { reference: Uuid::now_v7().simple().to_string() };
        let state = retry_after.map_or_else(dead, RowState::RetryAfter);
        let (id, position) = (entry.strand, entry.position());
        self.put(change, Row { strand: id, record: entry.record, history, state });
        if let Some(lane) = self.lanes.get_mut(&id.lane) {
            lane.close(position);
        }
        self.defer_to_store(id, Way::Blocked);
    }

    fn put(&mut self, change: fn(Row) -> Change, row: Row) {
        let (id, position) = (row.strand, row.record.position);
        if let (Some(strand), Some(lane)) =
            (self.strands.get_mut(&id), self.lanes.get_mut(&id.lane))
        {
            strand.unsaved = true;
            lane.floor = lane.floor.max(position);
            self.changes.insert((id.lane, position), change(row));
            self.urgent = true;
        }
    }

    fn end_run(&mut self, id: StrandId) {
        if let (Some(strand), Some(lane)) = (self.strands.get_mut(&id), self.lanes.get(&id.lane)) {
            strand.running = None;
            // Rows that the job handed back must not get ahead of resubmitted ones.
            if std::mem::take(&mut strand.superseded) && strand.has_rows_in_memory(lane.cursor) {
                self.defer_to_store(id, Way::Blocked);
                self.load_at = Some(self.last_save);
            }
        }
        self.review(id);
        let Some(lane) = self.lanes.get_mut(&id.lane) else { return };
        lane.running -= 1;
        if lane.running == 0 && lane.tenure != Tenure::Held {
            self.urgent = true;
            if lane.tenure == Tenure::Lost {
                self.lanes.remove(&id.lane);
            }
        }
    }
}

fn care_for(entry: &Entry, lane: &Lane, budget: u32) -> Care {
    let spent = entry.history.attempts;
    if entry.interrupted && spent >= budget {
        Care::Exhausted
    } else if entry.position() > lane.suspect_through {
        Care::None
    } else if entry.interrupted || spent.saturating_add(1) >= budget {
        Care::Alone
    } else {
        Care::Recorded
    }
}
