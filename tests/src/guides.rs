//! The manual's Rust snippets, as doctests.
//!
//! Rustdoc links all snippets into one program, so `run` would find the events and consumers of
//! every page. A snippet that calls it is therefore marked `no_run` or `standalone_crate`.

macro_rules! guide {
    ($name:ident, $path:literal $(, $feature:literal)*) => {
        #[cfg(all($(feature = $feature),*))]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    };
}

// A page's name, its path, and the features of this package that its snippets need.
guide!(readme, "README.md");

guide!(consumer_attribute, "eventbus-macros/src/docs/consumer.md");
guide!(event_attribute, "eventbus-macros/src/docs/event.md");
guide!(events_attribute, "eventbus-macros/src/docs/events.md");

guide!(consumers, "docs/consumers.md");
guide!(dashboard, "docs/dashboard.md", "dashboard");
guide!(evolving_events, "docs/evolving-events.md", "schema");
guide!(kafka, "docs/kafka.md", "kafka");
guide!(limits, "docs/limits.md");
guide!(production, "docs/production.md", "postgres");
guide!(publishing, "docs/publishing.md");
guide!(telemetry, "docs/telemetry.md", "otel");
guide!(testing, "docs/testing.md", "testing");
