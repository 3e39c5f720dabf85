//! Each database library behind one set of types, so that a test is written once for all of them.

mod sql;

#[cfg(feature = "libraries")]
#[path = "../../../examples/libraries/adapters/rusqlite.rs"]
mod rusqlite_adapter;
#[cfg(feature = "libraries")]
#[path = "../../../examples/libraries/adapters/sqlx08.rs"]
mod sqlx08_adapter;

use eventbus::{Builder, Config, Delivery, Failure, Message, Registration};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sqlx::pool::PoolOptions;
use sqlx::sqlite::SqliteConnectOptions;
#[cfg(feature = "libraries")]
use {
    diesel::Connection as _,
    diesel_async::AsyncPgConnection,
    diesel_async::pooled_connection::{AsyncDieselConnectionManager, bb8, deadpool},
    eventbus::drivers::{ClientTransaction, ConnectionPool},
};

pub use self::sql::{Publishing, Sql};
use crate::support::TEST_TIMEOUT;

pub type SqlError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Library {
    Sqlx,
    TokioPostgres,
    /// Publishers have deadpool's own transaction. Its handlers are those of tokio-postgres.
    Deadpool,
    DieselAsync,
    DieselAsyncOnBb8,
    SeaOrm,
    Sqlx08,
    Diesel,
    Rusqlite,
}

#[derive(Clone)]
pub enum Pool {
    Sqlite(sqlx::SqlitePool),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgPool),
    #[cfg(feature = "libraries")]
    TokioPostgres(deadpool_postgres::Pool),
    #[cfg(feature = "libraries")]
    Deadpool(deadpool_postgres::Pool),
    #[cfg(feature = "libraries")]
    DieselAsync(deadpool::Pool<AsyncPgConnection>),
    #[cfg(feature = "libraries")]
    DieselAsyncOnBb8(bb8::Pool<AsyncPgConnection>),
    #[cfg(feature = "libraries")]
    SeaOrm(sea_orm::DatabaseConnection),
    #[cfg(feature = "libraries")]
    Sqlx08(sqlx08::PgPool),
    /// These two open a connection to the URL for each transaction.
    #[cfg(feature = "libraries")]
    Diesel(String),
    #[cfg(feature = "libraries")]
    Rusqlite(String),
}

/// Dropping it rolls it back.
pub enum Transaction {
    Sqlite(sqlx::SqliteTransaction<'static>),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgTransaction<'static>),
    #[cfg(feature = "libraries")]
    TokioPostgres(ClientTransaction),
    #[cfg(feature = "libraries")]
    Deadpool(Box<OwnedByDeadpool>),
    #[cfg(feature = "libraries")]
    DieselAsync(Box<<bb8::Pool<AsyncPgConnection> as ConnectionPool>::Transaction>),
    #[cfg(feature = "libraries")]
    SeaOrm(sea_orm::DatabaseTransaction),
    #[cfg(feature = "libraries")]
    Sqlx08(sqlx08_adapter::Tx),
    #[cfg(feature = "libraries")]
    DieselPostgres(Box<diesel::PgConnection>),
    #[cfg(feature = "libraries")]
    DieselSqlite(Box<diesel::SqliteConnection>),
    #[cfg(feature = "libraries")]
    Rusqlite(Box<rusqlite::Connection>),
}

#[cfg(feature = "libraries")]
type DeadpoolTransaction<'a> = deadpool_postgres::Transaction<'a>;

#[cfg(feature = "libraries")]
self_cell::self_cell!(
    pub struct OwnedByDeadpool {
        owner: self_cell::MutBorrow<deadpool_postgres::Object>,
        #[covariant, async_builder]
        dependent: DeadpoolTransaction,
    }
);

fn sqlx_options<DB: sqlx::Database>(connections: u32) -> PoolOptions<DB> {
    PoolOptions::new().max_connections(connections).acquire_timeout(TEST_TIMEOUT)
}

