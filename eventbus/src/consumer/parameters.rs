//! What a `#[consumer]` can take besides its event.

use std::any::{TypeId, type_name};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use foldhash::HashMap;

use super::attempt::Attempt;
use super::failure::Failure;
use super::metadata::Metadata;
use crate::event::AnyValue;

/// A handler's parameter after the first. It is made anew for each attempt, inside all layers.
///
/// ```
/// use eventbus::{Attempt, Failure, FromAttempt};
///
/// struct Actor(String);
///
/// impl FromAttempt<'_> for Actor {
///     fn from_attempt(attempt: &mut Attempt<'_>) -> Result<Self, Failure> {
///         let actor = attempt.events()[0].header("actor");
///         actor.map(|it| Self(it.to_owned())).ok_or_else(|| Failure::permanent("no actor"))
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}`",
    label = "unsupported parameter",
    note = "after the event, a handler takes `State<T>`, `Extension<T>`, `&Metadata`, `Broker`, \
            a connection such as `&mut PgConnection` with its library's feature, or a type \
            of yours that implements `FromAttempt`"
)]
pub trait FromAttempt<'a>: Sized {
    /// Its value. An error fails the attempt, and the handler is not called.
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure>;

    /// What `run` must provide for it. A parameter that wraps a `State` or a connection returns
    /// that type's requirement.
    fn requirement() -> Requirement {
        Requirement(Need::Nothing)
    }
}

/// What a handler's parameter needs of the broker. See [`FromAttempt::requirement`].
#[derive(Clone, Copy, Debug)]
pub struct Requirement(pub(crate) Need);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    Nothing,
    /// A state, with its type's name.
    State(fn(&States) -> bool, &'static str),
    #[cfg_attr(not(sql), expect(dead_code))]
    Transaction(Transaction),
}

/// The kind of connection that a handler takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transaction {
    pub type_id: TypeId,
    pub name: &'static str,
    /// The engine that opens such connections itself. Without one, they come from a user's pool.
    pub engine: Option<&'static str>,
}

/// The values that were passed to `Builder::state`, each in an `Arc`, by type.
#[derive(Default)]
pub(crate) struct States(HashMap<TypeId, Box<AnyValue>>);

impl States {
    /// Says whether it is the first of its type.
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) -> bool {
        self.0.insert(TypeId::of::<T>(), Box::new(Arc::new(value))).is_none()
    }

    /// An `Arc<T>` will do for a `T`, which is how a trait object is passed.
    pub fn get<T: ?Sized + 'static>(&self) -> Option<State<T>> {
        self.exactly::<T>().or_else(|| Some(&**self.exactly::<Arc<T>>()?)).cloned().map(State)
    }

    pub fn exactly<T: ?Sized + 'static>(&self) -> Option<&Arc<T>> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref()
    }
}

/// The value of type `T`, or `Arc<T>`, that was passed to [`Builder::state`](crate::Builder::state).
/// For a `State<dyn Mailer>`, pass an `Arc<dyn Mailer>`.
#[derive(Debug)]
pub struct State<T: ?Sized>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, for calling a handler directly.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: ?Sized> From<Arc<T>> for State<T> {
    fn from(value: Arc<T>) -> Self {
        Self(value)
    }
}

impl<T: ?Sized> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[diagnostic::do_not_recommend]
impl<T: ?Sized + Send + Sync + 'static> FromAttempt<'_> for State<T> {
    fn from_attempt(attempt: &mut Attempt<'_>) -> Result<Self, Failure> {
        attempt.state().ok_or_else(|| format!("there is no `State<{}>`", type_name::<T>()).into())
    }

    fn requirement() -> Requirement {
        Requirement(Need::State(|states| states.get::<T>().is_some(), type_name::<T>()))
    }
}

/// The value of type `T` that a layer has [inserted](Attempt::insert) into this attempt. Without
/// one, the attempt fails.
#[derive(Clone, Copy, Debug)]
pub struct Extension<T>(pub T);

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Extension<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> FromAttempt<'_> for Extension<T> {
    fn from_attempt(attempt: &mut Attempt<'_>) -> Result<Self, Failure> {
        attempt.remove().map(Self).ok_or_else(|| {
            let name = type_name::<T>();
            format!("the handler takes `Extension<{name}>`; add a layer that inserts one").into()
        })
    }
}

#[diagnostic::do_not_recommend]
impl<'a> FromAttempt<'a> for &'a Metadata {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        Ok(&attempt.events[0])
    }
}

#[diagnostic::do_not_recommend]
impl<'a> FromAttempt<'a> for &'a [Metadata] {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        Ok(attempt.events)
    }
}
