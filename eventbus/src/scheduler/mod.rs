//! The rules of delivery, once for all engines: which event may run next, what an outcome means,
//! which node holds which lane, and what a deploy or a seek changes. It has no I/O and no `async`,
//! and is handed the time.

pub(crate) mod dispatch;
mod gates;
mod group;
pub(crate) mod interest;
mod lane;
pub(crate) mod membership;
pub(crate) mod outcome;
pub(crate) mod partition;
pub(crate) mod permits;
pub(crate) mod registration;
#[cfg_attr(not(sql), allow(dead_code))]
pub(crate) mod regrouping;
pub(crate) mod retention;
pub(crate) mod routing;
pub(crate) mod seeking;
pub(crate) mod sharing;
#[cfg(test)]
mod tests;

use crate::event::record::Position;

/// No event runs that lies further than this beyond its lane's saved cursor. It bounds a node's
/// memory, and what a crash can repeat. A node that takes over relies on its predecessor having
/// kept to it, so it is part of the stored format.
pub(crate) const WINDOW: Position = 4096;
