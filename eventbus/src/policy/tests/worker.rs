//! A node's workers, and the handler that they run.

use std::time::SystemTime;

use super::keeper::Node;
use super::ledger::lease_of;
use super::scenario::Nature;
use super::world::World;
use crate::policy::outcome::{Outcome, Rest, Verdict, judge};
use crate::policy::scheduler::{Care, Entry, Job};
use crate::vocabulary::failure::Failure;

pub struct Worker<'a, 's> {
    pub world: &'a World<'s>,
    pub node: &'a Node,
}

impl Worker<'_, '_> {
    pub async fn run(self) {
        let Self { world, node } = self;
        let mut job = Job::default();
        loop {
            world.clock.wait(None, || self.take(&mut job)).await;
            let outcome = match job.care {
                Care::None => self.handle(&job).await,
                Care::Recorded | Care::Alone => self.handle_with_care(&job).await,
                Care::Exhausted => {
                    let history = job.entries[0].history.clone();
                    Outcome {
                        handled: 0,
                        rest: Rest::Failed(Verdict { history, retry_after: None }),
                    }
                }
            };
            world.ledger.borrow_mut().job_ended(&job);
            node.with(|scheduler| scheduler.finish(&mut job, outcome));
            job.spent.clear();
        }
    }

    fn take(&self, job: &mut Job) -> bool {
        let Self { world, node } = *self;
        let taken = node.with(|scheduler| scheduler.next(job));
        if taken {
            let (store, seen) = (world.store.borrow(), node.roster.borrow().rows_revision);
            world.ledger.borrow_mut().job_taken(job, &store, seen, world.clock.now());
        }
        taken
    }

    async fn handle_with_care(&self, job: &Job) -> Outcome {
        let Self { world, node } = *self;
        let alone = job.care == Care::Alone;
        let is_open = || matches!((node.recorded.get(), alone), ((0, _), _) | ((_, false), false));
        world.clock.wait(None, is_open).await;
        node.recorded.update(|(running, _)| (running + 1, alone));
        let may_start = || node.with(|scheduler| scheduler.may_start(job));
        if may_start() {
            let save = node.with(|scheduler| scheduler.record_attempt(job));
            world.clock.wait(None, || node.saves.get() >= save).await;
            if may_start() {
                let outcome = self.handle(job).await;
                node.recorded.update(|(running, alone)| (running - 1, alone));
                return outcome;
            }
        }
        node.recorded.update(|(running, alone)| (running - 1, alone));
        Outcome::handled(0)
    }

    async fn handle(&self, job: &Job) -> Outcome {
        let scenario = self.world.scenario;
        let per_call = if scenario.batched { job.entries.len() } else { 1 };
        let mut handled = 0;
        for call in job.entries.chunks(per_call) {
            if let Err(failure) = self.call(job, call).await {
                let [only] = call else {
                    return Outcome { handled, rest: Rest::Narrow(call.len() / 2) };
                };
                let history = only.history.clone();
                let verdict =
                    judge(&scenario.config, history, &failure, 100, SystemTime::UNIX_EPOCH);
                return Outcome { handled, rest: Rest::Failed(verdict) };
            }
            for entry in call {
                let lease = lease_of(job, entry);
                self.world.ledger.borrow_mut().facts(entry.position()).handled_under.push(lease);
            }
            handled += call.len();
            // A worker may hand back the rest of a job at any point.
            if self.world.rng().u8(..8) == 0 {
                break;
            }
        }
        Outcome::handled(handled)
    }

    async fn call(&self, job: &Job, entries: &[Entry]) -> Result<(), Failure> {
        let Self { world, node } = *self;
        let events = entries.iter().map(|entry| world.scenario.event(entry.position()));
        entries.iter().for_each(|entry| world.ledger.borrow().handler_called(entry));
        world.clock.sleep(events.clone().map(|it| it.takes).max().unwrap_or_default()).await;
        if world.cut_off.borrow().contains(&node.id) {
            return Err("the database is down".into());
        }
        for (entry, event) in entries.iter().zip(events) {
            let failures = world.ledger.borrow_mut().facts(event.position()).failures;
            let failure = match event.nature {
                Nature::Fails(times) if failures < times => Failure::from("failed"),
                Nature::Refuses if failures == 0 => Failure::permanent("refused"),
                Nature::Kills => {
                    if world.store.borrow().roster.is_good(lease_of(job, entry)) {
                        world.ledger.borrow_mut().killed_its_node(event.position());
                    }
                    world.crash(node);
                    return std::future::pending().await;
                }
                Nature::Hangs => {
                    world.ledger.borrow_mut().hung =
                        job.entries.iter().map(|it| it.strand).collect();
                    world.outlast_the_others().await;
                    world.ledger.borrow_mut().hung.clear();
                    continue;
                }
                _ => continue,
            };
            if entries.len() == 1 {
                let mut ledger = world.ledger.borrow_mut();
                ledger.facts(event.position()).failures += 1;
                ledger.facts(event.position()).recent_failures += 1;
            }
            return Err(failure);
        }
        Ok(())
    }
}
