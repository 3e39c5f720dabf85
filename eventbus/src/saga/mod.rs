//! Sagas: consumers whose steps change a stored state, publish and set timers, all in the
//! transaction that acknowledges their event.

pub(crate) mod definition;
mod transition;

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use crate::broker::Broker;
use crate::broker::publish::Publish;
use crate::event::envelope::EventId;
use crate::event::{AnyValue, Event};
use crate::time::{self, LONGEST_WAIT};

/// What a step of a [`#[saga]`](macro@crate::saga) does besides changing its state. None of it
/// happens unless the step succeeds, and then all of it does, once.
pub struct Saga {
    key: String,
    tenant: Option<String>,
    now: SystemTime,
    published: Vec<Published>,
    /// `None` cancels the timer.
    timers: BTreeMap<String, Option<Duration>>,
    is_complete: bool,
}

struct Published {
    event: Box<AnyValue>,
    publish: for<'b> fn(&'b Broker, Box<AnyValue>) -> Option<Publish<'b, EventId>>,
}

impl Saga {
    /// The text of the key field of the instance's events.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The tenant of the events that it publishes.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The store's time, from which timers count. In the test kit, it is the virtual time.
    pub fn now(&self) -> SystemTime {
        self.now
    }

    /// Publishes an event, with the instance's tenant and correlation ID.
    pub fn publish<E: Event>(&mut self, event: E) {
        self.published.push(Published {
            event: Box::new(event),
            publish: |broker, event| Some(broker.publish(*event.downcast::<E>().ok()?)),
        });
    }

    /// Has the `#[timer]` of this name run after `delay`. If it is set already, it is moved.
    pub fn set_timer(&mut self, name: &str, delay: Duration) {
        self.timers.insert(name.to_owned(), Some(delay.min(LONGEST_WAIT)));
    }

    /// Keeps the timer from running, if it is set.
    pub fn cancel_timer(&mut self, name: &str) {
        self.timers.insert(name.to_owned(), None);
    }

    /// Ends the instance after this step, and cancels its timers.
    pub fn complete(&mut self) {
        self.is_complete = true;
    }
}

/// For calling a step directly, in a unit test.
impl Saga {
    /// One that has done nothing yet.
    pub fn new(key: impl fmt::Display) -> Self {
        let (published, timers) = Default::default();
        Self {
            key: key.to_string(),
            tenant: None,
            now: time::now(),
            published,
            timers,
            is_complete: false,
        }
    }

    /// The events of this type that steps have published, in order.
    pub fn published<E: Event>(&self) -> Vec<&E> {
        self.published.iter().filter_map(|it| it.event.downcast_ref()).collect()
    }

    /// The delay that a step has set this timer to, unless it has been cancelled since.
    pub fn timer(&self, name: &str) -> Option<Duration> {
        self.timers.get(name).copied().flatten().filter(|_| !self.is_complete)
    }

    /// Whether a step has completed the instance.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

impl fmt::Debug for Saga {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saga")
            .field("key", &self.key)
            .field("timers", &self.timers)
            .field("is_complete", &self.is_complete)
            .finish_non_exhaustive()
    }
}
