//! What a handler that is registered at run time is given.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::Broker;
use super::publisher::Publisher;
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::metadata::Metadata;
use crate::event::message::Message;

/// One event on its way to a handler. It dereferences to the event.
pub struct Delivery<E: ?Sized> {
    event: Arc<E>,
    metadata: Metadata,
    broker: Broker,
}

impl<E: ?Sized> Delivery<E> {
    pub(super) fn new(event: Arc<E>, attempt: &Attempt<'_>) -> Result<Self, Failure> {
        let broker = Broker(Publisher::of(attempt)?);
        Ok(Self { event, metadata: attempt.events[0].clone(), broker })
    }

    /// The event's envelope, and which attempt this is.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// A broker whose events inherit this one's tenant and correlation ID, and name it as their cause.
    pub fn broker(&self) -> Broker {
        self.broker.clone()
    }
}

impl<E: ?Sized> Deref for Delivery<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.event
    }
}

impl<E: ?Sized> fmt::Debug for Delivery<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("metadata", &self.metadata).finish_non_exhaustive()
    }
}

/// Events on their way to a handler together. It dereferences to a slice of at least one.
pub struct Batch<E> {
    events: Vec<E>,
    metadata: Vec<Metadata>,
    broker: Broker,
}

impl<E: Message> Batch<E> {
    pub(super) fn new(attempt: &Attempt<'_>) -> Result<Self, Failure> {
        let (events, metadata) = (attempt.decode_all(E::__restore)?, attempt.events.to_vec());
        Ok(Self { events, metadata, broker: Broker(Publisher::of(attempt)?) })
    }

    /// The metadata of each event, in the same order.
    pub fn metadata(&self) -> &[Metadata] {
        &self.metadata
    }

    /// The broker. Its events inherit nothing; see [`Publish::caused_by`](crate::Publish::caused_by).
    pub fn broker(&self) -> Broker {
        self.broker.clone()
    }
}

impl<E> Deref for Batch<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        &self.events
    }
}

impl<E> fmt::Debug for Batch<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("metadata", &self.metadata).finish_non_exhaustive()
    }
}
