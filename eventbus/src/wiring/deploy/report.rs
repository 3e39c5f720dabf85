//! What the deploy check found, and its wording.

use std::collections::BTreeMap;
use std::fmt;

use crate::engine::roster::ConsumerState;
use crate::vocabulary::envelope::Envelope;

/// A decoder's error can quote any amount of a payload.
const LONGEST_CAUSE: usize = 300;

/// The answer of [`Builder::check_deploy`](crate::Builder::check_deploy). `Display` gives each
/// finding with its way out.
#[derive(Clone, Debug)]
#[must_use = "ask it whether it `is_safe`"]
pub struct DeployReport {
    consumers: Vec<Tally>,
}

impl DeployReport {
    pub(super) fn new(consumers: Vec<Tally>) -> Self {
        Self { consumers }
    }

    /// Whether the binary can handle all that waits for its consumers, and strands no backlog.
    pub fn is_safe(&self) -> bool {
        self.findings().all(|(weight, _)| weight == Weight::Note)
    }

    /// Leaves out the consumers whose IDs `is_foreign` accepts, such as those of another
    /// application on the same store.
    pub fn ignoring(mut self, is_foreign: impl Fn(&str) -> bool) -> Self {
        self.consumers.retain(|consumer| !is_foreign(&consumer.id));
        self
    }

    fn findings(&self) -> impl Iterator<Item = (Weight, String)> {
        self.consumers.iter().flat_map(Tally::findings)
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
            counted(own().count() as u64, "consumer"),
        )?;
        self.findings().try_for_each(|(weight, finding)| match weight {
            Weight::Problem => write!(f, "\n- {finding}"),
            Weight::Note => write!(f, "\n- note: {finding}"),
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    Problem,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    Undecodable,
    /// A dead letter that was parked because the binary before could not decode it either.
    StillUndecodable,
    NotTaken,
}

/// What waits for one consumer.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    id: String,
    orphan: Option<Orphan>,
    pub waiting: u64,
    /// Why `run` would refuse it.
    pub refusal: Option<String>,
    /// By event name: how many, and the first.
    harmed: BTreeMap<(Harm, String), (u64, String)>,
}

#[derive(Clone, Copy, Debug)]
struct Orphan {
    running: bool,
    broadcast: bool,
}

impl Tally {
    pub fn of_own(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    pub fn of_orphan(stored: &ConsumerState) -> Self {
        let orphan = Orphan { running: stored.is_running(), broadcast: stored.broadcast };
        Self { orphan: Some(orphan), ..Self::of_own(&stored.id) }
    }

    pub fn count(&mut self, harm: Harm, event: &Envelope, cause: &str) {
        let first = || (0, printable(&format!("{}: {cause}", event.id())));
        self.harmed.entry((harm, printable(event.name()))).or_insert_with(first).0 += 1;
    }

    fn findings(&self) -> impl Iterator<Item = (Weight, String)> {
        let refusal =
            self.refusal.iter().map(|why| (Weight::Problem, format!("`run` would fail: {why}")));
        let harmed = self
            .harmed
            .iter()
            .map(|((harm, name), (count, first))| self.of_harm(*harm, name, *count, first));
        refusal.chain(self.orphan.and_then(|orphan| self.of_orphaning(orphan))).chain(harmed)
    }

    fn of_harm(&self, harm: Harm, name: &str, count: u64, first: &str) -> (Weight, String) {
        let (id, events) = (&self.id, counted(count, &format!("`{name}` event")));
        match harm {
            Harm::Undecodable => (
                Weight::Problem,
                format!(
                    "consumer {id:?} cannot decode {events} (the first is {first}); leave that \
                     version's type as it was, and put the change in a new version that `upcasts` it"
                ),
            ),
            Harm::StillUndecodable => (
                Weight::Note,
                format!(
                    "consumer {id:?} still cannot decode {events} parked for that reason (the \
                     first is {first})"
                ),
            ),
            Harm::NotTaken => (
                Weight::Problem,
                format!(
                    "consumer {id:?} has yet to handle {events}, and no longer takes that name; \
                     keep taking it, for example with `upcasts`, until none is left"
                ),
            ),
        }
    }

    fn of_orphaning(&self, Orphan { running, broadcast }: Orphan) -> Option<(Weight, String)> {
        let id = &self.id;
        let (weight, outcome) = match self.waiting {
            0 if broadcast => return None,
            0 => (Weight::Note, "has no backlog yet".to_owned()),
            count => (Weight::Problem, format!("would be left with {}", counted(count, "event"))),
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

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Stored text, made fit for one line of a terminal.
fn printable(text: &str) -> String {
    let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.into() };
    let cut = if text.chars().nth(LONGEST_CAUSE).is_some() { "…" } else { "" };
    text.chars().take(LONGEST_CAUSE).map(shown).chain([cut.to_owned()]).collect()
}
