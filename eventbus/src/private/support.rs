//! What the macros' expansions lean on.
//!
//! Much of it is shaped by diagnostics. The compiler reports an unmet bound wherever it is asked
//! for, so each type here asks once, and hands out values that need no bound.

use std::fmt::{Display, Write as _};
use std::marker::PhantomData;
use std::mem::discriminant;
use std::pin::Pin;
use std::time::Duration;

use super::Text;
use crate::broker::registration::Registration;
use crate::consumer::attempt::Attempt;
use crate::consumer::config::{Config, RetryDelay};
use crate::consumer::failure::Failure;
use crate::consumer::parameters::Requirement;
use crate::error::DecodeError;
use crate::event::description::Description;
use crate::event::envelope::Envelope;
use crate::event::message::{Message, variant_for};
use crate::event::message_type::{CHECKED, MessageType, view};
use crate::event::record::Record;
use crate::event::{AnyValue, Event, Probe, Storable, Upcast};

type Duplicate = fn(&AnyValue) -> Option<Box<AnyValue>>;
type Answer<'a> = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>>;
type Adapter = for<'a> fn(Attempt<'a>) -> Answer<'a>;
type Keep<M> = fn(&M) -> bool;
type FindKey<M> = fn(&M, &Envelope) -> Text;

/// `Duplicator::<T>::DUPLICATE` is the inherent constant if `T` is `Clone`, and else that of
/// [`NotClone`].
pub struct Duplicator<T>(PhantomData<T>);

impl<T: Clone + Send + Sync + 'static> Duplicator<T> {
    pub const DUPLICATE: Duplicate = |value| Some(Box::new(value.downcast_ref::<T>()?.clone()));
}

pub trait NotClone {
    const DUPLICATE: Duplicate = no_duplicate;
}

fn no_duplicate(_: &AnyValue) -> Option<Box<AnyValue>> {
    None
}

impl<T> NotClone for Duplicator<T> {}

pub fn same_variant<T: 'static>(a: &AnyValue, b: &AnyValue) -> bool {
    match (a.downcast_ref::<T>(), b.downcast_ref::<T>()) {
        (Some(a), Some(b)) => discriminant(a) == discriminant(b),
        _ => false,
    }
}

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

/// The parts are joined by `:`, and a `\` goes before each `:` and `\` in them, so that no two lists
/// give the same key. That is part of the stored format.
pub fn joined_key(parts: &[Text]) -> Text {
    let escaped = parts.iter().map(|it| it.replace('\\', r"\\").replace(':', r"\:"));
    Vec::from_iter(escaped).join(":").into()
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
    let mut stem = name.as_bytes();
    while let [rest @ .., b'0'..=b'9'] = stem {
        stem = rest;
    }
    // Another producer's name may have no version.
    if let [stem @ .., b'.', b'v'] = stem { stem } else { name.as_bytes() }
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

/// All that a consumer's expansion needs of its first parameter's type. A method is compiled only
/// for the consumers that call it.
pub struct Takes<M> {
    pub has_key: bool,
    pub is_raw: bool,
    pub message: MessageType,
    of: PhantomData<fn() -> M>,
}

impl<M: 'static> Takes<M> {
    /// What [`shared`] has returned for this type.
    pub fn one(self, shared: &AnyValue) -> &M {
        view(shared)
    }

    pub fn many(self, attempt: &Attempt<'_>) -> Result<Vec<M>, Failure> {
        attempt.decode_all(|record| Ok(*self.message.restore(record)?.downcast().expect(CHECKED)))
    }

    pub fn filter(self, config: Config, keep: Keep<M>) -> Config {
        config.filter_of(self.message, keep)
    }

    pub fn key(self, config: Config, key: FindKey<M>) -> Config {
        config.key_of(self.message, key)
    }
}

/// The attempt's event. One that does not decode is parked.
pub fn shared<'a>(attempt: &Attempt<'a>, wanted: MessageType) -> Result<&'a AnyValue, Failure> {
    let record = &attempt.events[0].record;
    if let Some(known) = record.known_as(&wanted) {
        return Ok(&**known);
    }
    let decoded = record.shared_of(&wanted).map_err(Failure::permanent)?;
    Ok(&**attempt.decoded.get_or_init(|| decoded))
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
    Takes { has_key: M::ALWAYS_HAS_KEY, is_raw: M::IS_RAW, message: M::__TYPE, of: PhantomData }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Clone`, so a handler cannot take it by value",
    label = "shared with other consumers",
    note = "take `&{Self}`, or add `#[derive(Clone)]`"
)]
pub trait Owned: Clone {}

#[diagnostic::do_not_recommend]
impl<M: Clone> Owned for M {}

pub fn owned<M: Owned>(message: &M) -> M {
    message.clone()
}

pub fn registration(
    takes: MessageType,
    id: &'static str,
    config: Config,
    requirements: &[Requirement],
    handler: Adapter,
) -> Registration {
    let takes_batches = config.batch.is_some();
    Registration::typed(takes, id.to_owned(), config, requirements, handler)
        .taking_batches(takes_batches)
}

/// What `retry_delay = name` can name. `Kind` only keeps the implementations apart.
#[diagnostic::on_unimplemented(
    message = "`retry_delay` cannot take a `{Self}`",
    label = "no delay",
    note = "name a constant `Duration`, or a `fn(u32) -> Duration`"
)]
pub trait Delay<Kind> {
    fn into_delay(self) -> RetryDelay;
}

#[diagnostic::do_not_recommend]
impl Delay<Duration> for Duration {
    fn into_delay(self) -> RetryDelay {
        RetryDelay::fixed(self)
    }
}

#[diagnostic::do_not_recommend]
impl<F: Fn(u32) -> Duration + Send + Sync + 'static> Delay<()> for F {
    fn into_delay(self) -> RetryDelay {
        RetryDelay::from_fn(self)
    }
}

pub fn retry_delay<Kind>(delay: impl Delay<Kind>) -> RetryDelay {
    delay.into_delay()
}

/// The compiler's own error for a future that is not `Send` shows the value and the `.await`. It
/// also quotes the line of the bound, which is why the advice is there.
pub fn sendable<'a, F>(attempt: F) -> Answer<'a>
where
    F: Future<Output = Result<(), Failure>> + 'a,
    F: Send, // Drop the value before the `.await`, or use a type that is `Send`.
{
    Box::pin(attempt)
}

pub fn name_returned_by<E: Event>(_: fn(crate::Tick) -> E) -> &'static str {
    E::NAME
}

#[diagnostic::on_unimplemented(
    message = "the state `{Self}` must implement serde's `Serialize` and `Deserialize`",
    label = "cannot be stored",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]`"
)]
pub trait SagaState: Storable {}

#[diagnostic::do_not_recommend]
impl<S: Storable> SagaState for S {}

/// A saga's state, described as an event is. `name` is what the contract gate knows it by.
pub const fn state_probe<S: SagaState>(
    name: &'static str,
    type_name: &'static str,
    description: Option<Description>,
) -> Probe {
    Probe {
        name,
        version: 0,
        type_name,
        key_field: None,
        codec: S::CODEC,
        one_way: true,
        same_variant: None,
        duplicate: no_duplicate,
        upcast: None,
        description,
    }
}

pub fn own_key<E: Event>(event: &E) -> Text {
    event.__key().unwrap_or_else(Text::new)
}
