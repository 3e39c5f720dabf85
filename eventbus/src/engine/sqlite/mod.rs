//! The embedded engine. SQLite has one writer, so publishers append straight to the log.

mod backend;
mod pages;
pub(crate) mod values;

use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

use self::backend::{MIGRATIONS, SqliteBackend};
use super::sql::connection::Pool;
use super::sql::dialect::Dialect;
use super::sql::{Pools, SqlStore, migrate};
use super::store::Tenancy;
use crate::vocabulary::error::{Error, Result};

pub(crate) const NAME: &str = "SQLite";

/// The SQLite engine, with its options. A plain `SqlitePool` is this with the defaults.
///
/// Its tables are named `eventbus_…`, and it switches the database to WAL mode.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sqlite {
    pool: SqlitePool,
    owns_pool: bool,
    migrates: bool,
}

impl Sqlite {
    /// The engine in the pool's database.
    pub fn new(pool: SqlitePool) -> Self {
        Self { pool, owns_pool: false, migrates: true }
    }

    /// Whether `run` creates and upgrades the tables. Default: it does. Without, `run` fails
    /// until [`Self::migration_sql`] has been applied.
    pub fn migrate(self, migrates: bool) -> Self {
        Self { migrates, ..self }
    }

    /// The script that creates the tables in a database that has none.
    pub fn migration_sql(&self) -> String {
        migrate::script(&Dialect::sqlite(), MIGRATIONS)
    }

    pub(crate) async fn connect(url: &str, create: bool) -> Result<Self> {
        let options: SqliteConnectOptions = url.parse()?;
        let path = options.get_filename().to_owned();
        // An in-memory database lasts only while some connection to it does.
        let pool = SqlitePoolOptions::new().idle_timeout(None).max_lifetime(None);
        let pool = pool.connect_with(options.create_if_missing(create)).await.map_err(|error| {
            let missing = if create { "its folder" } else { "the file" };
            let advice = format!("check that {missing} exists and can be written to");
            Error::Storage(
                format!("cannot open the SQLite database {path:?}: {error}; {advice}").into(),
            )
        })?;
        Ok(Self { owns_pool: true, ..Self::new(pool) })
    }

    pub(crate) fn open(self, tenancy: Tenancy) -> SqlStore {
        // The engine waits for locks by itself; see `LockWait`.
        let options =
            (*self.pool.connect_options()).clone().busy_timeout(Duration::from_millis(20));
        let settings = self.pool.options().clone().min_connections(0).test_before_acquire(false);
        let settings = settings.acquire_timeout(Duration::from_secs(30));
        let sibling = move |connections| {
            Pool::Sqlite(
                settings.clone().max_connections(connections).connect_lazy_with(options.clone()),
            )
        };
        let pools = Pools::new(Pool::Sqlite(self.pool), self.owns_pool, sibling);
        let mut dialect = Dialect::sqlite();
        dialect.clock = tenancy.clock.clone();
        SqlStore::new(tenancy, dialect, pools, SqliteBackend, self.migrates)
    }
}
