//! A consumer, ready to be run.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::delivery::{Batch, Delivery};
use crate::consumer::attempt::Attempt;
use crate::consumer::config::{Config, Filter};
use crate::consumer::definition::{Definition, Handler};
use crate::consumer::failure::{Failure, HandlerResult};
use crate::consumer::parameters::Requirement;
#[cfg(sql)]
use crate::drivers::{self, HandlerConnection};
use crate::event::Probe;
use crate::event::message::Message;
use crate::event::message_type::MessageType;
use crate::event::record::Record;

type Answer<'a> = BoxFuture<'a, Result<(), Failure>>;

/// A consumer that is made at run time, for [`Broker::subscribe`](crate::Broker::subscribe) or
/// [`Builder::subscribe`](crate::Builder::subscribe). Mistakes in it are reported there.
#[must_use]
pub struct Registration {
    pub(crate) definition: Definition,
    /// The type that its handler takes, with that type's name.
    takes: (TypeId, &'static str),
    takes_batches: bool,
    /// One that its constructor has found.
    mistake: Option<String>,
}

impl Registration {
    /// A consumer of one event at a time.
    pub fn new<E, Handled, Kind>(
        id: impl Into<String>,
        config: Config,
        handler: impl Fn(Delivery<E>) -> Handled + Send + Sync + 'static,
    ) -> Self
    where
        E: Message,
        Handled: Future<Output: HandlerResult<Kind>> + Send + 'static,
    {
        Self::typed(E::__TYPE, id.into(), config, &[], move |attempt| {
            answer(attempt.decode().and_then(|event| Delivery::new(event, &attempt)).map(&handler))
        })
    }

    /// A consumer of up to [`Config::batch`] events at a time.
    pub fn batched<E, Handled, Kind>(
        id: impl Into<String>,
        config: Config,
        handler: impl Fn(Batch<E>) -> Handled + Send + Sync + 'static,
    ) -> Self
    where
        E: Message,
        Handled: Future<Output: HandlerResult<Kind>> + Send + 'static,
    {
        Self::typed(E::__TYPE, id.into(), config, &[], move |attempt| {
            answer(Batch::new(&attempt).map(&handler))
        })
        .taking_batches(true)
    }

    /// A consumer whose writes commit together with its acknowledgement. The handler returns
    /// `Box::pin(async move { … })`.
    #[cfg(sql)]
    pub fn transactional<E, C, Handled, Kind>(
        id: impl Into<String>,
        config: Config,
        handler: impl for<'c> Fn(Delivery<E>, &'c mut C) -> BoxFuture<'c, Handled>
        + Send
        + Sync
        + 'static,
    ) -> Self
    where
        E: Message,
        C: HandlerConnection,
        Handled: HandlerResult<Kind> + 'static,
    {
        let transaction = drivers::requirement::<C>();
        Self::typed(E::__TYPE, id.into(), config, &[transaction], move |mut attempt| {
            let delivery = attempt.decode().and_then(|event| Delivery::new(event, &attempt));
            answer(delivery.and_then(|it| Ok(handler(it, attempt.take_connection()?))))
        })
    }

    /// A consumer of the events of `probe` that `predicate` accepts, for code that does not know
    /// their type.
    pub fn untyped<Handled, Kind>(
        id: impl Into<String>,
        probe: &'static Probe,
        predicate: impl Fn(&(dyn Any + Send + Sync)) -> bool + Send + Sync + 'static,
        mut config: Config,
        handler: impl Fn(Delivery<dyn Any + Send + Sync>) -> Handled + Send + Sync + 'static,
    ) -> Self
    where
        Handled: Future<Output: HandlerResult<Kind>> + Send + 'static,
    {
        let keep = Arc::new(move |record: &Record| Ok(predicate(&*record.shared_as(probe)?)));
        let filter = Filter { keep, takes: TypeId::of::<dyn Any>(), type_name: probe.type_name };
        let replaced = config.filter.replace(filter);
        let handler = boxed(move |attempt| {
            let event = attempt.events[0].record.shared_as(probe).map_err(Failure::permanent);
            answer(event.and_then(|event| Delivery::new(event, &attempt)).map(&handler))
        });
        let (id, probes, requirements) = (id.into(), vec![probe], Vec::new());
        Self {
            definition: Definition { id, config, probes, requirements, handler, saga: None },
            takes: (TypeId::of::<dyn Any>(), probe.type_name),
            takes_batches: false,
            mistake: replaced.map(|_| "it has a `filter`; put that into its predicate".to_owned()),
        }
    }

    pub(crate) fn typed(
        takes: MessageType,
        id: String,
        config: Config,
        requirements: &[Requirement],
        handler: impl for<'a> Fn(Attempt<'a>) -> Answer<'a> + Send + Sync + 'static,
    ) -> Self {
        let (probes, requirements) = (takes.probes(), requirements.to_vec());
        let definition =
            Definition { id, config, probes, requirements, handler: boxed(handler), saga: None };
        let takes = (takes.id, takes.name());
        Self { definition, takes, takes_batches: false, mistake: None }
    }

    pub(crate) fn of_saga(definition: Definition, mistake: Option<String>) -> Self {
        Self {
            definition,
            takes: (TypeId::of::<()>(), "several types"),
            takes_batches: false,
            mistake,
        }
    }

    pub(crate) fn taking_batches(self, takes_batches: bool) -> Self {
        Self { takes_batches, ..self }
    }

    /// Where its options do not fit its handler.
    pub(super) fn mistakes(&self) -> impl Iterator<Item = String> {
        let (config, (type_id, name)) = (&self.definition.config, self.takes);
        let filter = config.filter.iter().filter(move |filter| filter.takes != type_id);
        let filter = filter
            .map(move |it| format!("it takes `{name}`, but its `filter` takes `{}`", it.type_name));
        let key = config.key.iter().filter(move |key| key.takes != type_id);
        let key =
            key.map(move |it| format!("it takes `{name}`, but its `key` takes `{}`", it.type_name));
        let batch = match (self.takes_batches, config.batch) {
            (true, None) => Some("a handler of batches needs `Config::batch`"),
            (false, Some(_)) => Some(
                "`Config::batch` needs `Registration::batched`, or a handler that takes a slice",
            ),
            _ => None,
        };
        filter.chain(key).chain(self.mistake.as_deref().into_iter().chain(batch).map(str::to_owned))
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Definition { id, config, probes, .. } = &self.definition;
        f.debug_struct("Registration")
            .field("id", id)
            .field("config", config)
            .field("events", probes)
            .finish()
    }
}

fn boxed(
    handler: impl for<'a> Fn(Attempt<'a>) -> Answer<'a> + Send + Sync + 'static,
) -> Box<Handler> {
    Box::new(handler)
}

fn answer<'a, Kind>(
    called: Result<impl Future<Output: HandlerResult<Kind>> + Send + 'a, Failure>,
) -> Answer<'a> {
    Box::pin(async move { called?.await.__into_result() })
}
