//! What a running broker does: it polls the store, keeps leases, runs handlers and saves progress.
//!
//! A [`node::Node`] has one task each to poll the store, renew its lease, reap dead nodes, listen
//! for hints, prune, announce itself and notice slow handlers. Each consumer has one [`driver`],
//! which does its I/O, and its [`worker`]s.

pub(crate) mod assignment;
pub(crate) mod consumer;
mod driver;
mod lease;
mod maintenance;
pub(crate) mod node;
pub(crate) mod outgoing;
pub(crate) mod poller;
mod presence;
pub(crate) mod registration;
pub(crate) mod runner;
pub(crate) mod running;
pub(crate) mod settings;
pub(crate) mod settling;
mod shutdown;
pub(crate) mod source;
pub(crate) mod transactional;
pub(crate) mod waiters;
mod watchdog;
pub(crate) mod worker;

/// Tokio's clock, in the type that the scheduler takes.
pub(crate) fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}
