//! A PostgreSQL database for one test.

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool};
use tokio::process::Command;

use super::{TEST_TIMEOUT, server_variable};

/// An empty database, which is dropped with this value, even while others are connected to it.
#[derive(Debug)]
pub struct PostgresDatabase {
    server: String,
    name: String,
}

impl PostgresDatabase {
    /// On the server that `EVENTBUS_TEST_POSTGRES` names.
    pub async fn new() -> Self {
        Self::on(&server_variable("EVENTBUS_TEST_POSTGRES")).await
    }

    /// On the server at this URL, whose role may create databases.
    pub async fn on(server: &str) -> Self {
        let name = format!("eventbus_test_{}_{:016x}", std::process::id(), fastrand::u64(..));
        administer(server, format!("create database {name}")).await.expect("a new database");
        Self { server: server.to_owned(), name }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        self.url_through(&self.server)
    }

    /// This database by way of another address of its server, such as a pooler's.
    pub fn url_through(&self, server: &str) -> String {
        let mut url = parse(server).to_url_lossy();
        url.set_path(&self.name);
        // sqlx adds a parameter of its own, which other clients refuse.
        url.set_query(server.split_once('?').map(|(_, query)| query));
        url.into()
    }

    pub fn options(&self) -> PgConnectOptions {
        parse(&self.server).database(&self.name)
    }

    pub async fn pool(&self) -> PgPool {
        let pool = PgPoolOptions::new().acquire_timeout(TEST_TIMEOUT).connect_with(self.options());
        pool.await.expect("a connection to the new database")
    }
}

impl Drop for PostgresDatabase {
    fn drop(&mut self) {
        let statement = format!("drop database {} with (force)", self.name);
        // A thread of its own, since this one may belong to a runtime.
        let dropped = std::thread::scope(|scope| {
            let drop_it = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(administer(&self.server, statement))
            };
            scope.spawn(drop_it).join()
        });
        // A test may have left its own server down, and that is no reason to fail it.
        if let Ok(Err(error)) = dropped {
            eprintln!("could not drop the database {}: {error}", self.name);
        }
    }
}

fn parse(url: &str) -> PgConnectOptions {
    url.parse().expect("a PostgreSQL URL")
}

async fn administer(server: &str, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(server).await?;
    connection.execute(sqlx::raw_sql(AssertSqlSafe(statement))).await?;
    connection.close().await
}

/// One of PostgreSQL's own programs.
pub fn postgres_program(name: &str) -> Command {
    Command::new(format!("{}/{name}", server_variable("EVENTBUS_TEST_POSTGRES_BIN")))
}
