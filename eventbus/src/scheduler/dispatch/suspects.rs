//! Finding an event that kills its process, without slowing the others.
//!
//! Nothing is written before an ordinary attempt, so after a death every event that may have been
//! running is a suspect. Suspects are recorded as running, in cohorts, and then run as usual. If a
//! node dies again, only the events of one cohort are left, and each of those runs alone.

use std::time::{Duration, Instant};

use super::{Change, Entry, Job, Scheduler};
use crate::consumer::progress::DeliveryState;
use crate::scheduler::group::Blocked;
use crate::scheduler::lane::Lane;
use crate::scheduler::outcome::interruptions;

/// Cohorts grow while each takes less time than this. So a slow handler has small ones, and leaves
/// few events to run alone.
const QUICK_COHORT: Duration = Duration::from_millis(250);
const LARGEST_COHORT: usize = 256;

/// The precautions for an event that may be the one that killed a node, from none to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CrashGuard {
    #[default]
    None,
    /// The attempt has to be recorded before it runs, so that it counts even if the process dies.
    Recorded,
    /// Recorded, and others of its kind in the process wait for it, but only for so long.
    Alone(Duration),
    /// It died alone in its last attempt, and is parked without another.
    Exhausted,
    /// This release has no handler for it.
    Unreadable,
}

/// What an event may spend before it is parked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    pub attempts: u32,
    pub deaths: usize,
}

impl CrashGuard {
    /// `saved` is the number of the last save that was written.
    pub(super) fn of(entry: &Entry, lane: &Lane, budget: Budget, saved: u64) -> Self {
        match interruptions(&entry.history) {
            _ if !entry.readable => Self::Unreadable,
            0 if entry.position() > lane.suspect_through => Self::None,
            0 if entry.recorded_in.is_some_and(|save| save <= saved) => Self::None,
            0 => Self::Recorded,
            deaths if entry.history.attempts >= budget.attempts || deaths >= budget.deaths => {
                Self::Exhausted
            }
            // Half a second, then 2, 8 and 32: an innocent that is slow gets to finish in the end.
            deaths => Self::Alone(Duration::from_millis(500 << (2 * (deaths - 1).min(3)))),
        }
    }

    pub(super) fn allows_company(self) -> bool {
        self <= Self::Recorded
    }
}

/// The size and the start of the last cohort.
#[derive(Debug, Default)]
pub(super) struct Cohorts(Option<(usize, Instant)>);

impl Cohorts {
    fn next_size(&mut self, now: Instant) -> usize {
        let quick = self.0.filter(|(_, began)| now - *began < QUICK_COHORT);
        let size = quick.map_or(1, |(size, _)| (size * 4).min(LARGEST_COHORT));
        self.0 = Some((size, now));
        size
    }
}

impl Scheduler {
    /// Asks for the job's attempt to be recorded, and returns the number of the save that will.
    pub fn record_attempt(&mut self, job: &mut Job, now: Instant) -> u64 {
        let recorded =
            job.entries.iter().map(|entry| entry.recorded_in).collect::<Option<Vec<_>>>();
        if let Some(saves) = recorded {
            return saves.into_iter().max().unwrap_or(0);
        }
        let save = self.request_save();
        for entry in &mut job.entries {
            entry.recorded_in = Some(save);
            self.put(Change::Put, entry.row(DeliveryState::Running));
        }
        if job.guard == CrashGuard::Recorded {
            let size = self.cohorts.next_size(now);
            self.record_next_suspects(size - 1, save);
        }
        save
    }

    fn record_next_suspects(&mut self, count: usize, save: u64) {
        let mut suspects = Vec::new();
        for (id, group) in &mut self.groups {
            let Some(lane) = self.lanes.get(&id.lane) else { continue };
            // Getting a row would take an event of a tenant's line out of memory.
            let is_clear = group.blocked == Blocked::No && self.flow.tenants.is_none();
            let in_line =
                group.queue.iter_mut().filter(|it| is_clear || it.position() <= lane.cursor);
            suspects.extend(in_line.filter(|entry| {
                entry.recorded_in.is_none()
                    && CrashGuard::of(entry, lane, self.budget, 0) == CrashGuard::Recorded
            }));
        }
        suspects.sort_unstable_by_key(|entry| entry.position());
        let rows = suspects.into_iter().take(count).map(|entry| {
            entry.recorded_in = Some(save);
            entry.row(DeliveryState::Running)
        });
        for row in rows.collect::<Vec<_>>() {
            self.put(Change::Put, row);
        }
    }
}
