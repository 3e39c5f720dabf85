//! What the macros leave at link time. This is the only reader of `inventory`.

use super::Broker;
use super::publish::Publish;
use super::registration::Registration;
use crate::event::Probe;
use crate::event::envelope::EventId;
use crate::schedule::Tick;
use crate::schedule::timetable::When;

/// One `#[event]`.
pub struct LinkedEvent(pub fn() -> &'static Probe);

/// One `#[consumer]`.
pub struct LinkedConsumer {
    /// Its durable ID.
    pub id: &'static str,
    /// The path of its function.
    pub function: &'static str,
    /// Builds it.
    pub registration: fn() -> Registration,
}

/// One `#[schedule]`.
pub struct LinkedSchedule {
    /// Its durable ID.
    pub id: &'static str,
    /// When it is due.
    pub when: When,
    /// How many missed times it publishes.
    pub catch_up: usize,
    /// The name of the event that its function returns.
    pub event: fn() -> &'static str,
    /// Calls its function.
    pub publish: fn(&Broker, Tick) -> Publish<'_, EventId>,
}

inventory::collect!(LinkedSchedule);
inventory::collect!(LinkedEvent);
inventory::collect!(LinkedConsumer);

/// Sorted by name, since the linker's order is arbitrary.
pub(crate) fn events() -> Vec<&'static Probe> {
    let mut events: Vec<_> = inventory::iter::<LinkedEvent>().map(|event| (event.0)()).collect();
    events.sort_by_key(|probe| (probe.name, probe.type_name));
    events
}

/// Sorted by ID.
pub(crate) fn consumers() -> Vec<&'static LinkedConsumer> {
    let mut consumers: Vec<_> = inventory::iter::<LinkedConsumer>().collect();
    consumers.sort_by_key(|consumer| (consumer.id, consumer.function));
    consumers
}

/// Sorted by ID.
pub(crate) fn schedules() -> Vec<&'static LinkedSchedule> {
    let mut schedules: Vec<_> = inventory::iter::<LinkedSchedule>().collect();
    schedules.sort_by_key(|schedule| schedule.id);
    schedules
}

/// Names that several types have.
pub(crate) fn name_clashes() -> Vec<String> {
    let events = events();
    let clashes = events.chunk_by(|a, b| a.name == b.name).filter(|types| types.len() > 1);
    let describe = |types: &[&Probe]| {
        let listed: Vec<_> = types.iter().map(|probe| format!("`{}`", probe.type_name)).collect();
        format!(
            "{} have the same event name `{}`; give each its own",
            listed.join(" and "),
            types[0].name
        )
    };
    clashes.map(describe).collect()
}

/// The consumers with these IDs, or all, and what is wrong with that choice.
pub(crate) fn choose(only: Option<&[String]>) -> (Vec<Registration>, Vec<String>) {
    let linked = consumers();
    let ids =
        Vec::from_iter(linked.iter().map(|it| it.id).chain(schedules().iter().map(|it| it.id)));
    let unknown = only.unwrap_or_default().iter().filter(|id| !ids.contains(&id.as_str()));
    let mut problems: Vec<_> = unknown
        .map(|id| {
            format!(
                "`only` names {id:?}, which no linked consumer has; the linked ones are {ids:?}"
            )
        })
        .collect();
    let mut chosen = Vec::new();
    for same in linked.chunk_by(|a, b| a.id == b.id) {
        let id = same[0].id;
        if only.is_some_and(|only| !only.iter().any(|it| it == id)) {
            continue;
        }
        if same.len() > 1 {
            let functions: Vec<_> = same.iter().map(|it| format!("`{}`", it.function)).collect();
            let functions = functions.join(" and ");
            problems.push(format!(
                "{functions} have the same consumer ID {id:?}; give one `id = \"…\"`"
            ));
        }
        chosen.push((same[0].registration)());
    }
    (chosen, problems)
}
