//! A node's keeper. It takes its steps in any order, and sleeps as long as the scheduler lets it.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime};

use super::store::{NodeId, READ_BYTES, Roster};
use super::world::World;
use crate::policy::scheduler::{Scheduler, Want};
use crate::vocabulary::progress::Lease;

pub struct Node {
    pub id: NodeId,
    pub scheduler: RefCell<Scheduler>,
    pub roster: RefCell<Roster>,
    /// The number of the last save that was written.
    pub saves: Cell<u64>,
    pub keeper_woken: Cell<bool>,
    /// Recorded attempts that are running, and whether that is one that must be alone.
    pub recorded: Cell<(usize, bool)>,
    pub gone: Cell<bool>,
}

impl Node {
    pub fn new(id: NodeId, scheduler: Scheduler) -> Self {
        let (roster, saves, keeper_woken, recorded, gone) = Default::default();
        let scheduler = RefCell::new(scheduler);
        Self { id, scheduler, roster, saves, keeper_woken, recorded, gone }
    }

    /// Calls the scheduler, and wakes the keeper if it says so.
    pub fn with<T>(&self, call: impl FnOnce(&mut Scheduler) -> T) -> T {
        let scheduler = &mut *self.scheduler.borrow_mut();
        let result = call(scheduler);
        self.keeper_woken.update(|woken| woken || scheduler.is_urgent());
        result
    }
}

pub struct Keeper<'a, 's> {
    pub world: &'a World<'s>,
    pub node: &'a Node,
}

impl Keeper<'_, '_> {
    pub async fn run(self) {
        let Self { world, node } = self;
        loop {
            node.keeper_woken.set(false);
            let mut steps = [0, 1, 2, 3, 4];
            world.rng().shuffle(&mut steps);
            for step in steps {
                match step {
                    0 => self.follow_roster().await,
                    1 => self.load_rows().await,
                    2 => self.read_log().await,
                    3 => self.resolve_doubts().await,
                    _ => self.save().await,
                }
            }
            world.check_memory(node);
            self.sleep().await;
        }
    }

    async fn sleep(&self) {
        let Self { world, node } = *self;
        let (deadline, unread_after, has_chores) = node.with(|scheduler| {
            let patience = scheduler.patience().map(|wait| world.clock.now() + wait);
            let deadline = patience.into_iter().chain(scheduler.load_at()).min();
            let unread_after = scheduler.wants().iter().map(|want| want.after).min();
            (deadline, unread_after, !scheduler.doubts().is_empty())
        });
        let has_chores = has_chores || !self.claimable().is_empty();
        let has_news = || {
            let store = world.store.borrow();
            store.roster.revision != node.roster.borrow().revision
                || unread_after.is_some_and(|after| after < store.head)
        };
        world.clock.wait(deadline, || has_chores || node.keeper_woken.get() || has_news()).await;
    }

    /// Outcomes can arrive both before the store answers and before its answer does.
    async fn ask<T>(&self, question: impl FnOnce() -> T) -> T {
        self.world.latency().await;
        self.world.clock.wait(None, || !self.world.store.borrow().down).await;
        let answer = question();
        self.world.latency().await;
        answer
    }

    async fn follow_roster(&self) {
        let Self { world, node } = *self;
        if world.store.borrow().roster.revision != node.roster.borrow().revision {
            let roster = self.ask(|| world.store.borrow().roster.clone()).await;
            let old = node.roster.replace(roster.clone());
            node.with(|scheduler| {
                scheduler.set_paused(roster.paused);
                for lease in scheduler.leases().into_iter().filter(|it| !roster.is_good(*it)) {
                    scheduler.lose(lease.lane);
                }
                if roster.rows_revision != old.rows_revision {
                    scheduler.rows_changed_elsewhere(world.clock.now());
                }
                scheduler.keep_at_most(roster.quota(node.id));
            });
        }
        for seen in self.claimable() {
            if let Some(lane) = self.ask(|| world.store.borrow_mut().claim(node.id, seen)).await {
                node.with(|scheduler| scheduler.add_lane(lane, world.clock.now()));
            }
        }
    }

