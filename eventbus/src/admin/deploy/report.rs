//! What the deploy check found, and its wording.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::event::envelope::Envelope;
use crate::scheduler::membership::ConsumerState;
use crate::text::counted;

/// A decoder's error can quote any amount of a payload.
const LONGEST_CAUSE: usize = 300;

/// The answer of [`Builder::check_deploy`](crate::Builder::check_deploy). `Display` gives each
/// finding with its way out.
#[derive(Clone, Debug)]
#[must_use = "ask it whether it `is_safe`"]
pub struct DeployReport {
    consumers: Vec<WaitingCounts>,
}

impl DeployReport {
    pub(super) fn new(consumers: Vec<WaitingCounts>) -> Self {
        Self { consumers }
    }

    /// Whether the binary can handle all that waits for its consumers, and leaves no backlog without a consumer.
    pub fn is_safe(&self) -> bool {
        self.findings().all(|(weight, _)| weight == Severity::Note)
    }

    /// Leaves out the consumers whose IDs `is_foreign` accepts, such as those of another
    /// application on the same store.
    pub fn ignoring(mut self, is_foreign: impl Fn(&str) -> bool) -> Self {
        self.consumers.retain(|consumer| !is_foreign(&consumer.id));
        self
    }

    fn findings(&self) -> impl Iterator<Item = (Severity, String)> {
        self.consumers.iter().flat_map(WaitingCounts::findings)
    }
}

