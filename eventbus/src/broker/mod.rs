//! The handle to a running bus.

pub(crate) mod builder;
mod checks;
pub(crate) mod delivery;
pub(crate) mod hooks;
pub(crate) mod publish;
mod publisher;
pub(crate) mod registration;
pub(crate) mod registry;
mod report;
mod request;
pub(crate) mod schedules;

use std::fmt;

use self::checks::Environment;
use self::delivery::Delivery;
use self::hooks::Hooks;
use self::publish::Publish;
use self::publisher::Publisher;
use self::registration::Registration;
use self::request::{Draft, Request};
use crate::admin::Admin;
use crate::consumer::attempt::Attempt;
use crate::consumer::config::Config;
use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::consumer::failure::{Failure, HandlerResult};
use crate::consumer::parameters::FromAttempt;
#[cfg(sql)]
use crate::drivers::{self, BlockingConnection, SqlConnection};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::envelope::EventId;
use crate::event::message::{Message, RawEvent};
use crate::runtime::waiters::Outcome;
use crate::runtime::{self, running, settling};
use crate::signal::signal;

/// A running event bus, on any engine. Clones share it, and it runs until [`Self::stop`], even if
/// all of them are dropped.
#[derive(Clone)]
pub struct Broker(pub(crate) Publisher);

impl Broker {
    fn typed<'a, E: Event>(&self, events: impl IntoIterator<Item = E>) -> Request<'a> {
        self.0.request(E::NAME, Draft::typed(&self.0.node, events))
    }

