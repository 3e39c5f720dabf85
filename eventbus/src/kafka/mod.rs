//! Kafka, on top of a SQL store.
//!
//! Events are published to the store, and the [`forwarder`] follows its log into Kafka. On the
//! engine, consumers read Kafka instead of the log, and their lanes are its partitions. The store
//! still leases the lanes and keeps their cursors and rows, so one fence guards all that a consumer
//! writes, and a slow handler upsets no Kafka group.
//!
//! Kafka may lose records. The [`ledger`] says where our own events went, and keeps them in the log.
//! Each partition's [`history`] tells when its log has changed, and [`repairing`] then gives each
//! lane what it had not read.

mod backlog;
mod bad_headers;
mod catching_up;
mod client;
mod cluster;
mod consuming;
mod converting;
pub(crate) mod engine;
mod fetching;
mod forwarder;
mod forwarding;
mod groups;
mod history;
mod inspecting;
mod lanes;
mod leaders;
mod ledger;
mod moving;
mod oauth;
mod placing;
mod probe;
mod producer;
mod reader;
mod registration;
mod repairing;
mod seeking;
mod sender;
mod settings;
mod skipped;
mod source;
mod topics;
mod watch;
mod wire;

use std::time::Duration;

use self::converting::Converters;
pub use self::converting::{ForeignEvent, KafkaRecord};
pub use self::oauth::OAuthToken;
use self::settings::Settings;
use self::topics::Topics;

/// The ID of the consumer that sends the log to Kafka.
const FORWARDER: &str = "eventbus.kafka-forwarder";

/// What [`Kafka`](crate::Kafka) was told, besides its store.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub settings: Settings,
    pub topics: Topics,
    pub converters: Converters,
    /// The CloudEvents source. Without one, the store's identity makes it.
    pub source: Option<String>,
    pub timeout: Duration,
    /// If set, consumers stay on the log, and the events that fit these patterns are forwarded.
    pub forward_only: Option<Vec<String>>,
}

impl Options {
    pub fn new(brokers: &str) -> Self {
        Self {
            settings: Settings::new(brokers),
            topics: Topics::default(),
            converters: Converters::default(),
            source: None,
            timeout: Duration::from_secs(15),
            forward_only: None,
        }
    }

    pub fn mistakes(&self) -> Vec<String> {
        const TIMEOUTS: std::ops::RangeInclusive<Duration> =
            Duration::from_millis(100)..=Duration::from_secs(300);
        let is_uri = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
        let own = [
            (
                !TIMEOUTS.contains(&self.timeout),
                "`request_timeout` must be from 100 ms to 5 minutes",
            ),
            (
                self.source.as_deref().is_some_and(|source| !is_uri(source)),
                "`source` must be a URI or a path, such as \"/billing\", in ASCII and without spaces",
            ),
            (
                self.forward_only.as_ref().is_some_and(Vec::is_empty),
                "`forward_only` needs a pattern; \"*\" takes every event",
            ),
        ];
        let own = own.into_iter().filter(|(wrong, _)| *wrong).map(|(_, it)| it.to_owned());
        let routed = self.topics.overrides.iter().map(|(pattern, _)| pattern);
        let patterns = self.forward_only.iter().flatten().chain(routed);
        let patterns = patterns.filter(|it| it.is_empty() || it.contains(char::is_control));
        let patterns = patterns.map(|it| format!("the pattern {it:?} can match no event name"));
        own.chain(patterns).chain(self.settings.mistakes()).chain(self.topics.mistakes()).collect()
    }
}
