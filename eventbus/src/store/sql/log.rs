//! Publishing to the log, and reading it.

use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::SqlStore;
use super::codec::{self, EVENT_COLUMNS};
use super::handler_transaction::SqlTransaction;
use super::lent_transaction::LentTransaction;
use super::shared::split;
use super::statement::Query;
use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::record::{Due, IdempotencyKey, Position, Publication, PublishedIds, Record};
use crate::store::connection::Connection;
use crate::store::errors::ErrorKind;
use crate::store::row::only_row;
use crate::store::transactions::{HandlerTransaction, Lender, Transactions};
use crate::store::{Log, PollResult, Pruned};

/// A publication, ready to be bound to the statement that suits it.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a>(pub &'a Publication);

impl<'a> Outgoing<'a> {
    /// Whether it has neither a delay nor an idempotency key.
    pub fn is_plain(self) -> bool {
        self.0.due.is_none() && self.0.idempotency_key.is_none()
    }

    pub fn bind_events(self, query: Query<'a>) -> Query<'a> {
        query.given(&EVENT_COLUMNS, self.0.records.iter().map(codec::event_values))
    }

    /// Binds the due time, the delay, and then the key's scope, first ID, count and window.
    pub fn bind_options(self, query: Query<'a>) -> Query<'a> {
        let Publication { records, due, idempotency_key, .. } = self.0;
        let (at, after) = match *due {
            Some(Due::At(time)) => (Some(time), None),
            Some(Due::After(delay)) => (None, Some(delay)),
            None => (None, None),
        };
        query
            .bind(at)
            .bind(after)
            .bind(idempotency_key.as_ref().map(digest))
            .bind(records.first().map(|first| first.envelope.id.as_str()))
            .bind(records.len())
            .bind(idempotency_key.as_ref().map(|key| key.window))
    }

    /// Binds the scope, and for how long the first event of a series may be put off.
    pub fn bind_debounce(self, query: Query<'a>) -> Query<'a> {
        let debounce = self.0.debounce.as_ref();
        query.bind(debounce.map(digest)).bind(debounce.map(|it| it.window))
    }

    /// Reads the events that hold the key, unless they are this publication's own.
    pub fn original(self, holder: &str) -> Result<Option<PublishedIds>> {
        let original = original(holder)?;
        let is_own = self.0.records.first().is_some_and(|it| it.envelope.id == original.first_id);
        Ok((!is_own).then_some(original))
    }
}

/// Keys are stored hashed, since an index entry must be short.
fn digest(idempotency_key: &IdempotencyKey) -> String {
    format!("{:x}", Sha256::digest(&idempotency_key.scope))
}

fn original(holder: &str) -> Result<PublishedIds> {
    let (events, first_id): (_, String) = split(holder)?;
    Ok(PublishedIds { first_id: first_id.as_str().into(), events })
}

pub(crate) fn find_key(idempotency_key: &IdempotencyKey) -> Query<'static> {
    query!("statements/find_key").bind(digest(idempotency_key))
}

#[async_trait]
impl Transactions for SqlStore {
    async fn append_in(
        &self,
        connection: &mut dyn Connection,
        publication: &Publication,
    ) -> Result<Option<PublishedIds>> {
        self.check_kind(connection)?;
        if publication.records.is_empty() {
            return Ok(None);
        }
        let original = self.backend.append(self, connection, Outgoing(publication)).await;
        if self.is(ErrorKind::ReadOnly, &original) {
            self.pools.close_read_only();
        }
        original.inspect(|_| self.wake.notify_one())
    }

    async fn cancel_in(&self, connection: &mut dyn Connection, id: &EventId) -> Result<bool> {
        // No event has an ID with NUL in it, and PostgreSQL would abort the transaction that asked.
        if id.as_str().contains('\0') {
            return Ok(false);
        }
        let cancel = || query!("statements/cancel").bind(id.as_str());
        Ok(self.answers_here(connection, cancel).await? == ["true"])
    }

    async fn holder_of(&self, key: &IdempotencyKey) -> Result<Option<PublishedIds>> {
        self.read_rows(find_key(key)).await?.first().map(|row| original(row.value()?)).transpose()
    }

    async fn has_key_in(
        &self,
        connection: &mut dyn Connection,
        publication: &Publication,
    ) -> Result<bool> {
        let Some(key) = &publication.idempotency_key else { return Ok(false) };
        let own_id = publication.records.first().map(|first| first.envelope.id.as_str());
        let find = query!("statements/find_own_key").bind(digest(key)).bind(own_id.unwrap_or(""));
        Ok(!self.answers(connection, find).await?.is_empty())
    }

    async fn take_key_in(&self, on: &mut dyn Connection, key: &IdempotencyKey) -> Result<()> {
        let take = query!("statements/take_bare_key").bind(digest(key)).bind(key.window);
        self.answers(on, take).await.map(drop)
    }

    async fn handler_transaction<'s>(
        &'s self,
        consumer: &str,
        lender: Option<&dyn Lender>,
    ) -> Result<Box<dyn HandlerTransaction + 's>> {
        Ok(match lender {
            Some(lender) => Box::new(LentTransaction::borrow(self, lender).await?),
            None => Box::new(SqlTransaction::connect(self, consumer).await?),
        })
    }

