//! The store that SQLite and PostgreSQL share. It knows them only as a [`Backend`], a [`Dialect`]
//! and a [`Pool`](pool::Pool). Its statements are the files in `statements/`.

/// A query from a `.sql` file, by its path from the file that names it.
macro_rules! query {
    ($path:literal) => {
        $crate::store::sql::statement::Query::new($path, include_str!(concat!($path, ".sql")))
    };
}
pub(crate) use query;

pub(crate) mod codec;
mod control;
pub(crate) mod deliveries;
pub(crate) mod dialect;
mod erasure;
mod flow;
mod format_1;
pub(crate) mod handler_pool;
mod handler_transaction;
pub(crate) mod handlers;
mod inspect;
mod lent_transaction;
pub(crate) mod log;
pub(crate) mod membership;
pub(crate) mod migrate;
pub(crate) mod on_sqlx;
pub(crate) mod packed;
pub(crate) mod pool;
mod pools;
mod presence;
mod pruning;
pub(crate) mod registration;
pub(crate) mod regrouping;
mod sagas;
mod schedules;
pub(crate) mod seeking;
pub(crate) mod session;
pub(crate) mod shared;
pub(crate) mod snapshot;
pub(crate) mod source_overview;
pub(crate) mod statement;
mod unreadable;
pub(crate) mod waiting;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use self::dialect::Dialect;
use self::handlers::Handlers;
use self::log::Outgoing;
pub(crate) use self::pools::Pools;
use self::session::Session;
use super::connection::Connection;
use super::errors::ErrorKind;
use crate::error::{Error, Result};
use crate::event::record::{Position, PublishedIds, Record};
use crate::store::{Capabilities, NodeConfig, PollResult, Store};

/// What each database does in its own way.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// The scripts that take an empty database to each stored format in turn.
    fn migrations(&self) -> &'static [&'static str];

    /// Readies the database for migrating, and returns a transaction that no other node's
    /// migration can overlap.
    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>>;

    async fn has_tables(&self, store: &SqlStore) -> Result<bool>;

    /// Refuses settings of the application's pool that would keep the engine out.
    async fn check_settings(&self, store: &SqlStore) -> Result<()>;

    /// Checks or sets what the engine needs of the database, beyond its tables.
    async fn configure(&self, store: &SqlStore) -> Result<()>;

    /// Fails if connections lead to a server that takes no writes, and closes them.
    async fn check_writable(&self, store: &SqlStore) -> Result<()>;

    /// Writes the events in one statement, so that a dropped call leaves all of them or none.
    async fn append(
        &self,
        store: &SqlStore,
        connection: &mut dyn Connection,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<PublishedIds>>;

    async fn poll(&self, store: &SqlStore) -> Result<PollResult>;

    /// See [`Log::read`](crate::store::Log::read).
    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>>;

    /// A statement that wakes the other nodes once its transaction commits, if there is a way to.
    fn announcement(&self) -> Option<&'static str>;

    async fn listen(&self, store: &SqlStore) -> Result<()>;

    /// The statements that open one of the engine's own transactions.
    fn begin(&self) -> String;

    fn handlers(&self) -> &dyn Handlers;
}

pub(crate) struct SqlStore {
    pub node_config: NodeConfig,
    pub dialect: Dialect,
    pub pools: Pools,
    backend: Box<dyn Backend>,
    migrates: bool,
    /// What `{address}` was when it was last read.
    address: parking_lot::Mutex<Arc<str>>,
    /// SQLite has one writer and no queue for it. This is the queue, within the node.
    write_turn: Option<tokio::sync::Mutex<()>>,
    wake: Notify,
}

impl SqlStore {
    pub fn new(
        node_config: NodeConfig,
        dialect: Dialect,
        pools: Pools,
        backend: impl Backend + 'static,
        migrates: bool,
    ) -> Self {
        let write_turn = dialect.one_writer.then(Default::default);
        let (backend, address, wake) = (Box::new(backend), Default::default(), Notify::new());
        Self { node_config, dialect, pools, backend, migrates, address, write_turn, wake }
    }

    /// Whether the result is an error of this kind.
    pub fn is<T>(&self, kind: ErrorKind, result: &Result<T>) -> bool {
        result.as_ref().is_err_and(|error| self.kind_of(error) == Some(kind))
    }

    fn kind_of(&self, error: &Error) -> Option<ErrorKind> {
        ErrorKind::find(error, self.dialect.classify)
    }
}

#[async_trait]
impl Store for SqlStore {
    fn capabilities(&self) -> Capabilities {
        self.backend.capabilities()
    }

    async fn prepare(&self, may_migrate: bool) -> Result<()> {
        if may_migrate {
            self.backend.check_settings(self).await?;
        }
        migrate::prepare(self, may_migrate && self.migrates).await?;
        if may_migrate {
            self.backend.configure(self).await?;
            self.learn_address().await?;
        }
        Ok(())
    }

    async fn check_health(&self) -> Result<()> {
        self.prepare(false).await?;
        self.backend.check_writable(self).await
    }

    async fn ping(&self) -> Result<()> {
        self.pools.engine.probe().await
    }

    fn wake(&self) -> &Notify {
        &self.wake
    }

    async fn listen(&self) -> Result<()> {
        self.backend.listen(self).await
    }

    async fn close(&self) {
        self.pools.close().await;
    }
}
