//! Which consumers have yet to handle an event, and what this binary would make of it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use super::report::{DeployReport, Finding, WaitingCounts};
use crate::consumer::config::Start;
use crate::consumer::definition::Definition;
use crate::consumer::saga::unwrap_early;
use crate::error::{DecodeError, Error, panic_message};
use crate::event::message::{Selection, variant_for};
use crate::event::record::{Position, Record};
use crate::scheduler::interest::{Interest, Subscription};
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::Partitioned;
use crate::scheduler::registration::Declaration;
use crate::scheduler::routing::{group_hash, lane_number};
use crate::scheduler::seeking::LogBounds;
use crate::store::sagas::{SagaInstance, SagaPhase};
use crate::store::sql::waiting::RowHeading;

#[derive(Clone, Copy)]
pub(super) enum Whereabouts<'a> {
    /// Delayed, or not yet relayed.
    BeforeLog,
    Log,
    /// In another source, beyond this consumer's cursor.
    Source(ConsumerKey),
    Row(&'a RowHeading),
}

/// How much of the log has reached another source.
pub(super) struct Forwarded {
    pub through: Position,
    /// The names that have come less far.
    pub set_aside: BTreeMap<String, Position>,
}

/// Those of this binary's consumers, and of the orphans that it would leave.
pub(super) struct Backlogs<'a>(Vec<Backlog<'a>>, &'a Forwarded);

struct Backlog<'a> {
    /// `None` for an orphan.
    definition: Option<&'a Definition>,
    own: Subscription,
    interest: Interest,
    stored: Option<&'a ConsumerState>,
    /// The consumer that has run already, and would now take this one over.
    successor: Option<&'a ConsumerState>,
    /// By lane number. A consumer that would begin at the head has none.
    cursors: Vec<Position>,
    tally: WaitingCounts,
}

impl<'a> Backlogs<'a> {
    /// `published` are the names that live nodes publish.
    pub fn new(
        own: &'a [Definition],
        linked: &[Definition],
        snapshot: &'a [ConsumerState],
        published: &BTreeSet<String>,
        forwarded: &'a Forwarded,
    ) -> Self {
        let ids: Vec<_> = own.iter().chain(linked).map(|it| it.id.clone()).collect();
        let claimed = own
            .iter()
            .chain(linked)
            .flat_map(|it| stored_consumers(&Declaration::of(it, &ids), snapshot));
        let claimed: Vec<_> = claimed.flatten().map(|stored| stored.key).collect();
        let mut backlogs = Vec::new();
        for definition in own {
            let declared = Declaration::of(definition, &ids);
            let [stored, former] = stored_consumers(&declared, snapshot);
            let mut backlog = Backlog::own(definition, stored);
            let plan = Declaration::plan_all(
                slice::from_ref(&declared),
                snapshot,
                LogBounds::default(),
                true,
            );
            if let Err(Error::Setup { problems }) = plan {
                backlog.tally.refusal = Some(problems.join("; "));
            }
            let is_unknown = |name: &&str| backlog.interest.wants(name) && !backlog.own.knows(name);
            let taken = stored.into_iter().flat_map(|it| it.subscription.takes.entries());
            let dropped = taken.filter(is_unknown).map(str::to_owned).collect();
            let published = published
                .iter()
                .map(String::as_str)
                .filter(is_unknown)
                .map(str::to_owned)
                .collect();
            (backlog.tally.dropped, backlog.tally.still_published) = (dropped, published);
            backlogs.push(backlog);
            backlogs.extend(
                former
                    .map(|it| Backlog { successor: stored, ..Backlog::own(definition, Some(it)) }),
            );
        }
        let orphans = snapshot.iter().filter(|stored| !claimed.contains(&stored.key));
        backlogs.extend(orphans.map(Backlog::orphan));
        Self(backlogs, forwarded)
    }

    /// No consumer awaits the log up to here.
    pub fn lowest_cursor(&self) -> Position {
        let reads_source = self.0.iter().any(|it| it.partitioned().is_some());
        let forwarded = self.1.set_aside.values().chain([&self.1.through]).filter(|_| reads_source);
        self.0
            .iter()
            .flat_map(|it| &it.cursors)
            .chain(forwarded)
            .copied()
            .min()
            .unwrap_or(Position::MAX)
    }

    pub fn meet(&mut self, record: &Record, place: Whereabouts<'_>) {
        for backlog in &mut self.0 {
            if backlog.awaits(record, place, self.1) && !record.is_placeholder() {
                backlog.judge(record, place);
            }
        }
    }

    fn of_saga(&mut self, key: ConsumerKey) -> Option<&mut Backlog<'a>> {
        self.0.iter_mut().find(|it| it.stored.is_some_and(|stored| stored.key == key))
    }

    pub fn note_open_instances(&mut self, saga: ConsumerKey, count: u64) {
        self.of_saga(saga).into_iter().for_each(|it| it.tally.open_instances = count);
    }

    pub fn meet_instance(&mut self, saga: ConsumerKey, instance: &SagaInstance) {
        let Some(Backlog { definition: Some(Definition { saga: Some(saga), .. }), tally, .. }) =
            self.of_saga(saga)
        else {
            return;
        };
        let will_be_read = instance.phase == SagaPhase::Open || saga.has_late_steps;
        if let Some(json) = instance.json.as_deref().filter(|_| will_be_read)
            && let Err(cause) = caught(|| saga.state.decode(json))
        {
            tally.count_state(&instance.key, &cause);
        }
    }

    pub fn report(self) -> DeployReport {
        DeployReport::new(self.0.into_iter().map(|backlog| backlog.tally).collect())
    }
}

