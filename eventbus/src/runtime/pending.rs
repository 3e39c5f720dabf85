//! What a transactional handler publishes through its `Broker`.
//!
//! The handler has the transaction's connection, and a second one could deadlock with it. So the
//! events wait here, and are written in the transaction when the handler returns.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::engine::sql::SqlStore;
use crate::engine::sql::connection::Connection;
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Claim, Original, Publication};

/// How long the key that marks an early write lasts. No transaction is open for so long.
const MARK_LASTS: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Pending {
    connection: usize,
    /// `None` once the handler has returned.
    published: Mutex<Option<Published>>,
}

#[derive(Default)]
pub(super) struct Published {
    /// Each with whether it has been written early. A savepoint may have undone that since.
    publications: Vec<(Arc<Publication>, bool)>,
    /// The idempotency keys taken in this transaction, which no other connection can see.
    keys: HashMap<String, Original>,
}

impl Pending {
    pub(super) fn new(connection: &Connection<'_>) -> Self {
        Self { connection: connection.address(), published: Mutex::new(Some(Published::default())) }
    }

    pub fn is_open(&self) -> bool {
        self.published.lock().is_some()
    }

    pub(super) fn close(&self) -> Published {
        self.published.lock().take().unwrap_or_default()
    }

    /// Keeps the publication for the commit, or gives it back if the handler has returned.
    pub(super) async fn hold(
        &self,
        sql: &SqlStore,
        publication: Publication,
    ) -> Result<Result<Option<Original>, Publication>> {
        if let Some(claim) = &publication.claim
            && let Some(original) = sql.holder_of(claim).await?
        {
            return Ok(Ok(Some(original)));
        }
        let mut published = self.published.lock();
        let Some(published) = published.as_mut() else { return Ok(Err(publication)) };
        let original = published.take_key(&publication);
        if original.is_none() {
            published.publications.push((publication.into(), false));
        }
        Ok(Ok(original))
    }

    /// Publishes on a connection. If it is the handler's, what is held goes first, to keep the order.
    pub(super) async fn append_in(
        &self,
        sql: &SqlStore,
        mut connection: Connection<'_>,
        publication: &Publication,
    ) -> Result<Option<Original>> {
        if connection.address() != self.connection {
            return sql.append_in(connection, publication).await;
        }
        let held = self.published.lock().as_mut().map(Published::mark_for_early_writing);
        for held in held.unwrap_or_default() {
            sql.append_in(connection.reborrow(), &held).await?;
        }
        let original = sql.append_in(connection, publication).await?;
        if let Some(published) = self.published.lock().as_mut().filter(|_| original.is_none()) {
            published.take_key(publication);
        }
        Ok(original)
    }
}

impl Published {
    /// Returns the key's earlier holder, if it has one.
    fn take_key(&mut self, publication: &Publication) -> Option<Original> {
        let (claim, first) = (publication.claim.as_ref()?, publication.records.first()?);
        let earlier = self.keys.get(&claim.scope).cloned();
        let own =
            Original { first_id: first.envelope.id.clone(), events: publication.records.len() };
        self.keys.entry(claim.scope.clone()).or_insert(own);
        earlier
    }

    /// Gives each unwritten publication a key, by which it can be told later if it is still there.
    fn mark_for_early_writing(&mut self) -> Vec<Arc<Publication>> {
        let unwritten = self.publications.iter_mut().filter(|(_, written)| !*written);
        let marked = unwritten.map(|(publication, written)| {
            if let Some(Publication { records, claim: claim @ None, .. }) =
                Arc::get_mut(publication)
            {
                *claim = records
                    .first()
                    .map(|it| Claim::new("", None, it.envelope.id.as_str(), MARK_LASTS));
            }
            *written = true;
            publication.clone()
        });
        marked.collect()
    }

    /// Writes all that is not in the transaction yet, and says whether any key was taken.
    pub async fn write(self, sql: &SqlStore, mut connection: Connection<'_>) -> Result<bool> {
        for (publication, written) in &self.publications {
            if let Some(claim) = publication.claim.as_ref().filter(|_| *written)
                && sql.is_claimed_in(connection.reborrow(), claim).await?
            {
                continue;
            }
            sql.append_in(connection.reborrow(), publication).await?;
        }
        Ok(!self.keys.is_empty())
    }
}
