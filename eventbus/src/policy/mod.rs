//! The rules of delivery, once for all engines: which event may run next, what an outcome means,
//! and which node holds which lane. It has no I/O and no `async`, and is handed the time.

mod lane;
pub(crate) mod outcome;
pub(crate) mod routing;
pub(crate) mod scheduler;
pub(crate) mod sharing;
mod strand;
#[cfg(test)]
mod tests;

use crate::vocabulary::record::Position;

/// No event runs that lies further than this beyond its lane's saved cursor. It bounds a node's
/// memory, and what a crash can repeat. A node that takes over relies on its predecessor having
/// kept to it, so it is part of the stored format.
pub(crate) const WINDOW: Position = 4096;
