//! One call of a handler, as layers and parameters see it.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::failure::Failure;
use super::metadata::Metadata;
use super::parameters::{State, States};
use crate::error::DecodeError;
use crate::event::AnyValue;
use crate::event::message::Message;
use crate::event::record::Record;

/// One call of a handler. A [`Layer`](crate::Layer) runs around it, and each parameter is made
/// [from it](crate::FromAttempt).
pub struct Attempt<'a> {
    pub(crate) consumer: &'a str,
    /// Never empty.
    pub(crate) events: &'a [Metadata],
    /// Holds the event that the handler borrows, since its record keeps only one type.
    pub(crate) decoded: &'a OnceLock<Arc<AnyValue>>,
    pub(crate) states: &'a States,
    /// The connection of the handler's transaction, until a parameter takes it.
    pub(crate) connection: Option<&'a mut (dyn Any + Send + Sync)>,
    pub(crate) scratch: &'a mut Scratch,
    /// The worker that runs it, whose type this module cannot name.
    pub(crate) worker: &'a AnyValue,
}

/// What an attempt collects as it goes.
#[derive(Default)]
pub(crate) struct Scratch {
    pub extensions: Vec<(TypeId, Box<AnyValue>)>,
    /// The handler has been called and has not returned. If that is still so at the end of the
    /// attempt, a layer has dropped it, perhaps in the middle of a query.
    pub in_handler: bool,
}

impl<'a> Attempt<'a> {
    /// The consumer's ID.
    pub fn consumer(&self) -> &'a str {
        self.consumer
    }

    /// The metadata of its events: one, unless the consumer takes batches.
    pub fn events(&self) -> &'a [Metadata] {
        self.events
    }

    /// The value of this type that was passed to [`Builder::state`](crate::Builder::state).
    pub fn state<T: ?Sized + Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.states.get()
    }

    /// Leaves a value for a parameter [`Extension<T>`](crate::Extension) and for inner layers. It
    /// replaces an earlier one of its type, and lasts for this attempt.
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.remove::<T>();
        self.scratch.extensions.push((TypeId::of::<T>(), Box::new(value)));
    }

    /// The value that was [inserted](Self::insert), unless an `Extension<T>` has taken it.
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.scratch.extensions.iter().find_map(|(_, value)| value.downcast_ref())
    }

    pub(crate) fn remove<T: 'static>(&mut self) -> Option<T> {
        let extensions = &mut self.scratch.extensions;
        let at = extensions.iter().position(|(id, _)| *id == TypeId::of::<T>())?;
        extensions.swap_remove(at).1.downcast().ok().map(|value| *value)
    }

    /// The same attempt for a shorter time, in which parameters can borrow from it.
    pub(crate) fn reborrow(&mut self) -> Attempt<'_> {
        let connection = self.connection.as_deref_mut();
        Attempt { connection, scratch: self.scratch, ..*self }
    }

    /// The event, shared with the node's other consumers. One that does not decode is parked.
    pub(crate) fn decode<M: Message>(&self) -> Result<Arc<M>, Failure> {
        self.events[0].record.shared().map_err(Failure::permanent)
    }

    /// The events of a batch.
    pub(crate) fn decode_all<M>(
        &self,
        restore: impl Fn(&Record) -> Result<M, DecodeError>,
    ) -> Result<Vec<M>, Failure> {
        let restored = self.events.iter().map(|event| restore(&event.record));
        restored.collect::<Result<_, _>>().map_err(Failure::permanent)
    }
}

impl fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("consumer", &self.consumer)
            .field("events", &self.events)
            .finish_non_exhaustive()
    }
}
