//! The mistakes that can be found in consumers before anything runs.

use super::registration::Registration;
use crate::engine::partition::RESERVED;
use crate::runtime::definition::{Definition, Need};
use crate::runtime::node::States;
use crate::vocabulary::config::Ordering;

const LONGEST_ID: usize = 255;

/// What new consumers would run among.
pub(super) struct Surroundings<'a> {
    /// `None` if the choice of engine was itself a mistake.
    pub engine: Option<&'static str>,
    /// `None` on a node that only publishes, and so calls no handler.
    pub states: Option<&'a States>,
    /// The ID of each running consumer, with the one that it is renamed from.
    pub running: Vec<(String, Option<String>)>,
}

pub(super) fn problems(
    registrations: &[Registration],
    mut around: Surroundings<'_>,
) -> Vec<String> {
    let mut problems = Vec::new();
    for registration in registrations {
        let definition = &registration.definition;
        let (id, former) = (&definition.id, &definition.config.renamed_from);
        let mistakes = (definition.config.mistakes().map(str::to_owned))
            .chain(registration.mistakes.iter().cloned())
            .chain(identity_mistakes(id, former.as_ref(), &around.running))
            .chain(selection_mistakes(definition))
            .chain(unmet_needs(definition, &around));
        problems.extend(mistakes.map(|mistake| format!("consumer {id:?}: {mistake}")));
        around.running.push((id.clone(), former.clone()));
    }
    problems
}

fn identity_mistakes(
    id: &String,
    former: Option<&String>,
    others: &[(String, Option<String>)],
) -> Vec<String> {
    let mut mistakes = Vec::new();
    if !(1..=LONGEST_ID).contains(&id.len()) || id.contains(char::is_control) {
        mistakes.push(format!("an ID must have 1 to {LONGEST_ID} bytes and no control character"));
    }
    if [Some(id), former].into_iter().flatten().any(|it| it.starts_with(RESERVED)) {
        mistakes
            .push(format!("IDs that start with {RESERVED:?} are the library's; choose another"));
    }
    if former == Some(id) {
        mistakes.push("`renamed_from` is its own ID; remove it".to_owned());
    }
    for (other, others_former) in others {
        if other == id {
            mistakes.push("another consumer has this ID; give each its own".to_owned());
        } else if former == Some(other) || others_former.as_ref() == Some(id) {
            mistakes.push(format!(
                "it runs beside {other:?}, and one is `renamed_from` the other; remove the old one"
            ));
        } else if former.is_some() && former == others_former.as_ref() {
            mistakes.push(format!("{other:?} has the same `renamed_from`; only one can take over"));
        }
    }
    mistakes
}

fn selection_mistakes(Definition { config, probes, .. }: &Definition) -> Vec<String> {
    let mut mistakes = Vec::new();
    match (&config.pattern, probes.is_empty()) {
        (None, true) => {
            mistakes.push("a `RawEvent` needs a `pattern`; \"*\" takes every event".to_owned())
        }
        (Some(_), false) => mistakes.push("a `pattern` needs the event type `RawEvent`".to_owned()),
        (Some(pattern), true) if pattern.is_empty() || pattern.contains(char::is_control) => {
            mistakes.push(format!("the pattern {pattern:?} can match no event name"));
        }
        _ => {}
    }
    let versions = probes.iter().flat_map(|probe| probe.versions());
    let keyless =
        versions.filter(|it| config.ordering == Ordering::Keyed && it.key_field.is_none());
    mistakes.extend(keyless.map(|probe| {
        format!(
            "it is `keyed`, but `{}` has no key; add `key = field` to its `#[event]`",
            probe.type_name
        )
    }));
    mistakes
}

fn unmet_needs(definition: &Definition, around: &Surroundings<'_>) -> Vec<String> {
    let Some(states) = around.states else { return Vec::new() };
    let mut transactions = 0;
    let unmet = definition.needs.iter().filter_map(|need| match *need {
        Need::Nothing => None,
        Need::State(id, name) => (!states.contains_key(&id))
            .then(|| format!("it takes `State<{name}>`; pass a value of that type to `.state(…)`")),
        Need::Transaction(engine) if around.engine.is_some_and(|chosen| chosen != engine) => {
            Some(format!(
                "it takes a {engine} connection, which the {} engine cannot commit with its \
                 acknowledgement; run on {engine}, or take a pool as `State`",
                around.engine?
            ))
        }
        Need::Transaction(_) => {
            transactions += 1;
            (transactions == 2).then(|| "it takes two connections; there is only one".to_owned())
        }
    });
    unmet.collect()
}
