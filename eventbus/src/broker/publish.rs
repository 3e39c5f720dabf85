//! A call to publish, before it is awaited.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use super::hooks::Storing;
use super::publisher::{Publisher, Publishing};
use super::request::Request;
use crate::error::{Error, Result};
use crate::event::envelope::{Envelope, EventId};
use crate::event::message::RawEvent;
use crate::event::record::{Due, Publication, PublishedIds};

/// Events that are about to be published. Set any options, then await it for their IDs.
///
/// `Kind` is [`RawEvent`] if they have no Rust type.
#[must_use = "nothing is published until this is awaited"]
pub struct Publish<'a, Ids, Kind = ()> {
    publisher: &'a Publisher,
    stage: Stage<'a>,
    ids: fn(PublishedIds) -> Ids,
    kind: PhantomData<fn() -> Kind>,
}

enum Stage<'a> {
    Unpolled(Request<'a>),
    Running(Publishing<'a>),
    Over,
}

impl<'a> Publish<'a, Vec<EventId>> {
    pub(super) fn all(publisher: &'a Publisher, request: Request<'a>) -> Self {
        let ids = |it: PublishedIds| it.first_id.and_following(it.events);
        Self { publisher, stage: Stage::Unpolled(request), ids, kind: PhantomData }
    }
}

impl<'a, Kind> Publish<'a, EventId, Kind> {
    /// The request must have one event.
    pub(super) fn one(publisher: &'a Publisher, request: Request<'a>) -> Self {
        Self {
            publisher,
            stage: Stage::Unpolled(request),
            ids: |it| it.first_id,
            kind: PhantomData,
        }
    }

    /// Publishes it through `store`, for a caller that commits it with something else.
    pub(crate) async fn store_with(
        self,
        store: impl FnOnce(Publication) -> Storing<'a>,
    ) -> Result<()> {
        let Stage::Unpolled(request) = self.stage else {
            return Err(Error::Refused("the event is being published already".to_owned()));
        };
        self.publisher.publish_with(request, store)?.await.map(drop)
    }

    /// Holds the event back for `delay`. It replaces an event of its name, tenant and `key` that is
    /// still held back, so of a quick series only the last is delivered. That comes at most ten times
    /// `delay` after the first.
    pub fn debounce(self, key: impl Into<String>, delay: Duration) -> Self {
        self.delay(delay).with(|it| it.debounce = Some(key.into()))
    }

    /// How long after the first event of a [debounced](Self::debounce) series one is delivered, at the latest.
    pub fn debounce_at_most(self, wait: Duration) -> Self {
        self.with(|it| it.debounce_at_most = Some(wait))
    }
}

impl Publish<'_, EventId, RawEvent> {
    /// The event's key: the text of the field that `#[event(key = …)]` would name.
    pub fn key(self, key: impl Into<String>) -> Self {
        self.with(|it| {
            if let Ok([draft]) = it.drafts.as_deref_mut() {
                draft.key = Some(key.into().into());
            }
        })
    }
}

impl<'a, Ids, Kind> Publish<'a, Ids, Kind> {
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

    /// Adds a header, or replaces the one of this name. A name is 1 to 255 ASCII characters without
    /// spaces. `traceparent`, `tracestate`, `content-type` and those that start with `ce_` are taken.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|it| it.headers.set(name.into(), value.into()))
    }

    /// Takes the tenant, the correlation ID and the [inherited](crate::Builder::inherit_headers)
    /// headers of `cause`, and its ID as the causation ID.
    pub fn caused_by(self, cause: &Envelope) -> Self {
        let inherited = &self.publisher.node.settings.inherited_headers;
        self.with(|it| it.lineage = cause.child_context(inherited))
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

    /// Publishes in the transaction of a library that is not async, such as Diesel, in place of
    /// `.await`. It blocks the thread, as that library's own calls do.
    #[cfg(sql)]
    pub fn blocking_in(
        self,
        transaction: &mut impl crate::drivers::BlockingConnection,
    ) -> Result<Ids> {
        if matches!(&self.stage, Stage::Unpolled(request) if request.connection.is_some()) {
            let twice =
                "this call has a transaction already; begin it with `publish`, or `.await` it";
            return Err(crate::Error::Refused(twice.to_owned()));
        }
        crate::drivers::block_on(&self.publisher.node.runtime, transaction, |connection| {
            self.with(|it| it.connection = Some(connection))
        })
    }
}

impl<Ids, Kind> Future for Publish<'_, Ids, Kind> {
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

impl<Ids, Kind> fmt::Debug for Publish<'_, Ids, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish").finish_non_exhaustive()
    }
}
