//! Values and rows as sqlx exchanges them with SQLite. Times and spans are integers.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Arguments, SqliteConnection};

use crate::error::{BoxError, Result};
use crate::store::connection::{Connection, Statement, TakeRow, Value};
use crate::store::sql::on_sqlx::{self, Database};

#[async_trait]
impl Connection for SqliteConnection {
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

#[async_trait]
impl Database for sqlx::Sqlite {
    /// Several rows go as one JSON array.
    fn arguments(statement: Statement<'_>) -> Result<SqliteArguments, BoxError> {
        let Statement { values, mut cells, width, .. } = statement;
        if let Some(width) = width {
            cells = vec![serde_json::to_string(&cells.chunks(width).collect::<Vec<_>>())?.into()];
        }
        let mut arguments = SqliteArguments::default();
        for value in values.into_iter().chain(cells) {
            match value {
                Value::Bool(flag) => arguments.add(flag)?,
                Value::Text(text) => arguments.add(text.map(String::from))?,
                Value::Int(it) | Value::Time(it) | Value::Span(it) => arguments.add(it)?,
            }
        }
        Ok(arguments)
    }

    /// SQLite finishes a statement even if its connection is dropped, unless it is told to give up.
    async fn give_up_when(
        connection: &mut SqliteConnection,
        abandoned: Arc<AtomicBool>,
    ) -> Result<()> {
        const INSTRUCTIONS: i32 = 10_000;
        let goes_on = move || !abandoned.load(Relaxed);
        connection.lock_handle().await?.set_progress_handler(INSTRUCTIONS, goes_on);
        Ok(())
    }
}

on_sqlx::columns!(SqliteRow, std::convert::identity);
