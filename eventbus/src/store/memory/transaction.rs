//! A saga's step in memory. Nothing is written before the commit, which conflicts if what the step
//! has read is no longer so.

use std::any::Any;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::MemoryStore;
use crate::consumer::config::Isolation;
use crate::consumer::progress::Lease;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::store::connection::{Connection, Statement, TakeRow};
use crate::store::errors::ErrorKind;
use crate::store::sagas::{Changes, Found, Lookup, SagaInstance, StepNeeds};
use crate::store::transactions::{
    BrokenTransaction, DeliveryKey, HandlerTransaction, Lender, Receipt, ReceiptRequest,
    TransactionState, Transactions, unsupported,
};

#[async_trait]
impl Transactions for MemoryStore {
    async fn handler_transaction<'s>(
        &'s self,
        _: &str,
        _: Option<&dyn Lender>,
    ) -> Result<Box<dyn HandlerTransaction + 's>> {
        Ok(Box::new(MemoryTransaction { store: self, step: None }))
    }

    fn classify(&self, error: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
        ErrorKind::find(error, |_| None)
    }
}

struct MemoryTransaction<'s> {
    store: &'s MemoryStore,
    step: Option<Step>,
}

struct Step {
    key: String,
    tenant: Option<String>,
    group_hash: i64,
    instances: Vec<SagaInstance>,
    early: Vec<EventId>,
    changes: Changes,
}

#[async_trait]
impl Connection for MemoryTransaction<'_> {
    fn database(&self) -> &'static str {
        "memory"
    }

    async fn run(&mut self, _: Statement<'_>, _: TakeRow<'_>) -> Result<ControlFlow<()>> {
        Err(unsupported())
    }
}

#[async_trait]
impl HandlerTransaction for MemoryTransaction<'_> {
    fn label(&self) -> &str {
        ""
    }

    async fn begin(
        &mut self,
        _: Option<Isolation>,
        keys: &[DeliveryKey],
    ) -> Result<Option<Vec<DeliveryKey>>> {
        let state = self.store.state.lock();
        let is_fresh = |(lane, at): &DeliveryKey| {
            state.consumers.get(lane).is_none_or(|it| !it.acknowledged.contains_key(at))
        };
        Ok(Some(keys.iter().copied().filter(is_fresh).collect()))
    }

    async fn take_receipts(&mut self, _: &[ReceiptRequest], _: Duration) -> Result<Vec<Receipt>> {
        Err(unsupported())
    }

    async fn open_instances(&mut self, lookup: Lookup<'_>, needs: StepNeeds) -> Result<Found> {
        let state = self.store.state.lock();
        let mut found = self.store.found(&state, lookup);
        let early = found.instances.iter().flat_map(|it| &it.early).filter(|_| needs.early_events);
        found.early = early.filter_map(|id| state.log.delayed(id)).cloned().map(Arc::new).collect();
        self.step = Some(Step {
            key: lookup.key.to_owned(),
            tenant: lookup.tenant.map(str::to_owned),
            group_hash: needs.group.hash,
            instances: found.instances.clone(),
            early: found.early.iter().map(|it| it.envelope.id.clone()).collect(),
            changes: Changes::default(),
        });
        Ok(found)
    }

    async fn change_instances(&mut self, _: Lookup<'_>, changes: Changes) -> Result<()> {
        self.step.as_mut().ok_or_else(unsupported)?.changes = changes;
        Ok(())
    }

    fn connection(&mut self) -> Result<&mut dyn Connection> {
        Ok(self)
    }

    fn for_handler(&mut self) -> Result<&mut (dyn Any + Send + Sync)> {
        Err(unsupported())
    }

    async fn take_back(&mut self, _: DeliveryKey) -> Result<TransactionState> {
        Ok(TransactionState::Open)
    }

    async fn commit(
        &mut self,
        (saga, position): DeliveryKey,
        leases: &[Lease],
    ) -> Result<TransactionState> {
        let Some(step) = self.step.take() else { return Ok(TransactionState::Open) };
        let lookup = Lookup { saga, key: &step.key, tenant: step.tenant.as_deref() };
        let mut state = self.store.state.lock();
        if state.find_instances(lookup) != step.instances
            || step.early.iter().any(|id| state.log.delayed(id).is_none())
        {
            return Err(Error::Storage(Box::new(ErrorKind::Conflict)));
        }
        let Some(consumer) =
            state.consumers.get_mut(&saga).filter(|it| leases.iter().all(|lease| it.holds(*lease)))
        else {
            return Ok(TransactionState::LeaseLost);
        };
        consumer.acknowledged.insert(position, step.group_hash);
        self.store.write_instances(&mut state, lookup, step.changes);
        Ok(TransactionState::Open)
    }

    async fn rollback(&mut self) -> Result<()> {
        self.step = None;
        Ok(())
    }

    async fn release(self: Box<Self>) {}

    async fn abandon(self: Box<Self>) {}

    async fn examine(self: Box<Self>, _: DeliveryKey) -> Result<BrokenTransaction> {
        Ok(BrokenTransaction { committed: false, lasted: Duration::ZERO, timeout: None })
    }
}
