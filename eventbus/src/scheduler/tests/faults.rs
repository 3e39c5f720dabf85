//! What operators, outages and crashes do to a run.

use super::driver::Node;
use super::scenario::Fault;
use super::store::Store;
use super::world::World;
use crate::event::record::Position;

impl World<'_> {
    pub async fn fault(&self) {
        let pause = self.pick(&[20, 200, 2000]);
        for fault in &self.scenario.faults {
            self.sleep_up_to(pause).await;
            let Some(node) = self.rng().choice(self.nodes.borrow().clone()) else { continue };
            match fault {
                Fault::Resubmit => {
                    self.some_dead_letters().into_iter().for_each(|it| self.resubmit(it))
                }
                Fault::Discard => {
                    self.some_dead_letters().into_iter().for_each(|it| self.discard(it))
                }
                Fault::Pause => self.for_a_while(|store, on| store.revise().paused = on).await,
                Fault::Outage => self.for_a_while(|store, on| store.down = on).await,
                Fault::AwaitCursors => self.await_cursors(&node),
                Fault::Handover => self.stop(&node).await,
                Fault::VoidLease => {
                    let lane = self.rng().u32(..self.scenario.lanes).into();
                    self.store
                        .borrow_mut()
                        .revise()
                        .lanes
                        .entry(lane)
                        .and_modify(|it| it.token += 1);
                }
                Fault::Expiry => self.expire(&node).await,
                Fault::Crash => self.crash(&node),
                Fault::Upgrade => {
                    let nodes = self.nodes.borrow().clone();
                    for old in nodes.iter().filter(|it| it.id < self.scenario.nodes) {
                        self.stop(old).await;
                    }
                }
            }
        }
    }

    async fn for_a_while(&self, set: impl Fn(&mut Store, bool)) {
        set(&mut self.store.borrow_mut(), true);
        self.sleep_up_to(600).await;
        set(&mut self.store.borrow_mut(), false);
    }

    fn some_dead_letters(&self) -> Vec<Position> {
        let store = self.store.borrow();
        let dead = store.rows.iter().filter(|(_, it)| it.is_dead() && self.rng().u8(..4) > 0);
        dead.map(|(position, _)| *position).collect()
    }

    fn resubmit(&self, position: Position) {
        let (mut store, mut ledger) = (self.store.borrow_mut(), self.ledger.borrow_mut());
        store.resubmit(position, self.clock.now());
        let facts = ledger.facts(position);
        (facts.recent_failures, facts.kills) = (0, 0);
        facts.resubmitted_in = store.membership.rows_revision;
    }

    fn discard(&self, position: Position) {
        self.store.borrow_mut().discard(position);
        self.ledger.borrow_mut().facts(position).discarded = true;
    }

    fn await_cursors(&self, node: &Node) {
        let store = self.store.borrow();
        let position = self.rng().i64(0..=store.head);
        let (reached, leases) = node.with(|it| (it.await_cursors(|_| position), it.leases()));
        let is_saved = leases.iter().all(|it| store.membership.lanes[&it.lane].cursor >= position);
        assert!(is_saved || !reached, "cursors are said to be at {position} before they are saved");
        node.driver_woken.set(true);
    }

    async fn stop(&self, node: &Node) {
        self.store.borrow_mut().revise().nodes.insert(node.id, true);
        let holds_nothing = || {
            let store = self.store.borrow();
            store.membership.lanes.values().all(|lane| lane.holder != Some(node.id))
                && !node.scheduler.borrow().has_lanes()
        };
        self.clock.wait(None, || node.gone.get() || holds_nothing()).await;
        self.crash(node);
    }

    async fn expire(&self, node: &Node) {
        self.store.borrow_mut().revise().nodes.remove(&node.id);
        self.sleep_up_to(300).await;
        if !node.gone.get() {
            self.store.borrow_mut().revise().nodes.insert(node.id, false);
        }
    }
}
