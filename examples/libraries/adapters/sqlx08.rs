//! An adapter for sqlx 0.8 on PostgreSQL, for publishers and handlers.

use sqlx08 as sqlx;

use eventbus::drivers::{ConnectionPool, Database, HandlerConnection, SqlConnection, Statement};

/// Publishers wrap their transaction in it, and handlers take `&mut Tx`.
pub struct Tx(pub sqlx::Transaction<'static, sqlx::Postgres>);

impl SqlConnection for Tx {
    type Error = sqlx::Error;

    fn database(&self) -> Database {
        Database::Postgres
    }

    async fn query(&mut self, statement: &Statement<'_>) -> sqlx::Result<Vec<String>> {
        let query = sqlx::query_scalar(statement.sql()).persistent(statement.is_cacheable());
        let query = statement.values().fold(query, |query, value| query.bind(value));
        query.fetch_all(&mut *self.0).await
    }

    fn error_code(error: &sqlx::Error) -> Option<String> {
        Some(error.as_database_error()?.code()?.into_owned())
    }
}

impl HandlerConnection for Tx {}

pub struct Pool(pub sqlx::PgPool);

impl ConnectionPool for Pool {
    type Connection = Tx;
    type Transaction = Tx;

    async fn begin(&self) -> Result<Tx, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Tx(self.0.begin().await?))
    }

    async fn commit(transaction: Tx) -> sqlx::Result<()> {
        transaction.0.commit().await
    }

    async fn rollback(transaction: Tx) -> sqlx::Result<()> {
        transaction.0.rollback().await
    }
}
