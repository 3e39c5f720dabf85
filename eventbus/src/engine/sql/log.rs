//! Publishing to, reading and pruning the log.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::SqlStore;
use super::codec::{self, EVENT_COLUMNS};
use super::connection::{Connection, Row, only_row};
use super::statement::Query;
use crate::engine::store::{Log, Pulse};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::{Claim, Due, Original, Position, Publication, Record};

const PRUNE_STEP: usize = 2000;

/// A publication, ready to be bound to the statement that suits it.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a>(pub &'a Publication);

impl<'a> Outgoing<'a> {
    /// Whether it has neither a delay nor an idempotency key.
    pub fn is_plain(self) -> bool {
        self.0.due.is_none() && self.0.claim.is_none()
    }

    pub fn bind_events(self, query: Query<'a>) -> Query<'a> {
        query.given(&EVENT_COLUMNS, self.0.records.iter().map(codec::event_values))
    }

    /// Binds the due time, the delay, and then the key's scope, first ID, count and window.
    pub fn bind_options(self, query: Query<'a>) -> Query<'a> {
        let Publication { records, due, claim } = self.0;
        let (at, after) = match *due {
            Some(Due::At(time)) => (Some(time), None),
            Some(Due::After(delay)) => (None, Some(delay)),
            None => (None, None),
        };
        query
            .bind(at)
            .bind(after)
            .bind(claim.as_ref().map(digest))
            .bind(records.first().map(|first| first.envelope.id.as_str()))
            .bind(records.len())
            .bind(claim.as_ref().map(|claim| claim.window))
    }

    /// Reads the `first_id, events` that hold the key, unless they are this publication's own.
    pub fn original(self, holder: &mut Row) -> Result<Option<Original>> {
        let original = original(holder)?;
        let is_own = self.0.records.first().is_some_and(|it| it.envelope.id == original.first_id);
        Ok((!is_own).then_some(original))
    }
}

/// Keys are stored hashed, since an index entry must be short.
fn digest(claim: &Claim) -> String {
    format!("{:x}", Sha256::digest(&claim.scope))
}

fn original(holder: &mut Row) -> Result<Original> {
    Ok(Original { first_id: holder.text()?.into(), events: holder.count()? })
}

pub(crate) fn find_key(claim: &Claim) -> Query<'static> {
    query!("statements/find_key").bind(digest(claim))
}

impl SqlStore {
    pub async fn append_in(
        &self,
        connection: Connection<'_>,
        publication: &Publication,
    ) -> Result<Option<Original>> {
        self.check_kind(&connection)?;
        let original = self.backend.append(self, connection, Outgoing(publication)).await?;
        self.wake.notify_one();
        Ok(original)
    }

    pub async fn cancel_in(&self, connection: Connection<'_>, id: &EventId) -> Result<bool> {
        self.check_kind(&connection)?;
        let cancel = query!("statements/cancel_delayed").bind(id.as_str());
        Ok(!connection.fetch(&self.dialect, cancel).await?.is_empty())
    }

    /// The committed publication that holds the key, if any.
    pub async fn holder_of(&self, claim: &Claim) -> Result<Option<Original>> {
        self.read_rows(find_key(claim)).await?.first_mut().map(original).transpose()
    }

    /// Whether the publication holds its key, as the connection's own transaction sees it.
    pub async fn has_key_in(
        &self,
        connection: Connection<'_>,
        publication: &Publication,
    ) -> Result<bool> {
        let Some(claim) = &publication.claim else { return Ok(false) };
        let own_id = publication.records.first().map(|first| first.envelope.id.as_str());
        let find = query!("statements/find_own_key").bind(digest(claim)).bind(own_id);
        Ok(!connection.fetch(&self.dialect, find).await?.is_empty())
    }

    fn check_kind(&self, connection: &Connection<'_>) -> Result<()> {
        let (given, own) = (connection.engine_name(), self.backend.traits().name);
        if given == own {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "this is a {given} connection, but the broker runs on {own}; pass a transaction of the \
             broker's own database"
        )))
    }
}

/// Runs `$work` on a connection of the application's pool. Statements that are not prepared take
/// two round trips, which only a transaction keeps on one server behind a pooler.
macro_rules! on_application_pool {
    ($store:ident, $connection:ident => $work:expr) => {{
        $store.check_may_write()?;
        let mut pooled = $store.pools.application.acquire().await?;
        let result = if $store.dialect.prepares {
            let $connection = pooled.connection();
            $work.await?
        } else {
            let mut transaction = pooled.connection().begin("begin".to_owned()).await?;
            let $connection = transaction.connection();
            let result = $work.await?;
            transaction.commit().await?;
            result
        };
        Ok(result)
    }};
}

#[async_trait]
impl Log for SqlStore {
    async fn append(&self, publication: Publication) -> Result<Option<Original>> {
        on_application_pool!(self, connection => self.append_in(connection, &publication))
    }

    async fn cancel(&self, id: &EventId) -> Result<bool> {
        on_application_pool!(self, connection => self.cancel_in(connection, id))
    }

    async fn poll(&self) -> Result<Pulse> {
        self.backend.poll(self).await
    }

    async fn read(&self, after: Position, through: Position) -> Result<Vec<Arc<Record>>> {
        self.backend.read(self, after, through).await
    }

    async fn deepest(&self, after: Position) -> Result<u32> {
        let mut row =
            only_row(self.read_rows(query!("statements/find_deepest").bind(after)).await?)?;
        let (deepest, pruned) = (row.count()?, row.int()?);
        Ok(if pruned > after { u32::MAX } else { deepest })
    }

    async fn prune(&self, retention: Duration) -> Result<bool> {
        let mut session = self.begin().await?;
        // The lock keeps a seek or a registration from moving a cursor back meanwhile.
        let pruned = only_row(session.fetch(query!("statements/lock_meta")).await?)?.int()?;
        let step_end = pruned.saturating_add(PRUNE_STEP as Position);
        let bounds = query!("statements/find_prunable").bind(pruned).bind(step_end).bind(retention);
        let mut bounds = only_row(session.fetch(bounds).await?)?;
        let bounds = [bounds.optional_int()?, bounds.optional_int()?, Some(bounds.int()?)];
        let through = bounds.into_iter().flatten().min().unwrap_or(pruned);
        if through > pruned {
            session.run(query!("statements/prune_log").bind(pruned).bind(through)).await?;
            session.run(query!("statements/note_pruned").bind(through)).await?;
        }
        let keys = session.run(query!("statements/prune_keys").bind(PRUNE_STEP)).await?;
        let receipts = session.run(query!("statements/prune_receipts").bind(PRUNE_STEP)).await?;
        session.commit().await?;
        Ok(through == step_end || keys.max(receipts) == PRUNE_STEP)
    }
}
