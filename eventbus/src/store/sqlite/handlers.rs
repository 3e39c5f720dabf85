//! A handler's transaction, which holds the database's one write lock.

use std::time::Duration;

use async_trait::async_trait;

use super::backend::BEGIN;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::store::connection::Connection;
use crate::store::errors::answered;
use crate::store::sql::deliveries::given_leases;
use crate::store::sql::handler_pool::ConnectionLimit;
use crate::store::sql::handlers::{BeginOptions, Handlers};
use crate::store::sql::session::{LOCK_TIMEOUT, LockWait, Session};
use crate::store::sql::{SqlStore, query};
use crate::store::transactions::{DeliveryKey, TransactionState};

pub(super) struct SqliteHandlers;

#[async_trait]
impl Handlers for SqliteHandlers {
    async fn set_up(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        options: BeginOptions<'_>,
    ) -> Result<Vec<DeliveryKey>> {
        store.acknowledge(on, options.keys).await
    }

    async fn take_back(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        (lane, position): DeliveryKey,
    ) -> Result<TransactionState> {
        let find = query!("statements/find_acknowledgement").bind(lane).bind(position);
        let is_gone = store.answers(on, find).await?.is_empty();
        Ok(if is_gone { TransactionState::RolledBack } else { TransactionState::Open })
    }

    async fn fence(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        first: DeliveryKey,
        leases: &[Lease],
    ) -> Result<TransactionState> {
        if self.take_back(store, on, first).await? == TransactionState::RolledBack {
            return Ok(TransactionState::RolledBack);
        }
        let fence = given_leases(query!("statements/fence").bind(&*store.node_config.node), leases);
        if store.answers(on, fence).await?.len() < leases.len() {
            return Ok(TransactionState::LeaseLost);
        }
        // While a handler has the write lock, nothing else can renew the node's lease.
        store.answers(on, store.renewal(false)).await.map(|_| TransactionState::Open)
    }

    async fn begin(
        &self,
        session: &mut Session<'_>,
        options: BeginOptions<'_>,
    ) -> Result<Option<Vec<DeliveryKey>>> {
        let begun = answered(session.script(BEGIN.to_owned())).await;
        if LockWait::new(LOCK_TIMEOUT).goes_on(session.store, &begun).await {
            session.set_in_transaction(false);
            return Ok(None);
        }
        begun.map(|()| session.set_in_transaction(true))?;
        self.set_up(session.store, session.connection()?, options).await.map(Some)
    }

    async fn commit(
        &self,
        session: &mut Session<'_>,
        first: DeliveryKey,
        leases: &[Lease],
        _: bool,
    ) -> Result<TransactionState> {
        let state =
            answered(self.fence(session.store, session.connection()?, first, leases)).await?;
        if state == TransactionState::Open {
            answered(session.script("commit".to_owned())).await?;
        }
        Ok(state)
    }

    async fn prepare_rollback(&self, store: &SqlStore, on: &mut dyn Connection) -> Result<()> {
        store.answers(on, query!("statements/ensure_transaction")).await.map(drop)
    }

    async fn is_in(&self, store: &SqlStore, on: &mut dyn Connection, _: &str) -> Result<bool> {
        // No other connection to this file can write until the handler's transaction has ended.
        store.check_address(on).await.map(|()| true)
    }

    async fn check_evictable(&self, _: &SqlStore, _: &mut dyn Connection) -> Result<()> {
        Ok(())
    }

    async fn evict(&self, _: &SqlStore, _: &str) -> Result<()> {
        // A transaction ends with its connection or its process, and no other can end it.
        Ok(())
    }

    async fn session_timeout(&self, _: &SqlStore, _: Duration) -> Result<Option<String>> {
        Ok(None)
    }

    async fn connection_limit(&self, _: &SqlStore) -> Result<Option<ConnectionLimit>> {
        Ok(None)
    }
}