impl Pool {
    /// Of at most so many connections, none of them opened yet.
    pub fn new(library: Library, url: &str, connections: u32) -> Self {
        match library {
            #[cfg(feature = "postgres")]
            Library::Sqlx if url.starts_with("postgres") => {
                Self::Postgres(sqlx_options(connections).connect_lazy(url).unwrap())
            }
            Library::Sqlx => {
                let file: SqliteConnectOptions = url.parse().unwrap();
                let file = file.create_if_missing(true).busy_timeout(TEST_TIMEOUT);
                Self::Sqlite(sqlx_options(connections).connect_lazy_with(file))
            }
            #[cfg(feature = "libraries")]
            other => Self::of_other(other, url, connections),
            #[cfg(not(feature = "libraries"))]
            other => panic!("{other:?} needs the feature `libraries`"),
        }
    }

    #[cfg(feature = "libraries")]
    fn of_other(library: Library, url: &str, connections: u32) -> Self {
        let clients = || {
            let manager =
                deadpool_postgres::Manager::new(url.parse().unwrap(), tokio_postgres::NoTls);
            deadpool_postgres::Pool::builder(manager)
                .max_size(connections as usize)
                .build()
                .unwrap()
        };
        let manager = AsyncDieselConnectionManager::new(url);
        match library {
            Library::TokioPostgres => Self::TokioPostgres(clients()),
            Library::Deadpool => Self::Deadpool(clients()),
            Library::DieselAsync => Self::DieselAsync(
                deadpool::Pool::builder(manager).max_size(connections as usize).build().unwrap(),
            ),
            Library::DieselAsyncOnBb8 => Self::DieselAsyncOnBb8(
                bb8::Pool::builder().max_size(connections).build_unchecked(manager),
            ),
            Library::Sqlx08 => {
                let options = sqlx08::postgres::PgPoolOptions::new().max_connections(connections);
                Self::Sqlx08(options.connect_lazy(url).unwrap())
            }
            Library::Diesel => Self::Diesel(url.to_owned()),
            Library::Rusqlite => Self::Rusqlite(url.to_owned()),
            Library::SeaOrm | Library::Sqlx => match Self::new(Library::Sqlx, url, connections) {
                Self::Postgres(pool) => Self::SeaOrm(pool.into()),
                Self::Sqlite(pool) => Self::SeaOrm(pool.into()),
                other => other,
            },
        }
    }

    /// A transaction that will write.
    pub async fn begin(&self) -> Result<Transaction, SqlError> {
        Ok(match self {
            Self::Sqlite(pool) => Transaction::Sqlite(pool.begin_with("begin immediate").await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(pool) => Transaction::Postgres(pool.begin().await?),
            #[cfg(feature = "libraries")]
            Self::TokioPostgres(pool) => Transaction::TokioPostgres(pool.begin().await?),
            #[cfg(feature = "libraries")]
            Self::Deadpool(pool) => {
                type Client = self_cell::MutBorrow<deadpool_postgres::Object>;
                async fn open(client: &Client) -> Result<DeadpoolTransaction<'_>, SqlError> {
                    Ok(client.borrow_mut().transaction().await?)
                }
                let client = Client::new(pool.get().await?);
                Transaction::Deadpool(OwnedByDeadpool::try_new(client, open).await?.into())
            }
            #[cfg(feature = "libraries")]
            Self::DieselAsync(pool) => Transaction::DieselAsync(pool.begin().await?.into()),
            #[cfg(feature = "libraries")]
            Self::DieselAsyncOnBb8(pool) => Transaction::DieselAsync(pool.begin().await?.into()),
            #[cfg(feature = "libraries")]
            Self::SeaOrm(pool) => Transaction::SeaOrm(pool.begin().await?),
            #[cfg(feature = "libraries")]
            Self::Sqlx08(pool) => Transaction::Sqlx08(sqlx08_adapter::Tx(pool.begin().await?)),
            #[cfg(feature = "libraries")]
            Self::Diesel(url) | Self::Rusqlite(url) => {
                let (mut opened, begin) = match (self, url.strip_prefix("sqlite://")) {
                    (_, None) => {
                        let connection = diesel::PgConnection::establish(url)?;
                        (Transaction::DieselPostgres(connection.into()), "begin")
                    }
                    (Self::Diesel(_), Some(file)) => {
                        let connection = diesel::SqliteConnection::establish(file)?;
                        (Transaction::DieselSqlite(connection.into()), BEGIN_PATIENTLY)
                    }
                    (_, Some(file)) => {
                        let connection = rusqlite::Connection::open(file)?;
                        (Transaction::Rusqlite(connection.into()), BEGIN_PATIENTLY)
                    }
                };
                opened.sql().execute(begin).await?;
                opened
            }
        })
    }

