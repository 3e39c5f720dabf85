//! One file for each page.

pub(super) mod consumer;
pub(super) mod dead_letter;
pub(super) mod dead_letters;
pub(super) mod discard;
pub(super) mod event;
pub(super) mod events;
pub(super) mod overview;
pub(super) mod trace;
