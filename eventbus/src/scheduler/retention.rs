//! How long the log keeps each handled event.
//!
//! The log has no gaps, so it is pruned only after the longest retention. An event with a shorter
//! one is erased in its place before that, by a sweep for each such length.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::membership::ConsumerState;
use super::seeking::Seek;
use crate::error::{Error, Result};
use crate::event::message::Selection;
use crate::event::record::{ERASED, Position};
use crate::time;

/// That of a store in which no node has set one.
pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// By pattern.
pub(crate) type ByName = BTreeMap<String, Duration>;

/// As JSON, it is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Retention {
    default: Option<Duration>,
    pub by_name: ByName,
    /// How far each sweep has come under these settings.
    swept: Vec<(Duration, Position)>,
    /// By name, a position and a time that no event which a sweep has erased is later than.
    gone: BTreeMap<String, (Position, i64)>,
}

impl Retention {
    /// Takes in what the live nodes have set. The longest wins, even under a wider pattern. What none
    /// sets stays, since its service may only be down, but it shortens no live node's retention.
    pub fn settle(&mut self, default: Option<Duration>, nodes: impl IntoIterator<Item = ByName>) {
        let (nodes, before) = (Vec::from_iter(nodes), (self.default, self.by_name.clone()));
        self.default = default.or(self.default);
        self.by_name.extend(nodes.iter().flatten().map(|(pattern, time)| (pattern.clone(), *time)));
        for (pattern, time) in &mut self.by_name {
            let wanted = nodes
                .iter()
                .filter_map(|node| node.get(pattern).copied().or_else(|| narrowest(node, pattern)));
            *time = wanted.fold(*time, Duration::max);
        }
        if (self.default, &self.by_name) != (before.0, &before.1) {
            self.swept.clear();
        }
    }

    /// That of the names which no pattern fits.
    pub fn general(&self) -> Duration {
        self.default.unwrap_or(DEFAULT_RETENTION)
    }

    pub fn longest(&self) -> Duration {
        self.by_name.values().copied().fold(self.general(), Duration::max)
    }

    pub fn expires_after(&self, name: &str, retention: Duration) -> bool {
        name != ERASED && narrowest(&self.by_name, name).unwrap_or(self.general()) == retention
    }

    /// Each retention that is shorter than the longest, and the position that its sweep has passed.
    pub fn sweeps(&self) -> Vec<(Duration, Position)> {
        let all: BTreeSet<_> = self.by_name.values().copied().chain([self.general()]).collect();
        let passed = |time| self.swept.iter().find(|it| it.0 == time).map_or(0, |it| it.1);
        all.range(..self.longest()).map(|&time| (time, passed(time))).collect()
    }

    pub fn note_swept<'a>(
        &mut self,
        retention: Duration,
        through: Position,
        erased: impl Iterator<Item = &'a str>,
        now: SystemTime,
    ) {
        self.swept.retain(|it| it.0 != retention);
        self.swept.push((retention, through));
        let youngest = now.checked_sub(retention).map_or(0, time::to_micros);
        for name in erased {
            let gone = self.gone.entry(name.to_owned()).or_default();
            *gone = (through.max(gone.0), youngest.max(gone.1));
        }
    }

    /// Refuses a replay that would lack events. One from the earliest takes what there is.
    pub fn check_seek(&self, consumer: &ConsumerState, to: Seek) -> Result<()> {
        let wants = consumer.wanted();
        let is_missed = |(position, micros): (Position, i64)| match to {
            Seek::Position(first) => first <= position.unsigned_abs(),
            Seek::Time(since) => time::to_micros(since) <= micros,
            Seek::Earliest | Seek::Latest => false,
        };
        let Some((name, (position, _))) =
            self.gone.iter().find(|(name, gone)| wants(name) && is_missed(**gone))
        else {
            return Ok(());
        };
        Err(Error::Refused(format!(
            "retention has removed the `{name}` events up to position {position}; nothing was \
             changed, so seek to a later place, or to the earliest"
        )))
    }
}

/// The pattern that spells out the most of the name decides.
fn narrowest(by_name: &ByName, name: &str) -> Option<Duration> {
    let fitting = by_name.iter().filter(|(pattern, _)| Selection::fits(pattern, name));
    fitting
        .map(|(pattern, time)| (pattern.replace(['*', '?'], "").len(), *time))
        .max()
        .map(|it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_pattern_of_another_release_shortens_what_a_live_node_sets() {
        let node = |all: &[(&str, u64)]| {
            ByName::from_iter(all.iter().map(|it| (it.0.to_owned(), Duration::from_secs(it.1))))
        };
        let (old, new) = (node(&[("order.paid.*", 1), ("audit.*", 99)]), node(&[("*", 7)]));
        for live in [vec![new.clone()], vec![old.clone(), new]] {
            let mut rules = Retention::default();
            rules.settle(None, [old.clone()]);
            rules.settle(None, live);
            assert_eq!(rules.by_name, node(&[("*", 7), ("order.paid.*", 7), ("audit.*", 99)]));
            rules.settle(None, [node(&[("*", 7), ("order.paid.*", 2)])]);
            assert!(rules.expires_after("order.paid.v1", Duration::from_secs(2)));
        }
    }
}