impl fmt::Display for DeployReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = || self.consumers.iter().filter(|it| it.orphan.is_none());
        write!(
            f,
            "{} to deploy: checked {} for {}",
            if self.is_safe() { "safe" } else { "not safe" },
            counted(own().map(|it| it.waiting).sum(), "waiting event"),
            counted(own().map(|it| &it.id).collect::<BTreeSet<_>>().len() as u64, "consumer"),
        )?;
        self.findings().try_for_each(|(weight, finding)| match weight {
            Severity::Problem => write!(f, "\n- {finding}"),
            Severity::Note => write!(f, "\n- note: {finding}"),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Severity {
    Problem,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Undecodable,
    /// A dead letter that was parked because the binary before could not decode it either.
    StillUndecodable,
    NotTaken,
    Ignored,
}

/// What waits for one consumer.
#[derive(Clone, Debug, Default)]
pub(super) struct WaitingCounts {
    id: String,
    orphan: Option<Orphan>,
    pub waiting: u64,
    pub open_instances: u64,
    /// How many states of a saga do not decode, and the first.
    undecodable_states: Option<(u64, String)>,
    /// Why `run` would refuse it.
    pub refusal: Option<String>,
    /// The names that an earlier release takes, and this one neither takes nor ignores.
    pub dropped: Vec<String>,
    /// The names that would wait for another release, and that a live node publishes.
    pub still_published: Vec<String>,
    /// By event name: how many, and the first.
    harmed: BTreeMap<(Finding, String), (u64, String)>,
}

#[derive(Clone, Copy, Debug)]
struct Orphan {
    running: bool,
    broadcast: bool,
}

impl WaitingCounts {
    pub fn of_own(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    pub fn of_orphan(stored: &ConsumerState) -> Self {
        let orphan = Orphan { running: stored.is_running(), broadcast: stored.broadcast };
        Self { orphan: Some(orphan), ..Self::of_own(&stored.id) }
    }

    pub fn count(&mut self, finding: Finding, event: &Envelope, cause: &str) {
        let first = || (0, printable(&format!("{}: {cause}", event.id())));
        self.harmed.entry((finding, printable(event.name()))).or_insert_with(first).0 += 1;
    }

    pub fn count_state(&mut self, key: &str, cause: &str) {
        self.undecodable_states
            .get_or_insert_with(|| (0, printable(&format!("{key:?}: {cause}"))))
            .0 += 1;
    }

    fn findings(&self) -> impl Iterator<Item = (Severity, String)> {
        let states = self.undecodable_states.iter().map(|(count, first)| {
            let (id, instances) = (&self.id, counted(*count, "instance"));
            let finding = format!(
                "saga {id:?} cannot decode the state of {instances} (the first is {first}); give each \
                 new field a `#[serde(default)]`, and each renamed one an `alias`"
            );
            (Severity::Problem, finding)
        });
        let refusal =
            self.refusal.iter().map(|why| (Severity::Problem, format!("`run` would fail: {why}")));
        let harmed = self.harmed.iter().map(|((finding, name), (count, first))| {
            self.of_finding(*finding, name, *count, first)
        });
        let orphaning = self.orphan.and_then(|orphan| self.of_orphaning(orphan));
        refusal.chain(orphaning).chain(states).chain(harmed).chain(self.of_future_events())
    }

    fn of_future_events(&self) -> impl Iterator<Item = (Severity, String)> {
        let id = &self.id;
        let published = self.still_published.iter().map(move |name| {
            let name = printable(name);
            let finding = format!(
                "consumer {id:?} cannot read `{name}`, which a live node still publishes; take it, \
                 or skip it on purpose with `ignores = \"{name}\"`"
            );
            (Severity::Problem, finding)
        });
        let is_told = |name: &String| {
            self.still_published.contains(name)
                || self.harmed.contains_key(&(Finding::NotTaken, printable(name)))
        };
        let dropped = self.dropped.iter().filter(move |name| !is_told(name)).map(move |name| {
            let name = printable(name);
            let finding = format!(
                "consumer {id:?} no longer takes `{name}`, so any that are still published would \
                 wait; `ignores = \"{name}\"` skips them"
            );
            (Severity::Note, finding)
        });
        published.chain(dropped)
    }

    fn of_finding(
        &self,
        finding: Finding,
        name: &str,
        count: u64,
        first: &str,
    ) -> (Severity, String) {
        let (id, events) = (&self.id, counted(count, &format!("`{name}` event")));
        match finding {
            Finding::Undecodable => (
                Severity::Problem,
                format!(
                    "consumer {id:?} cannot decode {events} (the first is {first}); leave that \
                     version's type as it was, and put the change in a new version that `upcasts` it"
                ),
            ),
            Finding::StillUndecodable => (
                Severity::Note,
                format!(
                    "consumer {id:?} still cannot decode {events} parked for that reason (the \
                     first is {first})"
                ),
            ),
            Finding::NotTaken => (
                Severity::Problem,
                format!(
                    "consumer {id:?} has yet to handle {events}, and does not take that name; \
                     take it, for example with `upcasts`, or skip it with `ignores = \"{name}\"`"
                ),
            ),
            Finding::Ignored => (Severity::Note, format!("consumer {id:?} `ignores` {events}")),
        }
    }

    fn of_orphaning(&self, Orphan { running, broadcast }: Orphan) -> Option<(Severity, String)> {
        let id = &self.id;
        if self.open_instances > 0 {
            let open = counted(self.open_instances, "open instance");
            let finding = format!(
                "saga {id:?} is not in this binary, and would be left with {open}; keep it until they are over"
            );
            return Some((Severity::Problem, finding));
        }
        let (weight, outcome) = match self.waiting {
            0 if broadcast => return None,
            0 => (Severity::Note, "has no backlog yet".to_owned()),
            count => (Severity::Problem, format!("would be left with {}", counted(count, "event"))),
        };
        let elsewhere =
            if running { "; if another application runs it, use `ignoring`" } else { "" };
        let finding = format!(
            "consumer {id:?} is not in this binary, and {outcome}; take it over with \
             `renamed_from = {id:?}`, or delete it once it is stopped{elsewhere}"
        );
        Some((weight, finding))
    }
}

/// Stored text, made fit for one line of a terminal.
fn printable(text: &str) -> String {
    let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.into() };
    let cut = if text.chars().nth(LONGEST_CAUSE).is_some() { "…" } else { "" };
    text.chars().take(LONGEST_CAUSE).map(shown).chain([cut.to_owned()]).collect()
}
