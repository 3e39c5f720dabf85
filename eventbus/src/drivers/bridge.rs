//! The public traits, as the store's own.

use std::any::{Any, TypeId};
use std::borrow::{Borrow as _, BorrowMut as _};
use std::error::Error as StdError;
use std::ops::ControlFlow;

use async_trait::async_trait;

use super::{ConnectionPool, Database, SqlConnection, Statement};
use crate::consumer::failure::Failure;
use crate::error::{BoxError, Error, Result};
use crate::store::connection::{self, Connection, ConnectionId, TakeRow};
use crate::store::errors::{Coded, causes, explained};
use crate::store::row::Row;
use crate::store::transactions::{Lender, Loan};

pub(crate) fn connection<C: SqlConnection>(connection: &mut C) -> Box<dyn Connection + '_> {
    Box::new(Bridge(connection))
}

pub(crate) fn lender(pool: impl ConnectionPool) -> Box<dyn Lender> {
    Box::new(Pool(pool))
}

/// Some libraries leave the database's message to the error's source.
pub(super) fn storage_error(error: BoxError, code: Option<String>, database: Database) -> Error {
    let message = Failure::of(&*error).message;
    match code {
        _ if error.is::<sqlx::Error>() => Error::Storage(error),
        Some(code) => Error::Storage(Box::new(Coded { database: database.name(), code, message })),
        None => explained(message, error),
    }
}

fn error_of<C: SqlConnection>(error: impl Into<BoxError>, database: Database) -> Error {
    let error = error.into();
    let code = code_in::<C>(&*error);
    storage_error(error, code, database)
}

fn code_in<C: SqlConnection>(error: &(dyn StdError + 'static)) -> Option<String> {
    causes(error).find_map(|it| C::error_code(it.downcast_ref()?))
}

pub(super) fn hand_over(answers: Vec<String>, take: TakeRow<'_>) -> Result<ControlFlow<()>> {
    for answer in answers {
        if take(Row::of_text(answer))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

struct Bridge<C>(C);

#[async_trait]
impl<C: SqlConnection> Connection for Bridge<C> {
    fn database(&self) -> &'static str {
        self.0.database().name()
    }

    fn is_applications(&self) -> bool {
        true
    }

    fn id(&self) -> ConnectionId {
        self.0.__id()
    }

    async fn run(
        &mut self,
        statement: connection::Statement<'_>,
        take: TakeRow<'_>,
    ) -> Result<ControlFlow<()>> {
        let database = self.0.database();
        let answers = self.0.query(&Statement::new(statement, database)).await;
        hand_over(answers.map_err(|error| error_of::<C>(error, database))?, take)
    }
}

struct Pool<P>(P);

#[async_trait]
impl<P: ConnectionPool> Lender for Pool<P> {
    fn lends(&self) -> TypeId {
        TypeId::of::<P::Connection>()
    }

    async fn begin(&self, database: &'static str) -> Result<Box<dyn Loan>> {
        let transaction =
            self.0.begin().await.map_err(|error| match self.explain(&*error, database) {
                Some(coded) => Error::Storage(Box::new(coded)),
                None => explained(Failure::of(&*error).message, error),
            })?;
        Ok(Box::new(Bridge(Lent::<P>(transaction))))
    }

    fn explain(&self, error: &(dyn StdError + 'static), database: &'static str) -> Option<Coded> {
        let code = code_in::<P::Connection>(error)?;
        Some(Coded { database, code, message: Failure::of(error).message })
    }
}

struct Lent<P: ConnectionPool>(P::Transaction);

impl<P: ConnectionPool> std::ops::Deref for Lent<P> {
    type Target = P::Connection;

    fn deref(&self) -> &P::Connection {
        self.0.borrow()
    }
}

impl<P: ConnectionPool> std::ops::DerefMut for Lent<P> {
    fn deref_mut(&mut self) -> &mut P::Connection {
        self.0.borrow_mut()
    }
}

super::dereferences!(impl[P: ConnectionPool] Lent<P> => P::Connection);

#[async_trait]
impl<P: ConnectionPool> Loan for Bridge<Lent<P>> {
    fn for_handler(&mut self) -> &mut (dyn Any + Send + Sync) {
        &mut *self.0
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let database = self.0.database();
        P::commit(self.0.0).await.map_err(|error| error_of::<P::Connection>(error, database))
    }

    async fn rollback(self: Box<Self>) -> Result<()> {
        let database = self.0.database();
        P::rollback(self.0.0).await.map_err(|error| error_of::<P::Connection>(error, database))
    }
}
