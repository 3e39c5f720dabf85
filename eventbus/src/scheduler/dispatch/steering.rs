//! What the test kit asks of a scheduler.

use std::time::Instant;

use super::{Job, Scheduler};
use crate::event::record::Position;

/// The time by which a scheduler judges whether to save.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SaveClock {
    Real,
    /// It stands still, so that what a save holds does not depend on the machine's speed.
    StoppedAt(Instant),
    /// Nothing is saved.
    Off,
}

impl SaveClock {
    pub(super) fn read(self, now: Instant) -> Option<Instant> {
        match self {
            Self::Real => Some(now),
            Self::StoppedAt(time) => Some(time),
            Self::Off => None,
        }
    }
}

impl Scheduler {
    pub fn set_save_clock(&mut self, clock: SaveClock) {
        self.save_clock = clock;
    }

    pub fn has_work(&mut self) -> bool {
        !self.paused && self.has_ready()
    }

    pub fn is_probing(&self) -> bool {
        self.flow.throttle.is_down()
    }

    pub fn is_idle(&mut self) -> bool {
        self.running_jobs == 0 && !self.has_work()
    }

    /// [`Self::next`], with at most `limit` events, and with the groups that are ready in the
    /// order of the `rank` of their first events.
    pub fn next_by(&mut self, job: &mut Job, limit: usize, rank: impl Fn(Position) -> i64) -> bool {
        self.ready.clear();
        for group in self.groups.values_mut() {
            group.listed = None;
            if let Some(first) = group.queue.front_mut() {
                first.turn = rank(first.position());
            }
        }
        for id in self.groups.keys().copied().collect::<Vec<_>>() {
            self.review(id);
        }
        let usual = self.job_limit;
        self.job_limit = limit.min(usual);
        let found = self.next(job);
        self.job_limit = usual;
        found
    }
}
