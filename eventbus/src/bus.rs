//! The synchronous in-process bus.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::BoxError;
use crate::error::panic_message;

/// Calls plain functions on the publisher's thread, with values of any `'static` type. It needs no
/// runtime, stores nothing and retries nothing; for those, use a [`Broker`](crate::Broker).
///
/// Clones share their listeners. No lock is held while a handler or a predicate runs, so either may
/// subscribe and publish.
///
/// ```
/// struct CacheFlushed {
///     entries: usize,
/// }
///
/// let bus = eventbus::Bus::new();
/// bus.subscribe_to::<CacheFlushed>("log", |event| {
///     println!("flushed {} entries", event.entries);
///     Ok(())
/// })?;
/// bus.publish(&CacheFlushed { entries: 3 })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Bus {
    /// Copied on write, so that a publisher walks its own snapshot.
    listeners: Arc<RwLock<Arc<Vec<Arc<Listener>>>>>,
}

impl Bus {
    /// A bus with no listeners.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a listener for the events that `matches` accepts. It does not see an event whose
    /// publication has already begun.
    pub fn subscribe(
        &self,
        id: impl Into<String>,
        matches: impl Fn(&dyn Any) -> bool + Send + Sync + 'static,
        handler: impl Fn(&dyn Any) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<(), BusError> {
        // Declared before the guard, so that a refused listener is dropped after the lock is free.
        let listener =
            Listener { id: id.into(), matches: Box::new(matches), handler: Box::new(handler) };
        let mut listeners = self.listeners.write();
        if listeners.iter().any(|other| other.id == listener.id) {
            return Err(BusError::DuplicateListener(listener.id));
        }
        Arc::make_mut(&mut listeners).push(Arc::new(listener));
        Ok(())
    }

    /// Adds a listener for the events of type `T`.
    pub fn subscribe_to<T: Any>(
        &self,
        id: impl Into<String>,
        handler: impl Fn(&T) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Result<(), BusError> {
        self.subscribe(
            id,
            |event| event.is::<T>(),
            move |event| event.downcast_ref().map_or(Ok(()), &handler),
        )
    }

    /// Calls every matching listener, in the order of subscription. It carries on past errors and
    /// panics, and returns them all.
    pub fn publish(&self, event: &dyn Any) -> Result<(), BusErrors> {
        let errors: Vec<_> =
            self.snapshot().iter().filter_map(|listener| listener.offer(event).err()).collect();
        if errors.is_empty() { Ok(()) } else { Err(BusErrors(errors)) }
    }

    /// Calls one listener, which must match the event.
    pub fn deliver(&self, id: &str, event: &dyn Any) -> Result<(), BusError> {
        let listeners = self.snapshot();
        let listener = listeners.iter().find(|listener| listener.id == id);
        let taken =
            listener.ok_or_else(|| BusError::UnknownListener(id.to_owned()))?.offer(event)?;
        if taken { Ok(()) } else { Err(BusError::UnmatchedEvent(id.to_owned())) }
    }

    /// The IDs of the listeners that match the event, in the order of subscription. One whose
    /// predicate panics does not match.
    pub fn listeners_for(&self, event: &dyn Any) -> Vec<String> {
        let listeners = self.snapshot();
        let matching = listeners.iter().filter(|listener| listener.takes(event).unwrap_or(false));
        matching.map(|listener| listener.id.clone()).collect()
    }

    fn snapshot(&self) -> Arc<Vec<Arc<Listener>>> {
        self.listeners.read().clone()
    }
}

impl fmt::Debug for Bus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listeners = self.snapshot();
        let ids: Vec<_> = listeners.iter().map(|listener| &listener.id).collect();
        f.debug_struct("Bus").field("listeners", &ids).finish()
    }
}

type Callback<T> = Box<dyn Fn(&dyn Any) -> T + Send + Sync>;

struct Listener {
    id: String,
    matches: Callback<bool>,
    handler: Callback<Result<(), BoxError>>,
}

impl Listener {
    fn takes(&self, event: &dyn Any) -> Result<bool, BusError> {
        self.contain(|| (self.matches)(event))
    }

    /// Runs the handler if the event matches, and says whether it did.
    fn offer(&self, event: &dyn Any) -> Result<bool, BusError> {
        let taken = self.takes(event)?;
        if taken {
            self.contain(|| (self.handler)(event))?
                .map_err(|source| BusError::ListenerFailed { id: self.id.clone(), source })?;
        }
        Ok(taken)
    }

    fn contain<T>(&self, call: impl FnOnce() -> T) -> Result<T, BusError> {
        catch_unwind(AssertUnwindSafe(call)).map_err(|panic| BusError::ListenerPanicked {
            id: self.id.clone(),
            message: panic_message(&*panic),
        })
    }
}

/// What went wrong with one listener of a [`Bus`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BusError {
    /// The ID is taken. The first listener stays.
    #[error("there is already a listener {0:?}; give this one another ID")]
    DuplicateListener(String),

    /// No listener has the ID given to [`Bus::deliver`].
    #[error("there is no listener {0:?}")]
    UnknownListener(String),

    /// The listener given to [`Bus::deliver`] does not take this event, and was not called.
    #[error("the listener {0:?} does not take this event")]
    UnmatchedEvent(String),

    /// The handler returned an error.
    #[error("the listener {id:?} failed: {source}")]
    #[non_exhaustive]
    ListenerFailed {
        /// The listener's ID.
        id: String,
        /// What it returned.
        source: BoxError,
    },

    /// The handler or the predicate panicked.
    #[error("the listener {id:?} panicked: {message}")]
    #[non_exhaustive]
    ListenerPanicked {
        /// The listener's ID.
        id: String,
        /// The panic's text.
        message: String,
    },
}

/// Every failure of one [`Bus::publish`], in the order of subscription. It dereferences to a slice
/// that is never empty, and displays one error per line.
#[derive(Debug)]
pub struct BusErrors(Vec<BusError>);

impl Deref for BusErrors {
    type Target = [BusError];

    fn deref(&self) -> &[BusError] {
        &self.0
    }
}

impl fmt::Display for BusErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(BusError::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for BusErrors {}
