//! The events and consumers of a binary.

use crate::runtime::definition::Definition;
use crate::vocabulary::config::Config;
use crate::vocabulary::event::Probe;
use crate::vocabulary::message::Selection;
use crate::wiring::registry;

/// The events and consumers of this binary, to check against a lock file or to describe.
#[derive(Debug)]
pub struct Catalogue {
    /// In order of name.
    pub(super) events: Vec<&'static Probe>,
    /// In order of ID.
    pub(super) consumers: Vec<Consumer>,
}

#[derive(Debug)]
pub(super) struct Consumer {
    pub id: String,
    pub config: Config,
    /// The types that it is handed. A consumer of raw events has none.
    probes: Vec<&'static Probe>,
    takes: Selection,
}

impl Catalogue {
    /// Every `#[event]` and `#[consumer]` that is linked into this binary.
    pub fn linked() -> Self {
        let consumers = registry::consumers().into_iter().map(|linked| {
            let definition = (linked.registration)().definition;
            let takes = definition.takes();
            let Definition { id, config, probes, .. } = definition;
            Consumer { id, config, probes, takes }
        });
        Self { events: registry::events(), consumers: consumers.collect() }
    }

    /// Keeps the events whose names `keep` accepts, and the consumers of those.
    #[must_use]
    pub fn retain(mut self, keep: impl Fn(&str) -> bool) -> Self {
        let (kept, dropped): (Vec<_>, _) = self.events.into_iter().partition(|it| keep(it.name));
        self.consumers.retain(|consumer| {
            let takes_any =
                |probes: &[&Probe]| probes.iter().any(|it| consumer.takes.takes(it.name));
            takes_any(&kept) || !takes_any(&dropped)
        });
        Self { events: kept, ..self }
    }

    pub(super) fn event(&self, name: &str) -> Option<&'static Probe> {
        self.events.iter().find(|probe| probe.name == name).copied()
    }

    pub(super) fn taken_by(&self, consumer: &Consumer) -> impl Iterator<Item = &'static Probe> {
        self.events.iter().copied().filter(|probe| consumer.takes.takes(probe.name))
    }

    /// The consumer's pattern, if it has one that none of the events matches.
    pub(super) fn unmatched_pattern<'a>(&self, consumer: &'a Consumer) -> Option<&'a str> {
        consumer.config.pattern.as_deref().filter(|_| self.taken_by(consumer).next().is_none())
    }
}

impl Consumer {
    /// Whether an event that it takes reaches it without an upcast.
    pub fn takes_as_it_is(&self, event: &Probe) -> bool {
        self.probes.is_empty() || self.probes.iter().any(|probe| probe.name == event.name)
    }
}
