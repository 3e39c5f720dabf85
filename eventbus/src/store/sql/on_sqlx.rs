//! sqlx's pools and connections, for any database that a back end describes.

use std::any::Any;
use std::error::Error as StdError;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use futures_util::TryStreamExt as _;
use sqlx::error::DatabaseError;
use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Executor, IntoArguments};

use super::pool::{Connections, OpenTransaction, Pool, Pooled};
use crate::error::{BoxError, Result};
use crate::store::connection::{Connection, Statement, TakeRow};
use crate::store::errors::{Coded, ErrorKind};
use crate::store::row::{Columns, Row};

/// What a back end says about its database, beyond what sqlx knows.
#[async_trait]
pub(crate) trait Database:
    sqlx::Database<Connection: Connection + Sync, Row: Columns, Arguments: IntoArguments<Self>>
{
    fn arguments(statement: Statement<'_>) -> Result<Self::Arguments, BoxError>;

    /// See [`Pooled::give_up_when`].
    async fn give_up_when(_: &mut Self::Connection, _abandoned: Arc<AtomicBool>) -> Result<()> {
        Ok(())
    }
}

/// See [`Connection::run`].
pub(crate) async fn run<DB>(
    connection: impl Executor<'_, Database = DB>,
    statement: Statement<'_>,
    take: TakeRow<'_>,
) -> Result<ControlFlow<()>>
where
    DB: Database,
    DB: sqlx::database::HasStatementCache,
{
    let (text, prepared) = (AssertSqlSafe(statement.text.clone()), statement.prepared);
    let arguments = DB::arguments(statement).map_err(sqlx::Error::Encode)?;
    let mut rows = connection.fetch(sqlx::query_with(text, arguments).persistent(prepared));
    while let Some(row) = rows.try_next().await? {
        if take(Row::new(row))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The kind of a library's error. `by_code` sorts those of the `database`, whose type in sqlx is `E`.
pub(crate) fn classify<E: DatabaseError>(
    error: &(dyn StdError + 'static),
    database: &str,
    by_code: fn(&str) -> ErrorKind,
) -> Option<ErrorKind> {
    if let Some(code) = Coded::code_of(error, database) {
        return Some(by_code(code));
    }
    if let Some(error) = error.downcast_ref::<Box<dyn DatabaseError>>() {
        return Some(by_code(&error.try_downcast_ref::<E>()?.code()?));
    }
    match error.downcast_ref()? {
        // Its source is the database's own error.
        sqlx::Error::Database(_) => None,
        sqlx::Error::Io(_) => Some(ErrorKind::Disconnected),
        sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_) | sqlx::Error::Tls(_) => {
            Some(ErrorKind::Unavailable)
        }
        _ => Some(ErrorKind::Invalid),
    }
}

struct SqlxPool<DB: sqlx::Database> {
    pool: sqlx::Pool<DB>,
    leader: Option<sqlx::Pool<DB>>,
}

/// New connections take the options of the `leader`, whose credentials the application may rotate.
pub(crate) fn pool<DB: Database>(pool: sqlx::Pool<DB>, leader: Option<sqlx::Pool<DB>>) -> Pool
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    Pool(Arc::new(SqlxPool { pool, leader }))
}

#[async_trait]
impl<DB: Database> Connections for SqlxPool<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    async fn acquire(&self) -> Result<Box<dyn Pooled>> {
        if let Some(leader) = self.leader.as_ref().filter(|_| self.pool.num_idle() == 0) {
            self.pool.set_connect_options((*leader.connect_options()).clone());
        }
        Ok(Box::new(self.pool.acquire().await?))
    }

    fn try_acquire(&self) -> Option<Box<dyn Pooled>> {
        Some(Box::new(self.pool.try_acquire()?))
    }

    async fn connect_once(&self) -> Result<()> {
        let options = self.leader.as_ref().unwrap_or(&self.pool).connect_options();
        Ok(options.connect().await?.close().await?)
    }

    fn size(&self) -> u32 {
        self.pool.size()
    }

    async fn close(&self) {
        self.pool.close().await;
    }
}

#[async_trait]
impl<DB: Database> Pooled for PoolConnection<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
{
    fn connection(&mut self) -> &mut dyn Connection {
        &mut **self
    }

    fn for_handler(&mut self) -> &mut (dyn Any + Send + Sync) {
        &mut **self
    }

    fn close_on_drop(&mut self) {
        PoolConnection::close_on_drop(self);
    }

    async fn script(&mut self, statements: &str) -> Result<Vec<Row>> {
        let rows = (&mut **self).fetch_all(sqlx::raw_sql(AssertSqlSafe(statements))).await?;
        Ok(rows.into_iter().map(Row::new).collect())
    }

    async fn begin<'c>(&'c mut self) -> Result<Box<dyn OpenTransaction + 'c>> {
        Ok(Box::new(sqlx::Connection::begin(&mut **self).await?))
    }

    async fn nest_transactions(&mut self) -> Result<()> {
        if !self.is_in_transaction() {
            // It only borrows the connection, so nothing leaks.
            std::mem::forget(self.begin_with("select 1").await?);
        }
        Ok(())
    }

    async fn give_up_when(&mut self, abandoned: Arc<AtomicBool>) -> Result<()> {
        DB::give_up_when(self, abandoned).await
    }
}

#[async_trait]
impl<DB: Database> OpenTransaction for sqlx::Transaction<'_, DB> {
    fn connection(&mut self) -> &mut dyn Connection {
        &mut **self
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        Ok(sqlx::Transaction::commit(*self).await?)
    }
}

/// Implements [`Columns`] for one of sqlx's rows. `$micros` takes a time from the integer that the
/// database sends to microseconds since 1970.
macro_rules! columns {
    ($row:ty, $micros:expr) => {
        impl $crate::store::row::Columns for $row {
            fn find(&self, name: &str) -> Result<usize> {
                Ok(sqlx::Column::ordinal(sqlx::Row::try_column(self, name)?))
            }

            fn int(&self, column: usize) -> Result<Option<i64>> {
                Ok(sqlx::Row::try_get_unchecked(self, column)?)
            }

            fn flag(&self, column: usize) -> Result<Option<bool>> {
                Ok(sqlx::Row::try_get_unchecked(self, column)?)
            }

            fn text(&self, column: usize) -> Result<Option<&str>> {
                Ok(sqlx::Row::try_get_unchecked(self, column)?)
            }

            fn time(&self, column: usize) -> Result<Option<i64>> {
                Ok(self.int(column)?.map($micros))
            }
        }
    };
}
pub(crate) use columns;
