//! A statement whose values are all text, which any library can bind.

use std::borrow::Cow;
use std::fmt;

use super::Database;
use crate::store::connection::{self, Value};

/// One statement for a [`SqlConnection`](super::SqlConnection) to run.
pub struct Statement<'a> {
    sql: String,
    values: Vec<Option<Cow<'a, str>>>,
    is_cacheable: bool,
}

impl<'a> Statement<'a> {
    /// Its text. The values are `$1`, `$2` and so on for PostgreSQL, and `?1`, `?2` for SQLite.
    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// Its values, in order. Bind each as the type `text`, where `None` is null.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Send {
        self.values.iter().map(Option::as_deref)
    }

    /// Whether it may be prepared and kept. It is `false` after `Postgres::prepared_statements(false)`.
    pub fn is_cacheable(&self) -> bool {
        self.is_cacheable
    }

    pub(super) fn new(statement: connection::Statement<'a>, database: Database) -> Self {
        let connection::Statement { text, mut values, cells, width, prepared } = statement;
        match (width, database) {
            (None, _) => values.extend(cells),
            (Some(width), Database::Postgres) => {
                let column = |at| array(cells.iter().skip(at).step_by(width)).into();
                values.extend((0..width).map(column));
            }
            (Some(width), Database::Sqlite) => {
                values
                    .push(serde_json::to_string(&Vec::from_iter(cells.chunks(width))).ok().into());
            }
        }
        let sql = match database {
            // The engine may have prepared the same text on this connection, with other types.
            Database::Postgres => format!("{text} "),
            // SQLite would take `$2` for a name, and number it by where it stands.
            Database::Sqlite => text.replace('$', "?"),
        };
        let values = values.into_iter().map(|it| as_text(it, database)).collect();
        Self { sql, values, is_cacheable: prepared }
    }

    pub(super) fn into_owned(self) -> Statement<'static> {
        let values = self.values.into_iter().map(|it| it.map(|it| it.into_owned().into()));
        Statement { sql: self.sql, values: values.collect(), is_cacheable: self.is_cacheable }
    }
}

/// The values hold events, and so are left out.
impl fmt::Debug for Statement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").field("sql", &self.sql).finish_non_exhaustive()
    }
}

fn as_text(value: Value<'_>, database: Database) -> Option<Cow<'_, str>> {
    const DAY: i64 = 24 * 60 * 60 * 1_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    Some(Cow::Owned(match (value, database) {
        (Value::Text(text), _) => return text,
        (Value::Bool(flag), _) => u8::from(flag).to_string(),
        // Neither of these depends on the session's time zone or its styles.
        (Value::Time(Some(it)), Database::Postgres) => {
            let day = JULIAN_DAY_OF_1970 + it.div_euclid(DAY);
            format!("J{day} {}+00", hours(it.rem_euclid(DAY)))
        }
        (Value::Span(Some(it)), Database::Postgres) => hours(it),
        (Value::Int(it) | Value::Time(it) | Value::Span(it), _) => it?.to_string(),
    }))
}

fn hours(micros: i64) -> String {
    let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
    format!("{:02}:{:02}:{:02}.{micros:06}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// One of PostgreSQL's array literals.
fn array<'v>(items: impl Iterator<Item = &'v Value<'v>>) -> String {
    let items = items.map(|item| match as_text(item.clone(), Database::Postgres) {
        Some(text) => format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#)),
        None => "null".to_owned(),
    });
    format!("{{{}}}", Vec::from_iter(items).join(","))
}
