//! The traits by which a database library joins the bus. The manual is `docs/database-libraries.md`.
//!
//! | To | Implement |
//! | --- | --- |
//! | Publish in its transactions | [`SqlConnection`], or [`BlockingConnection`] if it is not async |
//! | Give handlers its transactions | Also [`HandlerConnection`] and [`ConnectionPool`] |

mod blocking;
mod bridge;
#[cfg(feature = "deadpool-postgres")]
mod deadpool_postgres;
#[cfg(feature = "diesel")]
mod diesel;
#[cfg(feature = "diesel-async")]
mod diesel_async;
mod handlers;
#[cfg(feature = "sea-orm")]
mod sea_orm;
mod sqlx;
mod statement;
#[cfg(feature = "tokio-postgres")]
mod tokio_postgres;

pub(crate) use self::blocking::block_on;
pub(crate) use self::bridge::{connection, lender};
pub(crate) use self::handlers::requirement;
pub use self::handlers::{ConnectionPool, HandlerConnection, LayerConnection};
pub use self::statement::Statement;
#[cfg(feature = "tokio-postgres")]
pub use self::tokio_postgres::ClientTransaction;
use crate::store::connection::{ConnectionId, POSTGRES, SQLITE};

/// The kind of database that a connection leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Database {
    /// PostgreSQL.
    Postgres,
    /// SQLite.
    Sqlite,
}

impl Database {
    const fn name(self) -> &'static str {
        match self {
            Self::Postgres => POSTGRES,
            Self::Sqlite => SQLITE,
        }
    }
}

/// A transaction, or a connection that is inside one, as [`publish_in`](crate::Broker::publish_in)
/// takes it.
#[diagnostic::on_unimplemented(
    message = "events cannot be published in a `{Self}`",
    note = "pass `&mut` a transaction of sqlx 0.9, tokio-postgres, diesel-async or SeaORM, and turn on \
            that library's feature, or `postgres` for sqlx; with Diesel, call \
            `publish(event).blocking_in(connection)`; for other libraries, see `eventbus::drivers`"
)]
pub trait SqlConnection: Send {
    /// The library's error.
    type Error: std::error::Error + Send + Sync + 'static;

    /// The kind of its database.
    fn database(&self) -> Database;

    /// Runs the statement to its end, and returns its rows. Each is one column of text, `answer`.
    fn query(
        &mut self,
        statement: &Statement<'_>,
    ) -> impl Future<Output = Result<Vec<String>, Self::Error>> + Send;

    /// PostgreSQL's SQLSTATE, or SQLite's result code in digits, if the error came from the database.
    /// It tells a conflict from an outage and from a mistake.
    fn error_code(error: &Self::Error) -> Option<String>;

    #[doc(hidden)]
    fn __id(&self) -> ConnectionId {
        ConnectionId::of(self)
    }
}

/// [`SqlConnection`] for a library that is not async, as [`blocking_in`](crate::Publish::blocking_in)
/// takes it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no connection of a blocking library",
    note = "Diesel's connections need the feature `diesel`; for other libraries, see `eventbus::drivers`"
)]
pub trait BlockingConnection {
    /// The library's error.
    type Error: std::error::Error + Send + Sync + 'static;

    /// The kind of its database.
    fn database(&self) -> Database;

    /// See [`SqlConnection::query`].
    fn query(&mut self, statement: &Statement<'_>) -> Result<Vec<String>, Self::Error>;

    /// See [`SqlConnection::error_code`].
    fn error_code(error: &Self::Error) -> Option<String>;
}

/// Implements [`SqlConnection`] for a type that dereferences to one.
macro_rules! dereferences {
    (impl[$($generics:tt)*] $outer:ty => $inner:ty) => {
        impl<$($generics)*> SqlConnection for $outer {
            type Error = <$inner as SqlConnection>::Error;

            fn database(&self) -> $crate::drivers::Database {
                <$inner as SqlConnection>::database(self)
            }

            fn query(
                &mut self,
                statement: &Statement<'_>,
            ) -> impl Future<Output = Result<Vec<String>, Self::Error>> + Send {
                <$inner as SqlConnection>::query(self, statement)
            }

            fn error_code(error: &Self::Error) -> Option<String> {
                <$inner>::error_code(error)
            }

            fn __id(&self) -> $crate::store::connection::ConnectionId {
                <$inner>::__id(self)
            }
        }
    };
}
use dereferences;

dereferences!(impl[C: SqlConnection] &mut C => C);
