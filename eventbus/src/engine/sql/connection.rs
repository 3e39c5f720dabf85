//! sqlx's types for the two databases, each pair as one enum.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Executor, Row as _};

use super::dialect::Dialect;
use super::statement::Query;
#[cfg(feature = "postgres")]
use crate::engine::postgres;
#[cfg(feature = "sqlite")]
use crate::engine::sqlite;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::time;

#[derive(Clone)]
pub(crate) enum Pool {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqlitePool),
}

pub(crate) enum Pooled {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::pool::PoolConnection<sqlx::Postgres>),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::pool::PoolConnection<sqlx::Sqlite>),
}

/// A borrowed connection to either database.
pub enum Connection<'c> {
    /// To PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(&'c mut sqlx::PgConnection),
    /// To SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(&'c mut sqlx::SqliteConnection),
}

/// A transaction that sqlx knows of, so that a handler can nest its own in it.
pub(crate) enum Transaction<'c> {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::Transaction<'c, sqlx::Postgres>),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::Transaction<'c, sqlx::Sqlite>),
}

enum AnyRow {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgRow),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteRow),
}

/// Wraps a value of one database in that database's variant of another enum.
macro_rules! convert {
    ($from:ident => $to:ident, $value:expr, $inner:pat => $body:expr) => {
        match $value {
            #[cfg(feature = "postgres")]
            $from::Postgres($inner) => $to::Postgres($body),
            #[cfg(feature = "sqlite")]
            $from::Sqlite($inner) => $to::Sqlite($body),
        }
    };
}

impl Pool {
    pub async fn acquire(&self) -> Result<Pooled> {
        Ok(convert!(Self => Pooled, self, pool => pool.acquire().await?))
    }

    /// Follows an application that rotates its credentials with `set_connect_options`.
    pub fn follow(&self, application: &Self) {
        #[cfg(feature = "postgres")]
        if let (Self::Postgres(own), Self::Postgres(application)) = (self, application)
            && own.num_idle() == 0
        {
            own.set_connect_options((*application.connect_options()).clone());
        }
        let _ = (self, application);
    }

    pub fn close_idle(&self) {
        each_database!(Self, self, pool => {
            std::iter::from_fn(|| pool.try_acquire()).for_each(|mut idle| idle.close_on_drop());
        });
    }

    pub async fn close(&self) {
        each_database!(Self, self, pool => pool.close().await);
    }
}

impl Pooled {
    pub fn connection(&mut self) -> Connection<'_> {
        convert!(Self => Connection, self, pooled => &mut **pooled)
    }

    pub fn close_on_drop(&mut self) {
        each_database!(Self, self, pooled => pooled.close_on_drop());
    }
}

impl Transaction<'_> {
    pub fn connection(&mut self) -> Connection<'_> {
        convert!(Self => Connection, self, transaction => &mut **transaction)
    }

    pub async fn commit(self) -> Result<()> {
        Ok(each_database!(Self, self, transaction => transaction.commit().await)?)
    }

    pub async fn rollback(self) -> Result<()> {
        Ok(each_database!(Self, self, transaction => transaction.rollback().await)?)
    }
}

