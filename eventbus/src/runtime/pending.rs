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
    /// Each with whether it stands in for a publication on the connection, whose IDs it has.
    held: Vec<(Arc<Publication>, bool)>,
    /// So many of those have been written early. A savepoint may have undone the last of them.
    written: usize,
    /// The idempotency keys taken in this transaction, which no other connection can see. Each
    /// says whether its holder is held here, or was written and so may have been undone.
    keys: HashMap<String, (Original, bool)>,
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
        Ok(match self.published.lock().as_mut() {
            Some(published) => Ok(published.hold(publication)),
            None => Err(publication),
        })
    }

    /// Publishes on a connection. If it is the handler's, what is held goes first, to keep the order.
    pub(super) async fn append_in(
        &self,
        sql: &SqlStore,
        mut connection: Connection<'_>,
        publication: &Publication,
    ) -> Result<Option<Original>> {
        let is_own = connection.address() == self.connection;
        self.write_early(sql, connection.reborrow()).await?;
        let original = sql.append_in(connection, publication).await?;
        if let Some(published) = self.published.lock().as_mut()
            && is_own
            && original.is_none()
        {
            published.take_key(publication, false);
        }
        Ok(original)
    }

    /// Writes what is held, if the connection is the handler's.
    pub(super) async fn write_early(
        &self,
        sql: &SqlStore,
        connection: Connection<'_>,
    ) -> Result<()> {
        if connection.address() != self.connection {
            return Ok(());
        }
        let marked = self.published.lock().as_mut().map(Published::mark_for_early_writing);
        marked.unwrap_or_default().write(sql, connection).await
    }
}

impl Published {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn took_a_key(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Returns the earlier holder of the publication's key, if it has one.
    fn hold(&mut self, mut publication: Publication) -> Option<Original> {
        let earlier = publication.claim.as_ref().and_then(|it| self.keys.get(&it.scope)).cloned();
        match &earlier {
            Some((original, true)) => return Some(original.clone()),
            // Only the database knows if the holder is still there. If not, this takes its place,
            // and so its IDs, which the caller is given either way.
            Some((original, false)) => {
                let ids = original.first_id.clone().and_following(publication.records.len());
                publication.records.iter_mut().zip(ids).for_each(|(it, id)| it.envelope.id = id);
            }
            None => {}
        }
        self.take_key(&publication, true);
        self.held.push((publication.into(), earlier.is_some()));
        earlier.map(|(original, _)| original)
    }

    fn take_key(&mut self, publication: &Publication, is_held: bool) {
        if let Some(claim) = &publication.claim {
            self.keys.insert(claim.scope.clone(), (publication.as_original(), is_held));
        }
    }

    /// Gives each publication a key, by which it can be told later if it is still there, and
    /// returns them for writing.
    fn mark_for_early_writing(&mut self) -> Self {
        for publication in
            self.held[self.written..].iter_mut().filter_map(|it| Arc::get_mut(&mut it.0))
        {
            if let (None, Some(first)) = (&publication.claim, publication.records.first()) {
                publication.claim =
                    Some(Claim::new("", None, first.envelope.id.as_str(), MARK_LASTS));
            }
        }
        let written = std::mem::replace(&mut self.written, self.held.len());
        Self { held: self.held.clone(), written, ..Self::default() }
    }

    /// Writes all that is not in the transaction.
    pub async fn write(&self, sql: &SqlStore, mut connection: Connection<'_>) -> Result<()> {
        let mut kept = self.written;
        for (publication, stands_in) in self.held[..self.written].iter().rev() {
            if !stands_in && sql.has_key_in(connection.reborrow(), publication).await? {
                break;
            }
            kept -= 1;
        }
        for (publication, stands_in) in &self.held[kept..] {
            if !stands_in || !sql.has_key_in(connection.reborrow(), publication).await? {
                sql.append_in(connection.reborrow(), publication).await?;
            }
        }
        Ok(())
    }
}
