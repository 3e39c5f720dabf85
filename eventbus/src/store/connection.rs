//! All that a store needs of a database library: to run one statement on a connection.

#![cfg_attr(not(sql), allow(dead_code))]

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::{Serialize, Serializer};

use super::row::Row;
use crate::error::Result;
use crate::time::{self, LONGEST_WAIT};

pub(crate) const POSTGRES: &str = "PostgreSQL";
pub(crate) const SQLITE: &str = "SQLite";

/// A connection that may be inside its owner's transaction.
#[async_trait]
pub trait Connection: Send {
    /// The name of the engine whose database it leads to.
    fn database(&self) -> &'static str;

    /// Whether it comes from the application, and so may lead to any database. Such a connection
    /// returns only one column of text.
    fn is_applications(&self) -> bool {
        false
    }

    fn id(&self) -> ConnectionId {
        ConnectionId::of(self)
    }

    /// Runs the statement, and hands each row to `take` until that breaks off.
    async fn run(&mut self, statement: Statement<'_>, take: TakeRow<'_>)
    -> Result<ControlFlow<()>>;
}

pub type TakeRow<'a> = &'a mut (dyn FnMut(Row) -> Result<ControlFlow<()>> + Send);

/// Two that are equal, while both are borrowed, are of one connection. A library may have several
/// values for one, so the reverse does not hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectionId(usize);

impl ConnectionId {
    pub(crate) fn of<C: ?Sized>(connection: &C) -> Self {
        Self(std::ptr::from_ref(connection).addr())
    }
}

/// A statement in its database's own SQL.
pub struct Statement<'a> {
    pub(crate) text: Arc<str>,
    /// `$1`, `$2` and so on.
    pub(crate) values: Vec<Value<'a>>,
    /// A table that follows the values, row after row.
    pub(crate) cells: Vec<Value<'a>>,
    /// The table's number of columns. Without it, the cells are one row, and go as plain values.
    pub(crate) width: Option<usize>,
    /// Whether the server may keep it under a name.
    pub(crate) prepared: bool,
}

/// Each variant is one SQL type, even when it is null.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Bool(bool),
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    /// Microseconds since 1970.
    Time(Option<i64>),
    /// Microseconds.
    Span(Option<i64>),
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Int(it) | Self::Time(it) | Self::Span(it) => it.serialize(serializer),
        }
    }
}

macro_rules! values {
    ($($type:ty => $variant:ident($convert:expr);)*) => {$(
        impl<'a> From<Option<$type>> for Value<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

values! {
    i64 => Int(|number| number);
    u32 => Int(i64::from);
    usize => Int(|count| i64::try_from(count).unwrap_or(i64::MAX));
    &'a str => Text(Cow::Borrowed);
    String => Text(Cow::Owned);
    Cow<'a, str> => Text(|text| text);
    SystemTime => Time(time::to_micros);
    Duration => Span(|span| span.min(LONGEST_WAIT).as_micros() as i64);
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}
