//! The contract gate: compares a catalogue with its lock file, and updates the file.

use std::path::Path;

use super::Catalogue;
use super::change::{ACCEPT, Cause, Change, GateError, Verdict};
use super::contract::Contract;
use super::judging;
use super::lock::{self, Contracts};
use crate::broker::registry;
use crate::event::Probe;

/// In [`ACCEPT`], it stands for no event in particular. An event's name cannot be this.
const COMPATIBLE: &str = "compatible";

impl Catalogue {
    /// Fails unless the events are as the lock file says.
    ///
    /// If the environment variable `EVENTBUS_ACCEPT` is set, it calls [`accept`](Self::accept)
    /// instead, and returns the changes that it recorded. The value is `compatible`, or the names
    /// of events separated by commas.
    pub fn check(&self, lock: impl AsRef<Path>) -> Result<Vec<Change>, GateError> {
        let accepted = std::env::var_os(ACCEPT).unwrap_or_default();
        let accepted = accepted.to_string_lossy();
        if accepted.trim().is_empty() {
            return self.verify(lock).map(|()| Vec::new());
        }
        let names = accepted.split(',').map(str::trim);
        self.accept(lock, names.filter(|name| !["", COMPATIBLE].contains(name)))
    }

    /// Fails unless the events are as the lock file says, whatever the environment holds.
    pub fn verify(&self, lock: impl AsRef<Path>) -> Result<(), GateError> {
        let lock = lock.as_ref();
        let unusable = |why| GateError::new(lock, Cause::Unusable(why));
        let missing =
            || format!("there is no such file; run again with {ACCEPT}={COMPATIBLE} to create it");
        let locked = lock::read(lock).and_then(|it| it.ok_or_else(missing)).map_err(unusable)?;
        let (changes, _) = self.compare(&locked).map_err(unusable)?;
        if changes.is_empty() { Ok(()) } else { Err(GateError::new(lock, Cause::Changes(changes))) }
    }

