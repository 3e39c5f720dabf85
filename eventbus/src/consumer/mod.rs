//! What a consumer is made of: its options, what its handler is given, and how it can fail.

pub(crate) mod attempt;
pub(crate) mod cause;
pub(crate) mod config;
pub(crate) mod dead_letter;
pub(crate) mod definition;
pub(crate) mod failure;
pub(crate) mod flow;
pub(crate) mod layer;
pub(crate) mod metadata;
pub(crate) mod parameters;
pub(crate) mod parked;
pub(crate) mod progress;
pub(crate) mod saga;
pub(crate) mod search;
