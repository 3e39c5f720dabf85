//! A handler's transaction on a connection from the application's pool, in any library.

use std::any::Any;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, timeout};

use super::SqlStore;
use super::handlers::BeginOptions;
use crate::consumer::config::Isolation;
use crate::consumer::progress::Lease;
use crate::error::{Error, Result};
use crate::store::connection::Connection;
use crate::store::errors::{ANSWER_TIMEOUT, ErrorKind, answered};
use crate::store::row::corrupt;
use crate::store::sagas::{Changes, Found, Lookup, StepNeeds};
use crate::store::transactions::{
    BrokenTransaction, DeliveryKey, HandlerTransaction, Lender, Loan, Receipt, ReceiptRequest,
    TransactionState,
};

/// While it waits for SQLite or for the pool, it holds up the node's other writers, and so its lease.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// How long a connection gets to notice that the server has ended its session.
const LAST_WORD: Duration = Duration::from_secs(1);

pub(super) struct LentTransaction<'s> {
    store: &'s SqlStore,
    /// `None` once it has ended.
    loan: Option<Box<dyn Loan>>,
    label: String,
    begun: Instant,
    _write_turn: Option<MutexGuard<'s, ()>>,
}

impl<'s> LentTransaction<'s> {
    pub async fn borrow(store: &'s SqlStore, lender: &dyn Lender) -> Result<Self> {
        let until = Instant::now() + ANSWER_TIMEOUT;
        while Instant::now() < until {
            let _write_turn = store.write_permit().await;
            let wait = if _write_turn.is_some() { LONGEST_TURN } else { ANSWER_TIMEOUT };
            match timeout(wait, lender.begin(store.backend.capabilities().name)).await {
                Ok(loan) if !store.is(ErrorKind::Busy, &loan) => {
                    let (loan, label) = (Some(loan?), store.new_label());
                    return Ok(Self { store, loan, label, begun: Instant::now(), _write_turn });
                }
                _ => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
        let silent = format!(
            "the pool from `.connections(…)` began no transaction for {ANSWER_TIMEOUT:?}; it may be \
             too small for the workers, or the database is locked"
        );
        Err(Error::Storage(silent.into()))
    }

    /// Refuses a pool that handlers could not use.
    pub async fn check(mut self) -> Result<()> {
        let store = self.store;
        let checked = answered(async {
            store.check_address(self.connection()?).await?;
            store.handlers().check_evictable(store, self.connection()?).await
        });
        let checked = checked.await.map_err(|error| match error {
            Error::Refused(reason) => Error::setup(format!("`.connections(…)`: {reason}")),
            other => other,
        });
        checked.and(self.rollback().await)
    }

    fn loan(&mut self) -> Result<&mut (dyn Loan + 'static)> {
        self.loan.as_deref_mut().ok_or_else(|| corrupt("the transaction has ended"))
    }
}

#[async_trait]
impl HandlerTransaction for LentTransaction<'_> {
    fn label(&self) -> &str {
        &self.label
    }

    async fn begin(
        &mut self,
        isolation: Option<Isolation>,
        keys: &[DeliveryKey],
    ) -> Result<Option<Vec<DeliveryKey>>> {
        let (store, label) = (self.store, &self.label.clone());
        let options = BeginOptions { label, isolation, keys };
        answered(store.handlers().set_up(store, self.connection()?, options)).await.map(Some)
    }

    async fn take_receipts(
        &mut self,
        records: &[ReceiptRequest],
        within: Duration,
    ) -> Result<Vec<Receipt>> {
        self.store.receipts(self.connection()?, records, within).await
    }

    async fn open_instances(&mut self, lookup: Lookup<'_>, needs: StepNeeds) -> Result<Found> {
        let store = self.store;
        answered(store.lock_instances(self.connection()?, lookup, Some(needs))).await
    }

    async fn change_instances(&mut self, lookup: Lookup<'_>, changes: Changes) -> Result<()> {
        let store = self.store;
        answered(store.write_instances(self.connection()?, lookup, &changes)).await
    }

    fn connection(&mut self) -> Result<&mut dyn Connection> {
        Ok(self.loan()?)
    }

    fn for_handler(&mut self) -> Result<&mut (dyn Any + Send + Sync)> {
        Ok(self.loan()?.for_handler())
    }

    async fn take_back(&mut self, first: DeliveryKey) -> Result<TransactionState> {
        let store = self.store;
        answered(store.handlers().take_back(store, self.connection()?, first)).await
    }

    async fn commit(&mut self, first: DeliveryKey, leases: &[Lease]) -> Result<TransactionState> {
        let store = self.store;
        let state =
            answered(store.handlers().fence(store, self.connection()?, first, leases)).await?;
        if let Some(loan) = self.loan.take_if(|_| state == TransactionState::Open) {
            answered(loan.commit()).await?;
        }
        Ok(state)
    }

    async fn rollback(&mut self) -> Result<()> {
        let (store, Some(mut loan)) = (self.store, self.loan.take()) else { return Ok(()) };
        answered(store.handlers().prepare_rollback(store, &mut *loan)).await?;
        answered(loan.rollback()).await
    }

    async fn release(self: Box<Self>) {
        self.store.give_way(self.begun.elapsed()).await;
    }

    /// The session is ended first, or the pool could give the connection to someone else meanwhile.
    async fn abandon(mut self: Box<Self>) {
        self.store.end_abandoned(&self.label).await;
        let _ = timeout(LAST_WORD, self.rollback()).await;
    }

    async fn examine(self: Box<Self>, first: DeliveryKey) -> Result<BrokenTransaction> {
        let (store, lasted) = (self.store, self.begun.elapsed());
        store.examine(self.abandon(), first, lasted).await
    }
}
