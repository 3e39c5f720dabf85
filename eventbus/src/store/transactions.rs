//! Transactions that a store shares: the application's own, and those that it lends to handlers.

#![cfg_attr(not(sql), allow(dead_code))]

use std::any::{Any, TypeId};
use std::time::Duration;

use async_trait::async_trait;

use super::connection::Connection;
use super::errors::{Coded, ErrorKind};
use super::sagas::{Changes, Found, Lookup, StepNeeds};
use crate::consumer::config::Isolation;
use crate::consumer::progress::{LaneId, Lease};
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::{IdempotencyKey, Position, Publication, PublishedIds};

/// One event in one lane.
pub(crate) type DeliveryKey = (LaneId, Position);

/// A store without connections leaves these methods as they are, and so refuses them.
#[async_trait]
pub(crate) trait Transactions {
    /// [`Log::append`](super::Log::append) on the caller's connection.
    async fn append_in(
        &self,
        _: &mut dyn Connection,
        _: &Publication,
    ) -> Result<Option<PublishedIds>> {
        Err(unsupported())
    }

    /// [`Log::cancel`](super::Log::cancel) on the caller's connection.
    async fn cancel_in(&self, _: &mut dyn Connection, _: &EventId) -> Result<bool> {
        Err(unsupported())
    }

    /// The committed publication that holds the key, if any.
    async fn holder_of(&self, _: &IdempotencyKey) -> Result<Option<PublishedIds>> {
        Err(unsupported())
    }

    /// Whether the publication holds its key, as the connection's own transaction sees it.
    async fn has_key_in(&self, _: &mut dyn Connection, _: &Publication) -> Result<bool> {
        Err(unsupported())
    }

    /// Takes a key for a publication that has no events.
    async fn take_key_in(&self, _: &mut dyn Connection, _: &IdempotencyKey) -> Result<()> {
        Err(unsupported())
    }

    /// A connection for one attempt of the consumer's handler, from the lender or else of the store's own.
    async fn handler_transaction<'s>(
        &'s self,
        consumer: &str,
        lender: Option<&dyn Lender>,
    ) -> Result<Box<dyn HandlerTransaction + 's>>;

    /// Refuses a pool that leads to another store, or whose transactions the store cannot end.
    async fn check_lender(&self, _: &dyn Lender) -> Result<()> {
        Ok(())
    }

    /// Whether the connection is in the open transaction that has this [label](HandlerTransaction::label).
    async fn is_in(&self, _: &mut dyn Connection, _label: &str) -> Result<bool> {
        Err(unsupported())
    }

    /// What an error of the store or of a handler means, if the database is among its causes.
    fn classify(&self, _: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
        None
    }
}

pub(super) fn unsupported() -> Error {
    Error::Refused(
        "the memory engine cannot commit an event with a transaction; run the broker on the \
         transaction's database, or call `publish` after committing"
            .to_owned(),
    )
}

/// The application's own pool of some library's connections.
#[async_trait]
pub(crate) trait Lender: Send + Sync {
    /// The type that handlers take from it.
    fn lends(&self) -> TypeId;

    /// `database` is the name of the store's own.
    async fn begin(&self, database: &'static str) -> Result<Box<dyn Loan>>;

    /// What the database said, if one of the library's errors is among this one's causes.
    fn explain(
        &self,
        error: &(dyn std::error::Error + 'static),
        database: &'static str,
    ) -> Option<Coded>;
}

/// A transaction that a [`Lender`] has begun. Dropping it rolls it back.
#[async_trait]
pub(crate) trait Loan: Connection {
    fn for_handler(&mut self) -> &mut (dyn Any + Send + Sync);

    async fn commit(self: Box<Self>) -> Result<()>;

    async fn rollback(self: Box<Self>) -> Result<()>;
}

/// The transaction that a handler's writes share with their acknowledgement. Dropping it before
/// it has ended closes its connection.
#[async_trait]
pub(crate) trait HandlerTransaction: Send {
    /// No other transaction has it.
    fn label(&self) -> &str;

    /// Begins, acknowledges the events, and returns those that no earlier transaction had. `None`
    /// means that the database is locked; ask again.
    async fn begin(
        &mut self,
        isolation: Option<Isolation>,
        keys: &[DeliveryKey],
    ) -> Result<Option<Vec<DeliveryKey>>>;

    /// A source may have several records of one event. It tells for each of these whether the
    /// consumer has taken another `within` this time.
    async fn take_receipts(
        &mut self,
        records: &[ReceiptRequest],
        within: Duration,
    ) -> Result<Vec<Receipt>>;

    /// Reads what a saga's step works on. If that changes before the commit, the transaction conflicts.
    async fn open_instances(&mut self, lookup: Lookup<'_>, needs: StepNeeds) -> Result<Found>;

    async fn change_instances(&mut self, lookup: Lookup<'_>, changes: Changes) -> Result<()>;

    fn connection(&mut self) -> Result<&mut dyn Connection>;

    /// The same connection, in its library's own type.
    fn for_handler(&mut self) -> Result<&mut (dyn Any + Send + Sync)>;

    /// Readies it for the store's own writes, whatever role the handler has left in force.
    async fn take_back(&mut self, first: DeliveryKey) -> Result<TransactionState>;

    /// Commits if it is still open and all the leases are still good.
    async fn commit(&mut self, first: DeliveryKey, leases: &[Lease]) -> Result<TransactionState>;

    /// It fails only if the connection is broken. A handler may have ended the transaction already.
    async fn rollback(&mut self) -> Result<()>;

    /// Gives the connection back after a commit or a rollback.
    async fn release(self: Box<Self>);

    /// Ends a transaction whose connection cannot be used any more. The server would otherwise run
    /// its query to the end, holding the locks that the next attempt needs.
    async fn abandon(self: Box<Self>);

    /// Abandons a transaction whose connection broke, and finds out what became of it. It fails if
    /// a fresh connection fails too, which confirms an outage.
    async fn examine(self: Box<Self>, first: DeliveryKey) -> Result<BrokenTransaction>;
}

/// What the store finds when it has the transaction back from the handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionState {
    Open,
    RolledBack,
    LeaseLost,
}

pub(crate) struct BrokenTransaction {
    pub committed: bool,
    pub lasted: Duration,
    /// The server's setting that may have ended the session, with its value.
    pub timeout: Option<String>,
}

pub(crate) struct ReceiptRequest {
    pub key: DeliveryKey,
    /// What the copies of an event have in common.
    pub identity: String,
    /// A hash of its name and data.
    pub digest: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Receipt {
    First,
    Copy,
    /// Another record had its identity, and other data.
    Clash,
}
