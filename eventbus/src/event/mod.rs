//! Event types, and what is known about one without holding a value of it.

pub(crate) mod description;
pub(crate) mod envelope;
pub(crate) mod finite;
pub(crate) mod headers;
pub(crate) mod limits;
pub(crate) mod message;
pub(crate) mod message_type;
pub(crate) mod record;
mod round_trip;

use std::any::Any;
use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::DecodeError;
use crate::event::description::Description;
use crate::event::envelope::Text;
use crate::event::record::Record;

/// An event of any type.
pub type AnyValue = dyn Any + Send + Sync;

/// A type that can be published. Implement it with [`#[event]`](macro@crate::event), never by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    label = "not an event",
    note = "put `#[event(name = \"thing.happened.v1\")]` on its definition"
)]
pub trait Event: Send + Sync + Sized + 'static {
    /// The durable name, with its version: `device-record.retired.v1`.
    const NAME: &'static str;

    /// The version at the end of the name.
    const VERSION: u32;

    #[doc(hidden)]
    const HAS_KEY: bool;

    /// The type's name, version and decoder.
    fn probe() -> &'static Probe;

    #[doc(hidden)]
    fn __key(&self) -> Option<Text>;
}

/// An event type's name, version and decoder, reachable without a value.
pub struct Probe {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub version: u32,
    #[doc(hidden)]
    pub type_name: &'static str,
    #[doc(hidden)]
    pub key_field: Option<&'static str>,
    #[doc(hidden)]
    pub codec: Codec,
    /// Its JSON need not read back to the same JSON.
    #[doc(hidden)]
    pub one_way: bool,
    /// Set for an enum, since two untagged variants can have the very same JSON.
    #[doc(hidden)]
    pub same_variant: Option<fn(&AnyValue, &AnyValue) -> bool>,
    /// Clones a value, where the type is `Clone`.
    #[doc(hidden)]
    pub duplicate: fn(&AnyValue) -> Option<Box<AnyValue>>,
    #[doc(hidden)]
    pub upcast: Option<Upcast>,
    #[doc(hidden)]
    pub description: Option<Description>,
}

impl Probe {
    /// The durable name, with its version.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The version at the end of the name.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Decodes a JSON payload into a boxed value of the event's type.
    pub fn decode(&self, json: &str) -> Result<Box<dyn Any + Send + Sync>, DecodeError> {
        (self.codec.decode)(json).map_err(|error| DecodeError::new(self.name, error))
    }

    /// This version, then each older one that upcasts into it.
    pub(crate) fn versions(&'static self) -> impl Iterator<Item = &'static Probe> {
        std::iter::successors(Some(self), |probe| probe.upcast.as_ref().map(|up| (up.older)()))
    }

    /// The JSON to store, once it is known to read back as the same event.
    pub(crate) fn encode_checked(&self, value: &AnyValue) -> Result<String, String> {
        let json = (self.codec.encode)(value)
            .map_err(|error| format!("it cannot be written as JSON: {error}"))?;
        let read = (self.codec.decode)(&json)
            .map_err(|error| format!("its JSON would not decode again: {error}"))?;
        if self.one_way {
            return Ok(json);
        }
        let difference = match (self.codec.encode)(&*read) {
            Ok(again) => {
                round_trip::difference(&json, &again).map_err(|error| error.to_string())?
            }
            Err(_) => Some(String::new()),
        };
        let what = match difference {
            None if self.same_variant.is_none_or(|same| same(value, &*read)) => return Ok(json),
            None => "another variant".to_owned(),
            Some(path) if path.is_empty() => "another value".to_owned(),
            Some(path) => format!("another value at `{path}`"),
        };
        Err(format!(
            "its JSON reads back as {what}, so consumers would not get what was published; tag an \
             untagged enum, or if the difference is meant, add `one_way` to its `#[event]`"
        ))
    }

    /// A value of this type that the caller owns, from a record of this version or an older one.
    pub(crate) fn restore(&self, record: &Record) -> Result<Box<AnyValue>, DecodeError> {
        let name = record.envelope.name();
        if name == self.name {
            let copy = record.published_value().and_then(self.duplicate);
            return copy.map_or_else(|| self.decode(&record.sound_json()?), Ok);
        }
        let mismatch = || DecodeError::new(name, format_args!("it is not a `{}`", self.name));
        let upcast = self.upcast.as_ref().ok_or_else(mismatch)?;
        (upcast.convert)((upcast.older)().restore(record)?).ok_or_else(mismatch)
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Probe").field("name", &self.name).field("type", &self.type_name).finish()
    }
}

/// Serde's two traits under one name, so that lacking both is one error.
#[diagnostic::on_unimplemented(
    message = "the event `{Self}` must implement serde's `Serialize` and `Deserialize`",
    label = "cannot be stored",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]`"
)]
pub trait Storable: Send + Sync + 'static {
    /// How to write and read the type.
    const CODEC: Codec;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Storable for T {
    const CODEC: Codec = Codec { encode: encode::<T>, decode: decode::<T> };
}

// These two are compiled for each event type, so they leave all that they can to other functions.

fn encode<T: Serialize + 'static>(value: &AnyValue) -> serde_json::Result<String> {
    let Some(value) = value.downcast_ref::<T>() else { return of_another_type() };
    let mut json = serde_json::to_string(value);
    if has_null(&json) {
        fail_with(&mut json, finite::check(value));
    }
    json
}

fn decode<T: DeserializeOwned + Send + Sync + 'static>(
    json: &str,
) -> serde_json::Result<Box<AnyValue>> {
    match serde_json::from_str::<T>(json) {
        Ok(value) => Ok(Box::new(value)),
        Err(error) => Err(error),
    }
}

fn of_another_type() -> serde_json::Result<String> {
    Err(serde::ser::Error::custom("the value is of another type"))
}

/// NaN and the infinities are written as `null`, which an `Option` reads back as `None`.
fn has_null(json: &serde_json::Result<String>) -> bool {
    json.as_ref().is_ok_and(|json| json.contains("null"))
}

fn fail_with(json: &mut serde_json::Result<String>, checked: serde_json::Result<()>) {
    if let Err(error) = checked {
        *json = Err(error);
    }
}

/// A type's way to JSON and back.
pub struct Codec {
    pub(crate) encode: fn(&AnyValue) -> serde_json::Result<String>,
    decode: fn(&str) -> serde_json::Result<Box<AnyValue>>,
}

/// The step from an older version of an event to the next.
pub struct Upcast {
    older: fn() -> &'static Probe,
    convert: fn(Box<AnyValue>) -> Option<Box<AnyValue>>,
}

impl Upcast {
    /// The step that `From<Old>` takes.
    pub const fn new<Old: Event, New: From<Old> + Send + Sync + 'static>() -> Self {
        Self { older: Old::probe, convert: |old| Some(Box::new(New::from(*old.downcast().ok()?))) }
    }
}
