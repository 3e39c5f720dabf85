//! Events that are published at set times. There is no leader: each node works out the next
//! [step](state::Schedule::step) from the stored state, and swaps that state in the transaction that
//! publishes, so only one succeeds.

pub(crate) mod state;
#[cfg(test)]
mod tests;
pub(crate) mod timetable;

use std::time::SystemTime;

/// One due time of a [`#[schedule]`](macro@crate::schedule).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick(SystemTime);

impl Tick {
    /// For calling a schedule's function in a test.
    pub fn at(due_at: SystemTime) -> Self {
        Self(due_at)
    }

    /// When it was due, which after downtime is in the past. For an operator's run, when that was asked for.
    pub fn due_at(&self) -> SystemTime {
        self.0
    }
}
