//! The one administration layer, under the library, the command line and the dashboard.

mod backlog;
mod console;
mod counts;
mod dead_letters;
mod events;
mod publishing;
mod status;
#[cfg(feature = "dashboard")]
mod throughput;
#[cfg(feature = "dashboard")]
pub mod times;
mod trace;
mod verdict;
pub(crate) mod words;

use std::fmt;
use std::sync::Arc;

use tokio::sync::Mutex;

pub use self::console::Console;
use self::counts::Counter;
#[cfg(feature = "cli")]
pub use self::dead_letters::Change;
pub use self::events::{EventPage, Tail};
pub use self::publishing::JsonEvent;
pub use self::status::{ConsumerStatus, Status};
#[cfg(feature = "dashboard")]
pub(crate) use self::trace::Reach;
pub use self::trace::{Trace, TracedEvent};
pub use self::verdict::{Health, Problem, ProblemKind};
use super::engines::{Engine, Kind};
use crate::engine::store::{Seek, Store, Tenancy};
use crate::runtime::node::Node;
use crate::runtime::watcher::relay_backlog;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::time;

/// An operator's questions and commands. All are safe while nodes are running, and apply to every
/// node. A question writes nothing. It needs none of the application's types.
#[derive(Clone)]
pub struct Admin {
    store: Arc<dyn Store>,
    /// The broker that it came from, if any.
    node: Option<Arc<Node>>,
    counter: Arc<Mutex<Counter>>,
}

impl Admin {
    pub(super) fn of(node: &Arc<Node>) -> Self {
        Self { store: node.store.clone(), node: Some(node.clone()), counter: Arc::default() }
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
        let store = engine.open(Tenancy::fresh(), may_migrate).await?;
        store.prepare(may_migrate).await?;
        Ok(Self { store, node: None, counter: Arc::default() })
    }

    /// Closes the connections that [`Self::connect`] or [`Self::migrate`] opened, for its clones
    /// too. A broker's are left to the broker.
    pub async fn close(self) {
        if self.node.is_none() {
            self.store.close().await;
        }
    }

    pub(crate) fn store(&self) -> Result<&dyn Store> {
        self.node.as_deref().map_or(Ok(()), Node::check_open)?;
        Ok(&*self.store)
    }

    /// Returns once this process's own consumers have heard of a command. Other nodes hear of it
    /// at their next poll.
    async fn announce<T>(&self, answer: T) -> Result<T> {
        if let Some(node) = &self.node {
            node.take_notice().await;
        }
        Ok(answer)
    }

    /// Starts no more of the consumer's handlers until it is resumed, even across restarts.
    pub async fn pause(&self, consumer: &str) -> Result<()> {
        self.announce(self.store()?.set_paused(consumer, true).await?).await
    }

    /// Lets a paused consumer go on.
    pub async fn resume(&self, consumer: &str) -> Result<()> {
        self.announce(self.store()?.set_paused(consumer, false).await?).await
    }

    /// Moves a consumer back, to handle events again, or forward, to skip events and their retries.
    /// Dead letters before the new place stay; those after it are delivered anew.
    pub async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        let to = if let Seek::Time(at) = to { Seek::Time(time::clamped(at)) } else { to };
        relay_backlog(self.store()?).await?;
        self.announce(self.store()?.seek(consumer, to).await?).await
    }

    /// Deletes a consumer that no node runs, with its retries and dead letters.
    pub async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        self.store()?.delete_consumer(consumer).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("engine", &self.store.traits().name).finish_non_exhaustive()
    }
}
