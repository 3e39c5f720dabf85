//! Bringing a database to this binary's stored format.
//!
//! The format is kept in the engine's own `meta` table, so the application's migrator and ours
//! never see each other.

use std::time::Duration;

use tokio::time::Instant;

use super::SqlStore;
use super::dialect::Dialect;
use crate::error::{Error, Result};
use crate::store::errors::ErrorKind;
use crate::store::row::only_row;

/// How long a migration keeps trying for the locks on its tables. It gives way after each try, so
/// that publishers do not queue behind it.
const LOCKS_WITHIN: Duration = Duration::from_secs(60);
const BETWEEN_TRIES: Duration = Duration::from_millis(500);

pub(super) async fn prepare(store: &SqlStore, may_migrate: bool) -> Result<()> {
    let reached = reach_format(store, may_migrate).await;
    match (store.is(ErrorKind::Denied, &reached), reached) {
        // The database names what was denied, but not the way out.
        (true, Err(Error::Storage(cause))) => Err(Error::setup(format!(
            "this role may not create or use the eventbus tables ({cause}); let it own their \
             schema, or have the owner run `eventbus migrate` and grant it access, as \
             docs/production.md shows"
        ))),
        (_, reached) => reached,
    }
}

async fn reach_format(store: &SqlStore, may_migrate: bool) -> Result<()> {
    let migrations = store.backend.migrations();
    let found = stored_format(store).await?;
    if found >= migrations.len() {
        return Ok(());
    }
    if !may_migrate {
        return Err(Error::StoredFormat(match found {
            0 => "the database has no eventbus tables; check that it is the right one, then let \
                  `run` migrate it or apply the engine's `migration_sql`"
                .to_owned(),
            _ => format!(
                "the database is in stored format {found}, and this binary needs {}; let `run` \
                 migrate it, or run `eventbus migrate` as the tables' owner",
                migrations.len()
            ),
        }));
    }
    let until = Instant::now() + LOCKS_WITHIN;
    loop {
        let migrated = migrate(store).await;
        if !store.is(ErrorKind::LockTimeout, &migrated) {
            return migrated;
        }
        if Instant::now() >= until {
            return Err(Error::StoredFormat(format!(
                "the eventbus tables were in use for {LOCKS_WITHIN:?}, so they were not migrated; \
                 try again once the long transaction or the backup has ended"
            )));
        }
        tracing::info!("the migration waits for a transaction that uses the eventbus tables");
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
}

async fn migrate(store: &SqlStore) -> Result<()> {
    let mut session = store.backend.begin_migration(store).await?;
    // Another node may have migrated while this one waited for the lock.
    for migration in store.backend.migrations().iter().skip(stored_format(store).await?) {
        session.script(store.dialect.script(migration)).await?;
    }
    session.commit().await
}

/// 0 for a database without our tables.
pub(super) async fn stored_format(store: &SqlStore) -> Result<usize> {
    if !store.backend.has_tables(store).await? {
        return Ok(0);
    }
    let meta = only_row(store.read_rows(query!("statements/read_format")).await?)?;
    let (format, oldest_compatible): (usize, usize) =
        (meta.get("format")?, meta.get("oldest_compatible_format")?);
    let ours = store.backend.migrations().len();
    if oldest_compatible > ours {
        return Err(Error::StoredFormat(format!(
            "the database is in stored format {format}, which needs a binary that knows format \
             {oldest_compatible}, and this one knows {ours}; upgrade eventbus-outbox"
        )));
    }
    Ok(format)
}

/// All migrations as one script.
pub(crate) fn script(dialect: &Dialect, migrations: &[&str]) -> String {
    dialect.script(&migrations.join("\n"))
}
