//! A row of any database.

#![cfg_attr(not(sql), allow(dead_code))]

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::time;

/// A database library's own row. Columns count from 0.
pub(crate) trait Columns: Send + Sync {
    fn find(&self, name: &str) -> Result<usize>;
    fn int(&self, column: usize) -> Result<Option<i64>>;
    fn flag(&self, column: usize) -> Result<Option<bool>>;
    fn text(&self, column: usize) -> Result<Option<&str>>;
    /// In microseconds since 1970.
    fn time(&self, column: usize) -> Result<Option<i64>>;
}

/// Columns are read by name. Only events, which come by the thousand, are read by number.
pub struct Row(Box<dyn Columns>);

impl Row {
    pub(crate) fn new(columns: impl Columns + 'static) -> Self {
        Self(Box::new(columns))
    }

    /// A row of one column.
    pub(crate) fn of_text(text: String) -> Self {
        Self::new(text)
    }

    pub(crate) fn get<'r, T: FromColumn<'r>>(&'r self, name: &str) -> Result<T> {
        self.at(self.find(name)?)
    }

    pub(crate) fn find(&self, name: &str) -> Result<usize> {
        self.0.find(name)
    }

    pub(crate) fn at<'r, T: FromColumn<'r>>(&'r self, column: usize) -> Result<T> {
        T::read(&*self.0, column)?.ok_or_else(|| corrupt("a value is missing"))
    }

    /// The value of a row that has one column.
    pub(crate) fn value<'r, T: FromColumn<'r>>(&'r self) -> Result<T> {
        self.at(0)
    }

    /// A column that holds JSON text. SQL's null reads as JSON's.
    pub(crate) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_str(self.get::<Option<&str>>(name)?.unwrap_or("null")).map_err(corrupt)
    }

    /// How long it is from the column `now` until the time in this one, unless that is null.
    pub(crate) fn wait_until(&self, name: &str) -> Result<Option<Duration>> {
        let (until, now) = (self.get::<Option<SystemTime>>(name)?, self.get("now")?);
        Ok(until.map(|until| until.duration_since(now).unwrap_or_default()))
    }
}

impl Columns for String {
    fn find(&self, _: &str) -> Result<usize> {
        Err(corrupt("an answer has no names"))
    }

    fn int(&self, _: usize) -> Result<Option<i64>> {
        self.parse().map(Some).map_err(corrupt)
    }

    fn flag(&self, _: usize) -> Result<Option<bool>> {
        self.parse().map(Some).map_err(corrupt)
    }

    fn text(&self, _: usize) -> Result<Option<&str>> {
        Ok(Some(self))
    }

    fn time(&self, column: usize) -> Result<Option<i64>> {
        self.int(column)
    }
}

pub(crate) trait FromColumn<'r>: Sized {
    /// `None` stands for null.
    fn read(row: &'r dyn Columns, column: usize) -> Result<Option<Self>>;
}

impl<'r, T: FromColumn<'r>> FromColumn<'r> for Option<T> {
    fn read(row: &'r dyn Columns, column: usize) -> Result<Option<Self>> {
        T::read(row, column).map(Some)
    }
}

macro_rules! columns {
    ($($type:ty => $read:ident($convert:expr);)*) => {$(
        impl<'r> FromColumn<'r> for $type {
            fn read(row: &'r dyn Columns, column: usize) -> Result<Option<Self>> {
                row.$read(column)?.map($convert).transpose()
            }
        }
    )*};
}

columns! {
    i64 => int(Ok);
    u32 => int(count);
    u64 => int(count);
    usize => int(count);
    bool => flag(Ok);
    &'r str => text(Ok);
    String => text(|text| Ok(text.to_owned()));
    SystemTime => time(|micros| Ok(time::from_micros(micros)));
}

fn count<T: TryFrom<i64>>(number: i64) -> Result<T> {
    T::try_from(number).map_err(|_| corrupt("a count is out of range"))
}

#[derive(Debug, thiserror::Error)]
#[error("the store's tables are not as the engine left them: {0}")]
pub(crate) struct Corrupt(String);

pub(crate) fn corrupt(what: impl Display) -> Error {
    Error::Storage(Box::new(Corrupt(what.to_string())))
}

pub(crate) fn only_row(rows: Vec<Row>) -> Result<Row> {
    rows.into_iter().next().ok_or_else(|| corrupt("a row is missing"))
}
