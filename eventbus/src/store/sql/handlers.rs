//! What all transactions of handlers have in common, on the engine's connections or on the
//! application's. Each attempt has one of its own.
//!
//! An acknowledgement is a row keyed by lane and position. It is inserted before the handler
//! runs, so a repeated delivery finds it, or waits for a rival that is still committing. It is
//! deleted once a saved cursor makes it needless.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::SqlStore;
use super::handler_pool::ConnectionLimit;
use super::session::Session;
use super::shared::split;
use crate::consumer::config::Isolation;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::store::connection::Connection;
use crate::store::errors::answered;
use crate::store::row::corrupt;
use crate::store::transactions::{
    BrokenTransaction, DeliveryKey, Receipt, ReceiptRequest, TransactionState,
};

/// SQLite has no queue for its write lock, so other writers get it only while it is left alone.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How a handler's transaction begins.
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) struct BeginOptions<'a> {
    /// What [`Handlers::evict`] knows the transaction by.
    pub label: &'a str,
    pub isolation: Option<Isolation>,
    pub keys: &'a [DeliveryKey],
}

/// What each database does for handlers in its own way.
#[async_trait]
pub(crate) trait Handlers: Send + Sync {
    /// Sets up a transaction that has just begun, and returns the events that had no acknowledgement.
    async fn set_up(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        options: BeginOptions<'_>,
    ) -> Result<Vec<DeliveryKey>>;

    /// Checks that the acknowledgement of `first` is still there, and returns to the engine's role.
    async fn take_back(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        first: DeliveryKey,
    ) -> Result<TransactionState>;

    /// Takes the transaction back, and checks the leases under a lock.
    async fn fence(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        first: DeliveryKey,
        leases: &[Lease],
    ) -> Result<TransactionState>;

    /// Begins on one of the engine's connections, and does [`Self::set_up`]. `None` means that the
    /// database is locked.
    async fn begin(
        &self,
        session: &mut Session<'_>,
        options: BeginOptions<'_>,
    ) -> Result<Option<Vec<DeliveryKey>>>;

    /// Does [`Self::fence`] on one of the engine's connections, and commits if all is well. Unless
    /// the connection `was_lent` to a handler, there is nothing to take back.
    async fn commit(
        &self,
        session: &mut Session<'_>,
        first: DeliveryKey,
        leases: &[Lease],
        was_lent: bool,
    ) -> Result<TransactionState>;

    /// Lets a library roll back, even if the handler has ended the transaction behind its back.
    async fn prepare_rollback(&self, store: &SqlStore, on: &mut dyn Connection) -> Result<()>;

    /// Whether the connection is in the transaction with this label, while that is open.
    async fn is_in(&self, store: &SqlStore, on: &mut dyn Connection, label: &str) -> Result<bool>;

    /// Refuses a connection whose transactions [`Self::evict`] could not end.
    async fn check_evictable(&self, store: &SqlStore, on: &mut dyn Connection) -> Result<()>;

    /// Ends the transactions whose label starts with `label`, so that their locks are freed.
    async fn evict(&self, store: &SqlStore, label: &str) -> Result<()>;

    /// The server's timeout, if any, that ends a session whose transaction has `lasted` so long.
    async fn session_timeout(&self, store: &SqlStore, lasted: Duration) -> Result<Option<String>>;

    async fn connection_limit(&self, store: &SqlStore) -> Result<Option<ConnectionLimit>>;
}

impl SqlStore {
    pub(super) fn handlers(&self) -> &dyn Handlers {
        self.backend.handlers()
    }

    pub(super) fn new_label(&self) -> String {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        format!("{} {}.", self.node_config.node, SERIAL.fetch_add(1, Relaxed))
    }

    /// Returns those of the events that had no acknowledgement.
    pub async fn acknowledge(
        &self,
        on: &mut dyn Connection,
        all: &[DeliveryKey],
    ) -> Result<Vec<DeliveryKey>> {
        let insert = super::deliveries::given_keys(query!("statements/acknowledge"), all.to_vec());
        answered(self.answers(on, insert)).await?.iter().map(|it| split(it)).collect()
    }

    pub(super) async fn receipts(
        &self,
        on: &mut dyn Connection,
        records: &[ReceiptRequest],
        within: Duration,
    ) -> Result<Vec<Receipt>> {
        let hash = |it: &ReceiptRequest| format!("{:x}", Sha256::digest(&it.identity));
        let hashed: Vec<_> = records.iter().map(|it| (hash(it), it)).collect();
        // Each once, for its first record, and sorted, so that rival transactions cannot deadlock.
        let firsts: BTreeMap<_, _> = hashed.iter().rev().map(|(hash, it)| (&**hash, it)).collect();
        let rows = firsts.into_iter().map(|(hash, it)| {
            [hash.into(), it.key.0.into(), it.key.1.into(), it.digest.as_str().into()]
        });
        let take = query!("statements/take_receipts").bind(within);
        let take = take.given(&["identity", "lane", "position", "digest"], rows);
        let held = answered(self.answers(on, take)).await?;
        let held: BTreeMap<_, _> = held.iter().filter_map(|it| it.split_once(' ')).collect();
        let judge = |(hash, record): &(String, &ReceiptRequest)| {
            let held = held.get(&**hash).ok_or_else(|| corrupt("a receipt is missing"))?;
            let (digest, key): (String, String) = split(held)?;
            Ok(match &*digest {
                _ if split(&key)? == record.key => Receipt::First,
                // Format 1 kept no digest.
                digest if digest.is_empty() || digest == record.digest => Receipt::Copy,
                _ => Receipt::Clash,
            })
        };
        hashed.iter().map(judge).collect()
    }

    /// Leaves a SQLite file to other processes, for a quarter of the time that it was `locked`. The
    /// caller keeps the node's own writers waiting, or they would fill the gap.
    pub(super) async fn give_way(&self, locked: Duration) {
        let pause = (locked / 4).min(LONGEST_PAUSE);
        if self.dialect.one_writer && pause >= Duration::from_millis(1) {
            tokio::time::sleep(pause).await;
        }
    }

    pub(super) async fn end_abandoned(&self, label: &str) {
        if let Err(error) = self.handlers().evict(self, label).await {
            tracing::debug!(%error, "could not end an abandoned transaction");
        }
    }

    /// See [`HandlerTransaction::examine`](crate::store::transactions::HandlerTransaction::examine).
    pub(super) async fn examine(
        &self,
        abandon: impl Future<Output = ()>,
        first: DeliveryKey,
        lasted: Duration,
    ) -> Result<BrokenTransaction> {
        self.pools.engine.probe().await?;
        abandon.await;
        let timeout = self.handlers().session_timeout(self, lasted).await?;
        // Rolled back, this insert only waits for a commit that is still under way.
        let mut session = self.begin().await?;
        let committed = self.acknowledge(session.connection()?, &[first]).await?.is_empty();
        session.rollback().await.map(|()| BrokenTransaction { committed, lasted, timeout })
    }
}
