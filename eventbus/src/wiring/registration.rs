//! A consumer, ready to be run.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

#[cfg(sql)]
use super::connections::{self, HandlerConnection};
use super::delivery::{Batch, Delivery};
use crate::runtime::call::Call;
use crate::runtime::definition::{Definition, Need};
use crate::vocabulary::config::{Config, Filter};
use crate::vocabulary::event::Probe;
use crate::vocabulary::failure::{Failure, HandlerResult};
use crate::vocabulary::message::Message;
use crate::vocabulary::record::Record;

type Answer<'a> = BoxFuture<'a, Result<(), Failure>>;

/// A consumer that is made at run time, for [`Broker::subscribe`](crate::Broker::subscribe) or
/// [`Builder::subscribe`](crate::Builder::subscribe). Mistakes in it are reported there.
#[must_use]
pub struct Registration {
    pub(crate) definition: Definition,
    /// Those that only its types show.
    pub(super) mistakes: Vec<String>,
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
        Self::typed::<E>(id.into(), config, &[], move |call| {
            answer(call.event().map(|event| handler(Delivery::new(event, &call))))
        })
        .expect_batches(false)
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
        Self::typed::<E>(id.into(), config, &[], move |call| {
            answer(Batch::new(&call).map(&handler))
        })
        .expect_batches(true)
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
        Self::typed::<E>(id.into(), config, &[Need::Transaction(C::ENGINE)], move |mut call| {
            let delivery = call.event().map(|event| Delivery::new(event, &call));
            answer(
                delivery.and_then(|delivery| Ok(handler(delivery, connections::take(&mut call)?))),
            )
        })
        .expect_batches(false)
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
        let mistakes =
            replaced.map(|_| "it has a `filter`; put that into its predicate".to_owned());
        let handler = boxed(move |call| {
            let event = call.metadata().record.shared_as(probe).map_err(Failure::permanent);
            answer(event.map(|event| handler(Delivery::new(event, &call))))
        });
        let definition =
            Definition { id: id.into(), config, probes: vec![probe], needs: Vec::new(), handler };
        Self { definition, mistakes: mistakes.into_iter().collect() }.expect_batches(false)
    }

    pub(crate) fn typed<M: Message>(
        id: String,
        config: Config,
        needs: &[Need],
        handler: impl for<'a> Fn(Call<'a>) -> Answer<'a> + Send + Sync + 'static,
    ) -> Self {
        let (probes, needs, handler) = (M::__probes(), needs.to_vec(), boxed(handler));
        Self::taking(
            TypeId::of::<M>(),
            type_name::<M>(),
            Definition { id, config, probes, needs, handler },
        )
    }

    /// It is not generic, so that it is not compiled again for each event type.
    fn taking(type_id: TypeId, type_name: &str, definition: Definition) -> Self {
        let other_filter = definition.config.filter.iter().filter(|filter| filter.takes != type_id);
        let mistakes = other_filter
            .map(|it| format!("it takes `{type_name}`, but its `filter` takes `{}`", it.type_name))
            .collect();
        Self { definition, mistakes }
    }

    fn expect_batches(mut self, expected: bool) -> Self {
        let mistake = match (expected, self.definition.config.batch) {
            (true, None) => Some("`Registration::batched` needs `Config::batch`"),
            (false, Some(_)) => Some("`Config::batch` needs `Registration::batched`"),
            _ => None,
        };
        self.mistakes.extend(mistake.map(str::to_owned));
        self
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
    handler: impl for<'a> Fn(Call<'a>) -> Answer<'a> + Send + Sync + 'static,
) -> Box<crate::runtime::definition::Handler> {
    Box::new(handler)
}

fn answer<'a, Kind>(
    called: Result<impl Future<Output: HandlerResult<Kind>> + Send + 'a, Failure>,
) -> Answer<'a> {
    Box::pin(async move { called?.await.__into_result() })
}
