//! One file for each page.

pub(super) mod consumer;
pub(super) mod dead_letter;
pub(super) mod dead_letters;
pub(super) mod delayed;
pub(super) mod delayed_event;
pub(super) mod event;
pub(super) mod events;
pub(super) mod map;
pub(super) mod overview;
pub(super) mod problems;
pub(super) mod question;
pub(super) mod retries;
pub(super) mod retry;
pub(super) mod saga;
pub(super) mod saga_instance;
pub(super) mod sagas;
pub(super) mod trace;
