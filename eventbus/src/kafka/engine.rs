//! Setting Kafka up.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::source::KafkaSource;
use super::{ForeignEvent, KafkaRecord, OAuthToken, Options};
use crate::engine::{Choice, Engine, Kind};
use crate::error::{BoxError, Error, Result};

const NEEDS_SQL: &str = "Kafka needs a store for its outbox, retries and dead letters; give \
                         `Kafka::new` SQLite or PostgreSQL";

/// The Kafka engine. Events are published through the outbox of a SQL store, and consumers read
/// them from Kafka. Mistakes in its options are reported by [`run`](crate::run).
///
/// ```no_run
/// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
/// let kafka = eventbus::Kafka::new("localhost:9092", "sqlite://events.db").partitions(12);
/// let broker = eventbus::run(kafka).await?;
/// # broker.stop().await }
/// ```
#[must_use]
pub struct Kafka {
    store: Result<Kind>,
    options: Options,
}

impl Kafka {
    /// `brokers` is `host:port`, with commas between several. `store` is any SQL engine.
    pub fn new(brokers: &str, store: impl Engine) -> Self {
        Self { store: store.__choice().0, options: Options::new(brokers) }
    }

    /// Leaves the consumers on the store, and only sends Kafka a copy of the events whose names
    /// fit these patterns. `"*"` takes every event.
    pub fn forward_only(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into);
        self.options.forward_only.get_or_insert_default().extend(patterns);
        self
    }

    /// Sends the events whose names fit `pattern` to `topic`. The first call that fits decides.
    /// Default: the first segment of the event's name.
    pub fn topic(mut self, pattern: impl Into<String>, topic: impl Into<String>) -> Self {
        self.options.topics.overrides.push((pattern.into(), topic.into()));
        self
    }

    /// Puts this before the name of every topic, such as `"staging."`.
    pub fn topic_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.topics.prefix = prefix.into();
        self
    }

    /// Whether missing topics are created. Default: they are.
    pub fn create_topics(mut self, create: bool) -> Self {
        self.options.topics.create = create;
        self
    }

    /// How many partitions a created topic gets. Default: 1, which `fifo` consumers need.
    pub fn partitions(mut self, partitions: u32) -> Self {
        self.options.topics.partitions = partitions;
        self
    }

    /// How many replicas a created topic gets. Default: the cluster's default.
    pub fn replicas(mut self, replicas: u16) -> Self {
        self.options.topics.replicas = Some(replicas);
        self
    }

    /// The CloudEvents `source` of the events that are sent. Default: `urn:eventbus:` and the
    /// store's own random ID.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.options.source = Some(source.into());
        self
    }

    /// How long Kafka may take to answer about topics and offsets, and so how long `run` waits
    /// for brokers that cannot be reached. Default: 15 seconds.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout;
        self
    }

    /// Puts this before each consumer's ID, to name its Kafka group.
    pub fn group_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.settings.group_prefix = prefix.into();
        self
    }

    /// Signs in with SASL `OAUTHBEARER`. Each client calls `token` when it starts, and again before
    /// its token expires, on a thread that may block. No topic is created with such a token.
    pub fn oauth_token(
        mut self,
        token: impl Fn() -> Result<OAuthToken, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.options.settings.token = Some(Arc::new(token));
        self.set("sasl.mechanisms", "OAUTHBEARER")
    }

    /// Makes events of the records in `topic` that are no CloudEvents. `None` skips a record. An
    /// error or a panic parks it for each consumer that reads the topic.
    pub fn convert(
        mut self,
        topic: impl Into<String>,
        convert: impl Fn(&KafkaRecord<'_>) -> Result<Option<ForeignEvent>, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.options.converters.0.insert(topic.into(), Arc::new(convert));
        self
    }

    /// Passes a setting to librdkafka, such as `security.protocol`. One that would break a
    /// guarantee is refused.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.settings.set(name.into(), value.into());
        self
    }
}

impl Engine for Kafka {
    fn __choice(self) -> Choice {
        let mut problems = self.options.mistakes();
        Choice(self.store.map_err(|error| error.after(&mut problems)).and_then(|store| {
            if matches!(store, Kind::Memory | Kind::WithSource(..)) {
                problems.push(NEEDS_SQL.to_owned());
            }
            Error::check(problems)?;
            let open = |sql| Ok(Arc::new(KafkaSource::new(sql, self.options)?) as _);
            Ok(Kind::WithSource(Box::new(store), Box::new(open)))
        }))
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka").field("options", &self.options).finish_non_exhaustive()
    }
}
