//! Which events a consumer handles, which it skips, and which wait for another release of it.

use crate::consumer::definition::Definition;
use crate::event::envelope::unversioned;
use crate::event::message::Selection;
use crate::event::record::Record;

/// What one release of a consumer says about events' names.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Subscription {
    pub takes: Selection,
    pub ignores: Selection,
}

impl Subscription {
    pub fn declared_by(definition: &Definition) -> Self {
        Self { takes: definition.takes(), ignores: definition.config.ignores.clone() }
    }

    /// Whether the handler gets the event. Where both lists fit its name, the narrower entry wins.
    pub fn handles(&self, name: &str) -> bool {
        if !self.ignores.takes(name) {
            return self.takes.takes(name);
        }
        let is_narrower =
            |taken: &str| self.ignores.fitting(name).all(|it| Selection::fits(it, taken));
        self.takes.fitting(name).any(is_narrower)
    }

    /// Any release can park a placeholder.
    pub fn can_read(&self, record: &Record) -> bool {
        self.handles(record.envelope.name()) || record.placeholder_error().is_some()
    }

    /// Whether it handles the event or skips it on purpose.
    pub fn knows(&self, name: &str) -> bool {
        self.takes.takes(name) || self.ignores.takes(name)
    }
}

/// The events that a node must not pass: those that it handles, and those that it has to leave for
/// another release.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Interest {
    own: Subscription,
    /// What the other releases take.
    others: Selection,
    /// All that any release takes, without the versions.
    stems: Selection,
}

impl Interest {
    pub fn new(own: Subscription, others: Selection) -> Self {
        let stems = own.takes.entries().chain(others.entries()).filter_map(unversioned).collect();
        Self { own, others, stems }
    }

    /// One that wants no other version of what is taken.
    pub fn exact(own: Subscription, others: Selection) -> Self {
        Self { own, others, stems: Selection::default() }
    }

    pub fn wants(&self, name: &str) -> bool {
        let is_another_version =
            || unversioned(name).is_some_and(|unversioned| self.stems.takes(unversioned));
        self.own.handles(name)
            || (self.others.takes(name) || is_another_version()) && !self.own.ignores.takes(name)
    }
}

#[cfg(test)]
impl Subscription {
    pub fn of(takes: &[&str], ignores: &[&str]) -> Self {
        Self { takes: takes.iter().copied().collect(), ignores: ignores.iter().copied().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrower_of_a_take_and_an_ignore_wins() {
        let typed = Subscription::of(&["a.paid.v1"], &["a.*"]);
        assert_eq!(["a.paid.v1", "a.paid.v2"].map(|it| typed.handles(it)), [true, false]);
        let raw = Subscription::of(&["a.*"], &["a.paid.v2", "*"]);
        assert_eq!(["a.paid.v1", "a.paid.v2"].map(|it| raw.handles(it)), [true, false]);
    }

    #[test]
    fn other_versions_and_other_releases_types_are_wanted_unless_ignored() {
        let own = Subscription::of(&["a.paid.v2", "c.*.v1"], &["a.paid.v3", "b.old.*"]);
        let interest = Interest::new(own, ["b.new.v1", "b.old.v1"].into_iter().collect());
        for name in ["a.paid.v1", "a.paid.v2", "a.paid.v10", "b.new.v1", "b.new.v2", "c.x.v2"] {
            assert!(interest.wants(name), "{name}");
        }
        for name in ["a.paid.v3", "a.paid.vat", "a.paid.v", "a.paid", "a.sent.v2", "b.old.v1"] {
            assert!(!interest.wants(name), "{name}");
        }
    }
}