    /// Lets the builder's handlers take its connections.
    pub fn lend(&self, builder: Builder) -> Builder {
        match self.clone() {
            #[cfg(feature = "libraries")]
            Self::TokioPostgres(pool) | Self::Deadpool(pool) => builder.connections(pool),
            #[cfg(feature = "libraries")]
            Self::DieselAsync(pool) => builder.connections(pool),
            #[cfg(feature = "libraries")]
            Self::DieselAsyncOnBb8(pool) => builder.connections(pool),
            #[cfg(feature = "libraries")]
            Self::SeaOrm(pool) => builder.connections(pool),
            #[cfg(feature = "libraries")]
            Self::Sqlx08(pool) => builder.connections(sqlx08_adapter::Pool(pool)),
            _ => builder,
        }
    }

    /// A consumer that takes this pool's kind of connection.
    pub fn transactional<E: Message>(
        &self,
        id: &str,
        config: Config,
        handler: impl for<'c> Fn(Delivery<E>, Sql<'c>) -> BoxFuture<'c, Result<(), Failure>>
        + Send
        + Sync
        + 'static,
    ) -> Registration {
        macro_rules! taking {
            ($connection:ty, $sql:expr) => {
                Registration::transactional(id, config, move |event, it: &mut $connection| {
                    handler(event, $sql(it))
                })
            };
        }
        match self {
            Self::Sqlite(_) => taking!(sqlx::SqliteConnection, Sql::Sqlite),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => taking!(sqlx::PgConnection, Sql::Postgres),
            #[cfg(feature = "libraries")]
            Self::TokioPostgres(_) | Self::Deadpool(_) => {
                taking!(ClientTransaction, Sql::of_client)
            }
            #[cfg(feature = "libraries")]
            Self::DieselAsync(_) | Self::DieselAsyncOnBb8(_) => {
                taking!(AsyncPgConnection, Sql::DieselAsync)
            }
            #[cfg(feature = "libraries")]
            Self::SeaOrm(_) => taking!(sea_orm::DatabaseTransaction, Sql::SeaOrm),
            #[cfg(feature = "libraries")]
            Self::Sqlx08(_) => taking!(sqlx08_adapter::Tx, Sql::Sqlx08),
            #[cfg(feature = "libraries")]
            Self::Diesel(_) | Self::Rusqlite(_) => panic!("a blocking library has no handlers"),
        }
    }
}

#[cfg(feature = "libraries")]
const BEGIN_PATIENTLY: &str = "pragma busy_timeout = 60000; begin immediate";

impl Transaction {
    pub fn sql(&mut self) -> Sql<'_> {
        match self {
            Self::Sqlite(it) => Sql::Sqlite(it),
            #[cfg(feature = "postgres")]
            Self::Postgres(it) => Sql::Postgres(it),
            #[cfg(feature = "libraries")]
            Self::TokioPostgres(it) => Sql::of_client(it),
            #[cfg(feature = "libraries")]
            Self::Deadpool(it) => Sql::Deadpool(it.borrow_dependent()),
            #[cfg(feature = "libraries")]
            Self::DieselAsync(it) => {
                Sql::DieselAsync(std::borrow::BorrowMut::borrow_mut(&mut **it))
            }
            #[cfg(feature = "libraries")]
            Self::SeaOrm(it) => Sql::SeaOrm(it),
            #[cfg(feature = "libraries")]
            Self::Sqlx08(it) => Sql::Sqlx08(it),
            #[cfg(feature = "libraries")]
            Self::DieselPostgres(it) => Sql::DieselPostgres(it),
            #[cfg(feature = "libraries")]
            Self::DieselSqlite(it) => Sql::DieselSqlite(it),
            #[cfg(feature = "libraries")]
            Self::Rusqlite(it) => Sql::Rusqlite(it),
        }
    }

    pub async fn commit(self) {
        self.end("commit").await.unwrap();
    }

    pub async fn roll_back(self) {
        self.end("rollback").await.unwrap();
    }

    /// The library, which is not told, is left an empty transaction to roll back.
    pub async fn end(mut self, how: &str) -> Result<(), SqlError> {
        self.sql().execute(&format!("{how}; begin")).await
    }
}
