//! The engine's own use of a connection: bounded in time, and safe to drop at any point.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::SqlStore;
use super::pool::{Pool, Pooled};
use super::statement::Query;
use crate::error::Result;
use crate::store::READ_BYTES;
use crate::store::connection::Connection;
use crate::store::errors::{ANSWER_TIMEOUT, ErrorKind, answered};
use crate::store::row::{Row, corrupt};

/// How long to keep asking for SQLite's write lock.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Servers and proxies close idle connections, which is no outage. A session tries this many, which
/// is more than any of the engine's pools has, so the last is a fresh one.
const MOST_CONNECTIONS: u32 = 4;

pub(crate) struct Session<'s> {
    pub(crate) store: &'s SqlStore,
    pool: Pool,
    /// `None` only after it could not be replaced.
    pooled: Option<Box<dyn Pooled>>,
    /// How many more may be tried. It is 0 once one has answered.
    spare_connections: u32,
    /// While this is set, the connection is in a transaction or owes an answer, so dropping the
    /// session closes it.
    tainted: bool,
    in_transaction: bool,
    begun: Instant,
    pub(super) write_turn: Option<MutexGuard<'s, ()>>,
}

impl SqlStore {
    pub(crate) async fn session(&self, pool: &Pool, writes: bool) -> Result<Session<'_>> {
        let write_turn = if writes { self.write_permit().await } else { None };
        Ok(Session {
            store: self,
            pooled: Some(pool.acquire_any().await?),
            pool: pool.clone(),
            spare_connections: MOST_CONNECTIONS - 1,
            tainted: false,
            in_transaction: false,
            begun: Instant::now(),
            write_turn,
        })
    }

    pub(super) async fn write_permit(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.write_turn.as_ref()?.lock().await)
    }

    /// A transaction that may write.
    pub(crate) async fn begin(&self) -> Result<Session<'_>> {
        self.begin_on(&self.pools.engine, LOCK_TIMEOUT).await
    }

    pub(crate) async fn begin_on(&self, pool: &Pool, timeout: Duration) -> Result<Session<'_>> {
        let mut session = self.session(pool, true).await?;
        session.begin(timeout).await?;
        Ok(session)
    }

    /// A session for reading. On PostgreSQL it is a transaction, which brings the engine's
    /// settings for isolation and planning.
    pub(crate) async fn reader(&self) -> Result<Session<'_>> {
        if self.dialect.one_writer {
            self.session(&self.pools.engine, false).await
        } else {
            self.begin().await
        }
    }

    /// A session for statements that need none of those settings.
    pub(crate) async fn quick_reader(&self) -> Result<Session<'_>> {
        if self.dialect.prepares {
            self.session(&self.pools.engine, false).await
        } else {
            self.reader().await
        }
    }

    pub(crate) async fn read_rows(&self, query: Query<'_>) -> Result<Vec<Row>> {
        let mut session = self.reader().await?;
        let rows = session.fetch(query).await?;
        session.commit().await.map(|()| rows)
    }
}

