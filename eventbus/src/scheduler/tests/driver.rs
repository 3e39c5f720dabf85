//! A node's driver. It takes its steps in any order, and sleeps as long as the scheduler lets it.

use std::cell::{Cell, RefCell};
use std::time::{Duration, SystemTime};

use super::store::{Membership, NodeId, READ_BYTES};
use super::world::World;
use crate::consumer::flow::tenant_of;
use crate::consumer::progress::{Lease, PendingDelivery};
use crate::scheduler::dispatch::{FlowRules, ReadRequest, Scheduler};

pub struct Node {
    pub id: NodeId,
    pub scheduler: RefCell<Scheduler>,
    pub membership: RefCell<Membership>,
    /// The number of the last save that was written.
    pub saves: Cell<u64>,
    pub driver_woken: Cell<bool>,
    /// An attempt that must run alone is running.
    pub one_is_alone: Cell<bool>,
    pub gone: Cell<bool>,
    rules: RefCell<FlowRules>,
}

impl Node {
    pub fn new(id: NodeId, scheduler: Scheduler) -> Self {
        let (membership, saves, driver_woken, one_is_alone, gone, rules) = Default::default();
        let scheduler = RefCell::new(scheduler);
        Self { id, scheduler, membership, saves, driver_woken, one_is_alone, gone, rules }
    }

    /// Calls the scheduler, and wakes the driver if it says so.
    pub fn with<T>(&self, call: impl FnOnce(&mut Scheduler) -> T) -> T {
        let scheduler = &mut *self.scheduler.borrow_mut();
        let result = call(scheduler);
        self.driver_woken.update(|woken| woken || scheduler.is_urgent());
        result
    }
}

pub struct ConsumerDriver<'a, 's> {
    pub world: &'a World<'s>,
    pub node: &'a Node,
}

impl ConsumerDriver<'_, '_> {
    pub async fn run(self) {
        let Self { world, node } = self;
        loop {
            node.driver_woken.set(false);
            let mut steps = [0, 1, 2, 3, 4, 5];
            world.rng().shuffle(&mut steps);
            for step in steps {
                match step {
                    0 => self.follow_membership().await,
                    1 => self.load_rows().await,
                    2 => self.read_log().await,
                    3 => self.check_groups().await,
                    4 => self.fetch_permits().await,
                    _ => self.save().await,
                }
            }
            // The real driver rests only after a round in which it has found nothing to do.
            if node.with(|it| it.has_flow_control()) {
                self.fetch_permits().await;
            }
            world.check_memory(node);
            self.sleep().await;
        }
    }

    async fn sleep(&self) {
        let Self { world, node } = *self;
        let (deadline, unread_after, has_chores) = node.with(|scheduler| {
            let sleep_limit = scheduler.sleep_limit().map(|wait| world.clock.now() + wait);
            let deadline = sleep_limit
                .into_iter()
                .chain(scheduler.load_at())
                .chain(scheduler.asks_at())
                .chain(world.pause_ends_at())
                .min();
            let unread_after = scheduler.wants().iter().map(|want| want.after).min();
            (
                deadline,
                unread_after,
                !scheduler.unchecked_groups().is_empty()
                    || node.rules.borrow().paused_tenants != world.rules().paused_tenants,
            )
        });
        let has_chores = has_chores || !self.claimable().is_empty();
        let has_news = || {
            let store = world.store.borrow();
            store.membership.revision != node.membership.borrow().revision
                || unread_after.is_some_and(|after| after < store.head)
        };
        world.clock.wait(deadline, || has_chores || node.driver_woken.get() || has_news()).await;
    }

    /// Outcomes can arrive both before the store answers and before its answer does.
    async fn ask<T>(&self, question: impl FnOnce() -> T) -> T {
        self.world.latency().await;
        self.world.clock.wait(None, || !self.world.store.borrow().down).await;
        let answer = question();
        self.world.latency().await;
        answer
    }

