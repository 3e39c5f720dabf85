//! Diesel. It names no connection type, so that it links neither libpq nor SQLite for anyone.

use std::any::TypeId;

use diesel::backend::Backend;
use diesel::connection::LoadConnection;
use diesel::deserialize::FromSql;
use diesel::pg::Pg;
use diesel::query_builder::{AstPass, Query, QueryFragment, QueryId};
use diesel::result::Error;
use diesel::serialize::ToSql;
use diesel::sql_types::{HasSqlType, Nullable, Text};
use diesel::{QueryResult, RunQueryDsl};

use super::{BlockingConnection, Database, Statement};

/// Unlike `sql_query`, it is prepared once for each connection.
pub(super) struct Prepared<'s> {
    statement: &'s Statement<'s>,
    values: Vec<Option<&'s str>>,
}

impl<'s> Prepared<'s> {
    pub fn new(statement: &'s Statement<'s>) -> Self {
        Self { statement, values: statement.values().collect() }
    }
}

impl<DB: Backend + HasSqlType<Text>> QueryFragment<DB> for Prepared<'_>
where
    str: ToSql<Text, DB>,
{
    /// Diesel writes the placeholders itself, so a value is bound each time that it is named.
    fn walk_ast<'b>(&'b self, mut out: AstPass<'_, 'b, DB>) -> QueryResult<()> {
        if !self.statement.is_cacheable() {
            out.unsafe_to_cache_prepared();
        }
        let mut pieces = self.statement.sql().split(['$', '?']);
        out.push_sql(pieces.next().unwrap_or_default());
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
            let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
            let value = number.and_then(|it| self.values.get(it.checked_sub(1)?));
            let unknown = || Error::QueryBuilderError("a placeholder has no value".into());
            out.push_bind_param::<Nullable<Text>, _>(value.ok_or_else(unknown)?)?;
            out.push_sql(rest);
        }
        Ok(())
    }
}

impl QueryId for Prepared<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Prepared<'_> {
    type SqlType = Text;
}

impl diesel::query_dsl::RunQueryDslSupport for Prepared<'_> {}

/// Diesel keeps none of SQLite's codes.
pub(super) fn error_code(error: &Error) -> Option<String> {
    let Error::DatabaseError(_, error) = error else { return None };
    Some(error.sqlstate()?.to_string())
}

#[diagnostic::do_not_recommend]
impl<C: LoadConnection> BlockingConnection for C
where
    C::Backend: HasSqlType<Text> + diesel::expression::QueryMetadata<Text> + 'static,
    str: ToSql<Text, C::Backend>,
    String: FromSql<Text, C::Backend>,
{
    type Error = Error;

    fn database(&self) -> Database {
        if TypeId::of::<C::Backend>() == TypeId::of::<Pg>() {
            Database::Postgres
        } else {
            Database::Sqlite
        }
    }

    fn query(&mut self, statement: &Statement<'_>) -> QueryResult<Vec<String>> {
        Prepared::new(statement).load(self)
    }

    fn error_code(error: &Error) -> Option<String> {
        error_code(error)
    }
}
