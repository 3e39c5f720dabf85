//! The engine opens connections of its own, with the application's settings, so that neither
//! handlers nor requests that use up the application's pool can starve it.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::handler_pool::HandlerPool;
use super::pool::Pool;

const ENGINE_CONNECTIONS: u32 = 3;

/// Renewals come one at a time. The second is a spare, since sqlx waits without limit for a
/// connection that falls silent on its way back into the pool.
const LEASE_CONNECTIONS: u32 = 2;

pub(crate) struct Pools {
    /// Only `publish` and `cancel` wait for it.
    pub application: Pool,
    /// The application's pool came from a URL, so no one else will close it.
    owns_application: bool,
    pub engine: Pool,
    pub lease: Pool,
    /// By consumer.
    handlers: Mutex<HashMap<String, Arc<HandlerPool>>>,
    /// Held while a connection for handlers is being opened.
    pub(super) opening: tokio::sync::Mutex<()>,
    sibling: Box<dyn Fn(u32) -> Pool + Send + Sync>,
}

impl Pools {
    /// `sibling` makes a pool of at most so many connections, none of them opened yet.
    pub fn new(
        application: Pool,
        owns_application: bool,
        sibling: impl Fn(u32) -> Pool + Send + Sync + 'static,
    ) -> Self {
        Self {
            application,
            owns_application,
            engine: sibling(ENGINE_CONNECTIONS),
            lease: sibling(LEASE_CONNECTIONS),
            handlers: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            sibling: Box::new(sibling),
        }
    }

    pub(super) fn of_handlers(&self, consumer: &str) -> Arc<HandlerPool> {
        let mut handlers = self.handlers.lock();
        if let Some(pool) = handlers.get(consumer) {
            return pool.clone();
        }
        handlers.entry(consumer.to_owned()).or_insert(Arc::new(HandlerPool::new(consumer))).clone()
    }

    /// A new pool of one connection.
    pub fn of_one(&self) -> Pool {
        (self.sibling)(1)
    }

    fn own(&self) -> Vec<Pool> {
        let handlers = self.handlers.lock();
        let slots = handlers.values().flat_map(|pool| pool.free_slots());
        slots.chain([self.engine.clone(), self.lease.clone()]).collect()
    }

    /// When one connection has fallen silent, the idle ones most likely have too, and finding that
    /// out would take as long again for each.
    pub fn close_idle(&self) {
        self.own().iter().for_each(Pool::close_idle);
    }

    /// After a failover, the connections that were opened before it lead to the former primary.
    pub fn close_read_only(&self) {
        self.close_idle();
        self.application.close_idle();
    }

    pub async fn close(&self) {
        let own = self.own();
        let all = own.iter().chain(self.owns_application.then_some(&self.application));
        futures_util::future::join_all(all.map(|pool| pool.close())).await;
    }
}
