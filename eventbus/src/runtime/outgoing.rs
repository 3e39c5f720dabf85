//! What a transactional handler publishes through its `Broker`.
//!
//! The handler has the transaction's connection, and a second one could deadlock with it. So the
//! events wait in a buffer, and are written in the transaction when the handler returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::record::{IdempotencyKey, Publication, PublishedIds};
use crate::store::Store;
use crate::store::connection::{Connection, ConnectionId};

/// An early write takes an idempotency key, whose absence later shows that a savepoint has undone
/// it. This is how long such a key lasts, which is longer than any transaction.
const MARK_LASTS: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Outgoing {
    connection: ConnectionId,
    label: String,
    /// `None` once the handler has returned.
    buffer: Mutex<Option<Buffer>>,
    failed: AtomicBool,
}

pub(crate) enum Offered {
    /// With the IDs of the earlier publication that has its idempotency key, if there is one.
    Taken(Option<PublishedIds>),
    /// The handler has returned, so the publication goes to the store by itself.
    TooLate(Publication),
}

#[derive(Default)]
pub(super) struct Buffer {
    publications: Vec<Buffered>,
    /// So many of those have been written early. A savepoint may have undone the last of them.
    written: usize,
    /// The idempotency keys taken in this transaction, which no other connection can see.
    keys: HashMap<String, KeyHolder>,
    /// An early write has found one of its keys taken. See [`Self::write`].
    lost_a_key: bool,
    /// The events that the handler has cancelled. Other connections still see their keys.
    cancelled: HashSet<EventId>,
}

#[derive(Clone)]
struct Buffered {
    publication: Arc<Publication>,
    /// It has the key and the IDs of an earlier `publish_in`, and is written only if a savepoint
    /// has undone that one.
    is_substitute: bool,
}

#[derive(Clone)]
enum KeyHolder {
    Buffered(PublishedIds),
    /// It was written on the connection, so a savepoint may have undone it.
    Written(PublishedIds),
}

impl Outgoing {
    pub(super) fn new(connection: ConnectionId, label: &str) -> Self {
        let (buffer, failed) = (Some(Buffer::default()).into(), false.into());
        Self { connection, label: label.to_owned(), buffer, failed }
    }

    /// Whether the attempt has ended without a commit.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    pub(super) fn fail(&self) {
        self.failed.store(true, Relaxed);
        self.close();
    }

    pub fn is_open(&self) -> bool {
        self.buffer.lock().is_some()
    }

    pub(super) fn close(&self) -> Buffer {
        self.buffer.lock().take().unwrap_or_default()
    }

    /// Keeps the publication for the commit.
    pub async fn offer(&self, store: &dyn Store, publication: Publication) -> Result<Offered> {
        if let Some(key) = &publication.idempotency_key
            && let Some(original) = store.holder_of(key).await?
            && !self.buffer.lock().as_ref().is_some_and(|it| it.has_cancelled(&original))
        {
            return Ok(Offered::Taken(Some(original)));
        }
        Ok(match self.buffer.lock().as_mut() {
            Some(buffer) => Offered::Taken(buffer.push(publication)),
            None => Offered::TooLate(publication),
        })
    }

    /// Publishes on a connection. If it is the handler's, the buffer goes first, to keep the order.
    pub async fn append_in(
        &self,
        store: &dyn Store,
        connection: &mut dyn Connection,
        publication: &Publication,
    ) -> Result<Option<PublishedIds>> {
        let may_matter = publication.idempotency_key.is_some()
            || self.buffer.lock().as_ref().is_some_and(|it| !it.is_empty());
        let is_own = may_matter && self.is_own(store, connection).await?;
        if is_own {
            self.write_early(store, connection).await?;
        }
        let original = store.append_in(connection, publication).await?;
        if let Some(buffer) = self.buffer.lock().as_mut()
            && is_own
            && original.is_none()
        {
            buffer.take_key(publication, KeyHolder::Written);
        }
        Ok(original)
    }

    /// Cancels on a connection. If it is the handler's, the event may be in the buffer.
    #[allow(dead_code, reason = "only a SQL store has connections")]
    pub async fn cancel_in(
        &self,
        store: &dyn Store,
        on: &mut dyn Connection,
        id: &EventId,
    ) -> Result<bool> {
        let is_own = self.is_own(store, on).await?;
        if let Some(buffer) = self.buffer.lock().as_mut().filter(|it| is_own && !it.is_empty()) {
            buffer.push_mark();
        }
        if is_own {
            self.write_early(store, on).await?;
        }
        let cancelled = store.cancel_in(on, id).await?;
        if let Some(buffer) = self.buffer.lock().as_mut().filter(|_| is_own && cancelled) {
            buffer.cancelled.insert(id.clone());
        }
        Ok(cancelled)
    }

    async fn is_own(&self, store: &dyn Store, on: &mut dyn Connection) -> Result<bool> {
        Ok(on.id() == self.connection || store.is_in(on, &self.label).await?)
    }

    async fn write_early(&self, store: &dyn Store, on: &mut dyn Connection) -> Result<()> {
        let marked = self.buffer.lock().as_mut().map(Buffer::mark_for_early_writing);
        let kept_keys = marked.unwrap_or_default().write(store, on).await?;
        if let Some(buffer) = self.buffer.lock().as_mut() {
            buffer.lost_a_key |= !kept_keys;
        }
        Ok(())
    }
}

