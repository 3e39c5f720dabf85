//! The scheduler's own bookkeeping, checked for the property tests.

use super::Scheduler;

impl Scheduler {
    /// Checks what the fields say of each other, and returns the weight of the events in memory.
    pub fn audit(&self) -> usize {
        let mut waiting = 0;
        for (id, group) in &self.groups {
            assert!(!group.is_spent(), "{id:?} is kept for nothing");
            assert!(
                group.queue.iter().is_sorted_by(|a, b| a.position() < b.position()),
                "{group:?}"
            );
            let next = group.next_in_line(self.lanes[&id.lane].cursor);
            let turn = next.filter(|_| group.running.is_none()).map(|entry| entry.turn);
            assert_eq!(group.listed, turn, "{id:?} was not reviewed");
            waiting += group.queue.iter().map(|entry| entry.record.weight()).sum::<usize>();
        }
        assert!(self.weight == waiting || self.running_jobs > 0 && self.weight > waiting);
        self.weight
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
            && self.changes.is_empty()
            && self.lanes.values().all(|lane| lane.open.is_empty() && lane.running == 0)
    }
}
