//! Schemas that last as long as a test, and a clock that a test can move on the server.

use std::time::SystemTime;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Executor as _, PgPool, Row as _};

use super::check_that_time_runs;
use super::kit::Kit;
use crate::engine::Kind;
use crate::error::Result;
use crate::store::postgres::Postgres;
use crate::time;

const PREFIX: &str = "eventbus_test_";
const BUS: &str = "_bus";

/// A pool on the database at `url`, for [`Builder::test`](crate::Builder::test) and for your own
/// tables. They go into a new schema, which is dropped once the pool and its broker are gone. So
/// tests can run at the same time on one database.
pub async fn postgres(url: &str) -> Result<PgPool> {
    check_that_time_runs()?;
    let options = Postgres::connect(url).await?.pool.connect_options();
    let schema = TestSchema::create(&options).await?;
    // Extensions are usually in `public`.
    let options = (*options).clone().options([("search_path", format!("{},public", schema.name))]);
    let pool = PgPoolOptions::new().after_connect(move |_, _| {
        // The pool owns this closure, and so the schema.
        let _kept = &schema;
        Box::pin(async { Ok(()) })
    });
    Ok(pool.connect_lazy_with(options))
}

/// The engine in a schema of its own, where `{now}` reads the kit's clock. Brokers on one pool from
/// [`postgres`] share that schema, so that a test can restart its broker.
pub(super) async fn isolate(engine: Postgres, kit: &Kit) -> Result<Kind> {
    let options = engine.pool.connect_options();
    let (name, owned) = match TestSchema::name_in(&options) {
        Some(name) => (name.to_owned(), None),
        None => TestSchema::create(&options).await.map(|it| (it.name.clone(), Some(it)))?,
    };
    let schema = format!("{name}{BUS}");
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with((*options).clone());
    // An earlier broker on the pool may have moved the clock.
    let read =
        format!("select (extract(epoch from time) * 1000000)::bigint from {schema}.test_clock");
    let left_at: i64 = pool.fetch_one(sqlx::raw_sql(AssertSqlSafe(read))).await?.try_get(0)?;
    kit.clock.start_no_earlier_than(time::from_micros(left_at));
    let server_clock = ServerClock { pool, schema: schema.clone(), _owned: owned };
    kit.server_clock.get_or_init(|| server_clock).set(kit.clock.time()).await?;
    let mut engine = engine.schema(&schema).migrate(true);
    engine.now = format!("{schema}.test_clock()");
    Ok(Kind::Postgres(engine))
}

pub(super) struct ServerClock {
    pool: PgPool,
    schema: String,
    _owned: Option<TestSchema>,
}

impl ServerClock {
    pub async fn set(&self, now: SystemTime) -> Result<()> {
        let (schema, micros) = (&self.schema, time::to_micros(now));
        let time = format!("timestamptz 'epoch' + interval '{micros} microseconds'");
        let set = AssertSqlSafe(format!("update {schema}.test_clock set time = {time}"));
        Ok(self.pool.execute(sqlx::raw_sql(set)).await.map(drop)?)
    }
}

/// A schema for the test's own tables, and one for the bus, whose name ends in [`BUS`].
struct TestSchema {
    name: String,
    options: PgConnectOptions,
}

impl TestSchema {
    async fn create(options: &PgConnectOptions) -> Result<Self> {
        let name = format!("{PREFIX}{}", uuid::Uuid::now_v7().simple());
        // A test cannot know their names, and so could not grant them to the roles that it sets.
        let script = format!(
            "create schema {name};
             create schema {name}{BUS};
             grant usage on schema {name}, {name}{BUS} to public;
             alter default privileges in schema {name}{BUS} grant all on tables to public;
             alter default privileges in schema {name}{BUS} grant all on sequences to public;
             create table {name}{BUS}.test_clock as select timestamptz 'epoch' as time;
             create function {name}{BUS}.test_clock() returns timestamptz language sql stable
             return (select time from {name}{BUS}.test_clock)"
        );
        run_alone(options, script).await?;
        Ok(Self { name, options: options.clone() })
    }

    /// That of the pool with these options, if [`postgres`] made it.
    fn name_in(options: &PgConnectOptions) -> Option<&str> {
        let (_, path) = options.get_options()?.rsplit_once("search_path=")?;
        path.strip_suffix(",public").filter(|name| name.starts_with(PREFIX))
    }
}

impl Drop for TestSchema {
    /// It takes a thread and a runtime of its own, since the test's runtime may be ending.
    fn drop(&mut self) {
        let drop_it = || -> Result<()> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let script =
                format!("set lock_timeout = '10s'; drop schema {0}, {0}{BUS} cascade", self.name);
            runtime.map_err(sqlx::Error::Io)?.block_on(run_alone(&self.options, script))
        };
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(drop_it).join()) {
            eprintln!("the test's schema {} is left behind: {error}", self.name);
        }
    }
}

async fn run_alone(options: &PgConnectOptions, script: String) -> Result<()> {
    let mut connection = options.connect().await?;
    connection.execute(sqlx::raw_sql(AssertSqlSafe(script))).await?;
    Ok(connection.close().await?)
}
