//! The mistakes that can be found in consumers before anything runs.

use super::registration::Registration;
use crate::consumer::config::{Isolation, Ordering};
use crate::consumer::definition::{Definition, RESERVED};
use crate::consumer::flow::interval_of;
use crate::consumer::parameters::{Need, Transaction};
use crate::runtime::settings::{Role, Settings};

const LONGEST_ID: usize = 255;

/// What new consumers would run among.
pub(crate) struct Environment<'a> {
    /// `None` if the choice of engine was itself a mistake.
    pub engine: Option<&'static str>,
    pub role: Role,
    /// `None` for the deploy check, which calls no handler.
    pub provided: Option<&'a Settings>,
    /// The ID of each running consumer, with the one that it is renamed from.
    pub running: Vec<(String, Option<String>)>,
}

pub(crate) fn problems(registrations: &[Registration], mut around: Environment<'_>) -> Vec<String> {
    let mut problems = rate_group_mistakes(registrations);
    for registration in registrations {
        let definition = &registration.definition;
        let (id, former) = (&definition.id, &definition.config.renamed_from);
        let mistakes = (definition.config.mistakes().map(str::to_owned))
            .chain(registration.mistakes())
            .chain(identity_mistakes(id, former.as_ref(), &around.running))
            .chain(selection_mistakes(definition))
            .chain(isolation_mistake(definition))
            .chain(saga_mistake(definition))
            .chain(unmet_needs(definition, &around));
        problems.extend(mistakes.map(|mistake| format!("consumer {id:?}: {mistake}")));
        around.running.push((id.clone(), former.clone()));
    }
    problems
}

fn rate_group_mistakes(registrations: &[Registration]) -> Vec<String> {
    let members = registrations.iter().filter_map(|Registration { definition: it, .. }| {
        let limits = &it.config.limits;
        Some((limits.rate_group.as_ref()?, &it.id, interval_of(limits.rate.as_ref()?)))
    });
    let differing = members.clone().filter_map(|(group, id, rate)| {
        let (_, first, its_rate) = members.clone().find(|it| it.0 == group)?;
        (its_rate != rate).then(|| {
            format!("consumers {first:?} and {id:?} give the `rate_group` {group:?} different rates; use one")
        })
    });
    differing.collect()
}

/// The mistake of subscribing a broadcast consumer on a node that only publishes.
pub(crate) fn never_runs(
    Registration { definition, .. }: &Registration,
    role: Role,
) -> Option<String> {
    (definition.config.broadcast && !role.runs(definition)).then(|| {
        format!(
            "consumer {:?}: it is `broadcast`, and would never run on this `publish_only` node; use \
             `broadcast_only` in its place",
            definition.id
        )
    })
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

fn selection_mistakes(definition @ Definition { config, probes, .. }: &Definition) -> Vec<String> {
    let mut mistakes = Vec::new();
    for pattern in config.ignores.entries() {
        if pattern.is_empty()
            || pattern.contains(|it: char| it.is_control() || it.is_whitespace() || it == ',')
        {
            mistakes.push(format!(
                "`ignores` has {pattern:?}, which can match no event name; give a list for several"
            ));
        } else if definition.takes().entries().any(|taken| taken == pattern) {
            mistakes
                .push(format!("it both takes and `ignores` {pattern:?}; remove one of the two"));
        }
    }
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
    let versions =
        probes.iter().flat_map(|probe| probe.versions()).filter(|_| definition.saga.is_none());
    let keyless =
        versions.filter(|it| config.lane_ordering() == Ordering::Keyed && it.key_field.is_none());
    mistakes.extend(keyless.map(|probe| {
        format!(
            "it is `keyed`, but `{}` has no key; add `key = field` to its `#[event]`",
            probe.type_name
        )
    }));
    mistakes
}

fn isolation_mistake(definition: &Definition) -> Option<String> {
    (definition.config.isolation.is_some() && !definition.is_transactional()).then(|| {
        "`isolation` needs a handler that takes a connection; take one, or remove it".to_owned()
    })
}

/// `Builder::configure` can change what `#[saga]` has no argument for.
fn saga_mistake(Definition { config, saga, .. }: &Definition) -> Option<String> {
    let is_plain = config.ordering == Ordering::Keyed
        && config.holds()
        && !config.broadcast
        && config.renamed_from.is_none()
        && config.isolation == Some(Isolation::ReadCommitted);
    (saga.is_some() && !is_plain).then(|| {
        "a saga has its own ordering, `on_exhausted` and `isolation`, and takes no `broadcast` or \
         `renamed_from`; have `configure` change the `Config` that it is given"
            .to_owned()
    })
}

fn unmet_needs(definition: &Definition, around: &Environment<'_>) -> Vec<String> {
    let Some(provided) = around.provided.filter(|_| around.role.runs(definition)) else {
        return Vec::new();
    };
    let mut transactions = 0;
    let unmet = definition.requirements.iter().filter_map(|it| match it.0 {
        Need::Nothing => None,
        Need::State(is_there, name) => {
            (!is_there(&provided.states)).then(|| match name.starts_with("dyn ") {
                true => format!("it takes `State<{name}>`; pass an `Arc<{name}>` to `.state(…)`"),
                false => {
                    format!("it takes `State<{name}>`; pass a value of that type to `.state(…)`")
                }
            })
        }
        Need::Transaction(Transaction { engine: Some(engine), .. }) if around.engine.is_some_and(|chosen| chosen != engine) => {
            Some(format!(
                "it takes a {engine} connection, which the {} engine cannot commit with its \
                 acknowledgement; run on {engine}, or take a pool as `State`",
                around.engine?
            ))
        }
        Need::Transaction(Transaction { name, .. }) if around.engine == Some("memory") => Some(format!(
            "it takes `{name}`, which the memory engine cannot commit with its acknowledgement; run \
             on that connection's database, or take a pool as `State`"
        )),
        Need::Transaction(it) if it.engine.is_none() && provided.lender_of(it).is_none() => {
            Some(format!("it takes `{}`; pass a pool of those to `.connections(…)`", it.name))
        }
        Need::Transaction(_) => {
            transactions += 1;
            (transactions == 2).then(|| "it takes two connections; there is only one".to_owned())
        }
    });
    unmet.collect()
}
