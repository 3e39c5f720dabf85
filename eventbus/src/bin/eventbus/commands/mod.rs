//! One file for each command or family of commands: its arguments, and what it does.

pub mod completions;
pub mod consumers;
pub mod dashboard;
pub mod dead_letters;
pub mod delayed;
pub mod erase;
pub mod migrate;
pub mod publish;
pub mod retries;
pub mod sagas;
pub mod schedules;
pub mod status;
pub mod tail;
pub mod trace;
