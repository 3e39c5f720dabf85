//! The events and consumers of a binary.

use crate::broker::registry;
use crate::consumer::config::Config;
use crate::consumer::definition::Definition;
use crate::consumer::saga::SagaOutline;
use crate::event::Probe;
use crate::event::message::Selection;

/// The events and consumers of this binary, to check against a lock file or to describe.
#[derive(Debug)]
pub struct Catalogue {
    /// In order of name.
    pub(super) events: Vec<&'static Probe>,
    /// In order of ID.
    pub(super) consumers: Vec<Consumer>,
    /// Each one's ID and timetable, and the name of its event.
    pub(super) schedules: Vec<(&'static str, String, &'static str)>,
}

#[derive(Debug)]
pub(super) struct Consumer {
    pub id: String,
    pub config: Config,
    /// The types that it is handed. A consumer of raw events has none.
    probes: Vec<&'static Probe>,
    takes: Selection,
    pub saga: Option<SagaShape>,
}

#[derive(Debug)]
pub(super) struct SagaShape {
    pub state: &'static Probe,
    pub starts: Vec<&'static str>,
    pub timers: Vec<&'static str>,
}

impl Catalogue {
    /// Every `#[event]`, `#[consumer]`, `#[saga]` and `#[schedule]` that is linked into this binary.
    pub fn linked() -> Self {
        let consumers = registry::consumers().into_iter().map(|linked| {
            let definition = (linked.registration)().definition;
            let takes = definition.takes();
            let Definition { id, config, probes, saga, .. } = definition;
            let saga = saga.map(|SagaOutline { state, starts, timers, .. }| SagaShape {
                state,
                starts,
                timers,
            });
            Consumer { id, config, probes, takes, saga }
        });
        let schedules =
            registry::schedules().into_iter().map(|it| (it.id, it.when.to_string(), (it.event)()));
        Self {
            events: registry::events(),
            consumers: consumers.collect(),
            schedules: schedules.collect(),
        }
    }

    /// Keeps the events whose names `keep` accepts, and the consumers and schedules of those.
    #[must_use]
    pub fn retain(mut self, keep: impl Fn(&str) -> bool) -> Self {
        let (kept, dropped): (Vec<_>, _) = self.events.into_iter().partition(|it| keep(it.name));
        self.consumers.retain(|consumer| {
            let takes_any =
                |probes: &[&Probe]| probes.iter().any(|it| consumer.takes.takes(it.name));
            takes_any(&kept) || !takes_any(&dropped)
        });
        self.schedules.retain(|(.., event)| keep(event));
        Self { events: kept, ..self }
    }

    pub(super) fn event(&self, name: &str) -> Option<&'static Probe> {
        self.stored_types().find(|probe| probe.name == name)
    }

    /// The events, and then the sagas' states.
    pub(super) fn stored_types(&self) -> impl Iterator<Item = &'static Probe> {
        let states = self.consumers.iter().filter_map(|it| Some(it.saga.as_ref()?.state));
        self.events.iter().copied().chain(states)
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
