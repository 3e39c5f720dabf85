//! What the test kit asks of a scheduler.

use super::{Job, Scheduler};
use crate::vocabulary::record::Position;

impl Scheduler {
    pub fn has_work(&mut self) -> bool {
        !self.paused && self.has_ready()
    }

    pub fn is_idle(&mut self) -> bool {
        self.running_jobs == 0 && !self.has_work()
    }

    /// [`Self::next`], with at most `limit` events, and with the strands that are ready in the
    /// order of the `rank` of their first events.
    pub fn next_by(&mut self, job: &mut Job, limit: usize, rank: impl Fn(Position) -> i64) -> bool {
        self.ready.clear();
        for strand in self.strands.values_mut() {
            strand.listed = None;
            if let Some(first) = strand.queue.front_mut() {
                first.turn = rank(first.position());
            }
        }
        for id in self.strands.keys().copied().collect::<Vec<_>>() {
            self.review(id);
        }
        let usual = self.job_limit;
        self.job_limit = limit.min(usual);
        let found = self.next(job);
        self.job_limit = usual;
        found
    }
}