impl Session<'_> {
    pub fn pooled(&mut self) -> Result<&mut (dyn Pooled + 'static)> {
        self.pooled.as_deref_mut().ok_or_else(|| corrupt("no connection is left"))
    }

    /// Only for use inside the session's transaction, which keeps it tainted.
    pub fn connection(&mut self) -> Result<&mut dyn Connection> {
        Ok(self.pooled()?.connection())
    }

    async fn begin(&mut self, timeout: Duration) -> Result<()> {
        self.script_when_free(self.store.backend.begin(), timeout).await?;
        self.set_in_transaction(true);
        Ok(())
    }

    /// Takes note of what a script has done.
    pub fn set_in_transaction(&mut self, open: bool) {
        (self.in_transaction, self.tainted) = (open, open);
    }

    /// Whether the connection would be closed if the session were dropped now.
    pub fn is_tainted(&self) -> bool {
        self.tainted
    }

    /// Replaces a connection that was closed while it was idle, and says whether it did.
    async fn reconnects<T>(&mut self, answer: &Result<T>) -> Result<bool> {
        let spare = std::mem::take(&mut self.spare_connections);
        if self.store.is(ErrorKind::ReadOnly, answer) {
            self.store.pools.close_read_only();
        }
        if spare == 0 || !self.store.is(ErrorKind::Disconnected, answer) {
            return Ok(false);
        }
        self.pooled.take().iter_mut().for_each(|it| it.close_on_drop());
        self.pooled = Some(Box::pin(self.pool.acquire_any()).await?);
        self.spare_connections = spare - 1;
        Ok(true)
    }

    /// Runs statements that need SQLite's write lock, as soon as they can have it.
    pub async fn script_when_free(&mut self, statements: String, timeout: Duration) -> Result<()> {
        let mut lock = LockWait::new(timeout);
        loop {
            let result = answered(self.script(statements.clone())).await;
            if !lock.goes_on(self.store, &result).await {
                return result;
            }
        }
    }

    /// It has no time limit, since a migration may take long.
    pub async fn script(&mut self, statements: String) -> Result<()> {
        self.tainted = true;
        loop {
            let answer = self.pooled()?.script(&statements).await;
            if !self.reconnects(&answer).await? {
                return answer.map(|_| self.tainted = self.in_transaction);
            }
        }
    }

    pub async fn fetch(&mut self, query: Query<'_>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(ControlFlow::Continue(()))
        };
        self.for_each(query, keep).await.map(|_| rows)
    }

    /// [`Self::script`] with a time limit, and with the rows.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub async fn fetch_script(&mut self, statements: String) -> Result<Vec<Row>> {
        self.tainted = true;
        loop {
            let answer = answered(self.pooled()?.script(&statements)).await;
            if !self.reconnects(&answer).await? {
                return answer.inspect(|_| self.tainted = self.in_transaction);
            }
        }
    }

    /// Runs a statement, and counts the rows that it returns.
    pub async fn run(&mut self, query: Query<'_>) -> Result<usize> {
        Ok(self.fetch(query).await?.len())
    }

    /// Runs a statement, and returns its first column.
    pub async fn numbers(&mut self, query: Query<'_>) -> Result<Vec<i64>> {
        self.fetch(query).await?.iter().map(Row::value).collect()
    }

    /// Reads events until they weigh [`READ_BYTES`], ends the session, and says whether it broke
    /// off. `decode` returns each with its weight.
    pub async fn finish_with_events<T: Send>(
        mut self,
        query: Query<'_>,
        decode: impl Fn(&Row) -> Result<(T, usize)> + Send + Sync,
    ) -> Result<(Vec<T>, bool)> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        let keep = |row| {
            let (event, weight) = decode(&row)?;
            events.push(event);
            bytes += weight;
            Ok(if bytes < READ_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        let cut = self.for_each(query, keep).await?.is_break();
        // Closing the connection is cheaper than receiving the rest, which may be gigabytes.
        if !cut {
            self.commit().await?;
        }
        Ok((events, cut))
    }

    async fn for_each(
        &mut self,
        query: Query<'_>,
        mut take: impl FnMut(Row) -> Result<ControlFlow<()>> + Send,
    ) -> Result<ControlFlow<()>> {
        self.tainted = true;
        let dialect = &self.store.dialect;
        let nothing = |session: &mut Self| {
            session.tainted = session.in_transaction;
            Ok(ControlFlow::Continue(()))
        };
        let mut lock = LockWait::new(LOCK_TIMEOUT);
        let flow = loop {
            if self.in_transaction {
                let Some(statement) = dialect.statement(query) else { return nothing(self) };
                let answer = answered(self.pooled()?.connection().run(statement, &mut take)).await;
                self.reconnects(&answer).await?;
                break answer?;
            }
            let mut took_any = false;
            let Some(statement) = dialect.statement(query.clone()) else { return nothing(self) };
            let mut noting = |row| {
                took_any = true;
                take(row)
            };
            let taking = self.pooled()?.connection().run(statement, &mut noting);
            let answer = if dialect.one_writer { taking.await } else { answered(taking).await };
            if took_any {
                self.spare_connections = 0;
            }
            // Outside a transaction, SQLite's readers can meet a lock too, always before the first row.
            if !lock.goes_on(self.store, &answer).await && !self.reconnects(&answer).await? {
                break answer?;
            }
        };
        self.tainted = self.in_transaction || flow.is_break() && !dialect.one_writer;
        Ok(flow)
    }

    pub async fn rollback(mut self) -> Result<()> {
        answered(self.pooled()?.script("rollback")).await?;
        self.tainted = false;
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            answered(self.pooled()?.script("commit")).await?;
            self.tainted = false;
        }
        Ok(())
    }

    /// Commits a change that running nodes have to notice.
    pub async fn commit_revision(mut self) -> Result<()> {
        let store = self.store;
        // In one request, since every such change queues for the row that this locks.
        let raise = include_str!("statements/raise_revision.sql");
        let script = Vec::from_iter(
            [raise].into_iter().chain(store.backend.announcement()).chain(["commit"]),
        )
        .join(";\n");
        answered(self.pooled()?.script(&store.dialect.script(&script))).await?;
        self.tainted = false;
        store.wake.notify_one();
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.tainted {
            self.pooled.iter_mut().for_each(|it| it.close_on_drop());
            if self.begun.elapsed() >= ANSWER_TIMEOUT && !self.store.dialect.one_writer {
                self.store.pools.close_idle();
            }
        }
    }
}

/// Waits out SQLite's locks. Its own busy handler backs off to 100 ms, at which a writer in a
/// tight loop starves everyone else, so the engine's connections give up early and ask again.
pub(crate) struct LockWait {
    until: Instant,
}

impl LockWait {
    pub fn new(timeout: Duration) -> Self {
        Self { until: Instant::now() + timeout }
    }

    /// Whether to try again after `result`.
    pub fn goes_on<T>(
        &mut self,
        store: &SqlStore,
        result: &Result<T>,
    ) -> impl Future<Output = bool> + use<T> {
        let again = store.is(ErrorKind::Busy, result) && Instant::now() < self.until;
        async move {
            if again {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            again
        }
    }
}
