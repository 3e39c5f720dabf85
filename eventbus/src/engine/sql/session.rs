//! The engine's own use of a connection: bounded in time, and safe to drop at any point.

use std::ops::ControlFlow;
use std::time::Duration;

use sqlx::AssertSqlSafe;
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::SqlStore;
use super::connection::{Pool, Pooled, Row, error_code};
use super::statement::Query;
use crate::engine::store::READ_BYTES;
use crate::vocabulary::error::{Error, Result};

/// A server that says nothing for this long is taken to be gone.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// How long to keep asking for SQLite's write lock.
pub(crate) const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Session<'s> {
    pub(crate) store: &'s SqlStore,
    pub(crate) pooled: Pooled,
    /// While this is set, the connection is in a transaction or owes an answer, so dropping the
    /// session closes it.
    pub(crate) tainted: bool,
    in_transaction: bool,
    begun: Instant,
    _write_turn: Option<MutexGuard<'s, ()>>,
}

impl SqlStore {
    pub(crate) async fn session<'s>(&'s self, pool: &Pool, writes: bool) -> Result<Session<'s>> {
        let _write_turn = match &self.write_turn {
            Some(turn) if writes => {
                self.check_may_write()?;
                Some(turn.lock().await)
            }
            _ => None,
        };
        pool.follow(&self.pools.application);
        let pooled = pool.acquire().await?;
        Ok(Session {
            store: self,
            pooled,
            tainted: false,
            in_transaction: false,
            begun: Instant::now(),
            _write_turn,
        })
    }

    /// A transaction that may write.
    pub(crate) async fn begin(&self) -> Result<Session<'_>> {
        self.begin_on(&self.pools.engine, LOCK_PATIENCE).await
    }

    pub(crate) async fn begin_on(&self, pool: &Pool, patience: Duration) -> Result<Session<'_>> {
        let mut session = self.session(pool, true).await?;
        session.begin(patience).await?;
        Ok(session)
    }

    /// A session for reading. On PostgreSQL it is a transaction, which brings the engine's
    /// settings for isolation and planning.
    pub(crate) async fn reader(&self) -> Result<Session<'_>> {
        if self.dialect.has_one_writer() {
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
    async fn begin(&mut self, patience: Duration) -> Result<()> {
        self.script_when_free(self.store.backend.begin(), patience).await?;
        (self.in_transaction, self.tainted) = (true, true);
        Ok(())
    }

    /// Runs statements that need SQLite's write lock, as soon as they can have it.
    pub async fn script_when_free(&mut self, statements: String, patience: Duration) -> Result<()> {
        let mut lock = LockWait::new(patience);
        loop {
            let result = answered(self.script(statements.clone())).await;
            if !lock.goes_on(&result).await {
                return result;
            }
        }
    }

    /// It has no time limit, since a migration may take long.
    pub async fn script(&mut self, statements: String) -> Result<()> {
        self.tainted = true;
        self.pooled.connection().script(AssertSqlSafe(statements)).await?;
        self.tainted = self.in_transaction;
        Ok(())
    }

    pub async fn fetch(&mut self, query: Query<'_>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(ControlFlow::Continue(()))
        };
        self.for_each(query, keep).await.map(|_| rows)
    }

    #[cfg(feature = "postgres")]
    pub async fn fetch_script(&mut self, statements: String) -> Result<Vec<Row>> {
        self.tainted = true;
        let rows = answered(self.pooled.connection().fetch_script(statements)).await?;
        self.tainted = self.in_transaction;
        Ok(rows)
    }

    /// Runs a statement, and counts the rows that it returns.
    pub async fn run(&mut self, query: Query<'_>) -> Result<usize> {
        Ok(self.fetch(query).await?.len())
    }

    /// Reads events until they weigh [`READ_BYTES`], ends the session, and says whether it broke
    /// off. `decode` returns each with its weight.
    pub async fn finish_with_events<T: Send>(
        mut self,
        query: Query<'_>,
        decode: impl Fn(Row) -> Result<(T, usize)> + Send + Sync,
    ) -> Result<(Vec<T>, bool)> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        let keep = |row| {
            let (event, weight) = decode(row)?;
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
        let mut lock = LockWait::new(LOCK_PATIENCE);
        // Outside a transaction, SQLite's readers can meet a lock too, always before the first row.
        let flow = loop {
            if self.in_transaction || !dialect.has_one_writer() {
                break answered(self.pooled.connection().for_each(dialect, query, take)).await?;
            }
            let result = self.pooled.connection().for_each(dialect, query.clone(), &mut take).await;
            if !lock.goes_on(&result).await {
                break result?;
            }
        };
        self.tainted = self.in_transaction || flow.is_break() && !dialect.has_one_writer();
        Ok(flow)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.in_transaction {
            answered(self.pooled.connection().script("commit")).await?;
            self.tainted = false;
        }
        Ok(())
    }

    /// Commits a change that running nodes have to notice.
    pub async fn commit_revision(mut self) -> Result<()> {
        let store = self.store;
        self.run(query!("statements/raise_revision")).await?;
        store.backend.announce(&mut self).await?;
        self.commit().await?;
        store.wake.notify_one();
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if self.tainted {
            self.pooled.close_on_drop();
            if self.begun.elapsed() >= ANSWER_WITHIN && !self.store.dialect.has_one_writer() {
                self.store.pools.close_idle();
            }
        }
    }
}

pub(crate) async fn answered<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let silent =
        |_| Error::Storage(format!("the database gave no answer for {ANSWER_WITHIN:?}").into());
    tokio::time::timeout(ANSWER_WITHIN, request).await.map_err(silent)?
}

/// Waits out SQLite's locks. Its own busy handler backs off to 100 ms, at which a writer in a
/// tight loop starves everyone else, so the engine's connections give up early and ask again.
pub(crate) struct LockWait {
    until: Instant,
}

impl LockWait {
    pub fn new(patience: Duration) -> Self {
        Self { until: Instant::now() + patience }
    }

    /// Whether to try again after `result`.
    pub fn goes_on<T>(&mut self, result: &Result<T>) -> impl Future<Output = bool> + use<T> {
        const BUSY: i32 = 5;
        const LOCKED: i32 = 6;
        // PostgreSQL's codes have five characters, and SQLite's fewer.
        let code = result.as_ref().err().and_then(error_code).filter(|code| code.len() < 5);
        let code = code.and_then(|code| code.parse::<i32>().ok());
        let again = code.is_some_and(|code| matches!(code & 0xff, BUSY | LOCKED))
            && Instant::now() < self.until;
        async move {
            if again {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            again
        }
    }
}
