//! diesel-async, with its pools from deadpool and bb8.

use std::borrow::{Borrow, BorrowMut};
use std::num::NonZeroU32;

use diesel::QueryResult;
use diesel::result::Error;
use diesel_async::pooled_connection::{bb8, deadpool};
use diesel_async::{AnsiTransactionManager, AsyncPgConnection, RunQueryDsl, TransactionManager};

use super::diesel::{Prepared, error_code};
use super::{ConnectionPool, Database, HandlerConnection, SqlConnection, Statement, dereferences};
use crate::error::BoxError;

type Deadpooled = deadpool::Object<AsyncPgConnection>;

impl SqlConnection for AsyncPgConnection {
    type Error = Error;

    fn database(&self) -> Database {
        Database::Postgres
    }

    async fn query(&mut self, statement: &Statement<'_>) -> QueryResult<Vec<String>> {
        Prepared::new(statement).load(self).await
    }

    fn error_code(error: &Error) -> Option<String> {
        error_code(error)
    }
}

dereferences!(impl[] Deadpooled => AsyncPgConnection);
dereferences!(impl[] bb8::PooledConnection<'_, AsyncPgConnection> => AsyncPgConnection);

impl HandlerConnection for AsyncPgConnection {}

/// A pooled connection. Both pools close one that comes back inside a transaction, but deadpool
/// does so only when it is next asked for one, and the locks would be held until then.
pub enum Pooled {
    Bb8(bb8::PooledConnection<'static, AsyncPgConnection>),
    Deadpool(Option<Deadpooled>),
}

const KEPT: &str = "only dropping takes the connection";

impl Borrow<AsyncPgConnection> for Pooled {
    fn borrow(&self) -> &AsyncPgConnection {
        match self {
            Self::Bb8(it) => it,
            Self::Deadpool(it) => it.as_ref().expect(KEPT),
        }
    }
}

impl BorrowMut<AsyncPgConnection> for Pooled {
    fn borrow_mut(&mut self) -> &mut AsyncPgConnection {
        match self {
            Self::Bb8(it) => it,
            Self::Deadpool(it) => it.as_mut().expect(KEPT),
        }
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if AnsiTransactionManager::is_broken_transaction_manager(self.connection())
            && let Self::Deadpool(pooled) = self
        {
            drop(pooled.take().map(Deadpooled::take));
        }
    }
}

impl Pooled {
    fn connection(&mut self) -> &mut AsyncPgConnection {
        self.borrow_mut()
    }

    async fn begin(mut self) -> Result<Self, BoxError> {
        AnsiTransactionManager::begin_transaction(self.connection()).await?;
        Ok(self)
    }

    async fn commit(mut self) -> QueryResult<()> {
        let status = AnsiTransactionManager::transaction_manager_status_mut(self.connection());
        // Committing would only release a savepoint, and report success.
        if status.transaction_depth()? != Some(NonZeroU32::MIN) {
            let unfinished = "the handler left one of its own transactions unfinished";
            return Err(Error::QueryBuilderError(unfinished.into()));
        }
        AnsiTransactionManager::commit_transaction(self.connection()).await
    }
}

macro_rules! pool {
    ($pool:ty, |$this:ident| $pooled:expr) => {
        impl ConnectionPool for $pool {
            type Connection = AsyncPgConnection;
            type Transaction = Pooled;

            async fn begin(&self) -> Result<Pooled, BoxError> {
                let $this = self;
                $pooled.begin().await
            }

            async fn commit(transaction: Pooled) -> QueryResult<()> {
                transaction.commit().await
            }

            async fn rollback(mut transaction: Pooled) -> QueryResult<()> {
                AnsiTransactionManager::rollback_transaction(transaction.connection()).await
            }
        }
    };
}

pool!(bb8::Pool<AsyncPgConnection>, |it| Pooled::Bb8(it.get_owned().await?));
pool!(deadpool::Pool<AsyncPgConnection>, |it| Pooled::Deadpool(Some(it.get().await?)));