impl<'a> Backlog<'a> {
    fn own(definition: &'a Definition, stored: Option<&'a ConsumerState>) -> Self {
        let (config, own) = (&definition.config, Subscription::declared_by(definition));
        let mut cursors = stored.map(shared_cursors).unwrap_or_default();
        if cursors.is_empty()
            && stored.is_none_or(|it| it.partitioned.is_none())
            && config.start == Start::Earliest
            && !config.broadcast
        {
            cursors.push(0);
        }
        // What is ignored counts too, so that the report can say how much would be skipped.
        let heedful = Subscription { takes: own.takes.clone(), ..Subscription::default() };
        let interest = match stored {
            Some(stored) => stored.interest_of(&heedful),
            None => Interest::new(heedful, Selection::default()),
        };
        let tally = WaitingCounts::of_own(&definition.id);
        Self {
            definition: Some(definition),
            own,
            interest,
            stored,
            successor: None,
            cursors,
            tally,
        }
    }

    fn orphan(stored: &'a ConsumerState) -> Self {
        Self {
            definition: None,
            own: Subscription::default(),
            interest: stored.interest_of(&stored.subscription),
            stored: Some(stored),
            successor: None,
            cursors: shared_cursors(stored),
            tally: WaitingCounts::of_orphan(stored),
        }
    }

    fn partitioned(&self) -> Option<&Partitioned> {
        self.stored?.partitioned.as_ref()
    }

    fn awaits(&self, record: &Record, place: Whereabouts<'_>, forwarded: &Forwarded) -> bool {
        let name = record.envelope.name();
        // A broadcast consumer is owed nothing once its nodes are gone.
        let is_gone = self.definition.is_none() && self.stored.is_some_and(|it| it.broadcast);
        let is_successors = |position| {
            self.successor.is_some_and(|it| {
                it.subscription
                    .takes
                    .fitting(name)
                    .any(|entry| it.taken_after.get(entry).is_some_and(|at| position > at.surely))
            })
        };
        let is_wanted =
            |position| !is_gone && self.interest.wants(name) && !is_successors(position);
        match place {
            Whereabouts::Row(row) => self.stored.is_some_and(|stored| stored.key == row.consumer),
            Whereabouts::BeforeLog => is_wanted(Position::MAX),
            Whereabouts::Source(key) => {
                self.stored.is_some_and(|it| it.key == key) && !is_gone && self.interest.wants(name)
            }
            Whereabouts::Log if self.partitioned().is_some() => {
                let floor = self.partitioned().map_or(0, |it| it.floor.lowest());
                let sent = *forwarded.set_aside.get(name).unwrap_or(&forwarded.through);
                is_wanted(record.position) && record.position > sent.max(floor)
            }
            Whereabouts::Log => is_wanted(record.position) && self.is_beyond_cursor(record),
        }
    }

    fn is_beyond_cursor(&self, record: &Record) -> bool {
        let lane = self.stored.map_or(0, |stored| {
            let group = group_hash(stored.ordering, record.position, record.envelope.key());
            lane_number(group, self.cursors.len() as u32)
        });
        self.cursors.get(lane as usize).is_some_and(|cursor| record.position > *cursor)
    }

    fn judge(&mut self, record: &Record, place: Whereabouts<'_>) {
        let row = if let Whereabouts::Row(row) = place { Some(row) } else { None };
        self.tally.waiting += 1;
        let Some(definition) = self.definition else { return };
        let early = definition.saga.as_ref().and_then(|_| unwrap_early(record));
        let record = early.as_ref().unwrap_or(record);
        let (finding, cause) = if self.own.handles(record.envelope.name()) {
            let Err(cause) = decode(definition, record) else { return };
            let parked_for = row.filter(|row| row.dead).and_then(|row| row.last_error.as_deref());
            let is_no_news = parked_for.is_some_and(DecodeError::is_quoted_in);
            (if is_no_news { Finding::StillUndecodable } else { Finding::Undecodable }, cause)
        } else if self.own.knows(record.envelope.name()) {
            (Finding::Ignored, String::new())
        } else {
            (Finding::NotTaken, String::new())
        };
        self.tally.count(finding, &record.envelope, &cause);
    }
}

/// The stored consumer that the declared one is, and the one that it would take over besides.
fn stored_consumers<'a>(
    declared: &Declaration,
    snapshot: &'a [ConsumerState],
) -> [Option<&'a ConsumerState>; 2] {
    let stored = declared.stored_as(snapshot);
    [stored, stored.and_then(|it| it.predecessor(&declared.as_member(""), snapshot)?.ok())]
}

fn shared_cursors(stored: &ConsumerState) -> Vec<Position> {
    stored
        .lanes
        .iter()
        .filter(|lane| lane.private_to.is_none() && lane.partition.is_none())
        .map(|lane| stored.seek.map_or(lane.cursor, |it| it.cursor))
        .collect()
}

/// Decodes and upcasts as a delivery would. A consumer of raw events takes any payload.
fn decode(Definition { probes, .. }: &Definition, record: &Record) -> Result<(), String> {
    let Some(probe) = variant_for(probes, record).map(|variant| probes[variant]) else {
        return Ok(());
    };
    caught(|| probe.restore(record))
}

fn caught<T>(decode: impl FnOnce() -> Result<T, DecodeError>) -> Result<(), String> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(restored) => restored.map(drop).map_err(DecodeError::into_reason),
        Err(panic) => Err(format!("decoding or upcasting panicked: {}", panic_message(&*panic))),
    }
}
