//! What the macros' expansions lean on.
//!
//! Much of it is shaped by diagnostics. The compiler reports an unmet bound wherever it is asked
//! for, so each type here asks once, and hands out values that need no bound.

use std::fmt::{Display, Write as _};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::{Call, Need, Text, registration};
use crate::Registration;
use crate::vocabulary::config::{Config, RetryDelay};
use crate::vocabulary::error::DecodeError;
use crate::vocabulary::event::{AnyValue, Event, Probe, Upcast};
use crate::vocabulary::failure::Failure;
use crate::vocabulary::message::{Message, variant_for};
use crate::vocabulary::record::Record;

type Duplicate = fn(&AnyValue) -> Option<Box<AnyValue>>;
type Attempt<'a> = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>>;
type Adapter = for<'a> fn(Call<'a>) -> Attempt<'a>;
type Keep<M> = fn(&M) -> bool;

/// `Duplicator::<T>::DUPLICATE` is the inherent constant if `T` is `Clone`, and else that of
/// [`NotClone`].
pub struct Duplicator<T>(PhantomData<T>);

impl<T: Clone + Send + Sync + 'static> Duplicator<T> {
    pub const DUPLICATE: Duplicate = |value| Some(Box::new(value.downcast_ref::<T>()?.clone()));
}

pub trait NotClone {
    const DUPLICATE: Duplicate = |_| None;
}

impl<T> NotClone for Duplicator<T> {}

#[diagnostic::on_unimplemented(
    message = "a key of type `{Self}` cannot be written as text",
    label = "not `Display`",
    note = "implement `Display` for it, or use another field as the key"
)]
pub trait Key: Display {}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> Key for T {}

pub fn key_text<K: Key + ?Sized>(key: &K) -> Text {
    let mut text = Text::new();
    // Writing to text cannot fail, and `Display` may fail for no other reason.
    let _ = write!(text, "{key}");
    text
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be made from `{Old}`",
    label = "no conversion",
    note = "add `impl From<{Old}> for {Self}`"
)]
pub trait Upcasts<Old>: From<Old> {}

#[diagnostic::do_not_recommend]
impl<Old, New: From<Old>> Upcasts<Old> for New {}

/// The type named by `upcasts`.
pub struct Older {
    name: &'static str,
    pub version: u32,
    pub has_key: bool,
    pub upcast: Upcast,
}

impl Older {
    pub const fn of<Old: Event, New: Upcasts<Old> + Send + Sync + 'static>() -> Self {
        let upcast = Upcast::new::<Old, New>();
        Self { name: Old::NAME, version: Old::VERSION, has_key: Old::HAS_KEY, upcast }
    }

    /// Whether the names differ only in their versions. A type has no name if its own `#[event]`
    /// was refused, and one error is enough.
    pub const fn is_version_of(&self, name: &str) -> bool {
        let (mut ours, mut theirs) = (without_version(self.name), without_version(name));
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs)
            && *a == *b
        {
            (ours, theirs) = (our_rest, their_rest);
        }
        self.name.is_empty() || (ours.is_empty() && theirs.is_empty())
    }
}

const fn without_version(name: &str) -> &[u8] {
    let mut name = name.as_bytes();
    while let [rest @ .., b'0'..=b'9'] = name {
        name = rest;
    }
    name
}

/// One variant of the `#[events]` enum `M`.
pub struct Variant<M> {
    probe: fn() -> &'static Probe,
    has_key: bool,
    wrap: fn(Box<AnyValue>) -> Option<M>,
}

impl<M> Variant<M> {
    pub const fn of<E: Event>(wrap: fn(Box<AnyValue>) -> Option<M>) -> Self {
        Self { probe: E::probe, has_key: E::HAS_KEY, wrap }
    }
}

pub fn wrap<E: 'static, M>(event: Box<AnyValue>, variant: fn(E) -> M) -> Option<M> {
    event.downcast().ok().map(|event| variant(*event))
}

pub struct Variants<M: 'static>(pub &'static [Variant<M>]);

impl<M> Variants<M> {
    pub const fn all_have_keys(&self) -> bool {
        let mut unchecked = self.0;
        while let [Variant { has_key: true, .. }, rest @ ..] = unchecked {
            unchecked = rest;
        }
        unchecked.is_empty()
    }

    pub fn probes(&self) -> Vec<&'static Probe> {
        self.0.iter().map(|variant| (variant.probe)()).collect()
    }

    pub fn restore(&self, record: &Record) -> Result<M, DecodeError> {
        let mismatch = || {
            let reason = format!("no variant of `{}` takes it", std::any::type_name::<M>());
            DecodeError::new(record.envelope.name(), reason)
        };
        let variant = &self.0[variant_for(&self.probes(), record).ok_or_else(mismatch)?];
        (variant.wrap)((variant.probe)().restore(record)?).ok_or_else(mismatch)
    }
}

/// All that a consumer's expansion needs of its first parameter's type.
pub struct Takes<M> {
    pub has_key: bool,
    pub is_raw: bool,
    pub one: fn(&Call<'_>) -> Result<Arc<M>, Failure>,
    restore: fn(&Record) -> Result<M, DecodeError>,
    pub filter: fn(Config, Keep<M>) -> Config,
    pub register: fn(&'static str, Config, &[Need], Adapter) -> Registration,
}

impl<M> Takes<M> {
    /// A method, so that it is compiled only for consumers that take batches.
    pub fn many(&self, call: &Call<'_>) -> Result<Vec<M>, Failure> {
        call.events(self.restore)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    label = "a handler's first parameter is its event",
    note = "put `#[event(name = \"thing.happened.v1\")]` on its definition, or take the event first"
)]
pub trait FirstParameter: Message {}

#[diagnostic::do_not_recommend]
impl<M: Message> FirstParameter for M {}

pub const fn takes<M: FirstParameter>() -> Takes<M> {
    Takes {
        has_key: M::ALWAYS_HAS_KEY,
        is_raw: M::IS_RAW,
        one: |call| call.event(),
        restore: M::__restore,
        filter: Config::filter,
        register: registration::<M>,
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Clone`, so a handler cannot take it by value",
    label = "shared with other consumers",
    note = "take `&{Self}`, or add `#[derive(Clone)]`"
)]
pub trait Owned: Clone {}

#[diagnostic::do_not_recommend]
impl<M: Clone> Owned for M {}

pub fn owned<M: Owned>(message: Arc<M>) -> M {
    Arc::unwrap_or_clone(message)
}

pub fn retry_delay(delay: fn(u32) -> Duration) -> RetryDelay {
    RetryDelay::from_fn(delay)
}

/// The compiler's own error for a future that is not `Send` shows the value and the `.await`. It
/// also quotes the line of the bound, which is why the advice is there.
pub fn sendable<'a, F>(attempt: F) -> Attempt<'a>
where
    F: Future<Output = Result<(), Failure>> + 'a,
    F: Send, // Drop the value before the `.await`, or use a type that is `Send`.
{
    Box::pin(attempt)
}
