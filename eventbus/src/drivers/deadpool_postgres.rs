//! deadpool-postgres.

use std::ops::{Deref, DerefMut};

use deadpool_postgres::{Object, Pool, Transaction};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use super::tokio_postgres::{answers, has_client, query};
use super::{ClientTransaction, ConnectionPool, Database, SqlConnection, Statement};
use crate::error::BoxError;
use crate::store::connection::ConnectionId;

has_client!(Transaction<'_>, |it, statement| query_cached(it, statement));
has_client!(&Transaction<'_>, |it, statement| query_cached(it, statement));

async fn query_cached(
    on: &Transaction<'_>,
    statement: &Statement<'_>,
) -> Result<Vec<String>, Error> {
    if !statement.is_cacheable() {
        return query(on.client(), statement).await;
    }
    let values: Vec<_> = statement.values().collect();
    let prepared =
        on.prepare_typed_cached(statement.sql(), &vec![Type::TEXT; values.len()]).await?;
    let values: Vec<_> = values.iter().map(|it| it as &(dyn ToSql + Sync)).collect();
    answers(&on.client().query(&prepared, &values).await?)
}

struct Pooled(Object);

impl Deref for Pooled {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.0
    }
}

impl ConnectionPool for Pool {
    type Connection = ClientTransaction;
    type Transaction = ClientTransaction;

    async fn begin(&self) -> Result<ClientTransaction, BoxError> {
        Ok(ClientTransaction::begin(Pooled(self.get().await?)).await?)
    }

    async fn commit(transaction: ClientTransaction) -> Result<(), Error> {
        transaction.commit().await
    }

    async fn rollback(transaction: ClientTransaction) -> Result<(), Error> {
        transaction.rollback().await
    }
}
