//! What a running broker does: it watches the store, keeps leases, runs handlers and saves progress.
//!
//! A [`node::Node`] has one task each to watch the store, renew its lease, bury dead nodes, listen
//! for hints and prune. Each consumer has one [`keeper`], which does its I/O, and its [`worker`]s.

mod assignment;
mod attempt;
pub(crate) mod call;
mod consumer;
pub(crate) mod definition;
mod feed;
#[cfg(kafka)]
mod kafka;
mod keeper;
mod lease;
mod maintenance;
pub(crate) mod node;
#[cfg(sql)]
pub(crate) mod pending;
pub(crate) mod publishing;
mod reading;
#[cfg(feature = "testing")]
pub(crate) mod rig;
mod settling;
mod stopping;
pub(crate) mod telemetry;
#[cfg(sql)]
mod transactional;
mod troubles;
pub(crate) mod watcher;
mod worker;

/// Tokio's clock, which tests can move, in the type that the policy takes.
fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}
