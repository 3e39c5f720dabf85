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

// A page's name, its file, and the features of this package that its snippets need. axum
// comes with `dashboard`.
guide!(consumers, "consumers.md");
guide!(dashboard, "dashboard.md", "dashboard");
guide!(database_libraries, "database-libraries.md", "libraries", "testing");
guide!(erasure, "erasure.md");
guide!(evolving_events, "evolving-events.md", "schema");
guide!(flow_control, "flow-control.md");
guide!(kafka, "kafka.md", "kafka");
guide!(layers, "layers.md", "postgres");
guide!(limits, "limits.md");
guide!(production, "production.md", "postgres");
guide!(publishing, "publishing.md");
guide!(recipes, "recipes.md", "dashboard", "postgres", "testing");
guide!(sagas, "sagas.md");
guide!(schedules, "schedules.md");
guide!(telemetry, "telemetry.md", "otel");
guide!(testing, "testing.md", "testing");
guide!(tutorial, "tutorial.md", "dashboard", "postgres", "testing");

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../eventbus-macros/src/docs/consumer.md")]
mod consumer_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/event.md")]
mod event_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/events.md")]
mod events_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/consumers.md")]
mod consumers_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/schedule.md")]
mod schedule_attribute {}

#[doc = include_str!("../../eventbus-macros/src/docs/saga.md")]
mod saga_attribute {}
