//! The connections of one consumer's handlers. They are opened one at a time, and only while the
//! server has room, so that handlers cannot take the connections that leases and publishers need.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::SqlStore;
use super::pool::Pool;
use crate::error::Result;

/// Handlers leave this many of the server's connections to others.
const HEADROOM: i64 = 8;
/// How long a server that had no room is taken to have none.
const FULL_FOR: Duration = Duration::from_secs(10);
/// A worker that waits for a connection looks this often whether it may open one.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The limit on connections that leaves the fewest free.
pub(crate) struct ConnectionLimit {
    pub name: String,
    pub limit: i64,
    pub free: i64,
}

/// Each slot is a sqlx pool of one connection, so that the application's hooks still apply, and
/// sqlx opens no second connection while the first is on its way back.
pub(super) struct HandlerPool {
    consumer: String,
    free: Mutex<Vec<Pool>>,
    /// A permit for each free slot.
    available: Semaphore,
    slots: AtomicUsize,
    full_since: Mutex<Option<Instant>>,
}

/// A slot that is in use. It goes back when it is dropped.
pub(super) struct Slot {
    pub pool: Pool,
    owner: Arc<HandlerPool>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.owner.free.lock().push(self.pool.clone());
        self.owner.available.add_permits(1);
    }
}

impl HandlerPool {
    pub fn new(consumer: &str) -> Self {
        let (free, slots, full_since) = Default::default();
        Self {
            consumer: consumer.to_owned(),
            free,
            available: Semaphore::new(0),
            slots,
            full_since,
        }
    }

    pub fn free_slots(&self) -> Vec<Pool> {
        self.free.lock().clone()
    }

    pub async fn slot(self: Arc<Self>, store: &SqlStore) -> Result<Slot> {
        loop {
            if let Some(slot) = self.available.try_acquire().ok().and_then(|it| self.take(it)) {
                return Ok(slot);
            }
            if let Some(slot) = Box::pin(self.open(store)).await? {
                return Ok(slot);
            }
            if let Ok(Ok(permit)) = tokio::time::timeout(LOOK_EVERY, self.available.acquire()).await
                && let Some(slot) = self.take(permit)
            {
                return Ok(slot);
            }
        }
    }

    /// A slot whose connection has been closed is given up, since the server may be full by now.
    fn take(self: &Arc<Self>, permit: SemaphorePermit<'_>) -> Option<Slot> {
        permit.forget();
        let pool = self.free.lock().pop()?;
        if pool.size() == 0 {
            self.slots.fetch_sub(1, SeqCst);
            return None;
        }
        Some(Slot { pool, owner: self.clone() })
    }

    async fn open(self: &Arc<Self>, store: &SqlStore) -> Result<Option<Slot>> {
        let _one_at_a_time = store.pools.opening.lock().await;
        let open = self.slots.load(SeqCst);
        if self.available.available_permits() > 0 || open > 0 && !self.has_room(store, open).await?
        {
            return Ok(None);
        }
        let pool = store.pools.of_one();
        drop(pool.acquire_any().await?);
        self.slots.fetch_add(1, SeqCst);
        Ok(Some(Slot { pool, owner: self.clone() }))
    }

    async fn has_room(&self, store: &SqlStore, open: usize) -> Result<bool> {
        if self.full_since.lock().is_some_and(|since| since.elapsed() < FULL_FOR) {
            return Ok(false);
        }
        let full = store.handlers().connection_limit(store).await?.filter(|it| it.free <= HEADROOM);
        let was_full =
            std::mem::replace(&mut *self.full_since.lock(), full.as_ref().map(|_| Instant::now()));
        if let (Some(ConnectionLimit { name, limit, .. }), None) = (&full, was_full) {
            tracing::warn!(
                consumer = self.consumer,
                connections = open,
                "the server is close to its limit of {limit} connections ({name}), so this \
                 consumer's workers share those that it has; raise the limit, or lower `workers`"
            );
        }
        Ok(full.is_none())
    }
}
