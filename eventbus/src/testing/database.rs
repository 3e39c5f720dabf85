//! A test's database, for applications that reach it through a library other than sqlx.

use crate::engine::{Choice, Engine};
use crate::error::Result;

/// A database that lasts until this value and its brokers are gone. Pass a reference to
/// [`Builder::test`](crate::Builder::test), and open your own pool on its [`url`](Self::url).
#[derive(Clone)]
pub struct TestDatabase {
    url: String,
    pool: Pool,
}

#[derive(Clone)]
enum Pool {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
}

impl TestDatabase {
    /// A new schema in the database at `url`, as [`postgres`](super::postgres()) makes one.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self> {
        let pool = super::postgres(url).await?;
        // Every library reads this parameter, which the server splits at spaces.
        let options = pool.connect_options().get_options().unwrap_or_default().to_owned();
        let options =
            percent_encoding::utf8_percent_encode(&options, percent_encoding::NON_ALPHANUMERIC);
        let url = format!("{url}{}options={options}", if url.contains('?') { '&' } else { '?' });
        Ok(Self { url, pool: Pool::Postgres(pool) })
    }

    /// A new, temporary file.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite() -> Result<Self> {
        let pool = super::sqlite().await?;
        let url = format!("sqlite://{}", pool.connect_options().get_filename().display());
        Ok(Self { url, pool: Pool::Sqlite(pool) })
    }

    /// A `postgres://` URL that puts the test's schema on the search path, or `sqlite://` and a path.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Engine for &TestDatabase {
    fn __choice(self) -> Choice {
        match &self.pool {
            #[cfg(feature = "postgres")]
            Pool::Postgres(pool) => pool.__choice(),
            #[cfg(feature = "sqlite")]
            Pool::Sqlite(pool) => pool.__choice(),
        }
    }
}

/// The URL may hold a password.
impl std::fmt::Debug for TestDatabase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestDatabase").finish_non_exhaustive()
    }
}
