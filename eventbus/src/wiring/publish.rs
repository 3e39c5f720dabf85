//! A call to publish, before it is awaited.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use crate::runtime::publishing::{Publisher, Publishing, Request};
use crate::vocabulary::envelope::{Envelope, EventId};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Due, Original};

/// Events that are about to be published. Set any options, then await it for their IDs.
#[must_use = "nothing is published until this is awaited"]
pub struct Publish<'a, Ids> {
    publisher: &'a Publisher,
    stage: Stage<'a>,
    ids: fn(Original) -> Ids,
}

enum Stage<'a> {
    Unpolled(Request<'a>),
    Running(Publishing<'a>),
    Over,
}

impl<'a> Publish<'a, Vec<EventId>> {
    pub(super) fn all(publisher: &'a Publisher, request: Request<'a>) -> Self {
        let ids = |it: Original| it.first_id.and_following(it.events);
        Self { publisher, stage: Stage::Unpolled(request), ids }
    }
}

impl<'a> Publish<'a, EventId> {
    /// The request must have one event.
    pub(super) fn one(publisher: &'a Publisher, request: Request<'a>) -> Self {
        Self { publisher, stage: Stage::Unpolled(request), ids: |it| it.first_id }
    }
}

impl<'a, Ids> Publish<'a, Ids> {
    fn with(mut self, option: impl FnOnce(&mut Request<'a>)) -> Self {
        if let Stage::Unpolled(request) = &mut self.stage {
            option(request);
        }
        self
    }

    /// The tenant that the events belong to.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.with(|it| it.lineage.tenant = Some(tenant.into().into()))
    }

    /// What ties the events to one piece of work. Default: each event's own ID.
    pub fn correlation_id(self, id: impl Into<String>) -> Self {
        self.with(|it| it.lineage.correlation_id = Some(id.into().into()))
    }

    /// The ID of the event or request that caused them.
    pub fn causation_id(self, id: impl Into<String>) -> Self {
        self.with(|it| it.lineage.causation_id = Some(id.into().into()))
    }

    /// Takes the tenant and correlation ID of `cause`, and its ID as the causation ID.
    pub fn caused_by(self, cause: &Envelope) -> Self {
        self.with(|it| it.lineage = cause.bequest())
    }

    /// When the fact happened. Default: now.
    pub fn occurred_at(self, time: impl Into<SystemTime>) -> Self {
        self.with(|it| it.occurred_at = Some(time.into()))
    }

    /// Drops this call if another with the same event name, tenant and key came within the
    /// [window](crate::Builder::idempotency_window), and yields that one's IDs.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        self.with(|it| it.idempotency_key = Some(key.into()))
    }

    /// Holds the events back for this long, by the store's clock.
    pub fn delay(self, delay: Duration) -> Self {
        self.with(|it| it.due = (!delay.is_zero()).then_some(Due::After(delay)))
    }

    /// Holds the events back until this time, by the store's clock.
    pub fn at(self, time: impl Into<SystemTime>) -> Self {
        self.with(|it| it.due = Some(Due::At(time.into())))
    }
}

impl<Ids> Future for Publish<'_, Ids> {
    type Output = Result<Ids>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Ids>> {
        let mut running = match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Unpolled(request) => self.publisher.publish(request)?,
            Stage::Running(running) => running,
            Stage::Over => return Poll::Pending,
        };
        let polled = Pin::new(&mut running).poll(context);
        if polled.is_pending() {
            self.stage = Stage::Running(running);
        }
        polled.map_ok(self.ids)
    }
}

impl<Ids> fmt::Debug for Publish<'_, Ids> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish").finish_non_exhaustive()
    }
}
