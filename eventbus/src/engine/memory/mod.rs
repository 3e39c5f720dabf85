//! The engine that keeps everything in the process, and passes events by reference.
//!
//! It has one node, and each consumer has one lane, whose ID is the consumer's key.

mod control;
mod deliveries;
mod inspect;
mod log;
mod roster;
mod rows;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::log::MemoryLog;
use self::rows::Rows;
use super::roster::{ConsumerKey, ConsumerState, Declaration, LaneState, Member};
use super::store::{Store, Tenancy, Traits};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::Lease;
use crate::vocabulary::record::Position;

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
    tenancy: Tenancy,
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    log: MemoryLog,
    consumers: BTreeMap<ConsumerKey, Consumer>,
    last_key: ConsumerKey,
    revision: i64,
    leaving: bool,
    closed: bool,
}

struct Consumer {
    declared: Declaration,
    joined: bool,
    paused: bool,
    rows_revision: i64,
    token: i64,
    held: bool,
    cursor: Position,
    rows: Rows,
}

impl MemoryStore {
    pub fn new(tenancy: Tenancy) -> Self {
        Self { tenancy, state: Mutex::default(), wake: Notify::new() }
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
    fn survey(&self, node: &str) -> Vec<ConsumerState> {
        let describe = |(&key, consumer): (&ConsumerKey, &Consumer)| {
            let Declaration { id, renamed_from, ordering, broadcast, takes, .. } =
                &consumer.declared;
            let member = Member {
                node: node.to_owned(),
                takes: takes.clone(),
                leaving: self.leaving,
                expired: false,
            };
            ConsumerState {
                key,
                id: id.clone(),
                formerly: renamed_from.clone(),
                ordering: *ordering,
                broadcast: *broadcast,
                paused: consumer.paused,
                takes: takes.clone(),
                rows_revision: consumer.rows_revision,
                kafka: None,
                members: consumer.joined.then_some(member).into_iter().collect(),
                lanes: vec![LaneState {
                    lease: Lease { lane: key, token: consumer.token },
                    cursor: consumer.cursor,
                    holder: consumer.held.then(|| node.to_owned()),
                    void: false,
                    private_to: None,
                    partition: None,
                }],
            }
        };
        self.consumers.iter().map(describe).collect()
    }

    /// The position that every consumer has passed.
    fn handled_through(&self) -> Position {
        self.consumers.values().map(|consumer| consumer.cursor).min().unwrap_or(self.log.head())
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn traits(&self) -> Traits {
        // Every change wakes the node, so polling has nothing to make up for.
        Traits { name: "memory", durable: false, idle_poll: Duration::from_secs(60 * 60) }
    }

    async fn prepare(&self, _may_migrate: bool) -> Result<()> {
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
