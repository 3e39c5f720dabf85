//! sqlx 0.9. Its handlers get connections that the engine opens, with the settings of its pool.

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Transaction};

use super::{Database, HandlerConnection, SqlConnection, Statement, dereferences};

dereferences!(impl[DB: sqlx::Database<Connection: SqlConnection>] Transaction<'_, DB> => DB::Connection);
dereferences!(impl[DB: sqlx::Database<Connection: SqlConnection>] PoolConnection<DB> => DB::Connection);

macro_rules! connection {
    ($connection:ty, $database:expr) => {
        impl SqlConnection for $connection {
            type Error = sqlx::Error;

            fn database(&self) -> Database {
                $database
            }

            async fn query(&mut self, statement: &Statement<'_>) -> sqlx::Result<Vec<String>> {
                let query = sqlx::query_scalar(AssertSqlSafe(statement.sql()));
                let query = statement.values().fold(query, |query, value| query.bind(value));
                query.persistent(statement.is_cacheable()).fetch_all(self).await
            }

            fn error_code(error: &sqlx::Error) -> Option<String> {
                Some(error.as_database_error()?.code()?.into_owned())
            }
        }

        impl HandlerConnection for $connection {
            const __ENGINE: Option<&'static str> = Some($database.name());
        }
    };
}

#[cfg(feature = "postgres")]
connection!(sqlx::PgConnection, Database::Postgres);
#[cfg(feature = "sqlite")]
connection!(sqlx::SqliteConnection, Database::Sqlite);
