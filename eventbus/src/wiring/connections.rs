//! The sqlx types that events can be published on, and that handlers can take.

use crate::engine::sql::connection::Connection;
use crate::runtime::call::Call;
use crate::runtime::definition::Need;
use crate::vocabulary::failure::Failure;
use crate::wiring::parameters::Parameter;

/// A sqlx transaction or connection. It cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "events cannot be published in a `{Self}`",
    note = "pass `&mut` a sqlx 0.9 transaction or connection; PostgreSQL's need the feature `postgres`"
)]
pub trait SqlConnection {
    #[doc(hidden)]
    fn __connection(&mut self) -> Connection<'_>;
}

/// `PgConnection` or `SqliteConnection`, as a transactional handler takes them. It cannot be
/// implemented outside this crate.
pub trait HandlerConnection: SqlConnection + Send + 'static {
    #[doc(hidden)]
    const ENGINE: &'static str;

    #[doc(hidden)]
    fn __from_connection(connection: Connection<'_>) -> Option<&mut Self>;
}

impl<C: SqlConnection> SqlConnection for &mut C {
    fn __connection(&mut self) -> Connection<'_> {
        (**self).__connection()
    }
}

impl<DB: sqlx::Database<Connection: SqlConnection>> SqlConnection for sqlx::Transaction<'_, DB> {
    fn __connection(&mut self) -> Connection<'_> {
        (**self).__connection()
    }
}

impl<DB: sqlx::Database<Connection: SqlConnection>> SqlConnection
    for sqlx::pool::PoolConnection<DB>
{
    fn __connection(&mut self) -> Connection<'_> {
        (**self).__connection()
    }
}

pub(super) fn take<'a, C: HandlerConnection>(call: &mut Call<'a>) -> Result<&'a mut C, Failure> {
    let connection = call.scope.connection.take().and_then(C::__from_connection);
    connection.ok_or_else(|| format!("this call has no {} transaction", C::ENGINE).into())
}

macro_rules! database {
    ($connection:ty, $variant:ident, $name:expr) => {
        impl SqlConnection for $connection {
            fn __connection(&mut self) -> Connection<'_> {
                Connection::$variant(self)
            }
        }

        impl HandlerConnection for $connection {
            const ENGINE: &'static str = $name;

            fn __from_connection(connection: Connection<'_>) -> Option<&mut Self> {
                match connection {
                    Connection::$variant(connection) => Some(connection),
                    #[cfg(all(feature = "postgres", feature = "sqlite"))]
                    _ => None,
                }
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a> Parameter<'a> for &'a mut $connection {
            fn need() -> Need {
                Need::Transaction($name)
            }

            fn extract(call: &mut Call<'a>) -> Result<Self, Failure> {
                take(call)
            }
        }
    };
}

#[cfg(feature = "postgres")]
database!(sqlx::PgConnection, Postgres, crate::engine::postgres::NAME);
#[cfg(feature = "sqlite")]
database!(sqlx::SqliteConnection, Sqlite, crate::engine::sqlite::NAME);
