//! The one administration layer, under the library, the command line and the dashboard.

mod dead_letters;
mod delayed;
#[cfg(sql)]
pub(crate) mod deploy;
mod erasure;
mod events;
mod flow;
pub(crate) mod gauges;
mod sagas;
mod schedules;
mod status;
mod throughput;
mod trace;
mod traffic;
mod verdict;

use std::fmt;
use std::sync::Arc;

pub use self::dead_letters::{DeadLetterChange, DeadLetterSelection};
pub use self::erasure::{EraseFilter, Erasure};
pub use self::events::{EventPage, Tail};
pub use self::flow::{FlowStatus, Unavailable};
pub use self::sagas::SagaStatus;
pub use self::schedules::ScheduleStatus;
pub use self::status::{ConsumerStatus, SkippedRecords, SlowHandler, Status, UnreadableEvents};
pub use self::trace::{Trace, TracedEvent};
pub use self::traffic::Traffic;
pub use self::verdict::{Health, Problem, ProblemKind};
use crate::engine::{Engine, Kind};
use crate::error::{Error, Result};
use crate::runtime::node::Node;
use crate::runtime::poller::{await_command_seen, relay_backlog};
use crate::runtime::source::Sources;
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::seeking::Seek;
use crate::store::inspect::Span;
use crate::store::inspection::{EventFilter, Retry, RetryBookmark};
use crate::store::{NodeConfig, Store};
use crate::time;

/// A store narrows a list by only some of a filter's conditions, so it is asked for this many more.
const LOOKAHEAD: usize = 100;

/// An operator's questions and commands. All are safe while nodes are running, and apply to every
/// node. A question writes nothing. It needs none of the application's types.
#[derive(Clone)]
pub struct Admin {
    store: Arc<dyn Store>,
    sources: Sources,
    /// The broker that it came from, if any.
    node: Option<Arc<Node>>,
}

impl Admin {
    pub(crate) fn of(node: &Arc<Node>) -> Self {
        Self { store: node.store.clone(), sources: node.sources.clone(), node: Some(node.clone()) }
    }

    /// Opens a store without running anything in it. It never creates or migrates one.
    pub async fn connect(engine: impl Engine) -> Result<Self> {
        Self::open(engine.__choice().0?, false).await
    }

    /// Opens a store as [`run`](crate::run) does, creating or upgrading its tables, and runs
    /// nothing in it.
    pub async fn migrate(engine: impl Engine) -> Result<Self> {
        Self::open(engine.__choice().0?, true).await
    }

    async fn open(engine: Kind, may_migrate: bool) -> Result<Self> {
        if matches!(engine, Kind::Memory) {
            return Err(Error::setup(
                "the memory engine exists only in its broker; use `Broker::admin`",
            ));
        }
        let sources = engine.open(NodeConfig::fresh(), may_migrate).await?;
        sources.prepare(may_migrate).await?;
        Ok(Self { store: sources.store(), sources, node: None })
    }

    /// Closes the connections that [`Self::connect`] or [`Self::migrate`] opened, for its clones
    /// too. A broker's are left to the broker.
    pub async fn close(self) {
        if self.node.is_none() {
            self.sources.close().await;
        }
    }

    fn store(&self) -> Result<&dyn Store> {
        self.node.as_ref().map_or(Ok(()), |node| node.shutdown.check_open())?;
        Ok(&*self.store)
    }

    fn store_for_writing(&self) -> Result<&dyn Store> {
        self.node.as_deref().map_or(Ok(()), Node::check_may_write)?;
        self.store()
    }

    /// Returns once this process's own consumers have heard of a command. Other nodes hear of it
    /// at their next poll.
    async fn announce<T>(&self, answer: T) -> Result<T> {
        if let Some(node) = &self.node {
            await_command_seen(node).await;
        }
        Ok(answer)
    }

    /// Tries one fresh connection. If the database is down, it says why at once.
    pub async fn ping(&self) -> Result<()> {
        self.store()?.ping().await
    }

    /// Up to `limit` of the events that a consumer is retrying, in log order, from beyond `after`.
    /// A page may be short; only an empty one is the end.
    pub async fn retries(
        &self,
        consumer: &str,
        filter: &EventFilter,
        after: Option<RetryBookmark>,
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let (store, mut after) = (self.store()?, after.map(|it| (it.0, it.1)).unwrap_or_default());
        let key = ConsumerState::require(&store.snapshot().await?, consumer)?.key;
        loop {
            let mut page =
                store.retries(key, filter, after, limit.saturating_add(LOOKAHEAD)).await?;
            let Some(last) = page.last().filter(|_| limit > 0).map(Retry::bookmark) else {
                return Ok(Vec::new());
            };
            after = (last.0, last.1);
            page.retain(|it| filter.accepts(&it.event.record));
            page.truncate(limit);
            if !page.is_empty() {
                return Ok(page);
            }
        }
    }

    /// Starts no more of the consumer's handlers until it is resumed, even across restarts.
    pub async fn pause(&self, consumer: &str) -> Result<()> {
        self.announce(self.store_for_writing()?.set_paused(consumer, true).await?).await
    }

    /// Lets a paused consumer go on.
    pub async fn resume(&self, consumer: &str) -> Result<()> {
        self.announce(self.store_for_writing()?.set_paused(consumer, false).await?).await
    }

    /// Moves a consumer back, to handle events again, or forward, to skip events and their retries.
    /// Dead letters before the new place stay; those after it are delivered anew.
    ///
    /// While the consumer is paused or stopped, nothing changes until it runs again, and a later
    /// seek replaces this one. A position or a time that retention has passed is an error.
    /// [`Seek::Earliest`] logs how many events are gone. A saga cannot be moved.
    pub async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        let to = if let Seek::Time(at) = to { Seek::Time(time::clamped(at)) } else { to };
        relay_backlog(self.store_for_writing()?).await?;
        self.sources.main().seek(consumer, to).await?;
        if to == Seek::Earliest
            && let Ok(Span { after: gone @ 1.., .. }) = self.store.extent().await
        {
            tracing::warn!(
                consumer,
                gone,
                "retention has deleted the oldest events, so the replay lacks them"
            );
        }
        self.announce(()).await
    }

    /// Deletes a consumer that no node runs, with its retries and dead letters. A saga loses its
    /// instances and their timers too.
    pub async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        self.store_for_writing()?.delete_consumer(consumer).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("engine", &self.store.capabilities().name)
            .finish_non_exhaustive()
    }
}
