//! librdkafka's settings: the user's, our defaults, and those that the guarantees rest on.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use super::oauth::TokenSource;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Producer,
    Consumer,
}

/// A setting that has one sound value.
struct Fixed {
    role: Role,
    name: &'static str,
    value: &'static str,
    /// What another value would do.
    otherwise: &'static str,
}

const fn fixed(
    role: Role,
    name: &'static str,
    value: &'static str,
    otherwise: &'static str,
) -> Fixed {
    Fixed { role, name, value, otherwise }
}

const OVERTAKING: &str = "let an event overtake one whose send failed";
const EARLY_COMMIT: &str = "commit offsets of events that are not handled yet";

const FIXED: [Fixed; 10] = [
    fixed(Role::Producer, "acks", "all", "lose acknowledged events when a broker fails"),
    fixed(Role::Producer, "enable.idempotence", "true", OVERTAKING),
    fixed(Role::Producer, "enable.gapless.guarantee", "true", OVERTAKING),
    fixed(Role::Producer, "message.timeout.ms", "0", OVERTAKING),
    fixed(Role::Producer, "delivery.report.only.error", "false", "hide Kafka's acknowledgements"),
    fixed(Role::Consumer, "auto.offset.reset", "error", "skip events unnoticed"),
    fixed(Role::Consumer, "enable.auto.commit", "false", EARLY_COMMIT),
    fixed(Role::Consumer, "enable.auto.offset.store", "false", EARLY_COMMIT),
    fixed(Role::Consumer, "enable.partition.eof", "true", "keep `settled` from returning"),
    fixed(Role::Consumer, "isolation.level", "read_committed", "deliver rolled-back events"),
];

/// Settings that have no sound value, and what to do instead.
const RESERVED: [(&str, &str); 5] = [
    ("partitioner", "a key picks the partition that Java's client would"),
    ("bootstrap.servers", "pass the brokers to `Kafka::new`"),
    ("group.id", "each consumer's ID is its group, after any `group_prefix`"),
    ("transactional.id", "the outbox is what makes publishing atomic"),
    ("queuing.strategy", "events are sent in the order of the log"),
];

const COMMON_DEFAULTS: [(&str, &str); 4] = [
    ("client.id", "eventbus"),
    // A topic that a broker makes by itself has the broker's number of partitions, not ours.
    ("allow.auto.create.topics", "false"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
];

const PRODUCER_DEFAULTS: [(&str, &str); 1] = [("linger.ms", "1")];

const CONSUMER_DEFAULTS: [(&str, &str); 5] = [
    // Per partition, so that memory does not grow with the backlog.
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "20000"),
    // A partition whose queue was full resumes after this, once the fetch under way has ended.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    // How long a commit waits for the group's coordinator.
    ("session.timeout.ms", "10000"),
];

