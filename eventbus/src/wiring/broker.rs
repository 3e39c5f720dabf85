//! The handle to a running bus.

use std::fmt;

use super::admin::Admin;
use super::checks::{self, Surroundings};
#[cfg(sql)]
use super::connections::SqlConnection;
use super::delivery::Delivery;
use super::publish::Publish;
use super::registration::Registration;
use crate::runtime::publishing::Publisher;
#[cfg(sql)]
use crate::runtime::publishing::Request;
use crate::vocabulary::config::Config;
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::event::Event;
use crate::vocabulary::failure::HandlerResult;
use crate::vocabulary::message::Message;

/// A running event bus, on any engine. Clones share it, and it runs until [`Self::stop`], even if
/// all of them are dropped.
#[derive(Clone)]
pub struct Broker(pub(crate) Publisher);

impl Broker {
    /// Stores an event. It never waits for handlers, and reports none of their failures.
    pub fn publish<E: Event>(&self, event: E) -> Publish<'_, EventId> {
        Publish::one(&self.0, self.0.request([event]))
    }

    /// Stores all of the events, in this order, or none.
    pub fn publish_all<E: Event>(
        &self,
        events: impl IntoIterator<Item = E>,
    ) -> Publish<'_, Vec<EventId>> {
        Publish::all(&self.0, self.0.request(events))
    }

    /// Stores an event in the caller's transaction: it is delivered if and only if that commits.
    /// The memory engine cannot promise that, and returns an error.
    #[cfg(sql)]
    pub fn publish_in<'a, E: Event, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        event: E,
    ) -> Publish<'a, EventId> {
        let connection = Some(transaction.__connection());
        Publish::one(&self.0, Request { connection, ..self.0.request([event]) })
    }

    /// [`Self::publish_all`] in the caller's transaction.
    #[cfg(sql)]
    pub fn publish_all_in<'a, E: Event, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        events: impl IntoIterator<Item = E>,
    ) -> Publish<'a, Vec<EventId>> {
        let connection = Some(transaction.__connection());
        Publish::all(&self.0, Request { connection, ..self.0.request(events) })
    }

    /// Deletes a delayed event. `false` means that it is unknown, or has already entered the log.
    pub async fn cancel(&self, id: &EventId) -> Result<bool> {
        self.0.cancel(id).await
    }

    /// [`Self::cancel`] in the caller's transaction.
    #[cfg(sql)]
    pub fn cancel_in<'a, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        id: &'a EventId,
    ) -> impl Future<Output = Result<bool>> + Send + 'a {
        self.0.cancel_in(transaction.__connection(), id)
    }

    /// Registers and starts a consumer, without a macro.
    ///
    /// ```
    /// # use eventbus::{Config, Delivery, RawEvent};
    /// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
    /// # let broker = eventbus::run(eventbus::Memory).await?;
    /// let config = Config::fifo().pattern("device-record.*");
    /// let audit = |event: Delivery<RawEvent>| async move { println!("{}", event.json()) };
    /// broker.consume("audit", config, audit).await?;
    /// # broker.stop().await }
    /// ```
    pub fn consume<E, Handled, Kind>(
        &self,
        id: impl Into<String>,
        config: Config,
        handler: impl Fn(Delivery<E>) -> Handled + Send + Sync + 'static,
    ) -> impl Future<Output = Result<()>> + Send
    where
        E: Message,
        Handled: Future<Output: HandlerResult<Kind>> + Send + 'static,
    {
        self.subscribe(Registration::new(id, config, handler))
    }

    /// Registers and starts a consumer. An ID that is already running is an error.
    pub async fn subscribe(&self, registration: Registration) -> Result<()> {
        let node = &self.0.node;
        let _alone = node.enrolling.lock().await;
        node.check_not_stopping()?;
        let states = (!node.settings.publish_only).then_some(&node.states);
        let around =
            Surroundings { engine: Some(node.traits.name), states, running: node.identities() };
        Error::check(checks::problems(std::slice::from_ref(&registration), around))?;
        node.enrol(vec![registration.definition]).await
    }

    /// Up to `limit` dead letters of all consumers, oldest first.
    pub async fn find_exhausted(&self, limit: usize) -> Result<Vec<DeadLetter>> {
        self.admin().dead_letters(&DeadLetterFilter::all(), limit).await
    }

    /// Gives a dead letter a fresh budget of attempts, at its original place in the order. `false`
    /// means that the reference is unknown, or has been resubmitted already.
    pub async fn resubmit(&self, reference: &str) -> Result<bool> {
        self.admin().resubmit(reference).await
    }

    /// An operator's commands: pausing, replaying, and more on dead letters.
    pub fn admin(&self) -> Admin {
        Admin::of(&self.0.node)
    }

    /// Waits until all that was committed before the call, and all that its handlers published in
    /// turn, is handled or parked by the consumers that this node runs.
    ///
    /// It waits for retries and through outages, but not for events that are held behind a dead
    /// letter or belong to a paused consumer. A delayed event counts if it was due at the call, or
    /// already when a handler published it.
    pub async fn settled(&self) -> Result<()> {
        self.0.node.settled().await
    }

    /// Whether the broker is running and can reach its store, as a readiness probe asks. It answers
    /// within 3 seconds. Handlers that fail do not make it unhealthy.
    pub async fn health(&self) -> Result<()> {
        self.0.node.health().await
    }

    /// Takes no new work, waits for the handlers in flight, saves progress and hands over to other
    /// nodes. Later calls of other methods fail with [`Error::Stopped`].
    ///
    /// Handlers that outlast [`Builder::stop_timeout`](crate::Builder::stop_timeout) are cancelled,
    /// with no attempt spent. Called by a handler, it returns at once and the rest follows.
    pub async fn stop(&self) -> Result<()> {
        self.0.node.stop().await
    }

    /// Waits for Ctrl-C, SIGTERM or another caller's [`Self::stop`], then stops.
    pub async fn until_signal(&self) -> Result<()> {
        let signalled = self.0.node.unless_stopping(signal()).await.unwrap_or(Ok(()));
        signalled.map_err(|error| Error::Refused(format!("cannot listen for signals: {error}")))?;
        self.stop().await
    }
}

#[cfg(unix)]
pub(crate) async fn signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}

#[cfg(not(unix))]
pub(crate) use tokio::signal::ctrl_c as signal;

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = &self.0.node;
        f.debug_struct("Broker")
            .field("engine", &node.traits.name)
            .field("node", &node.id())
            .finish()
    }
}
