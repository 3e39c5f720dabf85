//! Which consumers have yet to handle an event, and what this binary would make of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use super::report::{DeployReport, Harm, Tally};
use crate::engine::roster::{ConsumerState, Declaration, Enrolment};
use crate::engine::sql::waiting::RowHeading;
use crate::policy::routing::{lane_number, strand_hash};
use crate::runtime::definition::Definition;
use crate::vocabulary::config::Start;
use crate::vocabulary::error::{DecodeError, Error};
use crate::vocabulary::failure::panic_message;
use crate::vocabulary::message::{Selection, variant_for};
use crate::vocabulary::record::{Position, Record};

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// Delayed, or not yet relayed.
    BeforeLog,
    Log,
    Row(&'a RowHeading),
}

/// Those of this binary's consumers, and of the orphans that it would leave.
pub(super) struct Backlogs<'a>(Vec<Backlog<'a>>);

struct Backlog<'a> {
    /// `None` for an orphan.
    definition: Option<&'a Definition>,
    takes: Selection,
    stored: Option<&'a ConsumerState>,
    /// By lane number. A consumer that would begin at the head has none.
    cursors: Vec<Position>,
    /// Why `run` would refuse it if it had a live row.
    must_be_settled: Option<String>,
    tally: Tally,
}

impl<'a> Backlogs<'a> {
    pub fn new(own: &'a [Definition], linked: &[Definition], survey: &'a [ConsumerState]) -> Self {
        let claimed = own.iter().chain(linked).filter_map(|it| stored_as(it, survey));
        let claimed: Vec<_> = claimed.map(|stored| stored.key).collect();
        let orphans = survey.iter().filter(|stored| !claimed.contains(&stored.key));
        let own = own.iter().map(|definition| Backlog::own(definition, survey));
        Self(own.chain(orphans.map(Backlog::orphan)).collect())
    }

    /// No consumer awaits the log up to here.
    pub fn lowest_cursor(&self) -> Position {
        self.0.iter().flat_map(|it| &it.cursors).copied().min().unwrap_or(Position::MAX)
    }

    pub fn meet(&mut self, record: &Record, place: Place<'_>) {
        for backlog in &mut self.0 {
            if backlog.awaits(record, place) {
                backlog.judge(record, place);
            }
        }
    }

    pub fn report(self) -> DeployReport {
        DeployReport::new(self.0.into_iter().map(|backlog| backlog.tally).collect())
    }
}

impl<'a> Backlog<'a> {
    fn own(definition: &'a Definition, survey: &'a [ConsumerState]) -> Self {
        let (declared, stored) = (definition.declaration(), stored_as(definition, survey));
        let mut cursors = stored.map(shared_cursors).unwrap_or_default();
        if cursors.is_empty() && declared.start == Start::Earliest && !declared.broadcast {
            cursors.push(0);
        }
        let (mut tally, mut must_be_settled) = (Tally::of_own(&declared.id), None);
        match Declaration::plan_all(slice::from_ref(&declared), survey).as_deref() {
            Ok([Enrolment::Reshaped(former)]) => must_be_settled = Some(declared.unsettled(former)),
            Err(Error::Setup { problems }) => tally.refusal = Some(problems.join("; ")),
            _ => {}
        }
        let (definition, takes) = (Some(definition), declared.takes);
        Self { definition, takes, stored, cursors, must_be_settled, tally }
    }

    fn orphan(stored: &'a ConsumerState) -> Self {
        Self {
            definition: None,
            takes: Selection::default(),
            stored: Some(stored),
            cursors: shared_cursors(stored),
            must_be_settled: None,
            tally: Tally::of_orphan(stored),
        }
    }

    fn awaits(&self, record: &Record, place: Place<'_>) -> bool {
        let name = record.envelope.name();
        // A broadcast consumer is owed nothing once its nodes are gone.
        let is_owed = || self.stored.is_some_and(|it| !it.broadcast && it.takes.takes(name));
        match place {
            Place::Row(row) => self.stored.is_some_and(|stored| stored.key == row.consumer),
            Place::BeforeLog => self.takes.takes(name) || is_owed(),
            Place::Log => (self.takes.takes(name) || is_owed()) && self.is_beyond_cursor(record),
        }
    }

    fn is_beyond_cursor(&self, record: &Record) -> bool {
        let lane = self.stored.map_or(0, |stored| {
            let strand = strand_hash(stored.ordering, record.position, record.envelope.key());
            lane_number(strand, self.cursors.len() as u32)
        });
        self.cursors.get(lane as usize).is_some_and(|cursor| record.position > *cursor)
    }

    fn judge(&mut self, record: &Record, place: Place<'_>) {
        let row = if let Place::Row(row) = place { Some(row) } else { None };
        if row.is_some_and(|row| !row.dead) && self.must_be_settled.is_some() {
            self.tally.refusal = self.must_be_settled.take();
        }
        self.tally.waiting += 1;
        let Some(definition) = self.definition else { return };
        let (harm, cause) = if self.takes.takes(record.envelope.name()) {
            let Err(cause) = decode(definition, record) else { return };
            let parked_for = row.filter(|row| row.dead).and_then(|row| row.last_error.as_deref());
            let is_no_news = parked_for.is_some_and(DecodeError::is_told_in);
            (if is_no_news { Harm::StillUndecodable } else { Harm::Undecodable }, cause)
        } else {
            (Harm::NotTaken, String::new())
        };
        self.tally.count(harm, &record.envelope, &cause);
    }
}

fn stored_as<'a>(it: &Definition, survey: &'a [ConsumerState]) -> Option<&'a ConsumerState> {
    let former =
        || survey.iter().find(|stored| Some(&stored.id) == it.config.renamed_from.as_ref());
    ConsumerState::find(survey, &it.id).or_else(former)
}

fn shared_cursors(stored: &ConsumerState) -> Vec<Position> {
    stored.lanes.iter().filter(|lane| lane.private_to.is_none()).map(|lane| lane.cursor).collect()
}

/// Decodes and upcasts as a delivery would. A consumer of raw events takes any payload.
fn decode(Definition { probes, .. }: &Definition, record: &Record) -> Result<(), String> {
    let Some(probe) = variant_for(probes, record).map(|variant| probes[variant]) else {
        return Ok(());
    };
    match catch_unwind(AssertUnwindSafe(|| probe.restore(record))) {
        Ok(restored) => restored.map(drop).map_err(DecodeError::into_reason),
        Err(panic) => Err(format!("decoding or upcasting panicked: {}", panic_message(&*panic))),
    }
}