    fn raw<'a>(&self, name: &'a str, json: impl fmt::Display) -> Request<'a> {
        self.0.request(name, Draft::raw(&self.0.node, name, json.to_string()))
    }

    /// Stores an event. It never waits for handlers, and reports none of their failures.
    pub fn publish<E: Event>(&self, event: E) -> Publish<'_, EventId> {
        Publish::one(&self.0, self.typed([event]))
    }

    /// Stores all of the events, in this order, or none.
    pub fn publish_all<E: Event>(
        &self,
        events: impl IntoIterator<Item = E>,
    ) -> Publish<'_, Vec<EventId>> {
        Publish::all(&self.0, self.typed(events))
    }

    /// Stores an event in the caller's transaction: it is delivered if and only if that commits.
    /// The memory engine cannot promise that, and returns an error.
    #[cfg(sql)]
    pub fn publish_in<'a, E: Event, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        event: E,
    ) -> Publish<'a, EventId> {
        let connection = Some(drivers::connection(transaction));
        Publish::one(&self.0, Request { connection, ..self.typed([event]) })
    }

    /// [`Self::publish_all`] in the caller's transaction.
    #[cfg(sql)]
    pub fn publish_all_in<'a, E: Event, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        events: impl IntoIterator<Item = E>,
    ) -> Publish<'a, Vec<EventId>> {
        let connection = Some(drivers::connection(transaction));
        Publish::all(&self.0, Request { connection, ..self.typed(events) })
    }

    /// Stores an event that has no Rust type. `json` is its text, or a `serde_json::Value`. Nothing
    /// checks that it fits the type that consumers take, and one that cannot decode it parks it.
    pub fn publish_raw<'a>(
        &'a self,
        name: &'a str,
        json: impl fmt::Display,
    ) -> Publish<'a, EventId, RawEvent> {
        Publish::one(&self.0, self.raw(name, json))
    }

    /// [`Self::publish_raw`] in the caller's transaction.
    #[cfg(sql)]
    pub fn publish_raw_in<'a, C: SqlConnection>(
        &'a self,
        transaction: &'a mut C,
        name: &'a str,
        json: impl fmt::Display,
    ) -> Publish<'a, EventId, RawEvent> {
        let connection = Some(drivers::connection(transaction));
        Publish::one(&self.0, Request { connection, ..self.raw(name, json) })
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
        let mut connection = drivers::connection(transaction);
        async move { self.0.cancel_in(&mut *connection, id).await }
    }

    /// [`Self::cancel_in`] for a library that is not async. See [`Publish::blocking_in`].
    #[cfg(sql)]
    pub fn blocking_cancel_in(
        &self,
        transaction: &mut impl BlockingConnection,
        id: &EventId,
    ) -> Result<bool> {
        drivers::block_on(&self.0.node.runtime, transaction, async |mut connection| {
            self.0.cancel_in(&mut *connection, id).await
        })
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
        node.check_may_write()?;
        let _alone = node.consumers.adding.lock().await;
        node.shutdown.check_not_stopping()?;
        let (role, provided) = (node.settings.role, Some(&node.settings));
        Error::check(checks::never_runs(&registration, role).into_iter().collect())?;
        let (engine, running) = (Some(node.capabilities.name), node.consumers.identities());
        let around = Environment { engine, role, provided, running };
        Error::check(checks::problems(std::slice::from_ref(&registration), around))?;
        runtime::registration::register(node, vec![registration.definition]).await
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
    /// It waits for retries, snoozes, limits and outages, but not for events that are held behind a dead
    /// letter, wait for another release, or belong to a paused consumer or tenant. A delayed event counts if
    /// it was due at the call, or already when a handler published it.
    pub async fn settled(&self) -> Result<()> {
        let node = &self.0.node;
        node.shutdown.check_not_stopping()?;
        if running::is_in_handler(node) {
            let reason = "`settled` would wait for the handler that calls it; call it from outside";
            return Err(Error::Refused(reason.to_owned()));
        }
        match &Hooks::of(node).test {
            Some(test) => test.settled(node).await,
            None if !node.settings.role.polls() => Ok(()),
            None => node.shutdown.unless_stopping(settling::settle(node)).await,
        }
    }

    /// Waits until this consumer, on whichever node, has handled or parked this event. It waits
    /// through retries, pauses and outages, so put a timeout around it. It is safe to cancel.
    ///
    /// It is an error if the store has no such consumer or event, or the consumer does not take it.
    ///
    /// ```
    /// # use eventbus::{Config, Delivery, Outcome, RawEvent};
    /// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
    /// # let broker = eventbus::run(eventbus::Memory).await?;
    /// # broker.consume("devices.view", Config::fifo().pattern("*"), |_: Delivery<RawEvent>| async {}).await?;
    /// let id = broker.publish_raw("device.added.v1", "{}").await?;
    /// assert_eq!(broker.wait_for(&id, "devices.view").await?, Outcome::Handled);
    /// # broker.stop().await }
    /// ```
    pub async fn wait_for(&self, id: &EventId, consumer: &str) -> Result<Outcome> {
        let node = &self.0.node;
        node.shutdown.check_not_stopping()?;
        node.check_may_write()?;
        let moving_the_clock = async {
            if let Some(test) =
                Hooks::of(node).test.as_ref().filter(|_| !running::is_in_handler(node))
            {
                test.settled(node).await?;
            }
            std::future::pending().await
        };
        let outcome = async {
            tokio::select! {
                biased;
                failed = moving_the_clock => failed,
                outcome = node.waiters.wait_for(id.clone(), consumer.to_owned()) => outcome,
            }
        };
        node.shutdown.unless_stopping(outcome).await?
    }

    /// Whether the broker is running and can reach its store, as a readiness probe asks. It answers
    /// within 3 seconds. Handlers that fail do not make it unhealthy.
    pub async fn health(&self) -> Result<()> {
        self.0.node.check_health().await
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
        let signalled = self.0.node.shutdown.unless_stopping(signal()).await.unwrap_or(Ok(()));
        signalled.map_err(|error| Error::Refused(format!("cannot listen for signals: {error}")))?;
        self.stop().await
    }
}

#[diagnostic::do_not_recommend]
impl FromAttempt<'_> for Broker {
    fn from_attempt(attempt: &mut Attempt<'_>) -> Result<Self, Failure> {
        Publisher::of(attempt).map(Self)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = &self.0.node;
        f.debug_struct("Broker")
            .field("engine", &node.capabilities.name)
            .field("node", &node.id())
            .finish()
    }
}