impl Buffer {
    pub fn is_empty(&self) -> bool {
        self.publications.is_empty()
    }

    fn has_cancelled(&self, ids: &PublishedIds) -> bool {
        self.cancelled.contains(&ids.first_id)
            && ids.first_id.and_following(ids.events).iter().all(|id| self.cancelled.contains(id))
    }

    /// Adds a key without events. Cancelling frees an event's own key, and this one then shows
    /// that the events before it were written.
    fn push_mark(&mut self) {
        let mark = IdempotencyKey::new("", None, &uuid::Uuid::now_v7().to_string(), MARK_LASTS);
        let publication = Publication {
            records: Vec::new(),
            due: None,
            idempotency_key: Some(mark),
            debounce: None,
        };
        self.publications.push(Buffered { publication: publication.into(), is_substitute: false });
    }

    /// Returns the earlier holder of the publication's key, if it has one.
    fn push(&mut self, mut publication: Publication) -> Option<PublishedIds> {
        let key = publication.idempotency_key.as_ref();
        let original = match key.and_then(|key| self.keys.get(&key.scope)).cloned() {
            Some(KeyHolder::Buffered(it) | KeyHolder::Written(it)) if self.has_cancelled(&it) => {
                None
            }
            Some(KeyHolder::Buffered(original)) => return Some(original),
            // Only the database knows if the holder is still there. If not, this takes its place,
            // and so its IDs, which the caller is given either way.
            Some(KeyHolder::Written(original)) => {
                let ids = original.first_id.and_following(publication.records.len());
                publication.records.iter_mut().zip(ids).for_each(|(it, id)| it.envelope.id = id);
                Some(original)
            }
            None => None,
        };
        self.take_key(&publication, KeyHolder::Buffered);
        let (publication, is_substitute) = (publication.into(), original.is_some());
        self.publications.push(Buffered { publication, is_substitute });
        original
    }

    fn take_key(&mut self, publication: &Publication, holder: fn(PublishedIds) -> KeyHolder) {
        if let Some(key) = &publication.idempotency_key {
            self.keys.insert(key.scope.clone(), holder(publication.ids()));
        }
    }

    /// Gives each publication a key, by which it can be told later if it is still there, and
    /// returns them for writing.
    fn mark_for_early_writing(&mut self) -> Self {
        let unwritten = self.publications[self.written..].iter_mut();
        for publication in unwritten.filter_map(|it| Arc::get_mut(&mut it.publication)) {
            if let (None, Some(first)) = (&publication.idempotency_key, publication.records.first())
            {
                let mark = IdempotencyKey::new("", None, first.envelope.id.as_str(), MARK_LASTS);
                publication.idempotency_key = Some(mark);
            }
        }
        let written = std::mem::replace(&mut self.written, self.publications.len());
        Self { publications: self.publications.clone(), written, ..Self::default() }
    }

    /// Writes all that is not in the transaction. False means that a rival has taken one of the
    /// idempotency keys first, so that the handler was given IDs which no event has.
    pub async fn write(&self, store: &dyn Store, on: &mut dyn Connection) -> Result<bool> {
        let mut kept = self.written;
        for Buffered { publication, is_substitute } in self.publications[..kept].iter().rev() {
            if !is_substitute && store.has_key_in(on, publication).await? {
                break;
            }
            kept -= 1;
        }
        let mut kept_keys = !self.lost_a_key;
        for Buffered { publication, is_substitute } in &self.publications[kept..] {
            if let ([], Some(mark)) = (&publication.records[..], &publication.idempotency_key) {
                store.take_key_in(on, mark).await?;
            } else if !is_substitute || !store.has_key_in(on, publication).await? {
                kept_keys &= store.append_in(on, publication).await?.is_none();
            }
        }
        Ok(kept_keys)
    }
}
