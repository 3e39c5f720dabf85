//! A borrowed connection of any library.

use std::time::{Duration, SystemTime};

use eventbus::{Attempt, Broker, Error, Event, EventId, Publish, RawEvent};
use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Executor as _};
#[cfg(feature = "libraries")]
use {
    super::{rusqlite_adapter, sqlx08_adapter},
    diesel::connection::SimpleConnection,
    diesel_async::{AsyncPgConnection, SimpleAsyncConnection},
    eventbus::drivers::ClientTransaction,
    sea_orm::ConnectionTrait as _,
};

use super::SqlError;

pub enum Sql<'c> {
    Sqlite(&'c mut sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(&'c mut sqlx::PgConnection),
    #[cfg(feature = "libraries")]
    TokioPostgres(&'c tokio_postgres::Transaction<'c>),
    #[cfg(feature = "libraries")]
    Deadpool(&'c deadpool_postgres::Transaction<'c>),
    #[cfg(feature = "libraries")]
    DieselAsync(&'c mut AsyncPgConnection),
    #[cfg(feature = "libraries")]
    SeaOrm(&'c sea_orm::DatabaseTransaction),
    #[cfg(feature = "libraries")]
    Sqlx08(&'c mut sqlx08_adapter::Tx),
    #[cfg(feature = "libraries")]
    DieselPostgres(&'c mut diesel::PgConnection),
    #[cfg(feature = "libraries")]
    DieselSqlite(&'c mut diesel::SqliteConnection),
    #[cfg(feature = "libraries")]
    Rusqlite(&'c mut rusqlite::Connection),
}

/// The first expression for each async library, and the second for each that blocks.
macro_rules! each {
    ($sql:expr, |$it:ident| $awaiting:expr, $blocking:expr) => {
        match $sql {
            Sql::Sqlite($it) => $awaiting,
            #[cfg(feature = "postgres")]
            Sql::Postgres($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::TokioPostgres($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::Deadpool($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::DieselAsync($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::SeaOrm($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::Sqlx08($it) => $awaiting,
            #[cfg(feature = "libraries")]
            Sql::DieselPostgres($it) => {
                let $it = &mut **$it;
                $blocking
            }
            #[cfg(feature = "libraries")]
            Sql::DieselSqlite($it) => {
                let $it = &mut **$it;
                $blocking
            }
            #[cfg(feature = "libraries")]
            Sql::Rusqlite($it) => {
                let $it = &mut **$it;
                $blocking
            }
        }
    };
}

type Finish<'a, Ids, Kind> =
    Box<dyn FnOnce(Publish<'a, Ids, Kind>) -> Result<Ids, Error> + Send + 'a>;

/// [`Publish`], which a blocking library finishes in its own way.
pub struct Publishing<'a, Ids, Kind = ()>(Publish<'a, Ids, Kind>, Option<Finish<'a, Ids, Kind>>);

#[cfg(feature = "libraries")]
trait Blocks: Send {
    fn finish<Ids, Kind>(&mut self, publish: Publish<'_, Ids, Kind>) -> Result<Ids, Error>;
    fn cancel(&mut self, broker: &Broker, id: &EventId) -> Result<bool, Error>;
}

#[cfg(feature = "libraries")]
macro_rules! blocks {
    ($($type:ty, |$it:ident| $connection:expr;)*) => {$(
        impl Blocks for $type {
            fn finish<Ids, Kind>(&mut self, publish: Publish<'_, Ids, Kind>) -> Result<Ids, Error> {
                let $it = self;
                publish.blocking_in($connection)
            }

            fn cancel(&mut self, broker: &Broker, id: &EventId) -> Result<bool, Error> {
                let $it = self;
                broker.blocking_cancel_in($connection, id)
            }
        }
    )*};
}

#[cfg(feature = "libraries")]
blocks! {
    diesel::PgConnection, |it| it;
    diesel::SqliteConnection, |it| it;
    rusqlite::Connection, |it| &mut rusqlite_adapter::Tx(it);
}

macro_rules! publishing {
    ($sql:expr, $broker:ident.$within:ident / $alone:ident($($argument:expr),*)) => {
        each!(
            $sql,
            |it| Publishing($broker.$within(it, $($argument),*), None),
            Publishing($broker.$alone($($argument),*), Some(Box::new(|call| it.finish(call))))
        )
    };
}

impl<'c> Sql<'c> {
    #[cfg(feature = "libraries")]
    pub(super) fn of_client(transaction: &'c ClientTransaction) -> Self {
        Self::TokioPostgres(transaction.get())
    }

    /// What a layer is lent.
    pub fn of_attempt(attempt: &'c mut Attempt<'_>) -> Option<Self> {
        macro_rules! may_be {
            ($connection:ty, $sql:expr) => {
                if attempt.connection::<$connection>().is_some() {
                    return attempt.connection::<$connection>().map(|it| $sql(it));
                }
            };
        }
        #[cfg(feature = "postgres")]
        may_be!(sqlx::PgConnection, Self::Postgres);
        #[cfg(feature = "libraries")]
        {
            may_be!(tokio_postgres::Transaction, Self::TokioPostgres);
            may_be!(AsyncPgConnection, Self::DieselAsync);
            may_be!(sea_orm::DatabaseTransaction, Self::SeaOrm);
            may_be!(sqlx08_adapter::Tx, Self::Sqlx08);
        }
        attempt.connection::<sqlx::SqliteConnection>().map(Self::Sqlite)
    }

    /// An error is the library's own.
    pub async fn execute(&mut self, statements: &str) -> Result<(), SqlError> {
        let script = sqlx::raw_sql(AssertSqlSafe(statements));
        match self {
            Self::Sqlite(it) => _ = it.execute(script).await?,
            #[cfg(feature = "postgres")]
            Self::Postgres(it) => _ = it.execute(script).await?,
            #[cfg(feature = "libraries")]
            Self::TokioPostgres(it) => it.batch_execute(statements).await?,
            #[cfg(feature = "libraries")]
            Self::Deadpool(it) => it.batch_execute(statements).await?,
            #[cfg(feature = "libraries")]
            Self::DieselAsync(it) => it.batch_execute(statements).await?,
            #[cfg(feature = "libraries")]
            Self::SeaOrm(it) => _ = it.execute_unprepared(statements).await?,
            #[cfg(feature = "libraries")]
            Self::Sqlx08(it) => _ = sqlx08::Executor::execute(&mut *it.0, statements).await?,
            #[cfg(feature = "libraries")]
            Self::DieselPostgres(it) => it.batch_execute(statements)?,
            #[cfg(feature = "libraries")]
            Self::DieselSqlite(it) => it.batch_execute(statements)?,
            #[cfg(feature = "libraries")]
            Self::Rusqlite(it) => it.execute_batch(statements)?,
        }
        Ok(())
    }

    pub fn publish<'a>(
        &'a mut self,
        broker: &'a Broker,
        event: impl Event,
    ) -> Publishing<'a, EventId> {
        publishing!(self, broker.publish_in / publish(event))
    }

    pub fn publish_all<'a>(
        &'a mut self,
        broker: &'a Broker,
        events: Vec<impl Event>,
    ) -> Publishing<'a, Vec<EventId>> {
        publishing!(self, broker.publish_all_in / publish_all(events))
    }

    pub fn publish_raw<'a>(
        &'a mut self,
        broker: &'a Broker,
        name: &'a str,
        json: serde_json::Value,
    ) -> Publishing<'a, EventId, RawEvent> {
        publishing!(self, broker.publish_raw_in / publish_raw(name, json))
    }

    pub async fn cancel(&mut self, broker: &Broker, id: &EventId) -> Result<bool, Error> {
        each!(self, |it| broker.cancel_in(it, id).await, it.cancel(broker, id))
    }
}

macro_rules! options {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        impl<Ids, Kind> Publishing<'_, Ids, Kind> {$(
            pub fn $name(self, $($argument: $type),*) -> Self {
                Self(self.0.$name($($argument),*), self.1)
            }
        )*}
    };
}

options! {
    at(time: SystemTime);
    causation_id(id: &str);
    correlation_id(id: &str);
    delay(delay: Duration);
    header(name: &str, value: &str);
    idempotency_key(key: impl Into<String>);
    occurred_at(time: SystemTime);
    tenant(tenant: &str);
}

impl<Kind> Publishing<'_, EventId, Kind> {
    pub fn debounce(self, key: &str, delay: Duration) -> Self {
        Self(self.0.debounce(key, delay), self.1)
    }
}

impl<'a, Ids: Send + 'a, Kind: 'a> IntoFuture for Publishing<'a, Ids, Kind> {
    type Output = Result<Ids, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        match self {
            Self(publish, Some(finish)) => Box::pin(async { finish(publish) }),
            Self(publish, None) => Box::pin(publish),
        }
    }
}

impl<'a, Ids> From<Publish<'a, Ids>> for Publishing<'a, Ids> {
    fn from(publish: Publish<'a, Ids>) -> Self {
        Self(publish, None)
    }
}
