//! The real binary, on stores that real brokers have filled.

mod consumers;
mod dashboard;
mod dead_letters;
mod events;
mod program;
mod publishing;
mod stores;

use crate::shop::with_dead_letters;
