//! The contract gate, which keeps events compatible, and the catalogue of events and consumers.
//!
//! An event takes part by deriving `schemars::JsonSchema`. One test then guards them all:
//!
//! ```no_run
//! # fn events_keep_their_contracts() {
//! eventbus::contracts::check("events.lock").unwrap();
//! # }
//! ```
//!
//! Run it with `EVENTBUS_ACCEPT=compatible` to create the file, and to record new events and
//! compatible changes in it.

mod asyncapi;
mod catalogue;
mod change;
mod contract;
mod gate;
mod json_schema;
mod judging;
mod lock;
mod mermaid;

use std::path::Path;

pub use self::catalogue::Catalogue;
pub use self::change::{Change, GateError, Verdict};

/// Compares every linked event with the lock file: [`Catalogue::check`] on [`Catalogue::linked`].
///
/// Cargo runs a test in its package's folder, so a relative path starts there.
pub fn check(lock: impl AsRef<Path>) -> Result<Vec<Change>, GateError> {
    Catalogue::linked().check(lock)
}
