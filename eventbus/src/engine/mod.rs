//! What `run` accepts as an engine.

mod errors;

use std::sync::Arc;

use crate::error::{Error, Result};
#[cfg(sql)]
use crate::runtime::source::Source;
use crate::runtime::source::Sources;
use crate::store::NodeConfig;
use crate::store::memory::{Memory, MemoryStore};
#[cfg(feature = "postgres")]
use crate::store::postgres::{self, Postgres};
#[cfg(sql)]
use crate::store::sql::SqlStore;
#[cfg(feature = "sqlite")]
use crate::store::sqlite::{self, Sqlite};

/// Where events are kept: [`Memory`], a sqlx pool, a configured engine, or a URL (`memory:`,
/// `sqlite://events.db`, `postgres://…`). It cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an engine",
    note = "pass `eventbus::Memory`, a sqlx 0.9 pool or a URL; a `PgPool` needs the feature `postgres`"
)]
pub trait Engine: Send {
    #[doc(hidden)]
    fn __choice(self) -> Choice;
}

/// An engine that has not been opened yet.
pub struct Choice(pub(crate) Result<Kind>);

pub(crate) enum Kind {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite(Sqlite),
    #[cfg(feature = "sqlite")]
    SqliteUrl(String),
    #[cfg(feature = "postgres")]
    Postgres(Postgres),
    #[cfg(feature = "postgres")]
    PostgresUrl(String),
    /// One of the SQL engines, with a source beside its log.
    #[cfg(sql)]
    #[cfg_attr(not(kafka), expect(dead_code))]
    WithSource(Box<Kind>, OpenSource),
}

#[cfg(sql)]
type OpenSource = Box<dyn FnOnce(Arc<SqlStore>) -> Result<Arc<dyn Source>> + Send + Sync>;

impl Kind {
    /// The name of the engine whose transactions handlers can share.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Memory => "memory",
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) | Self::SqliteUrl(_) => sqlite::NAME,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) | Self::PostgresUrl(_) => postgres::NAME,
            #[cfg(sql)]
            Self::WithSource(store, _) => store.name(),
        }
    }

    /// Finds the mistakes in its options that take no connection to see.
    pub fn check(&self) -> Result<()> {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(engine) => engine.check(),
            #[cfg(sql)]
            Self::WithSource(store, _) => store.check(),
            _ => Ok(()),
        }
    }

    /// With `create`, a missing SQLite file is made.
    #[cfg_attr(not(sql), expect(unused_variables))]
    pub async fn open(self, node_config: NodeConfig, create: bool) -> Result<Sources> {
        Ok(match self {
            Self::Memory => Sources::new(Arc::new(MemoryStore::new(node_config)), None),
            #[cfg(sql)]
            Self::WithSource(store, open_source) => {
                let store = Arc::new(store.open_sql(node_config, create).await?);
                Sources::new(store.clone(), Some(open_source(store)?))
            }
            #[cfg(sql)]
            sql => Sources::new(Arc::new(sql.open_sql(node_config, create).await?), None),
        })
    }

    #[cfg(sql)]
    pub async fn open_sql(self, node_config: NodeConfig, create: bool) -> Result<SqlStore> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(engine) => Ok(engine.open(node_config)),
            #[cfg(feature = "sqlite")]
            Self::SqliteUrl(url) => Ok(Sqlite::open_file(&url, create).await?.open(node_config)),
            #[cfg(feature = "postgres")]
            Self::Postgres(engine) => engine.open(node_config),
            #[cfg(feature = "postgres")]
            Self::PostgresUrl(url) => Postgres::connect(&url).await?.open(node_config),
            Self::WithSource(store, _) => Box::pin(store.open_sql(node_config, create)).await,
            Self::Memory => Err(Error::Refused("the memory engine has no database".to_owned())),
        }
    }

    /// No error repeats the URL, which may hold a password.
    fn of_url(url: &str) -> Result<Self> {
        let scheme = url.split_once(':').map(|(scheme, _)| scheme);
        let feature = match scheme {
            Some("memory") if url == "memory:" => return Ok(Self::Memory),
            #[cfg(feature = "sqlite")]
            Some("sqlite") => return Ok(Self::SqliteUrl(url.to_owned())),
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => return Ok(Self::PostgresUrl(url.to_owned())),
            #[cfg(not(feature = "postgres"))]
            Some("postgresql") => Some("postgres"),
            other => other.filter(|scheme| ["sqlite", "postgres"].contains(scheme)),
        };
        Err(Error::setup(feature.map_or_else(
            || {
                "the engine's URL must be `memory:`, or start with `sqlite:` or `postgres://`"
                    .to_owned()
            },
            |feature| {
                format!("this URL needs the feature `{feature}` of eventbus-outbox; turn it on")
            },
        )))
    }
}

macro_rules! engines {
    ($($(#[$condition:meta])* $type:ty => |$engine:pat_param| $kind:expr;)*) => {$(
        $(#[$condition])*
        impl Engine for $type {
            fn __choice(self) -> Choice {
                let $engine = self;
                Choice($kind)
            }
        }
    )*};
}

engines! {
    Memory => |_| Ok(Kind::Memory);
    &str => |url| Kind::of_url(url);
    &String => |url| Kind::of_url(url);
    String => |url| Kind::of_url(&url);
    #[cfg(feature = "sqlite")]
    Sqlite => |engine| Ok(Kind::Sqlite(engine));
    #[cfg(feature = "sqlite")]
    sqlx::SqlitePool => |pool| Ok(Kind::Sqlite(Sqlite::new(pool)));
    #[cfg(feature = "sqlite")]
    &sqlx::SqlitePool => |pool| Ok(Kind::Sqlite(Sqlite::new(pool.clone())));
    #[cfg(feature = "postgres")]
    Postgres => |engine| Ok(Kind::Postgres(engine));
    #[cfg(feature = "postgres")]
    sqlx::PgPool => |pool| Ok(Kind::Postgres(Postgres::new(pool)));
    #[cfg(feature = "postgres")]
    &sqlx::PgPool => |pool| Ok(Kind::Postgres(Postgres::new(pool.clone())));
}
