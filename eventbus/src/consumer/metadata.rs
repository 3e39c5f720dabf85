//! What a handler can learn about the delivery in hand.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use crate::event::Event;
use crate::event::envelope::{Envelope, EventId, Lineage};
use crate::event::record::{Payload, Position, Record};
use crate::time;

/// One delivery of an event. It dereferences to the event's [`Envelope`].
#[derive(Clone)]
pub struct Metadata {
    pub(crate) record: Arc<Record>,
    pub(crate) attempt: u32,
    pub(crate) signal: Arc<ShutdownSignal>,
}

/// Each worker has its own, so that workers do not contend for its count.
#[derive(Default)]
pub(crate) struct ShutdownSignal {
    token: CancellationToken,
    /// The position of the last event whose handler waited for it to the end, or 0.
    heard_by: AtomicI64,
}

impl ShutdownSignal {
    pub fn new(token: CancellationToken) -> Self {
        Self { token, heard_by: 0.into() }
    }

    pub async fn begun(&self) {
        self.token.cancelled().await;
    }

    pub fn was_heard_by(&self, event: Position) -> bool {
        self.heard_by.load(SeqCst) == event
    }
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

    /// The CloudEvents `source`, if it was read from Kafka. An ID is unique only within its source.
    pub fn source(&self) -> Option<&str> {
        Some(&self.record.origin.as_ref()?.source)
    }

    /// When the store took the event, or when it fell due if it was delayed.
    pub fn published_at(&self) -> SystemTime {
        self.record.published_at
    }

    /// Resolves once the broker begins to stop, so that a long handler can wind up early. An
    /// attempt that waited on this and then fails is not counted: the event runs again later.
    pub async fn shutdown(&self) {
        self.signal.begun().await;
        self.signal.heard_by.store(self.record.position, SeqCst);
    }
}

/// For calling a handler directly, in a unit test.
impl Metadata {
    /// The first attempt at this event, as if it had just been published with no options.
    ///
    /// ```
    /// # #[eventbus::event(name = "order.paid.v1")]
    /// # #[derive(serde::Serialize, serde::Deserialize)]
    /// # struct OrderPaid;
    /// let metadata = eventbus::Metadata::of(&OrderPaid).with_tenant("acme").with_attempt(3);
    /// assert_eq!((metadata.name(), metadata.tenant()), ("order.paid.v1", Some("acme")));
    /// ```
    pub fn of<E: Event>(event: &E) -> Self {
        let now = time::now();
        let id = EventId::sequence(now).next().unwrap_or_else(|| "".into());
        let (name, key, lineage) = (E::NAME.into(), event.__key(), Lineage::default());
        let envelope = Envelope { id, name, key, occurred_at: now, lineage };
        Self { record: without_payload(envelope, now), attempt: 1, signal: Arc::default() }
    }

    /// With this attempt's number, from 1.
    #[must_use]
    pub fn with_attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// With this event ID.
    #[must_use]
    pub fn with_id(self, id: impl Into<EventId>) -> Self {
        self.changed(|envelope| envelope.id = id.into())
    }

    /// With this tenant.
    #[must_use]
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        self.changed(|envelope| envelope.set_tenant(tenant))
    }

    /// With this correlation ID.
    #[must_use]
    pub fn with_correlation_id(self, id: impl Into<String>) -> Self {
        self.changed(|envelope| envelope.set_correlation_id(id))
    }

    /// With this header too.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.changed(|envelope| envelope.set_header(name, value))
    }

    /// With this time at which the fact happened.
    #[must_use]
    pub fn with_occurred_at(self, time: impl Into<SystemTime>) -> Self {
        self.changed(|envelope| envelope.occurred_at = time.into())
    }

    fn changed(self, change: impl FnOnce(&mut Envelope)) -> Self {
        let mut envelope = self.record.envelope.clone();
        change(&mut envelope);
        Self { record: without_payload(envelope, self.record.published_at), ..self }
    }
}

fn without_payload(envelope: Envelope, published_at: SystemTime) -> Arc<Record> {
    let record = Record::unplaced(envelope, Payload::json(String::new()), published_at);
    Arc::new(Record { position: 1, ..record })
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