    fn claimable(&self) -> Vec<Lease> {
        let (roster, scheduler) = (self.node.roster.borrow(), self.node.scheduler.borrow());
        let mut room = roster.quota(self.node.id).saturating_sub(scheduler.held().len());
        let mut leases = Vec::new();
        for (&id, lane) in roster.lanes.iter().filter(|(id, _)| !scheduler.knows(**id)) {
            if lane.holder == Some(self.node.id) || room > 0 && roster.is_free(lane) {
                room = room.saturating_sub(1);
                leases.push(Lease { lane: id, token: lane.token });
            }
        }
        leases
    }

    async fn load_rows(&self) {
        let Self { world, node } = *self;
        if node.with(|it| it.load_at()).is_none_or(|at| at > world.clock.now()) {
            return;
        }
        let lanes = node.with(|scheduler| scheduler.held());
        let limits = (world.pick(&[1, 4, 256]), world.pick(&[1, 2, 64]));
        // A store returns rows that are in hand too, but must not return those alone for ever.
        let anything = world.rng().bool();
        let wanted = |strand| anything || node.scheduler.borrow().can_take_rows(strand);
        let due_rows = || world.store.borrow().due_rows(&lanes, wanted, limits, world.clock.now());
        let found = self.ask(due_rows).await;
        node.with(|scheduler| scheduler.load(found, world.clock.now(), SystemTime::UNIX_EPOCH));
    }

    async fn read_log(&self) {
        let Self { world, node } = *self;
        let (wants, head) = (node.with(|scheduler| scheduler.wants()), world.store.borrow().head);
        let Some(first) = wants.iter().filter(|it| it.after < head).min_by_key(|it| it.after)
        else {
            return;
        };
        let mut bytes = 0;
        let unread = world.scenario.events.iter().filter(|it| it.position() > first.after);
        let most_events = world.pick(&[3, 1000]);
        let cut = unread.enumerate().find(|(count, event)| {
            bytes += event.record.weight();
            bytes >= READ_BYTES || *count == most_events
        });
        let last = cut.map_or(head, |(_, event)| event.position()).min(head).min(first.through);
        self.ask(|| ()).await;
        node.with(|scheduler| {
            for Want { lane, after, through, .. } in wants.into_iter().filter(|it| it.after < last)
            {
                let through = through.min(last);
                let events = world.scenario.events.iter().filter(|event| {
                    event.strand.lane == lane && (after + 1..=through).contains(&event.position())
                });
                let events = events.map(|event| (event.strand.hash, event.record.clone()));
                scheduler.admit(lane, events, through, world.clock.now());
            }
            scheduler.end_reading();
        });
    }

    async fn resolve_doubts(&self) {
        let doubts = self.node.with(Scheduler::doubts);
        if !doubts.is_empty() {
            let blocked = self.ask(|| self.world.store.borrow().blocked(&doubts)).await;
            self.node.with(|scheduler| scheduler.resolve(&blocked));
        }
    }

    async fn save(&self) {
        let Self { world, node } = *self;
        let taken = node.with(|scheduler| scheduler.take_progress(world.clock.now()));
        let Some((mut progress, number)) = taken else { return };
        let refused = loop {
            world.latency().await;
            let down = world.store.borrow().down;
            // A save that fails may have been written all the same.
            let written = !down || world.rng().u8(..4) == 0;
            let refused = if written { world.save(&progress) } else { Vec::new() };
            world.latency().await;
            if !down {
                break refused;
            }
            node.with(|scheduler| scheduler.save_failed(&mut progress));
            world.cut_off.borrow_mut().insert(node.id);
            world.clock.sleep(Duration::from_millis(100)).await;
        };
        world.cut_off.borrow_mut().remove(&node.id);
        node.with(|scheduler| scheduler.saved(&progress, &refused));
        node.saves.set(number);
    }
}
