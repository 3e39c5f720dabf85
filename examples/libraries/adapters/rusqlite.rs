//! An adapter for rusqlite, for publishers.

use eventbus::drivers::{BlockingConnection, Database, Statement};

/// A `rusqlite::Transaction` dereferences to its connection, so write `Tx(&transaction)`.
pub struct Tx<'a>(pub &'a rusqlite::Connection);

impl BlockingConnection for Tx<'_> {
    type Error = rusqlite::Error;

    fn database(&self) -> Database {
        Database::Sqlite
    }

    fn query(&mut self, statement: &Statement<'_>) -> rusqlite::Result<Vec<String>> {
        let mut prepared = self.0.prepare_cached(statement.sql())?;
        let values = rusqlite::params_from_iter(statement.values());
        prepared.query_map(values, |row| row.get(0))?.collect()
    }

    fn error_code(error: &rusqlite::Error) -> Option<String> {
        Some(error.sqlite_error()?.extended_code.to_string())
    }
}
