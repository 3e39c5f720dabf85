//! One run: nodes around a store, a publisher, and whatever upsets them.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use fastrand::Rng;

use super::clock::Clock;
use super::driver::{ConsumerDriver, Node};
use super::flow::Flow;
use super::ledger::Ledger;
use super::scenario::{GIANT, Scenario, pick};
use super::store::{Lane, NodeId, READ_BYTES, Store};
use super::worker::Worker;
use crate::consumer::config::Ordering;
use crate::consumer::progress::{LaneId, Progress};
use crate::scheduler::dispatch::Scheduler;

/// Far more rounds than any run needs, unless something spins.
const MOST_ROUNDS: usize = 2_000_000;

pub struct World<'s> {
    pub scenario: &'s Scenario,
    pub clock: Clock,
    pub store: RefCell<Store>,
    pub ledger: RefCell<Ledger<'s>>,
    pub nodes: RefCell<Vec<Rc<Node>>>,
    /// The nodes whose last save failed, and whose handlers fail for the same reason.
    pub cut_off: RefCell<BTreeSet<NodeId>>,
    rng: RefCell<Rng>,
    slowest_answer: u64,
    pub nodes_ever: Cell<usize>,
    pub flow: RefCell<Flow>,
}

/// It ends with its node, if it has one.
type Task<'a> = (Option<Rc<Node>>, Pin<Box<dyn Future<Output = ()> + 'a>>);

/// Runs the scenario until nothing is left to happen, and panics if a property is broken.
pub fn run(scenario: &Scenario, mut rng: Rng) {
    let mut store = Store { holds: scenario.config.holds(), ..Store::default() };
    store.membership.lanes = (0..scenario.lanes.into()).map(|id| (id, Lane::default())).collect();
    let clock = Clock::new();
    let world = &World {
        scenario,
        flow: Flow::new(clock.now()).into(),
        clock,
        store: RefCell::new(store),
        ledger: RefCell::new(Ledger::new(scenario)),
        nodes: RefCell::default(),
        cut_off: RefCell::default(),
        slowest_answer: pick(&mut rng, &[1, 4, 40]),
        rng: RefCell::new(rng),
        nodes_ever: Cell::default(),
    };
    let mut tasks: Vec<Task<'_>> =
        vec![(None, Box::pin(world.publish())), (None, Box::pin(world.fault()))];
    let mut context = Context::from_waker(Waker::noop());
    for _ in 0..MOST_ROUNDS {
        while world.nodes.borrow().len() < scenario.nodes {
            tasks.extend(world.start_node());
        }
        world.rng().shuffle(&mut tasks);
        tasks.retain_mut(|(node, task)| {
            node.as_ref().is_none_or(|it| !it.gone.get())
                && task.as_mut().poll(&mut context).is_pending()
        });
        if !world.clock.tick() && world.nodes.borrow().len() == scenario.nodes {
            return world.check_drained();
        }
    }
    panic!("the run never comes to rest");
}

impl<'s> World<'s> {
    pub fn rng(&self) -> RefMut<'_, Rng> {
        self.rng.borrow_mut()
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        pick(&mut self.rng(), choices)
    }

    pub async fn sleep_up_to(&self, millis: u64) {
        let span = Duration::from_millis(self.rng().u64(..=millis));
        self.clock.sleep(span).await;
    }

    pub async fn latency(&self) {
        self.sleep_up_to(self.slowest_answer).await;
    }

    fn start_node(&'s self) -> Vec<Task<'s>> {
        let Scenario { config, job_limit, .. } = self.scenario;
        let id = self.nodes_ever.replace(self.nodes_ever.get() + 1);
        let node = Rc::new(Node::new(
            id,
            Scheduler::new(config, self.scenario.subscription_of(id), *job_limit, self.clock.now()),
        ));
        node.with(|it| it.set_rules(self.rules(), self.clock.now()));
        self.nodes.borrow_mut().push(node.clone());
        self.store.borrow_mut().revise().nodes.insert(id, false);
        let role = |number| {
            let (world, own) = (self, node.clone());
            let task = async move {
                match number {
                    0 => world.reap(&own).await,
                    1 => ConsumerDriver { world, node: &own }.run().await,
                    _ => Worker { world, node: &own }.run().await,
                }
            };
            (
                (number > 0).then(|| node.clone()),
                Box::pin(task) as Pin<Box<dyn Future<Output = ()>>>,
            )
        };
        (0..config.workers + 2).map(role).collect()
    }

    pub fn crash(&self, node: &Node) {
        node.gone.set(true);
        self.nodes.borrow_mut().retain(|it| it.id != node.id);
    }

    async fn reap(&self, node: &Node) {
        self.clock.wait(None, || node.gone.get()).await;
        self.sleep_up_to(300).await;
        self.store.borrow_mut().revise().nodes.remove(&node.id);
    }

    async fn publish(&self) {
        let (burst, pause) = (self.pick(&[1, 7, 1000]), self.pick(&[5, 100]));
        for events in self.scenario.events.chunks(burst) {
            self.store.borrow_mut().head = events[events.len() - 1].position();
            self.sleep_up_to(pause).await;
        }
    }

    pub fn save(&self, progress: &Progress) -> Vec<LaneId> {
        let mut store = self.store.borrow_mut();
        let refused = store.save(progress, self.clock.now());
        self.ledger.borrow_mut().saved(&progress.only(|lane| !refused.contains(&lane)), &store);
        refused
    }

    fn first_neglected(&self) -> Option<i64> {
        self.ledger.borrow().first_neglected(&self.store.borrow())
    }

    /// What an event that hangs waits for.
    pub async fn outlast_the_others(&self) {
        let deadline = self.clock.now() + Duration::from_secs(30 * 60);
        while let Some(position) = self.first_neglected() {
            assert!(
                self.clock.now() < deadline,
                "{position} waits for a slow event of another strand"
            );
            self.clock.sleep(Duration::from_millis(500)).await;
        }
    }

    pub fn check_memory(&self, node: &Node) {
        let held = node.scheduler.borrow().audit();
        let has_giant = self.scenario.events.iter().any(|it| it.record.weight() >= GIANT);
        let limit = (32 << 20) + 2 * READ_BYTES + if has_giant { GIANT } else { 0 };
        assert!(held <= limit, "a scheduler holds {held} bytes");
    }

    fn check_drained(&self) {
        assert_eq!(self.first_neglected(), None, "everyone sleeps, though an event is waiting");
        let store = self.store.borrow();
        assert!(store.rows.values().all(|it| !it.row.unreadable), "an event was not recalled");
        let is_fifo = self.scenario.config.ordering == Ordering::Fifo;
        if is_fifo && store.holds && !store.rows.is_empty() {
            return;
        }
        for lane in store.membership.lanes.values() {
            assert_eq!(lane.cursor, store.head, "a cursor rests short of the head");
        }
        for node in self.nodes.borrow().iter() {
            assert!(node.scheduler.borrow().is_empty(), "{:#?} is left over", node.scheduler);
        }
    }
}
