//! Calling the `relay` function, and remembering where it left off.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Executor as _, Row as _};

use crate::engine::sql::SqlStore;
use crate::engine::sql::connection::{Connection, corrupt};
use crate::engine::sql::session::answered;
use crate::engine::store::Pulse;
use crate::vocabulary::error::Result;

const CHUNK: usize = 2000;

/// The outbox is scanned whole this often, so that no row depends on the hint to be found.
const FULL_SCAN_EVERY: Duration = Duration::from_secs(60);

/// Every row up to `last_turn` that `snapshot` could see has left the outbox. It lets a pass skip
/// the dead rows that an old snapshot keeps from being vacuumed. It lives in memory only, because
/// transaction IDs mean nothing on another server.
#[derive(Clone)]
struct Hint {
    incarnation: String,
    snapshot: String,
    last_turn: i64,
    full_scan_at: Instant,
}

#[derive(Default)]
pub(super) struct Relay {
    hint: Mutex<Option<Hint>>,
}

impl Relay {
    pub async fn pass(&self, store: &SqlStore) -> Result<Pulse> {
        let hint = self.hint.lock().take().filter(|it| it.full_scan_at.elapsed() < FULL_SCAN_EVERY);
        let arguments = match &hint {
            Some(it) => {
                format!("{CHUNK}, '{}', '{}', {}", it.incarnation, it.snapshot, it.last_turn)
            }
            None => format!("{CHUNK}, null, null, null"),
        };
        let script = include_str!("statements/relay.sql").replace("{arguments}", &arguments);
        let script = sqlx::raw_sql(AssertSqlSafe(store.dialect.script(&script)));

        let mut session = store.session(&store.pools.engine, false).await?;
        session.tainted = true;
        #[cfg_attr(not(feature = "sqlite"), expect(irrefutable_let_patterns))]
        let Connection::Postgres(connection) = session.pooled.connection() else {
            return Err(corrupt("the pool is not PostgreSQL's"));
        };
        let rows = answered(async { Ok(connection.fetch_all(script).await?) }).await?;
        session.tainted = false;

        let row = rows.first().ok_or_else(|| corrupt("the relay returned nothing"))?;
        let (incarnation, snapshot): (String, String) =
            (row.try_get("incarnation")?, row.try_get("snapshot")?);
        // Both go back into the text of the next call.
        if !incarnation
            .chars()
            .chain(snapshot.chars())
            .all(|c| c.is_ascii_digit() || ".,:".contains(c))
        {
            return Err(corrupt("the relay returned a malformed hint"));
        }
        *self.hint.lock() = Some(Hint {
            incarnation: incarnation.clone(),
            snapshot,
            last_turn: row.try_get("last_turn")?,
            full_scan_at: hint.map_or_else(Instant::now, |hint| hint.full_scan_at),
        });
        let wait = row.try_get::<Option<i64>, _>("next_delayed_micros")?;
        Ok(Pulse {
            head: row.try_get("head")?,
            behind: row.try_get("behind")?,
            next_delayed: wait.map(|micros| Duration::from_micros(micros.try_into().unwrap_or(0))),
            revision: row.try_get("revision")?,
            nodes_expired: row.try_get("nodes_expired")?,
            incarnation,
        })
    }
}
