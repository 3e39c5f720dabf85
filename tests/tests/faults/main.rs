//! The PostgreSQL engine with several nodes, and under faults.

mod backups;
mod blocked_key;
mod broadcasts;
mod failovers;
mod fixture;
mod handler_sessions;
mod leases;
mod outages;
mod pooling;
mod proxy;
mod relaying;
mod retention;
mod round;
mod schemas;
mod server_settings;
mod sharing;
#[cfg(feature = "dashboard")]
mod shop;
mod sql_publish;
mod transactions;
