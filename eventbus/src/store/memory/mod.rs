//! The engine that keeps everything in the process, and passes events by reference.
//!
//! It has one node, and each consumer has one lane, whose ID is the consumer's key.

mod control;
mod deliveries;
mod erasure;
mod flow;
mod inspect;
mod log;
mod membership;
mod rows;
mod sagas;
mod schedules;
mod transaction;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::log::MemoryLog;
use self::rows::Rows;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState, LaneState, Member, Unreadable};
use crate::scheduler::permits::Permit;
use crate::scheduler::retention::Retention;
use crate::store::{Capabilities, NodeConfig, Store};

/// The engine with no storage: for tests, and for programs that can lose their events on exit.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
/// let broker = eventbus::run(eventbus::Memory).await?;
/// # broker.stop().await }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Memory;

pub(crate) struct MemoryStore {
    node_config: NodeConfig,
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    log: MemoryLog,
    consumers: BTreeMap<ConsumerKey, Consumer>,
    last_key: ConsumerKey,
    revision: i64,
    /// By scope and tenant. The only node has at most one row in each.
    permits: BTreeMap<(Arc<str>, Arc<str>), Permit>,
    schedules: BTreeMap<String, String>,
    retention: Retention,
    /// By identity, when each event was erased.
    erased: HashMap<String, SystemTime>,
    closed: bool,
}

struct Consumer {
    /// With its one lane, and without `unreadable`.
    stored: ConsumerState,
    rows: Rows,
    /// Each name, and since when it has waited.
    unreadable: Vec<(String, Instant)>,
    instances: sagas::Instances,
    /// The events whose steps have committed, and that may be delivered again, with their groups.
    acknowledged: BTreeMap<Position, i64>,
}

impl Consumer {
    fn lane(&mut self) -> &mut LaneState {
        &mut self.stored.lanes[0]
    }

    fn holds(&self, lease: Lease) -> bool {
        self.stored.lanes[0].lease == lease
    }

    /// It still needs the log beyond here.
    fn passed(&self) -> Position {
        self.stored.seek.map_or(Position::MAX, |it| it.cursor).min(self.stored.lanes[0].cursor)
    }
}

impl MemoryStore {
    pub fn new(node_config: NodeConfig) -> Self {
        Self { node_config, state: Mutex::default(), wake: Notify::new() }
    }

    /// Makes a change that the node has to notice.
    fn revise<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        state.revision += 1;
        self.wake.notify_one();
        change(&mut state)
    }
}

impl State {
    fn snapshot(&self, now: Instant) -> Vec<ConsumerState> {
        let describe = |consumer: &Consumer| {
            let unreadable = consumer.unreadable.iter();
            let unreadable = unreadable
                .map(|(name, since)| Unreadable { name: name.clone(), waited: now - *since });
            ConsumerState { unreadable: unreadable.collect(), ..consumer.stored.clone() }
        };
        self.consumers.values().map(describe).collect()
    }

    fn members(&mut self) -> impl Iterator<Item = &mut Vec<Member>> {
        self.consumers.values_mut().map(|consumer| &mut consumer.stored.members)
    }

    /// The position that every consumer has passed.
    fn handled_through(&self) -> Position {
        self.consumers.values().map(Consumer::passed).min().unwrap_or(self.log.head())
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn capabilities(&self) -> Capabilities {
        // Every change wakes the node, so polling has nothing to make up for.
        Capabilities {
            name: "memory",
            durable: false,
            one_writer: false,
            idle_poll: Duration::from_secs(60 * 60),
        }
    }

    async fn prepare(&self, _may_migrate: bool) -> Result<()> {
        Ok(())
    }

    async fn check_health(&self) -> Result<()> {
        Ok(())
    }

    fn wake(&self) -> &Notify {
        &self.wake
    }

    async fn listen(&self) -> Result<()> {
        std::future::pending().await
    }

    async fn close(&self) {
        // Users' events are dropped outside the lock.
        let closed = State { closed: true, ..State::default() };
        let _dropped = std::mem::replace(&mut *self.state.lock(), closed);
    }
}
