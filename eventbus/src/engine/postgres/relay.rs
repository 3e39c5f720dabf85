//! Calling the `relay` function, and remembering where it left off.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::sql::connection::{Row, corrupt, only_row};
use crate::engine::sql::statement::Query;
use crate::engine::sql::{SqlStore, packed};
use crate::engine::store::Pulse;
use crate::vocabulary::error::Result;
use crate::vocabulary::record::Position;

const CHUNK: usize = 2000;

const CALL: &str = include_str!("statements/relay.sql");

/// A prepared call is several messages, and commits at the last. With a snapshot up to this long
/// they are one TCP segment, so that no broken link can leave the server waiting between them.
const LONGEST_BOUND_SNAPSHOT: usize = 300;

/// The outbox is scanned whole this often, so that no row depends on the hint to be found.
const FULL_SCAN_EVERY: Duration = Duration::from_secs(60);

/// Every row up to `last_turn` that `snapshot` could see has left the outbox. It lets a pass skip
/// the dead rows that an old snapshot keeps from being vacuumed. It lives in memory only, because
/// transaction IDs mean nothing on another server.
struct Hint {
    incarnation: String,
    snapshot: String,
    last_turn: i64,
    head: Position,
    /// The server's default isolation lets the call go as a prepared statement.
    may_prepare: bool,
    full_scan_at: Instant,
}

#[derive(Default)]
pub(super) struct Relay {
    hint: Mutex<Option<Hint>>,
}

impl Relay {
    /// A pass is one request and one transaction, which the server finishes whatever becomes of
    /// the node. So a frozen node never holds the relay's lock.
    pub async fn pass(&self, store: &SqlStore) -> Result<Pulse> {
        let hint = self.hint.lock().take().filter(|it| it.full_scan_at.elapsed() < FULL_SCAN_EVERY);
        let hint = hint.as_ref();
        let mut session = store.session(&store.pools.engine, false).await?;
        let mut rows = Vec::new();
        let mut may_prepare = hint.map_or(store.dialect.prepares, |hint| hint.may_prepare);
        if may_prepare && hint.is_none_or(|hint| hint.snapshot.len() <= LONGEST_BOUND_SNAPSHOT) {
            rows = session.fetch(prepared_call(hint)).await?;
            may_prepare = !rows.is_empty();
        }
        if rows.is_empty() {
            rows = session.fetch_script(store.dialect.script(&scripted_call(hint))).await?;
        }
        let mut row = only_row(rows)?;
        let pulse = pulse(&mut row)?;
        let (incarnation, snapshot) = (pulse.incarnation.clone(), row.text()?.to_owned());
        // Both may go back into the text of the next call.
        let is_inert = |c: char| c.is_ascii_digit() || ".,:".contains(c);
        if !incarnation.chars().chain(snapshot.chars()).all(is_inert) {
            return Err(corrupt("the relay returned a malformed hint"));
        }
        *self.hint.lock() = Some(Hint {
            incarnation,
            snapshot,
            last_turn: row.int()?,
            head: pulse.head,
            may_prepare,
            full_scan_at: hint.map_or_else(Instant::now, |hint| hint.full_scan_at),
        });
        Ok(pulse)
    }
}

/// It takes a third less time than a script, but cannot choose its isolation.
fn prepared_call(hint: Option<&Hint>) -> Query<'_> {
    Query::new(CALL)
        .bind(CHUNK)
        .bind(hint.map(|it| it.incarnation.as_str()))
        .bind(hint.map(|it| it.snapshot.as_str()))
        .bind(hint.map(|it| it.last_turn))
        .bind(hint.map(|it| it.head))
}

fn scripted_call(hint: Option<&Hint>) -> String {
    let arguments = match hint {
        Some(Hint { incarnation, snapshot, last_turn, head, .. }) => {
            format!("{CHUNK}, '{incarnation}', '{snapshot}', {last_turn}, {head}")
        }
        None => format!("{CHUNK}, null, null, null, null"),
    };
    let call = CALL.replace("$1::int, $2, $3::pg_snapshot, $4, $5", &arguments);
    format!("set transaction isolation level read committed;\n{call}")
}

fn pulse(row: &mut Row) -> Result<Pulse> {
    let wait = |micros: i64| Duration::from_micros(micros.try_into().unwrap_or(0));
    Ok(Pulse {
        head: row.int()?,
        behind: row.flag()?,
        next_delayed: row.optional_int()?.map(wait),
        revision: row.int()?,
        nodes_expired: row.flag()?,
        news: row.optional_text()?.map(packed::unpack).transpose()?.unwrap_or_default(),
        incarnation: row.text()?.to_owned(),
    })
}
