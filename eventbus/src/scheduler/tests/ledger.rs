//! What really happened to each event, and the properties that must hold of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::scenario::{Behaviour, Event, Fault, Scenario};
use super::store::Store;
use crate::consumer::progress::{GroupId, Lease, Progress};
use crate::event::record::Position;
use crate::scheduler::WINDOW;
use crate::scheduler::dispatch::{Entry, Job};
use crate::scheduler::outcome::interruptions;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The lease of each run that succeeded.
    pub handled_under: Vec<Lease>,
    pub failures: u32,
    /// Since it was last resubmitted, as are `kills`.
    pub recent_failures: u32,
    pub kills: u32,
    pub discarded: bool,
    pub snoozed: bool,
    /// The rows revision that announced its last resubmission.
    pub resubmitted_in: u64,
}

pub struct Ledger<'s> {
    scenario: &'s Scenario,
    facts: BTreeMap<Position, Facts>,
    running: BTreeSet<(Lease, GroupId)>,
    released: BTreeSet<Lease>,
    /// The groups of the job that hangs.
    pub hung: Vec<GroupId>,
}

pub fn lease_of(job: &Job, entry: &Entry) -> Lease {
    *job.leases.iter().find(|it| it.lane == entry.group.lane).expect("a lease for each event")
}

impl<'s> Ledger<'s> {
    pub fn new(scenario: &'s Scenario) -> Self {
        let facts = scenario.events.iter().map(|it| (it.position(), Facts::default())).collect();
        let (running, released) = Default::default();
        Self { scenario, facts, running, released, hung: Vec::new() }
    }

    pub fn facts(&mut self, position: Position) -> &mut Facts {
        self.facts.get_mut(&position).expect("an event of the log")
    }

    fn may_meet(&self, faults: &[Fault]) -> bool {
        self.scenario.faults.iter().any(|fault| faults.contains(fault))
    }

    /// A node that has lost its lease may run anything, since the store refuses its saves.
    pub fn job_taken(&mut self, job: &Job, store: &Store, rows_revision: u64, now: Instant) {
        assert!(job.entries.len() <= self.scenario.job_limit, "a job is too large");
        for (at, entry) in job.entries.iter().enumerate() {
            let lease = lease_of(job, entry);
            if store.membership.is_good(lease) {
                self.check_may_run(entry, lease, store, now);
                self.check_order(entry, &job.entries[..at], lease, store, rows_revision);
            }
        }
        for group in groups_of(job) {
            assert!(self.running.insert(group), "two jobs run {group:?} at once");
        }
    }

    pub fn job_ended(&mut self, job: &Job) {
        self.running = &self.running - &groups_of(job);
    }

    fn check_may_run(&self, entry: &Entry, lease: Lease, store: &Store, now: Instant) {
        let position = entry.position();
        let (event, facts) = (self.scenario.event(position), &self.facts[&position]);
        let cursor = store.membership.lanes[&lease.lane].cursor;
        assert!(position <= cursor + WINDOW, "{position} runs too far beyond the cursor, {cursor}");
        assert!(!store.is_finished(event), "{position} runs after its end was saved");
        assert!(!store.is_dead(event), "{position} runs while it is parked");
        let is_remembered = |it: &Lease| *it == lease || self.released.contains(it);
        assert!(
            !facts.handled_under.iter().any(is_remembered),
            "{position} repeats without a crash"
        );

        let stored = store.rows.get(&position);
        assert!(stored.is_none_or(|it| it.due <= now), "{position} is retried early");
        let spent = entry.history.attempts;
        let mut counted = stored.map_or(0, |it| it.row.history.attempts);
        if stored.is_some_and(|it| it.interrupted && interruptions(&it.row.history) == 0) {
            counted = counted.min(self.scenario.config.attempts - 1);
        }
        assert_eq!(spent, counted, "attempts of {position}");
        if !self.may_meet(&[Fault::Outage, Fault::VoidLease, Fault::Expiry, Fault::Crash])
            && self.scenario.events.iter().all(|it| it.behaviour != Behaviour::Kills)
        {
            assert_eq!(spent, facts.recent_failures, "{position} is charged for others' failures");
        }
    }

    fn check_order(
        &self,
        entry: &Entry,
        earlier_in_job: &[Entry],
        lease: Lease,
        store: &Store,
        rows_revision: u64,
    ) {
        for earlier in self.scenario.before(self.scenario.event(entry.position())) {
            let facts = &self.facts[&earlier.position()];
            let was_parked = store.is_dead(earlier) || facts.resubmitted_in > rows_revision;
            assert!(
                store.is_finished(earlier)
                    || facts.handled_under.contains(&lease)
                    || earlier_in_job.iter().any(|it| it.position() == earlier.position())
                    || was_parked && !store.holds,
                "{} overtakes {}",
                entry.position(),
                earlier.position(),
            );
        }
    }

    pub fn handler_called(&self, entry: &Entry) {
        let (position, budget) = (entry.position(), self.scenario.config.attempts);
        assert!(entry.history.attempts < budget, "{position} runs with no attempt left");
    }

    pub fn killed_its_node(&mut self, position: Position) {
        let budget = self.scenario.config.attempts;
        let facts = self.facts(position);
        facts.kills += 1;
        // It takes three deaths to find it: one unrecorded, one in a cohort, and one alone.
        let most = budget.max(2) + 1;
        assert!(facts.kills <= most, "{position} kills more nodes than its budget allows");
    }

    pub fn saved(&mut self, written: &Progress, store: &Store) {
        self.released.extend(written.cursors.iter().filter(|it| it.release).map(|it| it.lease));
        for event in self.scenario.events.iter().filter(|event| store.is_finished(event)) {
            let facts = &self.facts[&event.position()];
            assert!(
                facts.discarded || !facts.handled_under.is_empty(),
                "{} is lost",
                event.position()
            );
        }
        for row in &written.rows {
            let (position, spent) = (row.record.position, row.history.attempts);
            let event = self.scenario.event(position);
            assert!(spent <= self.scenario.config.attempts, "{position} overspends its budget");
            if event.behaviour == Behaviour::Innocent
                && !self.may_meet(&[Fault::Expiry, Fault::Crash])
            {
                // Running beside a killer costs one attempt, and that can happen again only if the
                // killer's own next attempt is called off.
                let kills: u32 = self.facts.values().map(|facts| facts.kills).sum();
                let called_off = self.may_meet(&[Fault::Outage, Fault::Pause, Fault::Handover]);
                let allowed =
                    if called_off || self.scenario.nodes > 1 { kills } else { kills.min(1) };
                assert!(spent <= allowed, "{position} spends attempts, though innocent");
                assert!(
                    !store.is_dead(event) || row.unreadable,
                    "{position} is parked, though innocent"
                );
            }
        }
    }

    fn waits_for_an_operator(&self, event: &Event, store: &Store) -> bool {
        store.is_dead(event)
            || store.holds && self.scenario.before(event).any(|it| store.is_dead(it))
    }

    /// An event that is neither done with nor has any reason to wait.
    pub fn first_neglected(&self, store: &Store) -> Option<Position> {
        let is_neglected = |event: &&Event| {
            !store.is_finished(event)
                && !self.waits_for_an_operator(event, store)
                && !self.hung.contains(&event.group)
        };
        self.scenario.events.iter().find(is_neglected).map(Event::position)
    }
}

fn groups_of(job: &Job) -> BTreeSet<(Lease, GroupId)> {
    job.entries.iter().map(|entry| (lease_of(job, entry), entry.group)).collect()
}
