//! Which topic and partition an event goes to, and which topics a consumer has to read.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::event::message::Selection;

const WILDCARDS: [char; 2] = ['*', '?'];

#[derive(Clone, Debug)]
pub(crate) struct Topics {
    pub prefix: String,
    /// A pattern of event names, and their topic. The first that matches wins.
    pub overrides: Vec<(String, String)>,
    pub create: bool,
    pub partitions: u32,
    /// `None` leaves it to the cluster.
    pub replicas: Option<u16>,
}

/// The topics that can hold the events of a selection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct TopicSelection {
    pub named: BTreeSet<String>,
    /// Every topic that starts with one of these, whenever it appears.
    pub prefixes: BTreeSet<String>,
}

impl TopicSelection {
    pub fn only(topic: &str) -> Self {
        Self { named: [topic.to_owned()].into(), ..Self::default() }
    }

    pub fn includes(&self, topic: &str) -> bool {
        // Kafka's own topics, and by custom those of its tools, start with an underscore.
        let is_internal = topic.starts_with('_');
        self.named.contains(topic)
            || !is_internal && self.prefixes.iter().any(|prefix| topic.starts_with(prefix))
    }
}

impl FromIterator<Self> for TopicSelection {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.named.extend(part.named);
            all.prefixes.extend(part.prefixes);
            all
        })
    }
}

impl Default for Topics {
    fn default() -> Self {
        Self {
            prefix: String::new(),
            overrides: Vec::new(),
            create: true,
            partitions: 1,
            replicas: None,
        }
    }
}

impl Topics {
    pub(super) fn of(&self, name: &str) -> String {
        let chosen = self.overrides.iter().find(|(names, _)| WildMatch::new(names).matches(name));
        let topic =
            chosen.map_or_else(|| name.split('.').next().unwrap_or(name), |(_, topic)| topic);
        self.prefixed(topic)
    }

    pub(super) fn prefixed(&self, topic: &str) -> String {
        format!("{}{topic}", self.prefix)
    }

    pub(super) fn reach(&self, selection: &Selection) -> TopicSelection {
        let mut reach = TopicSelection::default();
        for entry in selection.entries() {
            if entry.contains(WILDCARDS) {
                self.reach_of_pattern(entry, &mut reach);
            } else {
                reach.named.insert(self.of(entry));
            }
        }
        reach
    }

    /// It may name a topic too many, which costs only the reading of it.
    fn reach_of_pattern(&self, pattern: &str, reach: &mut TopicSelection) {
        let start = literal_start(pattern);
        for (names, topic) in &self.overrides {
            let other = literal_start(names);
            if start.starts_with(other) || other.starts_with(start) {
                reach.named.insert(self.prefixed(topic));
            }
            if names == pattern || !names.contains('?') && WildMatch::new(names).matches(pattern) {
                return;
            }
        }
        match start.split_once('.') {
            Some((segment, _)) => reach.named.insert(self.prefixed(segment)),
            None => reach.prefixes.insert(self.prefixed(start)),
        };
    }

    pub(super) fn mistakes(&self) -> Vec<String> {
        let topics = self.overrides.iter().map(|(_, topic)| self.prefixed(topic));
        let topics = topics.chain((!self.prefix.is_empty()).then(|| self.prefixed("topic")));
        let counts = [
            (!(1..=100_000).contains(&self.partitions), "`partitions` must be from 1 to 100,000"),
            (self.replicas == Some(0), "`replicas` must be at least 1"),
        ];
        let counts = counts.into_iter().filter(|(wrong, _)| *wrong).map(|(_, it)| it.to_owned());
        topics.filter_map(|topic| check_name(&topic).err()).chain(counts).collect()
    }
}

fn literal_start(pattern: &str) -> &str {
    pattern.split(WILDCARDS).next().unwrap_or_default()
}

pub(super) fn check_name(topic: &str) -> Result<(), String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&topic.len()) && topic.bytes().all(legal) && ![".", ".."].contains(&topic)
    {
        return Ok(());
    }
    Err(format!(
        "{topic:?} cannot name a Kafka topic, which takes 1 to 249 ASCII letters, digits, `.`, `_` \
         and `-`; choose another with `Kafka::topic` or `Kafka::topic_prefix`"
    ))
}

/// The partition that Java's client picks for a key.
pub(super) fn partition_of(key: &str, partitions: u32) -> u32 {
    (murmur2::murmur2(key.as_bytes(), murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn topics(overrides: &[(&str, &str)]) -> Topics {
        let overrides = overrides.iter().map(|&(names, topic)| (names.into(), topic.into()));
        Topics { prefix: "t.".into(), overrides: overrides.collect(), ..Topics::default() }
    }

    #[test]
    fn a_consumer_reads_the_topic_of_every_event_that_it_takes() {
        let names = ["a.x.v1", "a.y.v1", "ab.x.v1", "b.x.v2", "b.y.v1"];
        let patterns = ["*", "a*", "a.*", "a.x.*", "*.x.v1", "?.y.v1", "b.x.v?", "b.y.v1"];
        for (first, second) in patterns.iter().flat_map(|a| patterns.map(|b| (*a, b))) {
            let topics = topics(&[(first, "first"), (second, "second")]);
            for selection in patterns.map(|pattern| Selection::from_iter([pattern])) {
                let reach = topics.reach(&selection);
                for name in names.iter().filter(|name| selection.takes(name)) {
                    assert!(reach.includes(&topics.of(name)), "{name} {selection:?} {topics:?}");
                }
            }
        }
    }

    #[test]
    fn a_pattern_within_one_topic_reads_that_topic_alone() {
        let only = TopicSelection::only;
        let reach = |overrides, pattern| topics(overrides).reach(&Selection::from_iter([pattern]));
        assert_eq!(reach(&[("b.*", "other")], "a.*"), only("t.a"));
        assert_eq!(reach(&[("a.*", "mine")], "a.x.*"), only("t.mine"));
        assert_eq!(reach(&[("*", "all")], "*.v1"), only("t.all"));
    }

    #[test]
    fn keys_go_to_the_partitions_that_the_java_client_chooses() {
        assert_eq!(partition_of("354afe16-939a-4ea8-8e17-8bb0840b6886", 10), 4);
        assert_eq!(partition_of("f562ac3b-2224-4e25-a0ab-56094e10c239", 10), 5);
        // Java's hashes of keys that end within a word, from librdkafka's tests.
        let hashes = ["", "4", "34", "234", "kafka"].map(|key| partition_of(key, 1 << 31));
        assert_eq!(hashes, [0x106e_08d9, 0x5a4b_5ca1, 0x0739_30da, 0x67c0_09ca, 0x5067_cf64]);
    }
}
