//! A statement and its values, for either database.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use crate::vocabulary::time::{self, LONGEST_WAIT};

/// Each variant is one SQL type, even when it is null.
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Bool(bool),
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    /// Microseconds since 1970.
    Time(Option<i64>),
    /// Microseconds.
    Span(Option<i64>),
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

#[derive(Clone, Debug)]
pub(crate) struct Query<'a> {
    pub(super) template: &'static str,
    /// `$1`, `$2` and so on.
    pub(super) values: Vec<Value<'a>>,
    /// The names of the columns of `{given}`, and its rows end to end.
    pub(super) columns: Vec<&'static str>,
    pub(super) cells: Vec<Value<'a>>,
}

impl<'a> Query<'a> {
    pub fn new(template: &'static str) -> Self {
        Self { template, values: Vec::new(), columns: Vec::new(), cells: Vec::new() }
    }

    pub fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Supplies the table that the statement calls `{given}`. It also gets an `ordinal` column,
    /// from 1. A statement that is given no rows is not run, and returns none.
    pub fn given<Cells: IntoIterator<Item = Value<'a>>>(
        mut self,
        columns: &[&'static str],
        rows: impl IntoIterator<Item = Cells>,
    ) -> Self {
        self.columns = columns.to_vec();
        let rows = rows.into_iter();
        self.cells = Vec::with_capacity(rows.size_hint().0 * columns.len());
        self.cells.extend(rows.flatten());
        self
    }

    /// Supplies a `{given}` of one column.
    pub fn given_list<T: Into<Value<'a>>>(
        self,
        column: &'static str,
        items: impl IntoIterator<Item = T>,
    ) -> Self {
        self.given(&[column], items.into_iter().map(|item| [item.into()]))
    }

    pub(super) fn is_given_nothing(&self) -> bool {
        !self.columns.is_empty() && self.cells.is_empty()
    }

    /// One row goes as plain values, which is faster, and more go as arrays.
    pub(super) fn is_given_many(&self) -> bool {
        self.cells.len() > self.columns.len()
    }
}
