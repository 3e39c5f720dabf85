//! The real binary, on stores that real brokers have filled.

mod consumers;
mod dashboard;
mod dead_letters;
mod erasing;
mod events;
mod program;
mod publishing;
mod sagas;
mod schedules;
mod stores;

use crate::shop::with_dead_letters;
