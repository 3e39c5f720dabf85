//! Code that runs around every attempt.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::attempt::Attempt;
use super::definition::Handler;
use super::failure::Failure;

/// Code that runs around every attempt of every consumer. [`Builder::layer`](crate::Builder::layer)
/// adds one.
///
/// It runs inside the consumer's timeout and the handler's transaction. What it returns is the
/// attempt's result, which the bus retries or parks as it would a handler's.
///
/// ```
/// use eventbus::{Attempt, Failure, Layer, Next};
///
/// struct RequireActor;
///
/// impl Layer for RequireActor {
///     async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
///         if attempt.events().iter().any(|event| event.header("actor").is_none()) {
///             return Err(Failure::permanent("the event has no actor"));
///         }
///         next.run(attempt).await
///     }
/// }
///
/// let builder = eventbus::builder().layer(RequireActor);
/// ```
pub trait Layer: Send + Sync + 'static {
    /// Runs the attempt by calling [`Next::run`], or answers in the handler's place.
    fn call(
        &self,
        attempt: &mut Attempt<'_>,
        next: Next<'_>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Whether it would only call `next` at present, so that an attempt is spared its allocation.
    #[doc(hidden)]
    fn __is_idle(&self) -> bool {
        false
    }
}

/// A [`Layer`] of any type.
pub(crate) trait AnyLayer: Send + Sync {
    fn is_idle(&self) -> bool;

    fn call<'a>(
        &'a self,
        attempt: &'a mut Attempt<'_>,
        next: Next<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>>;
}

impl<L: Layer> AnyLayer for L {
    fn is_idle(&self) -> bool {
        self.__is_idle()
    }

    fn call<'a>(
        &'a self,
        attempt: &'a mut Attempt<'_>,
        next: Next<'a>,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(Layer::call(self, attempt, next))
    }
}

/// The layers inside this one, and the handler.
pub struct Next<'a> {
    pub(crate) layers: &'a [Arc<dyn AnyLayer>],
    pub(crate) handler: &'a Handler,
}

impl Next<'_> {
    /// Runs them, and returns their result.
    pub async fn run(mut self, attempt: &mut Attempt<'_>) -> Result<(), Failure> {
        while let [layer, inner @ ..] = self.layers {
            self.layers = inner;
            if !layer.is_idle() {
                return layer.call(attempt, self).await;
            }
        }
        attempt.scratch.in_handler = true;
        let result = (self.handler)(attempt.reborrow()).await;
        attempt.scratch.in_handler = false;
        result
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// A consumer's `timeout`. It is the outermost layer.
pub(crate) struct Timeout(pub Duration);

impl Layer for Timeout {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let Self(limit) = *self;
        tokio::time::timeout(limit, next.run(attempt)).await.unwrap_or_else(|_| {
            // Whichever layer was running, it may have been in the middle of a query too.
            attempt.scratch.in_handler = true;
            Err(format!("the handler timed out after {limit:?}").into())
        })
    }
}
