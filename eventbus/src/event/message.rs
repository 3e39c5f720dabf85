//! What a consumer takes: one event type, an enum of several, or raw JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::envelope::Envelope;
use super::message_type::{CHECKED, MessageType};
use super::record::{ERASED, Record, SAGA};
use crate::error::DecodeError;
use crate::event::{Event, Probe};

/// A type that a consumer can take: an [`#[event]`](macro@crate::event), an
/// [`#[events]`](macro@crate::events) enum, or [`RawEvent`]. Never implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    label = "not an event",
    note = "put `#[event(name = \"thing.happened.v1\")]` on its definition"
)]
pub trait Message: Send + Sync + Sized + 'static {
    #[doc(hidden)]
    const ALWAYS_HAS_KEY: bool;

    #[doc(hidden)]
    const IS_RAW: bool = false;

    #[doc(hidden)]
    const __TYPE: MessageType = MessageType::of::<Self>();

    /// The event types that it stands for. None means that the consumer's pattern decides.
    #[doc(hidden)]
    fn __probes() -> Vec<&'static Probe>;

    #[doc(hidden)]
    fn __restore(record: &Record) -> Result<Self, DecodeError>;
}

#[diagnostic::do_not_recommend]
impl<E: Event> Message for E {
    const ALWAYS_HAS_KEY: bool = E::HAS_KEY;
    const __TYPE: MessageType = MessageType::of_event::<E>();

    fn __probes() -> Vec<&'static Probe> {
        vec![E::probe()]
    }

    fn __restore(record: &Record) -> Result<Self, DecodeError> {
        Ok(*Self::__TYPE.restore(record)?.downcast().expect(CHECKED))
    }
}

/// Which of an enum's variants takes the record: the one of that very name, or else the one that
/// needs the fewest upcasts.
pub(crate) fn variant_for(probes: &[&'static Probe], record: &Record) -> Option<usize> {
    let name = record.envelope.name();
    let steps = |probe: &'static Probe| probe.versions().position(|version| version.name == name);
    let takers = probes.iter().enumerate().filter_map(|(at, probe)| Some((steps(probe)?, at)));
    takers.min().map(|(_, variant)| variant)
}

/// Any event, as its envelope and its JSON. A consumer picks them with `pattern = "device.*"`.
#[derive(Clone, Debug)]
pub struct RawEvent {
    envelope: Envelope,
    json: String,
}

impl RawEvent {
    /// Its ID, name, tenant and the rest.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// The payload, as the text that was published.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl Message for RawEvent {
    // Raw events that have no key share one order.
    const ALWAYS_HAS_KEY: bool = true;
    const IS_RAW: bool = true;

    fn __probes() -> Vec<&'static Probe> {
        Vec::new()
    }

    fn __restore(record: &Record) -> Result<Self, DecodeError> {
        Ok(Self { envelope: record.envelope.clone(), json: record.sound_json()?.into_owned() })
    }
}

/// The event names that a consumer takes. `*` stands for any run of characters, `?` for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub(crate) struct Selection {
    entries: BTreeSet<String>,
    patterns: Vec<WildMatch>,
}

impl Selection {
    pub fn of(probes: &[&'static Probe]) -> Self {
        probes.iter().flat_map(|probe| probe.versions()).map(|probe| probe.name).collect()
    }

    pub fn takes(&self, name: &str) -> bool {
        if is_private(name) {
            return self.fitting(name).next().is_some();
        }
        self.entries.contains(name) || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether it takes all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        other.entries().all(|entry| self.takes(entry))
    }

    /// Its entries that take the name.
    pub fn fitting<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.entries().filter(move |entry| Self::fits(entry, name))
    }

    pub fn fits(pattern: &str, name: &str) -> bool {
        let may_fit =
            pattern.contains(['*', '?']) && (!is_private(name) || pattern.starts_with(SAGA));
        pattern == name || may_fit && WildMatch::new(pattern).matches(name)
    }

    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(String::as_str)
    }
}

/// A pattern such as `*` is not meant for these.
fn is_private(name: &str) -> bool {
    name.starts_with(SAGA) || name == ERASED
}

impl From<BTreeSet<String>> for Selection {
    fn from(entries: BTreeSet<String>) -> Self {
        let patterns = entries.iter().filter(|entry| entry.contains(['*', '?']));
        Self { patterns: patterns.map(|pattern| WildMatch::new(pattern)).collect(), entries }
    }
}

impl From<Selection> for BTreeSet<String> {
    fn from(selection: Selection) -> Self {
        selection.entries
    }
}

impl<'a> FromIterator<&'a str> for Selection {
    fn from_iter<I: IntoIterator<Item = &'a str>>(entries: I) -> Self {
        entries.into_iter().map(str::to_owned).collect::<BTreeSet<_>>().into()
    }
}
