//! What users hold: the builder, the broker, and the ways to register a consumer.

pub(crate) mod admin;
pub(crate) mod broker;
pub(crate) mod builder;
mod checks;
#[cfg(sql)]
pub(crate) mod connections;
#[cfg(feature = "schema")]
pub mod contracts;
#[cfg(feature = "dashboard")]
pub(crate) mod dashboard;
pub(crate) mod delivery;
#[cfg(sql)]
pub(crate) mod deploy;
pub(crate) mod engines;
mod gauges;
#[cfg(kafka)]
pub(crate) mod kafka;
pub(crate) mod parameters;
pub(crate) mod publish;
pub(crate) mod registration;
pub(crate) mod registry;
#[cfg(feature = "testing")]
pub mod testing;
