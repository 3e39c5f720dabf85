//! The manual's Rust snippets, as doctests. The build script gives them their surroundings.
//!
//! Rustdoc links all snippets into one program, so `run` would find the events and consumers of
//! every page. A snippet that calls it is therefore marked `no_run` or `standalone_crate`.

macro_rules! guide {
    ($name:ident, $path:literal $(, $feature:literal)*) => {
        #[cfg(all($(feature = $feature),*))]
        #[doc = include_str!(concat!(env!("OUT_DIR"), "/", $path))]
        mod $name {}
    };
}

// A page's name, its file, and the features of this package that its snippets need.
guide!(consumers, "consumers.md");
guide!(dashboard, "dashboard.md", "dashboard");
guide!(evolving_events, "evolving-events.md", "schema");
guide!(kafka, "kafka.md", "kafka");
guide!(limits, "limits.md");
guide!(production, "production.md", "postgres");
guide!(publishing, "publishing.md");
guide!(telemetry, "telemetry.md", "otel");
guide!(testing, "testing.md", "testing");

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../eventbus-macros/src/docs/consumer.md")]
mod consumer_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/event.md")]
mod event_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/events.md")]
mod events_attribute {}
