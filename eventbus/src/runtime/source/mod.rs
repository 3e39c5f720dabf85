//! Where consumers' events come from: the store's own log, or the partitions of another system.
//! Either way, the store leases the lanes and keeps their cursors and rows.

pub(super) mod backlog;
mod counts;
mod feed;
mod log;
pub(crate) mod partitions;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;

pub(crate) use self::counts::Waiting;
use self::log::LogSource;
use super::consumer::Consumer;
use super::node::Node;
use super::settings::Role;
use crate::consumer::definition::{Definition, is_internal};
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::scheduler::dispatch::ReadRequest;
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::partition::Partition;
use crate::scheduler::registration::Declaration;
use crate::scheduler::seeking::Seek;
use crate::store::Store;
use crate::store::inspect::Overview;

/// Ordered partitions of events. A source reports its problems to the node's `HealthRegistry`.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// Whether consumers read it. If not, it only gets a copy of the log.
    fn is_read(&self) -> bool {
        true
    }

    /// Called once the store is prepared.
    async fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// The consumer of the log that fills it.
    fn forwarder(self: Arc<Self>, _: Role) -> Result<Option<Definition>> {
        Ok(None)
    }

    /// [`Membership::register`](crate::store::Membership::register), with the lanes that this
    /// source needs.
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()>;

    fn reader(self: Arc<Self>, node: &Arc<Node>, consumer: &Arc<Consumer>) -> Box<dyn Reader>;

    /// [`Control::seek`](crate::store::Control::seek), in this source.
    async fn seek(&self, consumer: &str, to: Seek) -> Result<()>;

    /// For each of these consumers, the events in it that the consumer has yet to reach.
    async fn lag(&self, consumers: &[&ConsumerState], at: &Overview) -> Result<Vec<Waiting>>;

    /// How far its consumers' cursors must come to have passed all that the log holds `through`
    /// this position. It fails while it cannot tell yet.
    async fn goal(&self, through: Position) -> Result<Goal>;

    /// Fails while the forwarder has set aside any event up to this position.
    async fn check_forwarded(&self, _through: Position) -> Result<()> {
        Ok(())
    }

    /// Shows `meet` each event that it holds beyond the consumer's cursors, and changes nothing.
    #[allow(dead_code, reason = "only a durable store has a deploy check")]
    async fn each_waiting(&self, _: &ConsumerState, _meet: &mut Meet<'_>) -> Result<()> {
        Ok(())
    }

    /// Keeps the store's lanes in step with its partitions, for as long as the node runs.
    async fn watch(self: Arc<Self>) {}

    /// Hears of each change in the store.
    fn notice(&self, _snapshot: &[ConsumerState]) {}

    /// Stores where its partitions end, if it can without much delay. Whoever takes over a dead
    /// node's lane suspects events only up to there.
    async fn refresh(&self) {}

    /// Called before the store is closed.
    async fn close(&self) {}
}

pub(crate) type Meet<'a> = dyn FnMut(&Record) + Send + 'a;

/// One consumer's new events.
#[async_trait]
pub(crate) trait Reader: Send {
    /// Some of what is asked for and has arrived. Each item moves its lane forward.
    async fn read(&mut self, requests: &[ReadRequest]) -> Result<Vec<LaneEvents>>;

    /// Resolves when more may have arrived since the last read.
    async fn changed(&mut self);
}

/// All the events that a consumer takes from a lane, from where it stood up to `through`.
pub(crate) struct LaneEvents {
    pub lane: LaneId,
    /// Each with the hash of its group.
    pub events: Vec<(i64, Arc<Record>)>,
    pub through: Position,
}

/// How far the cursors have to come.
pub(crate) enum Goal {
    Log(Position),
    /// The partition of each lane, as it stood. A lane that is newer has nothing to wait for.
    #[allow(dead_code, reason = "only another source makes it")]
    Partitions(HashMap<LaneId, Partition>),
}

/// An opened engine: a store's log, and the other source if there is one.
#[derive(Clone)]
pub(crate) struct Sources {
    pub(super) log: Arc<LogSource>,
    external: Option<Arc<dyn Source>>,
}

impl Sources {
    pub fn new(store: Arc<dyn Store>, external: Option<Arc<dyn Source>>) -> Self {
        Self { log: Arc::new(LogSource::new(store)), external }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.log.store.clone()
    }

    /// The one that has the last word on registrations and seeks.
    pub fn main(&self) -> Arc<dyn Source> {
        self.external.clone().unwrap_or_else(|| self.log.clone())
    }

    /// The one that the consumer with this ID reads.
    pub fn of(&self, id: &str) -> Arc<dyn Source> {
        Some(self.main()).filter(|it| it.is_read() && !is_internal(id)).unwrap_or(self.log.clone())
    }

    pub async fn prepare(&self, may_migrate: bool) -> Result<()> {
        self.log.store.prepare(may_migrate).await?;
        self.main().prepare().await
    }

    /// The lag of each consumer, in the log and in the other source together. A tool that has only
    /// the database goes by the partitions' stored ends.
    pub async fn lag(&self, snapshot: &[ConsumerState], at: &Overview) -> Result<Vec<Waiting>> {
        let all: Vec<_> = snapshot.iter().collect();
        let in_log = self.log.lag(&all, at).await?;
        let in_partitions = match &self.external {
            Some(source) => source.lag(&all, at).await?,
            None => partitions::lag(&all, at, &BTreeMap::new()),
        };
        Ok(in_log.into_iter().zip(in_partitions).map(|(a, b)| [a, b].into_iter().sum()).collect())
    }

    pub async fn close(&self) {
        self.main().close().await;
        self.log.store.close().await;
    }
}
