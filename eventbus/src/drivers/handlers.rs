//! How a library's transactions reach handlers and layers.

use std::any::{Any, TypeId, type_name};
use std::borrow::BorrowMut;
use std::error::Error as StdError;

use super::SqlConnection;
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::parameters::{FromAttempt, Need, Requirement, Transaction};

/// A connection that a transactional handler takes as `&mut Self`. Unless it is one of sqlx 0.9's,
/// it comes from a [`ConnectionPool`].
pub trait HandlerConnection: SqlConnection + Sync + 'static {
    /// The engine that opens these itself.
    #[doc(hidden)]
    const __ENGINE: Option<&'static str> = None;

    #[doc(hidden)]
    fn __name() -> &'static str {
        type_name::<Self>()
    }
}

/// The application's pool, as [`Builder::connections`](crate::Builder::connections) takes it.
#[diagnostic::on_unimplemented(
    message = "handlers cannot get their transactions from a `{Self}`",
    note = "pass a pool of deadpool-postgres, diesel-async or SeaORM, and turn on that library's \
            feature; sqlx 0.9 needs none; for other pools, see `eventbus::drivers`"
)]
pub trait ConnectionPool: Send + Sync + 'static {
    /// What handlers take.
    type Connection: HandlerConnection;

    /// An open transaction, which may be the connection's own type. Dropping it must roll it back,
    /// or close its connection.
    type Transaction: BorrowMut<Self::Connection> + Send + 'static;

    /// Takes a connection and begins a transaction. On SQLite, that is `begin immediate`.
    fn begin(
        &self,
    ) -> impl Future<Output = Result<Self::Transaction, Box<dyn StdError + Send + Sync>>> + Send;

    /// Commits it, and gives its connection back.
    fn commit(
        transaction: Self::Transaction,
    ) -> impl Future<Output = Result<(), <Self::Connection as SqlConnection>::Error>> + Send;

    /// Rolls it back, and gives its connection back.
    fn rollback(
        transaction: Self::Transaction,
    ) -> impl Future<Output = Result<(), <Self::Connection as SqlConnection>::Error>> + Send;
}

/// What a layer can ask [`Attempt::connection`] for: any [`HandlerConnection`], and
/// `tokio_postgres::Transaction`. Never implement it by hand.
pub trait LayerConnection {
    /// The reference that it gets.
    type Borrowed<'a>;

    #[doc(hidden)]
    fn __borrow(lent: &mut dyn Any) -> Option<Self::Borrowed<'_>>;
}

impl<C: HandlerConnection> LayerConnection for C {
    type Borrowed<'a> = &'a mut C;

    fn __borrow(lent: &mut dyn Any) -> Option<&mut C> {
        lent.downcast_mut()
    }
}

impl<'a> Attempt<'a> {
    /// The connection of the handler's transaction. It is `None` if the handler takes no connection,
    /// or one of another type.
    pub fn connection<C: LayerConnection>(&mut self) -> Option<C::Borrowed<'_>> {
        C::__borrow(self.connection.as_deref_mut()?)
    }

    pub(crate) fn take_connection<C: HandlerConnection>(&mut self) -> Result<&'a mut C, Failure> {
        let connection = self.connection.take().and_then(|it| it.downcast_mut());
        connection.ok_or_else(|| format!("this attempt has no `{}`", C::__name()).into())
    }
}

pub(crate) fn requirement<C: HandlerConnection>() -> Requirement {
    let (type_id, name) = (TypeId::of::<C>(), C::__name());
    Requirement(Need::Transaction(Transaction { type_id, name, engine: C::__ENGINE }))
}

#[diagnostic::do_not_recommend]
impl<'a, C: HandlerConnection> FromAttempt<'a> for &'a mut C {
    fn from_attempt(attempt: &mut Attempt<'a>) -> Result<Self, Failure> {
        attempt.take_connection()
    }

    fn requirement() -> Requirement {
        requirement::<C>()
    }
}
