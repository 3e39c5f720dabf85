//! What users hold: the builder, the broker, and the ways to register a consumer.

pub(crate) mod admin;
pub(crate) mod broker;
pub(crate) mod builder;
mod checks;
#[cfg(sql)]
pub(crate) mod connections;
pub(crate) mod delivery;
pub(crate) mod engines;
mod gauges;
pub(crate) mod parameters;
pub(crate) mod publish;
pub(crate) mod registration;
pub(crate) mod registry;
