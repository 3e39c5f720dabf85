//! The event, consumers and nodes that these tests have in common.

use std::time::Duration;

use eventbus::{Broker, Builder, Config, Delivery, Postgres, Registration, event};
pub use eventbus_tests::support::postgres_program;
use eventbus_tests::support::{Child, PostgresDatabase, Recorder, eventually, within};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Executor, PgConnection, PgPool};
use tokio::process::Command;

/// Short, but not so short that a busy machine makes a live node lose it.
pub const LEASE: Duration = Duration::from_secs(3);

/// A lease that no test outlasts.
pub const ENDLESS: Duration = Duration::from_secs(3600);

/// The ID of the consumer under test, here and in `task_node`.
pub const CONSUMER: &str = "tasks";

#[event(name = "task.set.v1", key = key)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub number: u32,
    pub key: String,
    /// In `task_node`, `wait` and `fail` have a meaning.
    pub text: String,
}

/// With a key of its own.
pub fn task(number: u32) -> Task {
    Task { number, key: number.to_string(), text: String::new() }
}

pub fn task_to(text: &str, number: u32) -> Task {
    Task { text: text.to_owned(), ..task(number) }
}

/// The consumer under test. Each call of `handle` gets its own clone of `state`.
pub fn consumer<S, F>(
    config: Config,
    state: S,
    handle: impl Fn(Delivery<Task>, S) -> F + Send + Sync + 'static,
) -> Registration
where
    S: Clone + Send + Sync + 'static,
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    Registration::new(CONSUMER, config, move |task| handle(task, state.clone()))
}

/// It records each task's number.
pub fn recording(config: Config, seen: &Recorder<u32>) -> Registration {
    consumer(config, seen.clone(), async |task, seen| {
        seen.record(task.number);
        Ok(())
    })
}

pub const CREATE_EFFECT: &str = "create table effect (text text not null)";

/// A transactional consumer, which writes each task's number into the table `effect`.
pub fn writing(id: &str, config: Config) -> Registration {
    Registration::transactional(
        id,
        config,
        |task: Delivery<Task>, transaction: &mut PgConnection| {
            Box::pin(async move {
                let write =
                    sqlx::query("insert into effect values ($1)").bind(task.number.to_string());
                write.execute(transaction).await.map(drop)
            })
        },
    )
}

/// The numbers in the table `effect`, sorted.
pub async fn effects(pool: &PgPool) -> Vec<u32> {
    let numbers =
        sqlx::query_scalar("select text::int from effect order by 1").fetch_all(pool).await;
    numbers.unwrap().into_iter().map(i32::cast_unsigned).collect()
}

pub fn builder() -> Builder {
    eventbus::builder().lease(LEASE)
}

pub async fn start(builder: Builder, engine: Postgres) -> Broker {
    within("a node to start", builder.run(engine)).await.unwrap()
}

/// A node in this process, with a pool of its own.
pub async fn node(database: &PostgresDatabase, consumer: Registration) -> Broker {
    start(builder().subscribe(consumer), Postgres::new(database.pool().await)).await
}

pub async fn publisher(database: &PostgresDatabase) -> Broker {
    start(builder().publish_only(), Postgres::new(database.pool().await)).await
}

pub async fn settle(broker: &Broker) {
    within("the broker to settle", broker.settled()).await.unwrap();
}

/// A `task_node` whose consumer is of this `kind`.
pub fn node_command(database: &PostgresDatabase, lease: Duration, kind: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_task_node"));
    command.args([&database.url(), &lease.as_millis().to_string(), kind]);
    command
}

pub async fn process(mut command: Command) -> Child {
    let child = Child::spawn(&mut command);
    child.stdout.wait_for_line("running").await;
    child
}

/// The numbers in the lines of a `task_node` that start with `verb`.
pub fn numbers(lines: &[String], verb: &str) -> Vec<u32> {
    lines.iter().filter_map(|line| line.strip_prefix(verb)?.trim().parse().ok()).collect()
}

pub async fn execute(pool: &PgPool, statements: &str) {
    pool.execute(sqlx::raw_sql(AssertSqlSafe(statements))).await.unwrap();
}

pub async fn number(pool: &PgPool, query: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(pool).await.unwrap()
}

/// Waits until the query returns `true`.
pub async fn until(pool: &PgPool, query: &str) {
    eventually(query, async || {
        sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(pool).await.unwrap()
    })
    .await;
}

/// Waits until the nodes hold so many lanes each, in ascending order.
pub async fn await_shares(pool: &PgPool, shares: &[i64]) {
    let held =
        "select count(*) from eventbus.lane where holder is not null group by holder order by 1";
    let is_so =
        async || sqlx::query_scalar::<_, i64>(held).fetch_all(pool).await.unwrap() == shares;
    eventually(&format!("the lanes to be shared as {shares:?}"), is_so).await;
}

/// How many index entries of one of the engine's tables have been read. It measures work where a
/// clock would measure the machine. Sessions report their counts for certain only as they end, so
/// this ends all others.
pub async fn index_entries_read(database: &PostgresDatabase, table: &str) -> i64 {
    let pool = database.pool().await;
    let end_others = "select count(pg_terminate_backend(pid, 30000)) from pg_stat_activity
        where datname = current_database() and usename = current_user and pid <> pg_backend_pid()";
    number(&pool, end_others).await;
    let read = format!(
        "select sum(idx_tup_read)::bigint from pg_stat_user_indexes where relname = '{table}'"
    );
    number(&pool, &read).await
}

pub fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}
