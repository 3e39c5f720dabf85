//! What someone on call relies on: traces, metrics, the command line and the dashboard.

mod shop;
#[macro_use]
mod stores;
#[cfg(feature = "cli")]
mod command_line;
#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(feature = "dashboard")]
mod http;
mod telemetry;
