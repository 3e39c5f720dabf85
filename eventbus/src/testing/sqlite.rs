//! A SQLite file that lasts as long as its pool.

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use tempfile::TempDir;

use super::check_that_time_runs;
use crate::error::{Error, Result};

/// A pool on a new, temporary SQLite file, for [`Builder::test`](crate::Builder::test) and for
/// your own tables. The file is deleted once the pool and its broker are gone.
pub async fn sqlite() -> Result<SqlitePool> {
    check_that_time_runs()?;
    let folder = TempDir::with_prefix("eventbus-").map_err(|error| {
        Error::Storage(format!("cannot make a temporary folder: {error}").into())
    })?;
    let options = SqliteConnectOptions::new()
        .filename(folder.path().join("test.db"))
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off);
    let pool = SqlitePoolOptions::new().after_connect(move |_, _| {
        // The pool owns this closure, and so the folder.
        let _kept = &folder;
        Box::pin(async { Ok(()) })
    });
    Ok(pool.connect_with(options).await?)
}
