//! Taking a request to where it is stored: the store, the caller's transaction, or a handler's.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::hooks::{Hooks, Storing};
use super::request::{Draft, Request};
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::error::{Error, Result};
use crate::event::envelope::{EventId, Lineage};
use crate::event::record::{Publication, PublishedIds};
use crate::runtime::node::Node;
use crate::runtime::outgoing::{Offered, Outgoing};
use crate::runtime::running::{self, WorkerSlot};
use crate::store::connection::Connection;
use crate::store::errors::ErrorKind;
use crate::telemetry::Sending;

const ROLLED_BACK: &str = "this `Broker` was given to a transactional attempt that has failed, so its \
                           events are rolled back; to publish whatever the outcome, use the one from `run`";

/// A node, and what events that are published through this handle inherit.
#[derive(Clone)]
pub(crate) struct Publisher {
    pub node: Arc<Node>,
    /// What it inherits outside a handler's task. `None` for the root handle.
    lineage: Option<Lineage>,
    /// Set for a transactional handler.
    outgoing: Option<Arc<Outgoing>>,
}

/// Yields the IDs of the events, or of those that first had their idempotency key.
pub(super) struct Publishing<'a> {
    node: &'a Node,
    name: &'a str,
    sending: Sending,
    own: PublishedIds,
    stored: Storing<'a>,
}

impl Future for Publishing<'_> {
    type Output = Result<PublishedIds>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { node, name, sending, own, stored } = &mut *self;
        let stored = ready!(sending.0.in_scope(|| stored.as_mut().poll(context)));
        Poll::Ready(Ok(stored.inspect_err(|error| sending.failed(error))?.unwrap_or_else(|| {
            node.telemetry.published(name, own.events);
            if own.events > 0 {
                node.announcer.note_published(name);
            }
            own.clone()
        })))
    }
}

impl Publisher {
    pub(super) fn new(node: Arc<Node>) -> Self {
        Self { node, lineage: None, outgoing: None }
    }

    /// It inherits from the attempt, even in a task that the handler spawns.
    pub(super) fn of(attempt: &Attempt<'_>) -> Result<Self, Failure> {
        let worker: &WorkerSlot =
            attempt.worker.downcast_ref().ok_or("the attempt has no worker")?;
        let (node, running) = (worker.node.clone(), worker.attempt.lock());
        let running = running.as_ref().ok_or("the attempt has ended")?;
        Ok(Self { lineage: Some(running.lineage(&node)), outgoing: running.outgoing.clone(), node })
    }

    pub(super) fn request<'a>(&self, name: &'a str, drafts: Result<Vec<Draft>>) -> Request<'a> {
        // A handle that was kept from an earlier attempt must not lend its tenant to this one.
        let of_running_attempt = running::with(&self.node, |it| it.lineage(&self.node));
        Request {
            name,
            drafts,
            lineage: of_running_attempt.or_else(|| self.lineage.clone()).unwrap_or_default(),
            headers: Default::default(),
            occurred_at: None,
            idempotency_key: None,
            due: None,
            debounce: None,
            debounce_at_most: None,
            connection: None,
        }
    }

    /// Checks the request, and returns the work of storing it.
    pub(super) fn publish<'a>(&'a self, mut request: Request<'a>) -> Result<Publishing<'a>> {
        let (node, connection) = (&*self.node, request.connection.take());
        self.publish_with(request, |publication| match connection {
            Some(connection) => Box::pin(self.append_in(connection, publication)),
            None if publication.records.is_empty() => Box::pin(std::future::ready(Ok(None))),
            // Memory has neither connections nor outages, which spares each event an allocation.
            None if !node.capabilities.durable => node.store.append(publication),
            None => Box::pin(self.append(publication)),
        })
    }

    /// Checks the request, and hands its events to `store`.
    pub(super) fn publish_with<'a>(
        &'a self,
        mut request: Request<'a>,
        store: impl FnOnce(Publication) -> Storing<'a>,
    ) -> Result<Publishing<'a>> {
        let (node, hooks) = (&*self.node, Hooks::of(&self.node));
        let own_depth = self.lineage.as_ref().map(|lineage| lineage.depth);
        let depth = running::with(node, |attempt| attempt.depth).max(own_depth).unwrap_or(0);
        node.shutdown.check_open()?;
        // Memory drops its queues when it stops, so it takes no more than handlers need to finish.
        if !node.capabilities.durable && depth == 0 {
            node.shutdown.check_not_stopping()?;
        }
        let sending = Sending::begin(request.name, &mut request.lineage);
        // A delayed event starts again at depth 0. Otherwise, one that schedules itself again
        // would keep `settled` from ever returning.
        let has_to_wait = request.due.is_some_and(|due| !due.time_left().is_zero());
        request.lineage.depth = if has_to_wait { 0 } else { depth };
        let name = request.name;
        let mut publication =
            request.seal(node, hooks).inspect_err(|error| sending.failed(error))?;
        hooks.test.iter().for_each(|test| test.sealed(&mut publication));
        sending.carries(&publication.records);
        let own = publication.ids();
        let mut stored = store(publication);
        if let Some(test) = &hooks.test {
            stored = test.storing(stored);
        }
        Ok(Publishing { node, name, sending, own, stored })
    }

    /// This handle's transaction while it is open, or else that of the handler on this task.
    fn open_transaction(&self) -> Option<Arc<Outgoing>> {
        let own = self.outgoing.clone().filter(|outgoing| outgoing.is_open());
        own.or_else(|| running::with(&self.node, |attempt| attempt.outgoing.clone()).flatten())
    }

    async fn append(&self, mut publication: Publication) -> Result<Option<PublishedIds>> {
        let store = &*self.node.store;
        if let Some(outgoing) = self.open_transaction() {
            publication = match outgoing.offer(store, publication).await? {
                Offered::Taken(original) => return Ok(original),
                Offered::TooLate(publication) => publication,
            };
        }
        if self.outgoing.as_ref().is_some_and(|it| it.has_failed())
            && !running::is_in_handler(&self.node)
        {
            return Err(Error::Refused(ROLLED_BACK.to_owned()));
        }
        let appended = store.append(publication).await;
        if let Err(error @ Error::Storage(_)) = &appended
            && !store.classify(error).is_some_and(ErrorKind::is_rejection)
        {
            running::with(&self.node, |attempt| attempt.met_outage = true);
        }
        appended
    }

    async fn append_in(
        &self,
        mut connection: Box<dyn Connection + '_>,
        publication: Publication,
    ) -> Result<Option<PublishedIds>> {
        let (store, connection) = (&*self.node.store, &mut *connection);
        match self.open_transaction().filter(|_| !publication.records.is_empty()) {
            Some(outgoing) => Box::pin(outgoing.append_in(store, connection, &publication)).await,
            None => store.append_in(connection, &publication).await,
        }
    }

    pub(super) async fn cancel(&self, id: &EventId) -> Result<bool> {
        self.node.shutdown.check_open()?;
        if self.open_transaction().is_some() {
            return Err(Error::Refused(
                "a transactional handler cancels in its transaction; call `cancel_in` with its \
                 connection"
                    .to_owned(),
            ));
        }
        self.node.store.cancel(id).await
    }

    #[cfg(sql)]
    pub(super) async fn cancel_in(&self, on: &mut dyn Connection, id: &EventId) -> Result<bool> {
        self.node.shutdown.check_open()?;
        match self.open_transaction() {
            Some(outgoing) => outgoing.cancel_in(&*self.node.store, on, id).await,
            None => self.node.store.cancel_in(on, id).await,
        }
    }
}
