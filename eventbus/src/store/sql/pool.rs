//! A pool of connections, whatever its database.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::store::connection::Connection;
use crate::store::row::Row;

#[async_trait]
pub(crate) trait Connections: Send + Sync {
    async fn acquire(&self) -> Result<Box<dyn Pooled>>;

    fn try_acquire(&self) -> Option<Box<dyn Pooled>>;

    /// Opens a connection outside the pool, with one try, and closes it.
    async fn connect_once(&self) -> Result<()>;

    /// How many connections it has open.
    fn size(&self) -> u32;

    async fn close(&self);
}

/// A connection that goes back to its pool when it is dropped.
#[async_trait]
pub(crate) trait Pooled: Send {
    fn connection(&mut self) -> &mut dyn Connection;

    /// The same connection, in its library's own type.
    fn for_handler(&mut self) -> &mut (dyn Any + Send + Sync);

    fn close_on_drop(&mut self);

    /// Runs statements that take no values, in one round trip. PostgreSQL sends their rows as text,
    /// so none may hold a time.
    async fn script(&mut self, statements: &str) -> Result<Vec<Row>>;

    /// A transaction that is rolled back if it is dropped.
    async fn begin<'c>(&'c mut self) -> Result<Box<dyn OpenTransaction + 'c>>;

    /// Tells the library that a transaction is open, and never of its end. So a handler's `begin`
    /// always makes a savepoint, and the engine can begin and commit with scripts of its own.
    async fn nest_transactions(&mut self) -> Result<()>;

    /// Has a running statement fail once `abandoned` is set, where closing the connection would not.
    async fn give_up_when(&mut self, abandoned: Arc<AtomicBool>) -> Result<()>;
}

#[async_trait]
pub(crate) trait OpenTransaction: Send {
    fn connection(&mut self) -> &mut dyn Connection;

    async fn commit(self: Box<Self>) -> Result<()>;
}

#[derive(Clone)]
pub(crate) struct Pool(pub Arc<dyn Connections>);

impl Deref for Pool {
    type Target = dyn Connections;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Pool {
    /// Like `acquire`, but it also takes a connection that comes free while the server refuses a
    /// new one, and it says why the server does. sqlx reports only that time ran out.
    pub async fn acquire_any(&self) -> Result<Box<dyn Pooled>> {
        const LOOK_EVERY: Duration = Duration::from_millis(100);
        let came_free = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                if let Some(idle) = self.try_acquire() {
                    return idle;
                }
            }
        };
        let acquired = tokio::select! {
            biased;
            acquired = self.acquire() => acquired,
            idle = came_free => Ok(idle),
        };
        match acquired {
            Err(error) => self.probe().await.and(Err(error)),
            acquired => acquired,
        }
    }

    /// Fails unless a fresh connection can be had soon.
    pub async fn probe(&self) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(5);
        let silent = |_| Error::Storage(format!("no connection within {TIMEOUT:?}").into());
        tokio::time::timeout(TIMEOUT, self.connect_once()).await.map_err(silent)?
    }

    pub fn close_idle(&self) {
        std::iter::from_fn(|| self.try_acquire()).for_each(|mut idle| idle.close_on_drop());
    }
}
