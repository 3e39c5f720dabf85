//! Engines store, read and lease. They never see an attempt limit or a backoff.

pub(crate) mod clock;
pub(crate) mod inspect;
#[cfg(kafka)]
pub(crate) mod kafka;
pub(crate) mod memory;
pub(crate) mod partition;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod roster;
#[cfg(sql)]
pub(crate) mod sql;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
pub(crate) mod store;
