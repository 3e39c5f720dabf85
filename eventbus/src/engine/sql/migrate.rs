//! Bringing a database to this binary's stored format.
//!
//! The format is kept in the engine's own `meta` table, so the application's migrator and ours
//! never see each other.

use super::SqlStore;
use super::connection::{error_code, only_row};
use super::dialect::Dialect;
use crate::vocabulary::error::{Error, Result};

pub(super) async fn prepare(store: &SqlStore, may_migrate: bool) -> Result<()> {
    reach_format(store, may_migrate).await.map_err(explain_missing_privilege)
}

/// PostgreSQL names what was denied, but not the way out.
fn explain_missing_privilege(error: Error) -> Error {
    const POSTGRES_INSUFFICIENT_PRIVILEGE: &str = "42501";
    match (error_code(&error).as_deref(), error) {
        (Some(POSTGRES_INSUFFICIENT_PRIVILEGE), Error::Storage(cause)) => Error::setup(format!(
            "this role may not create or use the eventbus tables ({cause}); let it own their \
             schema, or have the owner run `eventbus migrate` and grant it access, as \
             docs/production.md shows"
        )),
        (_, error) => error,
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
    let mut session = store.backend.begin_migration(store).await?;
    // Another node may have migrated while this one waited for the lock.
    for migration in migrations.iter().skip(stored_format(store).await?) {
        session.script(store.dialect.script(migration)).await?;
    }
    session.commit().await
}

/// 0 for a database without our tables.
async fn stored_format(store: &SqlStore) -> Result<usize> {
    if !store.backend.has_tables(store).await? {
        return Ok(0);
    }
    let mut meta = only_row(store.read_rows(query!("statements/read_format")).await?)?;
    let (format, oldest_compatible): (usize, usize) = (meta.count()?, meta.count()?);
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