    async fn check_lender(&self, lender: &dyn Lender) -> Result<()> {
        LentTransaction::borrow(self, lender).await?.check().await
    }

    async fn is_in(&self, on: &mut dyn Connection, label: &str) -> Result<bool> {
        self.check_kind(on)?;
        self.handlers().is_in(self, on, label).await
    }

    fn classify(&self, error: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
        ErrorKind::find(error, self.dialect.classify)
    }
}

/// Runs `$work` on a connection of the application's pool. Statements that are not prepared take
/// two round trips, which only a transaction keeps on one server behind a pooler.
///
/// A server that is read-only has written nothing, so another connection is tried in its place.
macro_rules! on_application_pool {
    ($store:ident, $connection:ident => $work:expr) => {{
        const MOST_CONNECTIONS: u32 = 4;
        let mut tried = 0;
        loop {
            let mut pooled = $store.pools.application.acquire().await?;
            let result = if $store.dialect.prepares {
                let $connection = pooled.connection();
                $work.await
            } else {
                let mut transaction = pooled.begin().await?;
                let $connection = transaction.connection();
                match $work.await {
                    Ok(answer) => transaction.commit().await.map(|()| answer),
                    failed => failed,
                }
            };
            tried += 1;
            if !$store.is(ErrorKind::ReadOnly, &result) {
                break result;
            }
            pooled.close_on_drop();
            if tried == MOST_CONNECTIONS {
                break result;
            }
        }
    }};
}

#[async_trait]
impl Log for SqlStore {
    async fn append(&self, publication: Publication) -> Result<Option<PublishedIds>> {
        on_application_pool!(self, connection => self.append_in(connection, &publication))
    }

    async fn cancel(&self, id: &EventId) -> Result<bool> {
        on_application_pool!(self, connection => self.cancel_in(connection, id))
    }

    async fn poll(&self) -> Result<PollResult> {
        self.backend.poll(self).await
    }

    async fn read(&self, after: Position, through: Position) -> Result<Vec<Arc<Record>>> {
        self.backend.read(self, after, through).await
    }

    async fn deepest(&self, after: Position) -> Result<u32> {
        let row = only_row(self.read_rows(query!("statements/find_deepest").bind(after)).await?)?;
        let (deepest, pruned) = (row.get("deepest")?, row.get::<Position>("pruned_through")?);
        Ok(if pruned > after { u32::MAX } else { deepest })
    }

    async fn prune(&self) -> Result<Option<Pruned>> {
        super::pruning::prune(self).await
    }
}
