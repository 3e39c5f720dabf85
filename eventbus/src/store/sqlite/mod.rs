//! The embedded engine. SQLite has one writer, so publishers append straight to the log.

mod backend;
mod connection;
pub(crate) mod errors;
mod handlers;
mod pages;
mod settings;

use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

use self::backend::{MIGRATIONS, SqliteBackend};
use super::NodeConfig;
use super::clock::Clock;
use super::errors::explained;
use super::sql::dialect::Dialect;
use super::sql::{Pools, SqlStore, migrate, on_sqlx};
use crate::error::Result;

pub(crate) const NAME: &str = super::connection::SQLITE;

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
        migrate::script(&dialect(Clock::default()), MIGRATIONS)
    }

    /// The engine at a `sqlite:` URL, with a pool of its own that it closes when it stops. A missing
    /// file is made.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::open_file(url, true).await
    }

    pub(crate) async fn open_file(url: &str, create: bool) -> Result<Self> {
        let options: SqliteConnectOptions = url.parse()?;
        let path = options.get_filename().to_owned();
        // An in-memory database lasts only while some connection to it does.
        let pool = SqlitePoolOptions::new().idle_timeout(None).max_lifetime(None);
        let pool = pool.connect_with(options.create_if_missing(create)).await.map_err(|error| {
            let missing = if create { "its folder" } else { "the file" };
            let advice = format!("check that {missing} exists and can be written to");
            explained(format!("cannot open the SQLite database {path:?}: {error}; {advice}"), error)
        })?;
        Ok(Self { owns_pool: true, ..Self::new(pool) })
    }

    pub(crate) fn open(self, node_config: NodeConfig) -> SqlStore {
        // The engine waits for locks by itself; see `LockWait`.
        let options =
            (*self.pool.connect_options()).clone().busy_timeout(Duration::from_millis(20));
        let settings = self.pool.options().clone().min_connections(0).test_before_acquire(false);
        let settings = settings.acquire_timeout(Duration::from_secs(30));
        let sibling = move |connections| {
            let own = settings.clone().max_connections(connections);
            on_sqlx::pool(own.connect_lazy_with(options.clone()), None)
        };
        let pools = Pools::new(on_sqlx::pool(self.pool, None), self.owns_pool, sibling);
        let dialect = dialect(node_config.clock.clone());
        SqlStore::new(node_config, dialect, pools, SqliteBackend, self.migrates)
    }
}

fn dialect(clock: Clock) -> Dialect {
    let terms = [
        ("now", "(cast(round(unixepoch('subsec') * 1000) as integer) * 1000)"),
        ("server_epoch", "''"),
        ("address", include_str!("statements/address.sql")),
        ("as_span", ""),
        ("paused_tenants", "json_each(owner.flow, '$.paused_tenants')"),
        ("taken_names", "json_each(owner.takes)"),
        ("fits", "glob"),
        ("strpos", "instr"),
        ("lane_of_group", "lane"),
    ];
    Dialect {
        prefix: "eventbus_".to_owned(),
        terms: terms.map(|(name, text)| (name, text.to_owned())).into(),
        overrides: vec![
            ("statements/cancel", Some(include_str!("statements/cancel.sql"))),
            (
                "statements/load_tenant_heads",
                Some(include_str!("statements/load_tenant_heads.sql")),
            ),
            ("statements/find_unrelayed", None),
            ("statements/lock_scopes", None),
            ("statements/page_outbox", None),
            ("statements/read_overview", Some(include_str!("statements/read_overview.sql"))),
            ("statements/revive_lanes", Some(include_str!("statements/revive_lanes.sql"))),
        ],
        cast: |_| "",
        given_rows: |columns, array| {
            let values =
                columns.iter().enumerate().map(|(at, it)| format!("item.value ->> {at} as {it}"));
            let values = values.collect::<Vec<_>>().join(", ");
            format!(
                "(select {values}, item.key + 1 as ordinal from json_each({}) as item) as given",
                array[0]
            )
        },
        search_pattern: |search| {
            search.pattern("*", |choices| match choices {
                [only] if !"*?[".contains(*only) => only.to_string(),
                _ => format!("[{}]", String::from_iter(choices)),
            })
        },
        one_writer: true,
        prepares: true,
        tick_micros: 1000,
        clock,
        classify: errors::classify,
        rendered: Default::default(),
    }
}
