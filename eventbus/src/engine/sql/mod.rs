//! The store that SQLite and PostgreSQL share.
//!
//! Statements live in `statements/`, written for PostgreSQL; [`dialect`] says how they become
//! SQLite's. What really differs between the two is in `engine::sqlite` and `engine::postgres`.

/// A query from a `.sql` file, by its path from the file that names it.
macro_rules! query {
    ($path:literal) => {
        $crate::engine::sql::statement::Query::new(include_str!(concat!($path, ".sql")))
    };
}
pub(crate) use query;

/// The same code for each database's variant of an enum.
macro_rules! each_database {
    ($kind:ident, $value:expr, $inner:pat => $body:expr) => {
        match $value {
            #[cfg(feature = "postgres")]
            $kind::Postgres($inner) => $body,
            #[cfg(feature = "sqlite")]
            $kind::Sqlite($inner) => $body,
        }
    };
}

pub(crate) mod codec;
pub(crate) mod connection;
mod control;
mod deliveries;
pub(crate) mod dialect;
pub(crate) mod handler_transaction;
mod inspect;
pub(crate) mod log;
pub(crate) mod migrate;
pub(crate) mod packed;
mod pools;
pub(crate) mod registration;
pub(crate) mod roster;
pub(crate) mod session;
pub(crate) mod statement;
pub(crate) mod waiting;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use self::connection::Connection;
use self::dialect::Dialect;
use self::log::Outgoing;
pub(crate) use self::pools::Pools;
use self::session::Session;
use super::store::{Pulse, Store, Tenancy, Traits};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Original, Position, Record};

/// What each database does in its own way.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn traits(&self) -> Traits;

    /// The scripts that take an empty database to each stored format in turn.
    fn migrations(&self) -> &'static [&'static str];

    /// Readies the database for migrating, and returns a transaction that no other node's
    /// migration can overlap.
    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>>;

    async fn has_tables(&self, store: &SqlStore) -> Result<bool>;

    /// Checks or sets what the engine needs of the database, beyond its tables.
    async fn configure(&self, store: &SqlStore) -> Result<()>;

    /// Writes the events in one statement, so that a dropped call leaves all of them or none.
    async fn append(
        &self,
        store: &SqlStore,
        connection: Connection<'_>,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<Original>>;

    async fn poll(&self, store: &SqlStore) -> Result<Pulse>;

    /// See [`Log::read`](super::store::Log::read).
    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>>;

    /// Wakes the other nodes once the session commits.
    async fn announce(&self, session: &mut Session<'_>) -> Result<()>;

    async fn listen(&self, store: &SqlStore) -> Result<()>;

    /// The statements that open one of the engine's own transactions.
    fn begin(&self) -> String;

    /// The statements that open a handler's transaction, which [`Self::evict`] knows by `label`.
    fn begin_for_handler(&self, label: &str) -> String;

    /// Ends the transactions whose label starts with `label`, so that their locks are freed.
    async fn evict(&self, store: &SqlStore, label: &str) -> Result<()>;
}

pub(crate) struct SqlStore {
    pub tenancy: Tenancy,
    pub dialect: Dialect,
    pub pools: Pools,
    backend: Box<dyn Backend>,
    migrates: bool,
    /// SQLite has one writer and no queue for it. This is the queue, within the node.
    write_turn: Option<tokio::sync::Mutex<()>>,
    wake: Notify,
}

impl SqlStore {
    pub fn new(
        tenancy: Tenancy,
        dialect: Dialect,
        pools: Pools,
        backend: impl Backend + 'static,
        migrates: bool,
    ) -> Self {
        let write_turn = dialect.has_one_writer().then(Default::default);
        let backend = Box::new(backend);
        Self { tenancy, dialect, pools, backend, migrates, write_turn, wake: Notify::new() }
    }
}

#[async_trait]
impl Store for SqlStore {
    fn traits(&self) -> Traits {
        self.backend.traits()
    }

    async fn prepare(&self, may_migrate: bool) -> Result<()> {
        migrate::prepare(self, may_migrate && self.migrates).await?;
        if may_migrate { self.backend.configure(self).await } else { Ok(()) }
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

    fn sql(&self) -> Option<&SqlStore> {
        Some(self)
    }
}
