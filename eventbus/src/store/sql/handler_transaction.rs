//! A handler's transaction on one of the engine's own connections.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::SqlStore;
use super::handler_pool::Slot;
use super::handlers::BeginOptions;
use super::session::Session;
use crate::consumer::config::Isolation;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::store::connection::Connection;
use crate::store::errors::{ErrorKind, answered};
use crate::store::sagas::{Changes, Found, Lookup, StepNeeds};
use crate::store::transactions::{
    BrokenTransaction, DeliveryKey, HandlerTransaction, Receipt, ReceiptRequest, TransactionState,
};

pub(super) struct SqlTransaction<'s> {
    session: Session<'s>,
    label: String,
    abandoned: Arc<AtomicBool>,
    begun: Instant,
    was_lent: bool,
    /// After `session`, so that the connection is on its way back before the slot is free.
    _slot: Slot,
}

impl Drop for SqlTransaction<'_> {
    fn drop(&mut self) {
        self.abandoned.store(self.session.is_tainted(), Relaxed);
    }
}

impl<'s> SqlTransaction<'s> {
    pub async fn connect(store: &'s SqlStore, consumer: &str) -> Result<Self> {
        let write_turn = store.write_permit().await;
        let slot = store.pools.of_handlers(consumer).slot(store).await?;
        let (mut session, abandoned) = (store.session(&slot.pool, false).await?, Arc::default());
        session.write_turn = write_turn;
        session.pooled()?.give_up_when(Arc::clone(&abandoned)).await?;
        Ok(Self {
            session,
            label: store.new_label(),
            abandoned,
            begun: Instant::now(),
            was_lent: false,
            _slot: slot,
        })
    }
}

#[async_trait]
impl HandlerTransaction for SqlTransaction<'_> {
    fn label(&self) -> &str {
        &self.label
    }

    async fn begin(
        &mut self,
        isolation: Option<Isolation>,
        keys: &[DeliveryKey],
    ) -> Result<Option<Vec<DeliveryKey>>> {
        let options = BeginOptions { label: &self.label, isolation, keys };
        let fresh = self.session.store.handlers().begin(&mut self.session, options).await?;
        // Only now is the connection known to be the one that the handler gets.
        if fresh.is_some() {
            answered(self.session.pooled()?.nest_transactions()).await?;
        }
        self.begun = Instant::now();
        Ok(fresh)
    }

    async fn take_receipts(
        &mut self,
        records: &[ReceiptRequest],
        within: Duration,
    ) -> Result<Vec<Receipt>> {
        self.session.store.receipts(self.session.connection()?, records, within).await
    }

    async fn open_instances(&mut self, lookup: Lookup<'_>, needs: StepNeeds) -> Result<Found> {
        let store = self.session.store;
        answered(store.lock_instances(self.connection()?, lookup, Some(needs))).await
    }

    async fn change_instances(&mut self, lookup: Lookup<'_>, changes: Changes) -> Result<()> {
        let store = self.session.store;
        answered(store.write_instances(self.connection()?, lookup, &changes)).await
    }

    fn connection(&mut self) -> Result<&mut dyn Connection> {
        self.session.connection()
    }

    fn for_handler(&mut self) -> Result<&mut (dyn Any + Send + Sync)> {
        self.was_lent = true;
        Ok(self.session.pooled()?.for_handler())
    }

    async fn take_back(&mut self, first: DeliveryKey) -> Result<TransactionState> {
        let store = self.session.store;
        answered(store.handlers().take_back(store, self.session.connection()?, first)).await
    }

    async fn commit(&mut self, first: DeliveryKey, leases: &[Lease]) -> Result<TransactionState> {
        let state = self
            .session
            .store
            .handlers()
            .commit(&mut self.session, first, leases, self.was_lent)
            .await?;
        self.session.set_in_transaction(state != TransactionState::Open);
        Ok(state)
    }

    async fn rollback(&mut self) -> Result<()> {
        let store = self.session.store;
        match answered(self.session.script("rollback".to_owned())).await {
            Err(error) if !store.kind_of(&error).is_some_and(ErrorKind::is_rejection) => Err(error),
            _ => {
                self.session.set_in_transaction(false);
                Ok(())
            }
        }
    }

    async fn release(self: Box<Self>) {
        self.session.store.give_way(self.begun.elapsed()).await;
    }

    async fn abandon(self: Box<Self>) {
        let (store, label) = (self.session.store, self.label.clone());
        drop(self);
        store.end_abandoned(&label).await;
    }

    async fn examine(self: Box<Self>, first: DeliveryKey) -> Result<BrokenTransaction> {
        let (store, lasted) = (self.session.store, self.begun.elapsed());
        store.examine(self.abandon(), first, lasted).await
    }
}