    /// Records new events and compatible changes in the lock file, which it creates if need be,
    /// and any change at all to the events named in `even_if_unsafe`. If another change is left,
    /// it fails and writes nothing.
    pub fn accept<'a>(
        &self,
        lock: impl AsRef<Path>,
        even_if_unsafe: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Change>, GateError> {
        let (lock, named) = (lock.as_ref(), Vec::from_iter(even_if_unsafe));
        let unusable = |why| GateError::new(lock, Cause::Unusable(why));
        let locked = lock::read(lock).map_err(unusable)?.unwrap_or_default();
        let (changes, present) = self.compare(&locked).map_err(unusable)?;

        // The name of an event that is gone from the file too is left over from an earlier run,
        // or is meant for another lock file.
        if let Some(stray) =
            named.iter().find(|name| next_version(name).is_none() && !is_state(name))
        {
            return Err(unusable(format!(
                "{stray:?} is not an event's name; set {ACCEPT} to `{COMPATIBLE}`, or to names such \
                 as `order.paid.v1`"
            )));
        }
        let is_accepted = |change: &Change| {
            let has_no_schema =
                self.event(&change.event).is_some() && !present.contains_key(&change.event);
            change.verdict == Verdict::Compatible
                || named.contains(&&*change.event) && !has_no_schema
        };
        let (accepted, refused): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_accepted);
        if !refused.is_empty() {
            return Err(GateError::new(lock, Cause::Changes(refused)));
        }
        // An unchanged file keeps its line endings.
        if !accepted.is_empty() {
            lock::write(lock, present).map_err(unusable)?;
        }
        Ok(accepted)
    }

    /// The changes, in order of event, and the contracts to lock.
    fn compare(&self, locked: &Contracts) -> Result<(Vec<Change>, Contracts), String> {
        if let Some(clash) = registry::name_clashes().into_iter().next() {
            return Err(clash);
        }
        if self.events.is_empty() && locked.is_empty() {
            return Err(
                "no event is linked; a crate that no code names is left out of the binary, \
                        so add `use the_crate as _;`"
                    .into(),
            );
        }
        let (mut changes, mut present) = (Vec::new(), Contracts::new());
        for probe in self.stored_types() {
            let old = locked.get(probe.name);
            let Some(new) = Contract::of(probe, old) else {
                changes.push(without_schema(probe));
                continue;
            };
            let findings = old.map(|old| self.findings(old, &new));
            let new = judging::abridge(new);
            let mut findings = findings.unwrap_or_else(|| {
                vec![compatible(if is_state(probe.name) {
                    "the saga is new"
                } else {
                    "the event is new"
                })]
            });
            if findings.is_empty() && old.is_some_and(|old| !lock::same(old, &new)) {
                findings.push(compatible(
                    "a name or a setting changed, and each version reads the other's payloads",
                ));
            }
            changes.extend(findings.into_iter().map(|(field, verdict, description)| {
                let (event, way_out) = (probe.name.to_owned(), self.way_out(probe, verdict));
                Change { event, field, verdict, description, way_out }
            }));
            present.insert(probe.name.to_owned(), new);
        }
        changes
            .extend(locked.keys().filter(|name| self.event(name).is_none()).map(|it| removed(it)));
        changes.sort_by(|one, other| one.event.cmp(&other.event));
        Ok((changes, present))
    }

    fn findings(&self, old: &Contract, new: &Contract) -> Vec<Finding> {
        let mut findings = Vec::new();
        if old.key != new.key {
            let [old_key, new_key] = [&old.key, &new.key]
                .map(|key| key.as_ref().map_or("none".into(), |field| format!("`{field}`")));
            let description = format!(
                "the key changed from {old_key} to {new_key}, so new events can overtake stored ones"
            );
            findings.push((new.key.clone().or(old.key.clone()), Verdict::Breaking, description));
        }
        // An older version that is gone altogether is reported under its own name.
        let dropped = old.upcasts.iter().filter(|it| !new.upcasts.contains(it));
        for older in dropped.filter(|older| self.event(older).is_some()) {
            let description =
                format!("it no longer upcasts `{older}`, which its consumers would skip");
            findings.push((None, Verdict::Breaking, description));
        }
        if new.upcasts.iter().any(|it| !old.upcasts.contains(it)) {
            findings.push(compatible("it upcasts another version"));
        }
        findings.extend(judging::compare(old, new).into_iter().map(|(path, (verdict, change))| {
            (path.as_str().map(str::to_owned), verdict, format!("{path} {change}"))
        }));
        findings
    }

    fn way_out(&self, probe: &Probe, verdict: Verdict) -> String {
        let name = probe.name;
        if is_state(name) && verdict != Verdict::Compatible {
            return format!(
                "keep the state readable by both releases, as with `#[serde(default)]`; or, if no \
                 stored instance is affected, record it with {ACCEPT}={name}"
            );
        }
        let mut versions = std::iter::successors(next_version(name), |name| next_version(name));
        let next = versions.find(|name| self.event(name).is_none()).unwrap_or_default();
        let own_type = probe.type_name.rsplit("::").next().unwrap_or_default();
        let new_version = format!(
            "leave this version as it was, and publish a new type with \
             `#[event(name = \"{next}\", upcasts = {own_type})]`"
        );
        match verdict {
            Verdict::Compatible => format!("record it with {ACCEPT}={COMPATIBLE}"),
            Verdict::UnsafeForOldConsumers => format!(
                "update every consumer before such an event is published, and record it with \
                 {ACCEPT}={name}; or {new_version}"
            ),
            Verdict::CannotJudge => format!(
                "make sure yourself that each version reads the other's payloads, and record it \
                 with {ACCEPT}={name}; or {new_version}"
            ),
            Verdict::Breaking => format!(
                "{new_version}; or, if no such event is stored or read anywhere, record it with \
                 {ACCEPT}={name}"
            ),
        }
    }
}

/// A field, a verdict and a description.
type Finding = (Option<String>, Verdict, String);

fn compatible(description: &str) -> Finding {
    (None, Verdict::Compatible, description.into())
}

fn without_schema(probe: &Probe) -> Change {
    Change {
        event: probe.name.into(),
        field: None,
        verdict: Verdict::CannotJudge,
        description: format!("`{}` has no schema", probe.type_name),
        way_out: match is_state(probe.name) {
            true => "add `#[derive(schemars::JsonSchema)]`, of schemars 1".into(),
            false => {
                "add `#[derive(schemars::JsonSchema)]`, of schemars 1, or leave the event out with \
                      `Catalogue::retain`"
                    .into()
            }
        },
    }
}

/// `#[saga]` gives a state this prefix and its ID for a name, which no event can have.
fn is_state(name: &str) -> bool {
    name.starts_with("saga:")
}

fn removed(name: &str) -> Change {
    let (what, kept) = match is_state(name) {
        true => ("saga", "it for as long as it has open instances"),
        false => ("event", "its type for as long as such an event may be stored or replayed"),
    };
    Change {
        event: name.into(),
        field: None,
        verdict: Verdict::Breaking,
        description: format!("the {what} was removed or renamed, or its crate is not linked"),
        way_out: format!("keep {kept}; after that, record its removal with {ACCEPT}={name}"),
    }
}

fn next_version(name: &str) -> Option<String> {
    let (family, version) = name.rsplit_once(".v")?;
    Some(format!("{family}.v{}", version.parse::<u64>().ok()?.checked_add(1)?))
}
