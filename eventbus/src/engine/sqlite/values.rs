//! Values as SQLite takes them. Times and spans are integers.

use std::time::SystemTime;

use serde::{Serialize, Serializer};
use sqlx::Arguments;
use sqlx::error::BoxDynError;
use sqlx::sqlite::SqliteArguments;

use crate::engine::sql::statement::Value;
use crate::vocabulary::time;

/// With a `width`, the cells are rows of that many columns, and go as one JSON array.
pub(crate) fn arguments(
    values: Vec<Value<'_>>,
    mut cells: Vec<Value<'_>>,
    width: Option<usize>,
) -> Result<SqliteArguments, BoxDynError> {
    if let Some(width) = width {
        cells = vec![serde_json::to_string(&cells.chunks(width).collect::<Vec<_>>())?.into()];
    }
    let mut arguments = SqliteArguments::default();
    for value in values.into_iter().chain(cells) {
        match value {
            Value::Bool(flag) => arguments.add(flag)?,
            Value::Text(text) => arguments.add(text.map(String::from))?,
            Value::Int(number) | Value::Time(number) => arguments.add(number)?,
            Value::Span(span) => arguments.add(span.map(never_short))?,
        }
    }
    Ok(arguments)
}

/// SQLite's clock drops the fraction of a millisecond, which would cut a wait short by as much.
const TICK_MICROS: i64 = 1000;

fn never_short(micros: i64) -> i64 {
    if micros > 0 { micros + TICK_MICROS } else { 0 }
}

/// A statement that reads the clock, with `now` in its place. That time is exact, so the tick
/// that each wait was given is taken off again.
pub(crate) fn at_time(template: &str, now: SystemTime) -> Option<String> {
    const CLOCK: &str = "statement_timestamp()";
    let now = time::to_micros(now);
    template.contains(CLOCK).then(|| {
        let waits = template.replace(&format!("{CLOCK} +"), &format!("{} +", now - TICK_MICROS));
        waits.replace(CLOCK, &now.to_string())
    })
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Int(number) | Self::Time(number) => number.serialize(serializer),
            Self::Span(span) => span.map(never_short).serialize(serializer),
        }
    }
}
