//! Values and rows as sqlx exchanges them with PostgreSQL.

use std::ops::ControlFlow;

use async_trait::async_trait;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::{Oid, PgInterval};
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgHasArrayType, PgRow, PgTypeInfo};
use sqlx::{Arguments, Encode, PgConnection, Postgres, Type};

use crate::error::Result;
use crate::store::connection::{Connection, Statement, TakeRow, Value};
use crate::store::sql::on_sqlx::{self, Database};

#[async_trait]
impl Connection for PgConnection {
    fn database(&self) -> &'static str {
        super::NAME
    }

    async fn run(
        &mut self,
        statement: Statement<'_>,
        take: TakeRow<'_>,
    ) -> Result<ControlFlow<()>> {
        on_sqlx::run(self, statement, take).await
    }
}

impl Database for Postgres {
    fn arguments(statement: Statement<'_>) -> Result<PgArguments, BoxDynError> {
        arguments(&statement.values, &statement.cells, statement.width)
    }
}

on_sqlx::columns!(PgRow, |since_2000: i64| since_2000.saturating_add(EPOCH_MICROS));

/// On the wire, a `timestamptz` is microseconds since 2000.
const EPOCH_MICROS: i64 = 946_684_800_000_000;

/// Microseconds since 1970.
struct Timestamp(i64);

impl Type<Postgres> for Timestamp {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1184))
    }
}

impl PgHasArrayType for Timestamp {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1185))
    }
}

impl Encode<'_, Postgres> for Timestamp {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Postgres>::encode(self.0.saturating_sub(EPOCH_MICROS), buffer)
    }
}

fn interval(microseconds: i64) -> PgInterval {
    PgInterval { months: 0, days: 0, microseconds }
}

/// At most this many, with its length.
fn wire_bytes(value: &Value<'_>) -> usize {
    match value {
        Value::Text(Some(text)) => 4 + text.len(),
        _ => 20,
    }
}

/// With a `width`, the cells are rows of that many columns, and go as one array per column.
fn arguments<'a>(
    values: &[Value<'a>],
    cells: &[Value<'a>],
    width: Option<usize>,
) -> Result<PgArguments, BoxDynError> {
    let mut arguments = PgArguments::default();
    let count = values.len() + width.unwrap_or(cells.len());
    arguments.reserve(count, values.iter().chain(cells).map(wire_bytes).sum());
    for value in values.iter().chain(if width.is_none() { cells } else { &[] }) {
        match value {
            Value::Bool(flag) => arguments.add(flag)?,
            Value::Int(number) => arguments.add(number)?,
            Value::Text(text) => arguments.add(text.as_deref())?,
            Value::Time(time) => arguments.add(time.map(Timestamp))?,
            Value::Span(span) => arguments.add(span.map(interval))?,
        }
    }
    let Some(width) = width else { return Ok(arguments) };
    for (column, first) in cells.iter().take(width).enumerate() {
        macro_rules! array {
            ($pattern:pat => $item:expr) => {{
                let column = cells.iter().skip(column).step_by(width);
                let items = column.map(|cell| if let $pattern = cell { $item } else { None });
                arguments.add(items.collect::<Vec<_>>())?
            }};
        }
        match first {
            Value::Bool(_) => array!(Value::Bool(flag) => Some(*flag)),
            Value::Int(_) => array!(Value::Int(number) => *number),
            Value::Text(_) => array!(Value::Text(text) => text.as_deref()),
            Value::Time(_) => array!(Value::Time(time) => time.map(Timestamp)),
            Value::Span(_) => array!(Value::Span(span) => span.map(interval)),
        }
    }
    Ok(arguments)
}
