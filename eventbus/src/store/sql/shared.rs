//! Statements on a connection that may be the application's. Each returns one column of text, so
//! that any database library can run it.

use std::ops::ControlFlow;
use std::str::FromStr;
use std::sync::Arc;

use super::SqlStore;
use super::statement::Query;
use crate::error::{Error, Result};
use crate::store::connection::Connection;
use crate::store::errors::ErrorKind;
use crate::store::row::{Row, corrupt, only_row};

impl SqlStore {
    pub async fn answers(&self, on: &mut dyn Connection, query: Query<'_>) -> Result<Vec<String>> {
        self.rows_on(on, query).await?.iter().map(Row::value).collect()
    }

    /// On a connection that is not the application's, they may have any columns.
    pub async fn rows_on(&self, on: &mut dyn Connection, query: Query<'_>) -> Result<Vec<Row>> {
        let mut answers = Vec::new();
        let mut keep = |row: Row| {
            answers.push(row);
            Ok(ControlFlow::Continue(()))
        };
        if let Some(statement) = self.dialect.statement(query) {
            let _all = on.run(statement, &mut keep).await?;
        }
        Ok(answers)
    }

    /// Runs a statement that does nothing, and answers nothing, unless its last value is null or the
    /// `{address}` of its database. So it costs no request to refuse another store's connection.
    pub async fn answers_here<'q>(
        &self,
        on: &mut dyn Connection,
        query: impl Fn() -> Query<'q>,
    ) -> Result<Vec<String>> {
        if !on.is_applications() {
            return self.answers(on, query().bind(None::<&str>)).await;
        }
        self.check_kind(on)?;
        loop {
            let known = self.address.lock().clone();
            let answers = self.answers(on, query().bind(&*known)).await;
            let is_in_doubt = match &answers {
                Ok(answers) => answers.is_empty(),
                Err(error) if self.kind_of(error) == Some(ErrorKind::Missing) => {
                    return Err(elsewhere(Some(error)));
                }
                // SQLite has no code for a missing table, and its transaction survives an error.
                Err(_) => self.dialect.one_writer,
            };
            if !is_in_doubt {
                return answers;
            }
            match self.answers(on, query!("statements/read_address")).await {
                Ok(found) if found == [&*known] => return answers,
                Ok(found) if found == [&*self.learn_address().await?] => {}
                Ok(_) => return Err(elsewhere(None)),
                Err(error) if self.kind_of(&error).is_none_or(|it| it == ErrorKind::Rejected) => {
                    return Err(elsewhere(Some(&error)));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Fails unless the connection leads to this store.
    pub async fn check_address(&self, on: &mut dyn Connection) -> Result<()> {
        self.answers_here(on, || query!("statements/check_address")).await.map(drop)
    }

    /// It changes if the database is made anew under a running node.
    pub(super) async fn learn_address(&self) -> Result<Arc<str>> {
        let row = only_row(self.read_rows(query!("statements/read_address")).await?)?;
        let address = Arc::<str>::from(row.value::<&str>()?);
        *self.address.lock() = address.clone();
        Ok(address)
    }

    pub(super) fn check_kind(&self, connection: &dyn Connection) -> Result<()> {
        let (given, own) = (connection.database(), self.backend.capabilities().name);
        if given == own {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "this is a {given} connection, but the broker runs on {own}; {USE_ITS_OWN}"
        )))
    }
}

const USE_ITS_OWN: &str = "use a connection to the broker's own database";

fn elsewhere(error: Option<&Error>) -> Error {
    let found =
        error.map_or("it has another bus, or a copy".to_owned(), |it| it.cause().to_string());
    Error::Refused(format!(
        "this connection leads to another database than the broker's ({found}); {USE_ITS_OWN}"
    ))
}

/// The two parts of an answer, which its first space divides.
pub(crate) fn split<A: FromStr, B: FromStr>(answer: &str) -> Result<(A, B)> {
    let parts = answer.split_once(' ').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    parts.ok_or_else(|| corrupt("an answer has the wrong form"))
}
