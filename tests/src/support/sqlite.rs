//! A SQLite database for one test.

use std::path::PathBuf;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};
use tempfile::TempDir;

use super::TEST_TIMEOUT;

/// A path in a fresh folder, which is deleted on drop. The first connection creates the file.
#[derive(Debug)]
pub struct SqliteFile(TempDir);

impl Default for SqliteFile {
    fn default() -> Self {
        Self::new()
    }
}

impl SqliteFile {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("eventbus-test-").expect("a temporary folder"))
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("events.db")
    }

    pub fn url(&self) -> String {
        format!("sqlite://{}", self.path().display())
    }

    pub fn options(&self) -> SqliteConnectOptions {
        let options = SqliteConnectOptions::new().filename(self.path());
        options.create_if_missing(true).busy_timeout(TEST_TIMEOUT)
    }

    pub async fn pool(&self) -> SqlitePool {
        SqlitePoolOptions::new().connect_with(self.options()).await.expect("the SQLite file opens")
    }
}
