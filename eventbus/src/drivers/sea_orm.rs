//! SeaORM 2, on PostgreSQL or SQLite.

use sea_orm::{
    ConnectionTrait as _, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, RuntimeErr,
    SqliteTransactionMode, TransactionOptions, TransactionTrait as _,
};

use super::{ConnectionPool, Database, HandlerConnection, SqlConnection, Statement, requirement};
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::parameters::{FromAttempt, Requirement};
use crate::error::BoxError;
use crate::store::connection::ConnectionId;

macro_rules! transaction {
    ($type:ty) => {
        impl SqlConnection for $type {
            type Error = DbErr;

            fn database(&self) -> Database {
                match self.get_database_backend() {
                    DbBackend::Postgres => Database::Postgres,
                    _ => Database::Sqlite,
                }
            }

            async fn query(&mut self, statement: &Statement<'_>) -> Result<Vec<String>, DbErr> {
                let values = statement.values().map(|it| it.map(str::to_owned).into());
                let backend = self.get_database_backend();
                let statement =
                    sea_orm::Statement::from_sql_and_values(backend, statement.sql(), values);
                self.query_all_raw(statement)
                    .await?
                    .iter()
                    .map(|row| row.try_get_by_index(0))
                    .collect()
            }

            fn error_code(error: &DbErr) -> Option<String> {
                let (DbErr::Conn(cause) | DbErr::Exec(cause) | DbErr::Query(cause)) = error else {
                    return None;
                };
                let RuntimeErr::SqlxError(cause) = cause else { return None };
                Some(cause.as_database_error()?.code()?.into_owned())
            }

            fn __id(&self) -> ConnectionId {
                ConnectionId::of::<DatabaseTransaction>(self)
            }
        }
    };
}

transaction!(DatabaseTransaction);
transaction!(&DatabaseTransaction);

impl HandlerConnection for DatabaseTransaction {}

#[diagnostic::do_not_recommend]
impl<'a> FromAttempt<'a> for &'a DatabaseTransaction {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        attempt.take_connection().map(|it| &*it)
    }

    fn requirement() -> Requirement {
        requirement::<DatabaseTransaction>()
    }
}

impl ConnectionPool for DatabaseConnection {
    type Connection = DatabaseTransaction;
    type Transaction = DatabaseTransaction;

    async fn begin(&self) -> Result<DatabaseTransaction, BoxError> {
        let sqlite_transaction_mode = Some(SqliteTransactionMode::Immediate);
        let options = TransactionOptions { sqlite_transaction_mode, ..Default::default() };
        Ok(self.begin_with_options(options).await?)
    }

    /// While a nested transaction has outlived the handler, the library's own commit only releases
    /// a savepoint, and reports success. So it is left an empty transaction to end.
    async fn commit(transaction: DatabaseTransaction) -> Result<(), DbErr> {
        let commit = match transaction.database() {
            Database::Postgres => "commit and chain",
            Database::Sqlite => "commit; begin",
        };
        transaction.execute_unprepared(commit).await?;
        if let Err(error) = transaction.commit().await {
            tracing::debug!(%error, "a handler's nested transaction has outlived it");
        }
        Ok(())
    }

    async fn rollback(transaction: DatabaseTransaction) -> Result<(), DbErr> {
        transaction.rollback().await
    }
}
