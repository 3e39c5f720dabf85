//! The words that every other layer speaks. Nothing here does I/O.

pub(crate) mod cause;
pub(crate) mod config;
pub(crate) mod dead_letter;
pub(crate) mod description;
pub(crate) mod envelope;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod failure;
pub(crate) mod finite;
pub(crate) mod inspection;
pub(crate) mod limits;
pub(crate) mod message;
pub(crate) mod metadata;
pub(crate) mod progress;
pub(crate) mod record;
pub(crate) mod time;
