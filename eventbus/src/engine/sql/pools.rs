//! The engine opens connections of its own, with the application's settings, so that neither
//! handlers nor requests that use up the application's pool can starve it.

use foldhash::HashMap;
use parking_lot::Mutex;

use super::connection::Pool;

const ENGINE_CONNECTIONS: u32 = 3;

/// Renewals come one at a time. The second is a spare, since sqlx waits without limit for a
/// connection that falls silent on its way back into the pool.
const LEASE_CONNECTIONS: u32 = 2;

pub(crate) struct Pools {
    /// Only `publish` and `cancel` use it.
    pub application: Pool,
    /// The application's pool came from a URL, so no one else will close it.
    owns_application: bool,
    pub engine: Pool,
    pub lease: Pool,
    /// By consumer.
    handlers: Mutex<HashMap<String, Pool>>,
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
            sibling: Box::new(sibling),
        }
    }

    /// The pool for a consumer's transactions. Without a limit, a worker would open another
    /// connection whenever its last one was still on the way back.
    pub fn of_handlers(&self, consumer: &str, workers: usize) -> Pool {
        let open = || (self.sibling)(workers.try_into().unwrap_or(u32::MAX));
        self.handlers.lock().entry(consumer.to_owned()).or_insert_with(open).clone()
    }

    fn own(&self) -> Vec<Pool> {
        self.handlers.lock().values().chain([&self.engine, &self.lease]).cloned().collect()
    }

    /// When one connection has fallen silent, the idle ones most likely have too, and finding that
    /// out would take as long again for each.
    pub fn close_idle(&self) {
        self.own().iter().for_each(Pool::close_idle);
    }

    pub async fn close(&self) {
        let own = self.own();
        let all = own.iter().chain(self.owns_application.then_some(&self.application));
        futures_util::future::join_all(all.map(Pool::close)).await;
    }
}
