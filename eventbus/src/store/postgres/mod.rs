//! The engine for many nodes. Publishers write to an outbox, and a relay numbers what they commit.

mod backend;
mod connection;
pub(crate) mod errors;
mod handlers;
mod relay;
mod waking;

use std::fmt::Write as _;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions as _, Connection as _, PgPool};

use self::backend::{MIGRATIONS, PostgresBackend};
use super::NodeConfig;
use super::connection::Value;
use super::errors::{answered, explained};
use super::sql::dialect::Dialect;
use super::sql::{Pools, SqlStore, migrate, on_sqlx};
use crate::error::{Error, Result};

pub(crate) const NAME: &str = super::connection::POSTGRES;

const CREATE_SCHEMA: &str = "create schema if not exists {schema};\n";

/// The PostgreSQL engine, with its options. A plain `PgPool` is this with the defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct Postgres {
    pub(crate) pool: PgPool,
    owns_pool: bool,
    /// The SQL that reads the clock.
    pub(crate) now: String,
    schema: String,
    migrates: bool,
    notifies: bool,
    prepares: bool,
}

impl Postgres {
    /// The engine in the pool's database. It opens a few connections of its own, with the pool's
    /// settings.
    pub fn new(pool: PgPool) -> Self {
        let schema = "eventbus".to_owned();
        Self {
            pool,
            owns_pool: false,
            now: "statement_timestamp()".to_owned(),
            schema,
            migrates: true,
            notifies: true,
            prepares: true,
        }
    }

    /// The schema that holds the tables. Each schema is a bus of its own. Default: `eventbus`.
    pub fn schema(self, name: impl Into<String>) -> Self {
        Self { schema: name.into(), ..self }
    }

    /// Whether `run` creates and upgrades the tables. Default: it does. Without, `run` fails
    /// until [`Self::migration_sql`] has been applied.
    pub fn migrate(self, migrates: bool) -> Self {
        Self { migrates, ..self }
    }

    /// Whether to wake idle nodes with `LISTEN` and `NOTIFY`. Default: on. Without, an idle node
    /// notices an event within a second. Turn it off behind PgBouncer in transaction mode, or to
    /// publish in a prepared (two-phase) transaction.
    pub fn notify(self, notifies: bool) -> Self {
        Self { notifies, ..self }
    }

    /// Whether to use named prepared statements. Default: on. Turn it off behind a PgBouncer that
    /// is older than 1.21 or has `max_prepared_statements = 0`.
    pub fn prepared_statements(self, prepares: bool) -> Self {
        Self { prepares, ..self }
    }

    /// The script that creates the schema and its tables in a database that has none.
    pub fn migration_sql(&self) -> String {
        migrate::script(&self.dialect(), &[&[CREATE_SCHEMA], MIGRATIONS].concat())
    }

    /// The engine at a `postgres://` URL, with a pool of its own that it closes when it stops.
    pub async fn connect(url: &str) -> Result<Self> {
        let options: PgConnectOptions = url.parse()?;
        // A pool would retry a refused connection for 30 seconds, and then report only a timeout.
        let first = answered(async { Ok(options.connect().await?.close().await?) }).await;
        first.map_err(|error| {
            let (host, port) = (options.get_host(), options.get_port());
            explained(
                format!("cannot connect to PostgreSQL at {host}:{port}: {}", error.cause()),
                error,
            )
        })?;
        Ok(Self { owns_pool: true, ..Self::new(PgPoolOptions::new().connect_lazy_with(options)) })
    }

    pub(crate) fn check(&self) -> Result<()> {
        const LONGEST_NAME: usize = 63;
        let name = &self.schema;
        if !(1..=LONGEST_NAME).contains(&name.len())
            || name.contains('\0')
            || name.starts_with("pg_")
        {
            return Err(Error::setup(format!(
                "the schema name {name:?} must have 1 to {LONGEST_NAME} bytes, no NUL and no prefix `pg_`"
            )));
        }
        Ok(())
    }

    pub(crate) fn open(self, node_config: NodeConfig) -> Result<SqlStore> {
        self.check()?;
        // A session replaces a dead connection itself, which spares each request a ping.
        let settings = self.pool.options().clone().min_connections(0).test_before_acquire(false);
        let settings = settings.acquire_timeout(Duration::from_secs(10));
        let backend = PostgresBackend::new(&self, &node_config, settings.clone());
        let application = self.pool.clone();
        let sibling = move |connections| {
            let options = (*application.connect_options()).clone();
            let own = settings.clone().max_connections(connections).connect_lazy_with(options);
            on_sqlx::pool(own, Some(application.clone()))
        };
        let pools = Pools::new(on_sqlx::pool(self.pool.clone(), None), self.owns_pool, sibling);
        Ok(SqlStore::new(node_config, self.dialect(), pools, backend, self.migrates))
    }

    fn dialect(&self) -> Dialect {
        let schema = quote(&self.schema);
        Dialect {
            prefix: format!("{schema}."),
            terms: vec![
                ("now", self.now.clone()),
                ("server_epoch", format!("{schema}.incarnation()")),
                ("address", format!("{schema}.address()")),
                ("as_span", "::interval".to_owned()),
                (
                    "paused_tenants",
                    "json_array_elements_text(owner.flow::json -> 'paused_tenants')".to_owned(),
                ),
                ("taken_names", "json_array_elements_text(owner.takes::json)".to_owned()),
                ("fits", "~".to_owned()),
                ("strpos", "strpos".to_owned()),
                ("lane_of_group", "lane + 0".to_owned()),
                ("relay_arguments", "$1::int, $2, $3::pg_snapshot, $4, $5".to_owned()),
                ("channel", format!("'{}'", self.channel())),
                ("schema", schema),
            ],
            overrides: vec![
                ("statements/lock_instances", Some(include_str!("statements/lock_instances.sql"))),
                ("statements/find_blocked", Some(include_str!("statements/find_blocked.sql"))),
            ],
            cast: |value| match value {
                Value::Bool(_) => "::boolean",
                Value::Int(_) => "::bigint",
                Value::Text(_) => "::text",
                Value::Time(_) => "::timestamptz",
                Value::Span(_) => "::interval",
            },
            given_rows: |columns, values| {
                let arrays: Vec<_> = values.iter().map(|it| format!("{it}[]")).collect();
                let (arrays, columns) = (arrays.join(", "), columns.join(", "));
                format!("unnest({arrays}) with ordinality as given({columns}, ordinal)")
            },
            search_pattern: |search| {
                search.pattern(".*", |choices| {
                    let escaped = choices.iter().map(|it| {
                        format!("{}{it}", if it.is_ascii_punctuation() { "\\" } else { "" })
                    });
                    format!("(?:{})", Vec::from_iter(escaped).join("|"))
                })
            },
            one_writer: false,
            prepares: self.prepares,
            tick_micros: 0,
            clock: Default::default(),
            classify: errors::classify,
            rendered: Default::default(),
        }
    }

    fn channel(&self) -> String {
        format!("eventbus_{:016x}", self.schema_hash())
    }

    fn schema_hash(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.schema.as_bytes())
    }
}

/// Quotes an identifier, and spells all punctuation as Unicode escapes, so that the result is also
/// inert inside a function's body, a string or a comment.
fn quote(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.chars().all(plain) {
        return format!("\"{name}\"");
    }
    let mut quoted = String::from("U&\"");
    for c in name.chars() {
        let _ =
            if plain(c) { quoted.write_char(c) } else { write!(quoted, "\\+{:06X}", u32::from(c)) };
    }
    quoted + "\""
}
