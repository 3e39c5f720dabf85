//! From `--url` to an open store. No error repeats the URL, which may hold a password.

use clap::{Args, ValueEnum};
use eventbus::{Admin, Broker, Postgres, Sqlite};
use sqlx::{PgPool, SqlitePool};

use crate::arguments::COMMON;
use crate::error::{Code, Error, Result};

const EXAMPLES: &str = "it looks like sqlite://events.db or postgres://user@host/database; on \
                        Kafka, it is the URL of the engine's SQL store";

#[derive(Args)]
pub struct Store {
    /// The database: sqlite://PATH or postgres://USER@HOST/DATABASE
    #[arg(long, global = true, env = "DATABASE_URL", hide_env_values = true, help_heading = COMMON)]
    url: Option<String>,
    /// The PostgreSQL schema that holds the tables [default: eventbus]
    #[arg(long, global = true, env = "EVENTBUS_SCHEMA", value_name = "NAME", help_heading = COMMON)]
    schema: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Database {
    Postgres,
    Sqlite,
}

impl Store {
    pub async fn connect(&self) -> Result<Admin> {
        let opened = match self.database()? {
            Database::Sqlite => Admin::connect(self.url()?).await,
            Database::Postgres => Admin::connect(self.postgres().await?).await,
        };
        opened.map_err(|error| match error {
            eventbus::Error::StoredFormat(_) => Error::from(error).hint(
                "check --url and --schema; `eventbus migrate` creates or upgrades the tables",
            ),
            other => other.into(),
        })
    }

    pub async fn migrate(&self) -> Result<Admin> {
        Ok(match self.database()? {
            Database::Sqlite => Admin::migrate(self.url()?).await?,
            Database::Postgres => Admin::migrate(self.postgres().await?).await?,
        })
    }

    /// A node that only publishes, on a store that [`Self::connect`] has found usable.
    pub async fn publisher(&self) -> Result<Broker> {
        let builder = eventbus::builder().publish_only();
        Ok(match self.database()? {
            Database::Sqlite => builder.run(self.url()?).await?,
            Database::Postgres => builder.run(self.postgres().await?.migrate(false)).await?,
        })
    }

    /// It connects to nothing: a lazy pool waits for its first statement.
    pub fn migration_sql(&self, database: Database) -> String {
        match database {
            Database::Sqlite => {
                Sqlite::new(SqlitePool::connect_lazy_with(Default::default())).migration_sql()
            }
            Database::Postgres => {
                let engine = Postgres::new(PgPool::connect_lazy_with(Default::default()));
                self.in_schema(engine).migration_sql()
            }
        }
    }

    pub fn database(&self) -> Result<Database> {
        let wrong = |cause| Err(Code::Usage.because(cause).hint(EXAMPLES));
        match self.url()?.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Ok(Database::Postgres),
            Some(("sqlite", _)) if self.schema.is_some() => {
                Err(Code::Usage.because("SQLite has no schemas; drop --schema or EVENTBUS_SCHEMA"))
            }
            Some(("sqlite", _)) => Ok(Database::Sqlite),
            Some(("memory", _)) => wrong("the memory engine exists only inside its own process"),
            _ => wrong("the URL is not that of a SQLite or PostgreSQL database"),
        }
    }

    fn url(&self) -> Result<&str> {
        self.url.as_deref().map(str::trim).filter(|url| !url.is_empty()).ok_or_else(|| {
            Code::Usage.because("give the database's URL with --url or DATABASE_URL").hint(EXAMPLES)
        })
    }

    async fn postgres(&self) -> Result<Postgres> {
        let engine = Postgres::connect(self.url()?).await.map_err(|error| {
            let eventbus::Error::Storage(cause) = &error else { return error.into() };
            match cause.downcast_ref() {
                Some(sqlx::Error::Configuration(cause)) => Code::Usage
                    .because(format!("the URL is malformed: {cause}"))
                    .hint("percent-encode a password's punctuation, or put it in PGPASSWORD"),
                _ => error.into(),
            }
        })?;
        // Too few statements to gain from preparing, and this way any PgBouncer will do.
        Ok(self.in_schema(engine.prepared_statements(false)))
    }

    fn in_schema(&self, engine: Postgres) -> Postgres {
        self.schema.iter().fold(engine, Postgres::schema)
    }
}
