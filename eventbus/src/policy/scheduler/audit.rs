//! The scheduler's own bookkeeping, checked for the property tests.

use super::Scheduler;

impl Scheduler {
    /// Checks what the fields say of each other, and returns the weight of the events in memory.
    pub fn audit(&self) -> usize {
        let mut waiting = 0;
        for (id, strand) in &self.strands {
            assert!(!strand.is_spent(), "{id:?} is kept for nothing");
            assert!(
                strand.queue.iter().is_sorted_by(|a, b| a.position() < b.position()),
                "{strand:?}"
            );
            let next = strand.next_in_line(self.lanes[&id.lane].cursor);
            let turn = next.filter(|_| strand.running.is_none()).map(|entry| entry.turn);
            assert_eq!(strand.listed, turn, "{id:?} was not reviewed");
            waiting += strand.queue.iter().map(|entry| entry.record.weight()).sum::<usize>();
        }
        assert!(self.weight == waiting || self.running_jobs > 0 && self.weight > waiting);
        self.weight
    }

    pub fn is_empty(&self) -> bool {
        self.strands.is_empty()
            && self.changes.is_empty()
            && self.lanes.values().all(|lane| lane.open.is_empty() && lane.running == 0)
    }
}
