//! tokio-postgres.

use std::any::Any;
use std::fmt;
use std::ops::DerefMut;

use futures_util::future::BoxFuture;
use self_cell::{MutBorrow, self_cell};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row, Transaction};

use super::{Database, HandlerConnection, LayerConnection, SqlConnection, Statement, requirement};
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::parameters::{FromAttempt, Requirement};
use crate::store::connection::ConnectionId;

/// One round trip, with nothing prepared.
pub(super) async fn query(
    client: &Client,
    statement: &Statement<'_>,
) -> Result<Vec<String>, Error> {
    let values: Vec<_> = statement.values().collect();
    let typed: Vec<_> = values.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT)).collect();
    answers(&client.query_typed(statement.sql(), &typed).await?)
}

pub(super) fn answers(rows: &[Row]) -> Result<Vec<String>, Error> {
    rows.iter().map(|row| row.try_get(0)).collect()
}

/// Implements [`SqlConnection`] for a type that has a `client()`.
macro_rules! has_client {
    ($type:ty, |$this:ident, $statement:ident| $query:expr) => {
        impl SqlConnection for $type {
            type Error = tokio_postgres::Error;

            fn database(&self) -> Database {
                Database::Postgres
            }

            async fn query(
                &mut self,
                $statement: &Statement<'_>,
            ) -> Result<Vec<String>, Self::Error> {
                let $this = &*self;
                $query.await
            }

            fn error_code(error: &Self::Error) -> Option<String> {
                Some(error.code()?.code().to_owned())
            }

            fn __id(&self) -> ConnectionId {
                ConnectionId::of(self.client())
            }
        }
    };
}
#[cfg(feature = "deadpool-postgres")]
pub(super) use has_client;

has_client!(Transaction<'_>, |it, statement| query(it.client(), statement));
has_client!(&Transaction<'_>, |it, statement| query(it.client(), statement));
has_client!(ClientTransaction, |it, statement| query(it.client(), statement));

struct PooledClient(MutBorrow<Box<dyn DerefMut<Target = Client> + Send>>);

type Open<'a> = Option<Transaction<'a>>;

self_cell!(
    struct Owned {
        owner: PooledClient,
        #[covariant, async_builder]
        dependent: Open,
    }
);

/// A `tokio_postgres::Transaction` that owns its client. As the [`Connection`] of a pool, it lets
/// handlers take `&tokio_postgres::Transaction<'_>`.
///
/// [`Connection`]: super::ConnectionPool::Connection
pub struct ClientTransaction(Owned);

impl ClientTransaction {
    /// Begins a transaction on a client from any pool.
    pub async fn begin(
        client: impl DerefMut<Target = Client> + Send + 'static,
    ) -> Result<Self, Error> {
        async fn open(client: &PooledClient) -> Result<Open<'_>, Error> {
            let client: &mut Client = client.0.borrow_mut();
            client.transaction().await.map(Some)
        }
        Owned::try_new(PooledClient(MutBorrow::new(Box::new(client))), open).await.map(Self)
    }

    /// The library's own transaction.
    pub fn get(&self) -> &Transaction<'_> {
        self.0.borrow_dependent().as_ref().expect("only ending takes the transaction")
    }

    /// Commits it.
    pub async fn commit(self) -> Result<(), Error> {
        self.end(true).await
    }

    /// Rolls it back.
    pub async fn rollback(self) -> Result<(), Error> {
        self.end(false).await
    }

    async fn end(mut self, commits: bool) -> Result<(), Error> {
        let ending = self.0.with_dependent_mut(|_, open| -> BoxFuture<'_, _> {
            Box::pin(async move {
                match open.take() {
                    Some(it) if commits => it.commit().await,
                    Some(it) => it.rollback().await,
                    None => Ok(()),
                }
            })
        });
        ending.await
    }

    fn client(&self) -> &Client {
        self.get().client()
    }
}

impl fmt::Debug for ClientTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTransaction").finish_non_exhaustive()
    }
}

impl HandlerConnection for ClientTransaction {
    fn __name() -> &'static str {
        "tokio_postgres::Transaction"
    }
}

impl LayerConnection for Transaction<'_> {
    type Borrowed<'a> = &'a Transaction<'a>;

    fn __borrow(lent: &mut dyn Any) -> Option<&Transaction<'_>> {
        lent.downcast_ref().map(ClientTransaction::get)
    }
}

#[diagnostic::do_not_recommend]
impl<'a> FromAttempt<'a> for &'a Transaction<'a> {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        Ok(attempt.take_connection::<ClientTransaction>()?.get())
    }

    fn requirement() -> Requirement {
        requirement::<ClientTransaction>()
    }
}