    async fn follow_membership(&self) {
        let Self { world, node } = *self;
        if world.store.borrow().membership.revision != node.membership.borrow().revision {
            let membership = self.ask(|| world.store.borrow().membership.clone()).await;
            let old = node.membership.replace(membership.clone());
            node.with(|scheduler| {
                scheduler.set_paused(membership.paused);
                for lease in scheduler.leases().into_iter().filter(|it| !membership.is_good(*it)) {
                    scheduler.lose(lease.lane);
                }
                if membership.rows_revision != old.rows_revision {
                    scheduler.rows_changed_elsewhere(world.clock.now());
                }
                scheduler.keep_at_most(membership.quota(node.id));
            });
        }
        for seen in self.claimable() {
            if let Some(lane) = self.ask(|| world.store.borrow_mut().claim(node.id, seen)).await {
                if node.id >= world.scenario.nodes {
                    self.ask(|| world.store.borrow_mut().recall(lane.lease, world.clock.now()))
                        .await;
                }
                node.with(|scheduler| scheduler.add_lane(lane, world.clock.now()));
            }
        }
    }

    fn claimable(&self) -> Vec<Lease> {
        let (membership, scheduler) = (self.node.membership.borrow(), self.node.scheduler.borrow());
        let mut room = membership.quota(self.node.id).saturating_sub(scheduler.held().len());
        let mut leases = Vec::new();
        for (&id, lane) in membership.lanes.iter().filter(|(id, _)| !scheduler.knows(**id)) {
            if lane.holder == Some(self.node.id) || room > 0 && membership.is_free(lane) {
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
        let requested = node.scheduler.borrow().loads_requested();
        let wanted = |row: &PendingDelivery| {
            let (scheduler, tenant) =
                (node.scheduler.borrow(), [tenant_of(&row.record.envelope).to_owned()]);
            (anything || scheduler.can_take_rows(row.group))
                && !(scheduler.tells_tenants_apart()
                    && scheduler.tenants_to_load(&tenant).0.is_empty())
        };
        let due_rows = || world.store.borrow().due_rows(&lanes, wanted, limits, world.clock.now());
        let mut found = self.ask(due_rows).await;
        if node.with(|it| it.tells_tenants_apart() && it.loads_requested() != requested) {
            found.again_in = Some(Duration::ZERO);
        }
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
            for ReadRequest { lane, after, through, .. } in
                wants.into_iter().filter(|it| it.after < last)
            {
                let through = through.min(last);
                let events = world.scenario.events.iter().filter(|event| {
                    event.group.lane == lane && (after + 1..=through).contains(&event.position())
                });
                let events = events.map(|event| (event.group.hash, event.record.clone()));
                scheduler.admit(lane, events, through, world.clock.now());
            }
            scheduler.end_reading();
        });
    }

    async fn fetch_permits(&self) {
        let Self { world, node } = *self;
        *node.rules.borrow_mut() = world.rules();
        let asks = node.with(|scheduler| {
            scheduler.tick(world.clock.now());
            scheduler.set_rules(world.rules(), world.clock.now());
            scheduler.outage_news().inspect(|news| scheduler.outage_reported(news));
            scheduler.take_asks()
        });
        if !asks.is_empty() {
            let grants = self.ask(|| world.exchange(node.id, &asks)).await;
            node.with(|scheduler| {
                scheduler.tick(world.clock.now());
                asks.iter()
                    .zip(grants)
                    .for_each(|(ask, grant)| scheduler.receive(ask, grant, world.rng().f64()));
            });
            node.driver_woken.set(true);
        }
    }

    async fn check_groups(&self) {
        let unchecked_groups = self.node.with(Scheduler::unchecked_groups);
        if !unchecked_groups.is_empty() {
            let blocked = self.ask(|| self.world.store.borrow().blocked(&unchecked_groups)).await;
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