/// librdkafka's second names for the settings above.
const ALIASES: [(&str, &str); 6] = [
    ("sasl.mechanism", "sasl.mechanisms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("auto.commit.enable", "enable.auto.commit"),
    ("queue.buffering.max.ms", "linger.ms"),
];

#[derive(Clone)]
pub(crate) struct Settings {
    pub brokers: String,
    pub group_prefix: String,
    pub token: Option<TokenSource>,
    given: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(brokers: &str) -> Self {
        let (group_prefix, token, given) = Default::default();
        Self { brokers: brokers.to_owned(), group_prefix, token, given }
    }

    pub fn set(&mut self, name: String, value: String) {
        let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
        self.given.insert(alias.map_or(name, |(_, usual)| (*usual).to_owned()), value);
    }

    /// One sentence for each. None repeats a value, which may be a secret.
    pub(super) fn mistakes(&self) -> Vec<String> {
        let given = self.given.iter().filter_map(|(name, value)| mistake_in(name, value));
        let protocol = self.given.get("security.protocol").map(|it| it.to_ascii_lowercase());
        let is_unused = self.token.is_some() && !protocol.is_some_and(|it| it.starts_with("sasl_"));
        let unused = is_unused
            .then(|| "`oauth_token` needs `.set(\"security.protocol\", \"SASL_SSL\")`".to_owned());
        self.mistake_in_brokers().into_iter().chain(given).chain(unused).collect()
    }

    fn mistake_in_brokers(&self) -> Option<String> {
        let mistake = if self.brokers.contains('@') {
            "holds credentials; pass those as `sasl.username` and `sasl.password` to `Kafka::set`"
        } else if self.brokers.split(',').all(|it| it.trim().is_empty()) {
            "is empty; give it as \"host:9092\", with commas between several"
        } else {
            return None;
        };
        Some(format!("the list of Kafka brokers {mistake}"))
    }

    pub(super) fn group(&self, consumer: &str) -> String {
        format!("{}{consumer}", self.group_prefix)
    }

    pub(super) fn client(&self, role: Role) -> ClientConfig {
        let defaults: &[_] = match role {
            Role::Producer => &PRODUCER_DEFAULTS,
            Role::Consumer => &CONSUMER_DEFAULTS,
        };
        let mut config = ClientConfig::new();
        // `tracing` does the filtering.
        config.set_log_level(rdkafka::config::RDKafkaLogLevel::Debug);
        config.set("bootstrap.servers", &self.brokers);
        for (name, value) in COMMON_DEFAULTS.iter().chain(defaults) {
            config.set(*name, *value);
        }
        config.extend(self.given.clone());
        for fixed in FIXED.iter().filter(|fixed| fixed.role == role) {
            config.set(fixed.name, fixed.value);
        }
        config
    }
}

fn mistake_in(name: &str, value: &str) -> Option<String> {
    // librdkafka also takes each of a topic's settings with this prefix.
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    let usual = ALIASES.iter().find(|(alias, _)| *alias == bare).map_or(bare, |(_, usual)| usual);
    if let Some((_, instead)) = RESERVED.iter().find(|(reserved, _)| *reserved == usual) {
        return Some(format!("the Kafka setting {name:?} cannot be set: {instead}"));
    }
    if let Some(Fixed { value: sound, otherwise, .. }) = FIXED.iter().find(|it| it.name == usual) {
        // On that error, the lane is repaired, and goes on from the earliest record.
        let alike = [("acks", "-1"), ("auto.offset.reset", "earliest")];
        let same = value.eq_ignore_ascii_case(sound) || alike.contains(&(usual, value));
        return (!same).then(|| {
            format!(
                "the Kafka setting {name:?} must stay `{sound}`: another value could {otherwise}"
            )
        });
    }
    let refusal = ClientConfig::new().set(name, value).create_native_config().err()?;
    Some(format!("librdkafka refuses the setting {name:?}: {}", without_values(&refusal)))
}

/// rdkafka's own text for a bad setting ends with its value.
pub(super) fn without_values(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, ..) | KafkaError::ClientCreation(reason) => {
            reason.trim().to_owned()
        }
        other => other.to_string(),
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let brokers = self.brokers.rsplit('@').next();
        let mut settings = f.debug_struct("Settings");
        settings.field("brokers", &brokers.unwrap_or_default()).field("given", &self.given.keys());
        settings.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(name: &str, value: &str) -> Vec<String> {
        let mut settings = Settings::new("127.0.0.1:1");
        settings.set(name.to_owned(), value.to_owned());
        settings.mistakes()
    }

    #[test]
    fn a_setting_that_would_break_a_guarantee_is_refused_under_each_of_its_names() {
        for (name, value) in [
            ("acks", "1"),
            ("request.required.acks", "0"),
            ("topic.request.required.acks", "1"),
            ("delivery.timeout.ms", "5000"),
            ("enable.idempotence", "false"),
            ("topic.auto.offset.reset", "latest"),
            ("auto.commit.enable", "true"),
            ("metadata.broker.list", "127.0.0.1:2"),
            ("group.id", "mine"),
        ] {
            assert_eq!(mistakes(name, value).len(), 1, "{name}");
        }
    }

    #[test]
    fn harmless_settings_and_our_own_values_pass() {
        for (name, value) in [
            ("acks", "-1"),
            ("enable.idempotence", "TRUE"),
            ("compression.type", "zstd"),
            ("security.protocol", "SASL_SSL"),
            ("topic.metadata.refresh.interval.ms", "1000"),
        ] {
            assert_eq!(mistakes(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_secret_reaches_neither_an_error_nor_debug_output() {
        let mut settings = Settings::new("alice:hunter2@127.0.0.1:1");
        settings.set("sasl.pasword".to_owned(), "hunter2".to_owned());
        let shown = format!("{settings:?} {:?}", settings.mistakes());
        assert_eq!(settings.mistakes().len(), 2);
        assert!(shown.contains("sasl.pasword") && !shown.contains("hunter2"), "{shown}");
    }
}
