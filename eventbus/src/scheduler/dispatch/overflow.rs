//! Keeping one tenant's backlog out of the others' way.
//!
//! A lane reads no further than a window beyond its cursor. So to reach other tenants' events, those
//! that wait get rows and leave memory. The rows then come back a few at a time, tenant by tenant.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Scheduler;
use super::intake::LOG_WEIGHT;
use crate::consumer::config::Ordering;
use crate::scheduler::group::Blocked;
use crate::scheduler::lane::Ownership;

/// Handlers that get through a window within this time hold nobody up, and rows would only slow them.
const PATIENCE: Duration = Duration::from_millis(250);
/// So many rows are kept in memory, shared among the tenants that have any.
const ROWS: usize = 512;

/// The last time that waiting events were given rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Overflow {
    at: Instant,
    events: usize,
    pub handled_since: usize,
}

impl Scheduler {
    pub(super) fn make_way_for_other_tenants(&mut self, now: Instant) {
        if !self.tells_tenants_apart() || self.paused {
            return;
        }
        let has_idle_worker = self.running_jobs < self.workers && !self.has_candidate();
        let lanes = || self.lanes.values().filter(|it| it.ownership == Ownership::Held);
        let is_full = self.is_overweight()
            || lanes().any(|it| it.scanned >= it.horizon() && !it.open.is_empty());
        let is_slow =
            lanes().filter_map(|it| it.open.front()).any(|it| now - it.admitted >= PATIENCE);
        let was_slow = self
            .overflow
            .is_some_and(|it| now - it.at < 4 * PATIENCE && it.handled_since < it.events / 2);
        if is_full && (is_slow || was_slow) && (self.flow.rules.limits.fair || has_idle_worker) {
            let events = lanes().map(|it| it.open.len()).sum();
            self.overflow = Some(Overflow { at: now, events, handled_since: 0 });
            for lane in self.lanes.values_mut().filter(|it| it.ownership == Ownership::Held) {
                lane.floor = lane.scanned;
            }
        }
    }

    /// When memory runs short, the tenants that wait for their rate give theirs up. In a queue, nothing
    /// could use it.
    pub(super) fn unload_sleepers(&mut self) {
        let is_short = self.weight >= LOG_WEIGHT / 4 && self.ordering != Ordering::Fifo;
        let Some(tenants) = self.flow.tenants.as_ref().filter(|_| is_short) else { return };
        let asleep = self.groups.iter().filter(|(_, it)| {
            it.listed.is_some() && it.tenant().is_some_and(|name| tenants.is_asleep(name))
        });
        for id in Vec::from_iter(asleep.map(|(id, _)| *id)) {
            self.defer_to_store(id, Blocked::Yes);
        }
    }

    /// Of some tenants that have rows, those to load for, and how many each.
    pub fn tenants_to_load<'t>(&self, with_rows: &'t [String]) -> (Vec<&'t str>, usize) {
        let mut in_memory = HashMap::<_, usize>::default();
        let loaded = self.groups.iter().filter(|(id, _)| self.has_rows_in_memory(**id));
        for name in loaded.filter_map(|(_, group)| group.tenant()) {
            *in_memory.entry(name).or_default() += 1;
        }
        let each =
            (ROWS / with_rows.len().max(in_memory.len()).max(1)).max(2).max(2 * self.job_limit);
        let is_wanted = |name: &&str| {
            !self.flow.rules.paused_tenants.contains(*name)
                && self.flow.tenants.as_ref().is_none_or(|it| !it.is_asleep(name))
                && in_memory.get(name).is_none_or(|groups| *groups <= each / 2)
        };
        // The store also returns those that are running.
        (
            with_rows.iter().map(String::as_str).filter(is_wanted).collect(),
            each + self.running_jobs * self.job_limit,
        )
    }
}
