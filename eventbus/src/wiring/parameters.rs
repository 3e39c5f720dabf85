//! What a `#[consumer]` can take besides its event.

use std::any::{TypeId, type_name};
use std::ops::Deref;
use std::sync::Arc;

use super::broker::Broker;
use crate::runtime::call::Call;
use crate::runtime::definition::Need;
use crate::vocabulary::failure::Failure;
use crate::vocabulary::metadata::Metadata;

/// The value of type `T` that was passed to [`Builder::state`](crate::Builder::state).
#[derive(Debug)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, for calling a handler directly.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A handler's parameter after the first.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}`",
    label = "unsupported parameter",
    note = "after the event, a handler takes `State<T>`, `&Metadata`, `Broker`, \
            `&mut SqliteConnection` or, with the feature `postgres`, `&mut PgConnection`"
)]
pub trait Parameter<'a>: Sized {
    /// What `run` checks for.
    fn need() -> Need {
        Need::Nothing
    }

    /// Its value in one call.
    fn extract(call: &mut Call<'a>) -> Result<Self, Failure>;
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Parameter<'_> for State<T> {
    fn need() -> Need {
        Need::State(TypeId::of::<T>(), type_name::<T>())
    }

    fn extract(call: &mut Call<'_>) -> Result<Self, Failure> {
        let value =
            call.node.states.get(&TypeId::of::<T>()).and_then(|it| it.clone().downcast().ok());
        value.map(Self).ok_or_else(|| format!("there is no `State<{}>`", type_name::<T>()).into())
    }
}

#[diagnostic::do_not_recommend]
impl<'a> Parameter<'a> for &'a Metadata {
    fn extract(call: &mut Call<'a>) -> Result<Self, Failure> {
        Ok(call.metadata())
    }
}

#[diagnostic::do_not_recommend]
impl<'a> Parameter<'a> for &'a [Metadata] {
    fn extract(call: &mut Call<'a>) -> Result<Self, Failure> {
        Ok(call.deliveries)
    }
}

#[diagnostic::do_not_recommend]
impl Parameter<'_> for Broker {
    fn extract(call: &mut Call<'_>) -> Result<Self, Failure> {
        Ok(Self(call.publisher()))
    }
}