impl<'c> Connection<'c> {
    pub(crate) fn reborrow(&mut self) -> Connection<'_> {
        convert!(Self => Connection, self, connection => &mut **connection)
    }

    /// Tells one connection from another, for as long as both are borrowed.
    pub(crate) fn address(&self) -> usize {
        each_database!(Self, self, connection => std::ptr::from_ref(&**connection).addr())
    }

    pub(crate) fn engine_name(&self) -> &'static str {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => postgres::NAME,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::NAME,
        }
    }

    /// SQLite finishes a statement even if its connection is dropped, unless it is told to give up.
    pub(crate) async fn give_up_when(self, abandoned: Arc<AtomicBool>) -> Result<()> {
        match (self, abandoned) {
            #[cfg(feature = "postgres")]
            (Self::Postgres(_), _) => {}
            #[cfg(feature = "sqlite")]
            (Self::Sqlite(connection), abandoned) => {
                const INSTRUCTIONS: i32 = 10_000;
                let goes_on = move || !abandoned.load(std::sync::atomic::Ordering::Relaxed);
                connection.lock_handle().await?.set_progress_handler(INSTRUCTIONS, goes_on);
            }
        }
        Ok(())
    }

    pub(crate) async fn begin(self, statements: String) -> Result<Transaction<'c>> {
        use sqlx::Connection as _;
        Ok(
            convert!(Self => Transaction, self, it => it.begin_with(AssertSqlSafe(statements)).await?),
        )
    }

    /// Runs statements that take no values, in one round trip.
    pub(crate) async fn script(self, statements: impl sqlx::SqlSafeStr) -> Result<()> {
        let script = sqlx::raw_sql(statements);
        Ok(each_database!(Self, self, connection => connection.execute(script).await.map(drop))?)
    }

    /// The same on PostgreSQL, with their rows. Values come as text, so none may be a time.
    #[cfg(feature = "postgres")]
    pub(crate) async fn fetch_script(self, statements: String) -> Result<Vec<Row>> {
        let script = sqlx::raw_sql(AssertSqlSafe(statements));
        #[cfg_attr(not(feature = "sqlite"), expect(irrefutable_let_patterns))]
        let Self::Postgres(connection) = self else {
            return Err(corrupt("the pool is not PostgreSQL's"));
        };
        let rows = connection.fetch_all(script).await?;
        Ok(rows.into_iter().map(|row| Row { row: AnyRow::Postgres(row), next: 0 }).collect())
    }

    pub(crate) async fn fetch(self, dialect: &Dialect, query: Query<'_>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(ControlFlow::Continue(()))
        };
        self.for_each(dialect, query, keep).await.map(|_| rows)
    }

    /// Hands each row to `take` until it breaks off.
    pub(crate) async fn for_each(
        self,
        dialect: &Dialect,
        query: Query<'_>,
        mut take: impl FnMut(Row) -> Result<ControlFlow<()>> + Send,
    ) -> Result<ControlFlow<()>> {
        if query.is_given_nothing() {
            return Ok(ControlFlow::Continue(()));
        }
        let statement = dialect.statement(&query);
        let width = query.is_given_many().then_some(query.columns.len());
        macro_rules! run {
            ($database:ident, $variant:ident, $connection:ident) => {{
                let arguments = $database::values::arguments(query.values, query.cells, width);
                let query = sqlx::query_with(statement, arguments.map_err(sqlx::Error::Encode)?);
                let mut rows = $connection.fetch(query.persistent(dialect.prepares));
                while let Some(row) = rows.try_next().await? {
                    if take(Row { row: AnyRow::$variant(row), next: 0 })?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }};
        }
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(connection) => run!(postgres, Postgres, connection),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(connection) => run!(sqlite, Sqlite, connection),
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// A row, read column by column from the left.
pub(crate) struct Row {
    row: AnyRow,
    next: usize,
}

macro_rules! readers {
    ($($optional:ident, $required:ident -> $type:ty;)*) => {$(
        pub fn $optional(&mut self) -> Result<Option<$type>> {
            self.next += 1;
            Ok(each_database!(AnyRow, &self.row, row => row.try_get_unchecked(self.next - 1))?)
        }

        pub fn $required(&mut self) -> Result<$type> {
            self.$optional()?.ok_or_else(unexpected_null)
        }
    )*};
}

impl Row {
    readers! {
        optional_int, int -> i64;
        optional_flag, flag -> bool;
        optional_text, text -> &str;
    }

    pub fn count<T: TryFrom<i64>>(&mut self) -> Result<T> {
        T::try_from(self.int()?).map_err(|_| corrupt("a count is out of range"))
    }

    pub fn optional_time(&mut self) -> Result<Option<SystemTime>> {
        self.next += 1;
        let micros = match &self.row {
            #[cfg(feature = "postgres")]
            AnyRow::Postgres(row) => postgres::values::time(row, self.next - 1)?,
            #[cfg(feature = "sqlite")]
            AnyRow::Sqlite(row) => row.try_get::<Option<i64>, _>(self.next - 1)?,
        };
        Ok(micros.map(time::from_micros))
    }

    pub fn time(&mut self) -> Result<SystemTime> {
        self.optional_time()?.ok_or_else(unexpected_null)
    }

    /// Reads a time that may be null and then the clock, as the wait from the one to the other.
    pub fn wait(&mut self) -> Result<Option<std::time::Duration>> {
        let (until, now) = (self.optional_time()?, self.time()?);
        Ok(until.map(|until| until.duration_since(now).unwrap_or_default()))
    }
}

fn unexpected_null() -> Error {
    corrupt("a value is missing")
}

pub(crate) fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::Storage(format!("the store's tables are not as the engine left them: {what}").into())
}

pub(crate) fn only_row(rows: Vec<Row>) -> Result<Row> {
    rows.into_iter().next().ok_or_else(|| corrupt("a row is missing"))
}

/// The database's own code for the error, if the database is where it came from.
pub(crate) fn error_code(error: &Error) -> Option<String> {
    let Error::Storage(source) = error else { return None };
    Some(source.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into_owned())
}
