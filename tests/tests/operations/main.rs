//! What someone on call relies on: traces, metrics and the command line.

mod shop;
#[macro_use]
mod stores;
#[cfg(feature = "cli")]
mod command_line;
mod telemetry;
