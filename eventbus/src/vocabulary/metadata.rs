//! What a handler can learn about the delivery in hand.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::envelope::Envelope;
use super::record::Record;

/// One delivery of an event. It dereferences to the event's [`Envelope`].
#[derive(Clone)]
pub struct Metadata {
    pub(crate) record: Arc<Record>,
    pub(crate) attempt: u32,
    /// In an `Arc` because cloning the token itself takes a lock.
    pub(crate) stopping: Arc<CancellationToken>,
}

impl Metadata {
    /// Which attempt this is, from 1. Resubmitting a dead letter starts the count again.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The event's place in the log, or on Kafka in its partition, as
    /// [`Seek::Position`](crate::Seek::Position) takes it.
    pub fn position(&self) -> u64 {
        self.record.position.unsigned_abs()
    }

    /// When the store took the event, or when it fell due if it was delayed.
    pub fn published_at(&self) -> SystemTime {
        self.record.published_at
    }

    /// Resolves once the broker begins to stop, so that a long handler can wind up early. An
    /// attempt that waited on this and then fails is not counted: the event runs again later.
    pub async fn shutdown(&self) {
        self.stopping.cancelled().await;
        // Outside a handler's own task there is no attempt to excuse.
        let _ = HEARD_SHUTDOWN.try_with(|heard| heard.set(true));
    }
}

tokio::task_local! {
    pub(crate) static HEARD_SHUTDOWN: std::cell::Cell<bool>;
}

impl Deref for Metadata {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.record.envelope
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metadata")
            .field("envelope", &self.record.envelope)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}
