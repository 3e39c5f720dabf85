//! A node's workers, and the handler that they run.

use std::time::{Duration, SystemTime};

use super::driver::Node;
use super::ledger::lease_of;
use super::scenario::Behaviour;
use super::world::World;
use crate::consumer::failure::Failure;
use crate::scheduler::dispatch::{CrashGuard, Entry, Job};
use crate::scheduler::outcome::{FailureContext, Outcome, Verdict, judge, pass_over};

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
            let outcome = match job.guard {
                CrashGuard::None => self.handle(&job).await,
                CrashGuard::Recorded => self.handle_recorded(&mut job).await,
                CrashGuard::Alone(_) => {
                    world.clock.wait(None, || !node.one_is_alone.replace(true)).await;
                    let outcome = self.handle_recorded(&mut job).await;
                    node.one_is_alone.set(false);
                    outcome
                }
                CrashGuard::Unreadable => {
                    let left = Duration::from_millis(world.pick(&[0, 30, 900]));
                    let own = world.scenario.subscription_of(node.id);
                    pass_over(&own, &job.entries[0], left, SystemTime::UNIX_EPOCH)
                }
                CrashGuard::Exhausted => {
                    let history = job.entries[0].history.clone();
                    Outcome::Failed(vec![Verdict { history, retry_after: None }])
                }
            };
            world.ledger.borrow_mut().job_ended(&job);
            world.note_end(node.id, &job);
            node.with(|scheduler| scheduler.finish(&mut job, outcome));
            node.driver_woken
                .update(|woken| woken || node.scheduler.borrow_mut().may_need_permits());
            job.spent.clear();
        }
    }

    fn take(&self, job: &mut Job) -> bool {
        let Self { world, node } = *self;
        let taken = node.with(|scheduler| {
            scheduler.tick(world.clock.now());
            scheduler.next(job)
        });
        if taken {
            world.check_start(node.id, job);
            node.driver_woken
                .update(|woken| woken || node.scheduler.borrow_mut().may_need_permits());
            let (store, seen) = (world.store.borrow(), node.membership.borrow().rows_revision);
            world.ledger.borrow_mut().job_taken(job, &store, seen, world.clock.now());
        }
        taken
    }

    async fn handle_recorded(&self, job: &mut Job) -> Outcome {
        let Self { world, node } = *self;
        let save = node.with(|scheduler| scheduler.record_attempt(job, world.clock.now()));
        world.clock.wait(None, || node.saves.get() >= save).await;
        if node.with(|it| it.may_start(job)) { self.handle(job).await } else { Outcome::Again }
    }

    async fn handle(&self, job: &Job) -> Outcome {
        let world = self.world;
        if let Err(failure) = self.call(job, &job.entries).await {
            let context =
                FailureContext { at: SystemTime::UNIX_EPOCH, error_bytes: 100, chance: 0.0 };
            return judge(&world.scenario.config, &job.entries, &failure, context);
        }
        for entry in &job.entries {
            let lease = lease_of(job, entry);
            world.ledger.borrow_mut().facts(entry.position()).handled_under.push(lease);
        }
        Outcome::Handled
    }

    async fn call(&self, job: &Job, entries: &[Entry]) -> Result<(), Failure> {
        let Self { world, node } = *self;
        let events = entries.iter().map(|entry| world.scenario.event(entry.position()));
        entries.iter().for_each(|entry| world.ledger.borrow().handler_called(entry));
        let own = world.scenario.subscription_of(node.id);
        assert!(
            entries.iter().all(|it| own.handles(it.record.envelope.name())),
            "it cannot read these"
        );
        world.clock.sleep(events.clone().map(|it| it.takes).max().unwrap_or_default()).await;
        if world.cut_off.borrow().contains(&node.id) {
            return Err("the database is down".into());
        }
        if world.is_dependency_down() {
            return Err(Failure::unavailable("down"));
        }
        for (entry, event) in entries.iter().zip(events) {
            if event.behaviour == Behaviour::Snoozes
                && !std::mem::replace(
                    &mut world.ledger.borrow_mut().facts(event.position()).snoozed,
                    true,
                )
            {
                return Err(Failure::snooze(Duration::from_millis(world.pick(&[0, 800]))));
            }
            let failures = world.ledger.borrow_mut().facts(event.position()).failures;
            let failure = match event.behaviour {
                Behaviour::Fails(times) if failures < times => Failure::from("failed"),
                Behaviour::Refuses if failures == 0 => Failure::permanent("refused"),
                Behaviour::Kills => {
                    if world.store.borrow().membership.is_good(lease_of(job, entry)) {
                        world.ledger.borrow_mut().killed_its_node(event.position());
                    }
                    world.crash(node);
                    return std::future::pending().await;
                }
                Behaviour::Hangs => {
                    world.ledger.borrow_mut().hung =
                        job.entries.iter().map(|it| it.group).collect();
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
