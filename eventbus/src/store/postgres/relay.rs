//! Calling the `relay` function, and remembering where it left off.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;
use crate::event::record::Position;
use crate::store::PollResult;
use crate::store::row::{Row, corrupt, only_row};
use crate::store::sql::statement::Query;
use crate::store::sql::{SqlStore, packed};

/// The most events in a pass. Each pass waits for its commit, so a backlog drains faster in long
/// ones; this many take under a tenth of a second.
const CHUNK: usize = 8000;

const CALL: &str = include_str!("statements/relay.sql");

/// A prepared call is several messages, and commits at the last. With a snapshot up to this long
/// they are one TCP segment, so that no broken link can leave the server waiting between them.
const LONGEST_BOUND_SNAPSHOT: usize = 300;

/// The outbox is scanned whole this often, so that no row depends on the hint to be found.
const FULL_SCAN_EVERY: Duration = Duration::from_secs(60);

/// Every row up to `last_turn` that `snapshot` could see has left the outbox. It lets a pass skip
/// the dead rows that an old snapshot keeps from being vacuumed. It lives in memory only, because
/// transaction IDs mean nothing on another server.
struct RelayHint {
    server_epoch: String,
    snapshot: String,
    last_turn: i64,
    head: Position,
    /// The server's default isolation lets the call go as a prepared statement.
    may_prepare: bool,
    full_scan_at: Instant,
}

#[derive(Default)]
pub(super) struct Relay {
    hint: Mutex<Option<RelayHint>>,
}

impl Relay {
    /// A pass is one request and one transaction, which the server finishes whatever becomes of
    /// the node. So a frozen node never holds the relay's lock.
    pub async fn pass(&self, store: &SqlStore) -> Result<PollResult> {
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
            rows = session.fetch_script(scripted_call(store, hint)).await?;
        }
        let row = only_row(rows)?;
        let polled = poll_result(&row)?;
        let (server_epoch, snapshot) =
            (polled.server_epoch.clone(), row.get::<String>("snapshot")?);
        // Both may go back into the text of the next call.
        let is_inert = |c: char| c.is_ascii_digit() || ".,:".contains(c);
        if !server_epoch.chars().chain(snapshot.chars()).all(is_inert) {
            return Err(corrupt("the relay returned a malformed hint"));
        }
        *self.hint.lock() = Some(RelayHint {
            server_epoch,
            snapshot,
            last_turn: row.get("last_turn")?,
            head: polled.head,
            may_prepare,
            full_scan_at: hint.map_or_else(Instant::now, |hint| hint.full_scan_at),
        });
        Ok(polled)
    }
}

/// It takes a third less time than a script, but cannot choose its isolation.
fn prepared_call(hint: Option<&RelayHint>) -> Query<'_> {
    Query::new("statements/relay", CALL)
        .bind(CHUNK)
        .bind(hint.map(|it| it.server_epoch.as_str()))
        .bind(hint.map(|it| it.snapshot.as_str()))
        .bind(hint.map(|it| it.last_turn))
        .bind(hint.map(|it| it.head))
}

fn scripted_call(store: &SqlStore, hint: Option<&RelayHint>) -> String {
    let arguments = match hint {
        Some(RelayHint { server_epoch, snapshot, last_turn, head, .. }) => {
            format!("{CHUNK}, '{server_epoch}', '{snapshot}', {last_turn}, {head}")
        }
        None => format!("{CHUNK}, null, null, null, null"),
    };
    let call = store.dialect.script_with(CALL, &[("relay_arguments", arguments)]);
    format!("set transaction isolation level read committed;\n{call}")
}

fn poll_result(row: &Row) -> Result<PollResult> {
    let wait = |micros: i64| Duration::from_micros(micros.try_into().unwrap_or(0));
    let inline_events = row.get::<Option<&str>>("news")?.map(packed::unpack).transpose()?;
    Ok(PollResult {
        head: row.get("head")?,
        behind: row.get("behind")?,
        next_delayed: row.get::<Option<i64>>("next_delayed_micros")?.map(wait),
        revision: row.get("revision")?,
        nodes_expired: row.get("nodes_expired")?,
        inline_events: inline_events.unwrap_or_default(),
        server_epoch: row.get("incarnation")?,
    })
}
