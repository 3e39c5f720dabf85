//! The engine needs WAL mode, and connections of its own beside the application's.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::store::errors::ErrorKind;
use crate::store::row::only_row;
use crate::store::sql::pool::Pool;
use crate::store::sql::session::{LOCK_TIMEOUT, LockWait};
use crate::store::sql::{SqlStore, query};

/// In WAL mode, only recovery keeps a new connection waiting, and not for long.
const CONNECT_WITHIN: Duration = Duration::from_secs(2);

pub(super) async fn check_version(store: &SqlStore) -> Result<()> {
    let mut application = store.pools.application.acquire().await?;
    let version =
        store.answers(application.connection(), query!("statements/find_version")).await?;
    Error::check(mistake_in_version(&version.concat()).into_iter().collect())
}

/// A lower bound on libsqlite3-sys would keep the crate out of projects that never use this engine.
fn mistake_in_version(version: &str) -> Option<String> {
    let numbers: Vec<u32> = version.split('.').filter_map(|it| it.parse().ok()).collect();
    let is_mended =
        matches!(numbers[..], [3, 44, (6..)] | [3, 50, (7..)]) || numbers[..] >= [3, 51, 3][..];
    (!is_mended).then(|| {
        format!(
            "this program has SQLite {version}, which can corrupt a database that two connections \
             write to in WAL mode; run `cargo update libsqlite3-sys`, and upgrade any crate that \
             keeps it below 0.37"
        )
    })
}

/// Switches the database to WAL mode, and refuses a pool whose connections would undo that.
pub(super) async fn use_wal(store: &SqlStore) -> Result<()> {
    let mut application = store.pools.application.acquire().await?;
    if only_row(application.script("pragma locking_mode").await?)?.value::<&str>()? == "exclusive" {
        return Err(Error::setup(
            "the pool sets `locking_mode = exclusive`, which keeps the engine's own connections out \
             of the database; remove that setting",
        ));
    }
    drop(application);

    let mut session = store.session(&store.pools.engine, true).await?;
    session.script_when_free("pragma journal_mode = wal".to_owned(), LOCK_TIMEOUT).await?;
    // Having read, the session keeps the file in WAL mode, so another mode meets a lock.
    session.script_when_free("select 1 from sqlite_master".to_owned(), LOCK_TIMEOUT).await?;
    let another = store.pools.of_one();
    let connected = connect(store, &another).await;
    another.close().await;
    match connected {
        _ if store.is(ErrorKind::Busy, &connected) => Err(Error::setup(
            "the pool sets a `journal_mode` other than WAL, which the engine needs; set \
             `SqliteJournalMode::Wal`, or remove that setting",
        )),
        connected => connected,
    }
}

async fn connect(store: &SqlStore, pool: &Pool) -> Result<()> {
    let mut lock = LockWait::new(CONNECT_WITHIN);
    loop {
        let connected = pool.acquire().await.map(drop);
        if !lock.goes_on(store, &connected).await {
            return connected;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_versions_without_the_wal_reset_bug_pass() {
        let versions =
            ["3.44.5", "3.44.6", "3.46.0", "3.50.6", "3.50.7", "3.51.2", "3.51.3", "3.100.0"];
        let passing = versions.into_iter().filter(|it| super::mistake_in_version(it).is_none());
        assert_eq!(Vec::from_iter(passing), ["3.44.6", "3.50.7", "3.51.3", "3.100.0"]);
    }
}
