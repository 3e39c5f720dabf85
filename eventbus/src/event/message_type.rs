//! A [`Message`] type as a value. Code that takes one is compiled once, in this crate, and not
//! again for each of the user's events.

use std::any::{TypeId, type_name};
use std::fmt;

use super::message::Message;
use super::record::Record;
use super::{AnyValue, Event, Probe};
use crate::error::DecodeError;

/// The type that a consumer takes.
#[derive(Clone, Copy)]
pub struct MessageType {
    pub(crate) id: TypeId,
    name: fn() -> &'static str,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Event(fn() -> &'static Probe),
    Other {
        probes: fn() -> Vec<&'static Probe>,
        restore: fn(&Record) -> Result<Box<AnyValue>, DecodeError>,
    },
}

impl MessageType {
    pub(super) const fn of_event<E: Event>() -> Self {
        Self { id: TypeId::of::<E>(), name: type_name::<E>, kind: Kind::Event(E::probe) }
    }

    pub(super) const fn of<M: Message>() -> Self {
        let kind = Kind::Other {
            probes: M::__probes,
            restore: |record| Ok(Box::new(M::__restore(record)?)),
        };
        Self { id: TypeId::of::<M>(), name: type_name::<M>, kind }
    }

    pub(crate) fn name(&self) -> &'static str {
        (self.name)()
    }

    /// The event types that it stands for.
    pub(crate) fn probes(&self) -> Vec<&'static Probe> {
        match self.kind {
            Kind::Event(probe) => vec![probe()],
            Kind::Other { probes, .. } => probes(),
        }
    }

    /// A value of this type that the caller owns.
    pub(crate) fn restore(&self, record: &Record) -> Result<Box<AnyValue>, DecodeError> {
        let value = match self.kind {
            Kind::Event(probe) => probe().restore(record)?,
            Kind::Other { restore, .. } => restore(record)?,
        };
        if self.is_type_of(&*value) {
            return Ok(value);
        }
        Err(DecodeError::new(record.envelope.name(), "its probe is not its own"))
    }

    pub(crate) fn is_type_of(&self, value: &AnyValue) -> bool {
        value.type_id() == self.id
    }
}

impl fmt::Debug for MessageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Why a downcast of what a [`MessageType`] has made cannot fail.
pub(crate) const CHECKED: &str = "`restore` has checked the type";

/// A value that the [`MessageType`] of `M` has made.
pub(crate) fn view<M: 'static>(value: &AnyValue) -> &M {
    let Some(message) = value.downcast_ref() else { unreachable!("{CHECKED}") };
    message
}
