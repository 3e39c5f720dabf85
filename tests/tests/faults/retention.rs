//! Pruning beside publishers and backups.

use std::process::Stdio;
use std::time::Duration;

use eventbus::{Broker, Config, Postgres};
use eventbus_tests::support::{Logs, PostgresDatabase, Recorder, within};

use crate::fixture::*;

async fn pruning_node(database: &PostgresDatabase, seen: &Recorder<u32>) -> Broker {
    let node = builder().retention(Duration::ZERO).idempotency_window(Duration::from_secs(1));
    let node = node
        .subscribe(recording(Config::keyed(), seen))
        .subscribe(writing("writer", Config::keyed()));
    start(node, Postgres::new(database.pool().await)).await
}

const ROWS_KEPT: &str =
    "select (select count(*) from eventbus.log) + (select count(*) from eventbus.outbox)
    + (select count(*) from eventbus.delivery) + (select count(*) from eventbus.acknowledgement)
    + (select count(*) from eventbus.idempotency_key)";

#[tokio::test]
async fn pruning_keeps_up_with_a_steady_load_and_takes_no_lock_that_a_publisher_needs() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let broker = pruning_node(&database, &seen).await;
    // Any lock that would stop publishers would first have to wait for this one, for ever.
    let mut lingering = pool.begin().await.unwrap();
    broker.publish_in(&mut lingering, task(0)).idempotency_key("lingering").await.unwrap();

    let mut published = 0;
    let steady_load = async {
        loop {
            let tasks = (published..published + 10).map(task);
            broker.publish_all(tasks).idempotency_key(published.to_string()).await.unwrap();
            published += 10;
            seen.wait_for(published as usize).await;
            tokio::time::sleep(Duration::from_millis(30)).await;
            if number(&pool, ROWS_KEPT).await < i64::from(published / 3) {
                break;
            }
        }
    };
    within("the tables to hold less than a third of what was published", steady_load).await;

    lingering.rollback().await.unwrap();
    settle(&broker).await;
    until(&pool, &format!("{ROWS_KEPT} = 0")).await;
    assert_eq!(effects(&pool).await, Vec::from_iter(0..published));
}

#[tokio::test]
async fn publishing_and_pruning_on_three_nodes_go_on_while_pg_dump_holds_its_locks() {
    const ROUNDS: u32 = 3;
    let logs = Logs::capture();
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let mut nodes = Vec::new();
    for _ in 0..ROUNDS {
        nodes.push(pruning_node(&database, &seen).await);
    }

    // No one reads its output, so it stops in the ballast with all of its locks taken.
    execute(&pool, "create table ballast as select generate_series(1, 100000)").await;
    let mut dump = postgres_program("pg_dump");
    let mut dump =
        dump.arg(database.url()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let is_locked = "select count(*) = 2 from pg_locks join pg_stat_activity using (pid)
        where application_name = 'pg_dump' and datname = current_database()
            and relation in ('eventbus.log'::regclass, 'eventbus.outbox'::regclass)";
    until(&pool, is_locked).await;

    for (round, node) in (0..).zip(&nodes) {
        within("a publish", node.publish_all((round * 100..).take(100).map(task))).await.unwrap();
        settle(node).await;
        until(&pool, "select count(*) = 0 from eventbus.log").await;
    }
    assert!(dump.try_wait().unwrap().is_none());
    assert!(dump.wait_with_output().await.unwrap().status.success());
    assert_eq!(sorted(seen.all()), Vec::from_iter(0..ROUNDS * 100));
    assert_eq!(logs.containing("deadlock"), [""; 0]);
}

#[tokio::test]
async fn a_pass_of_the_relay_costs_no_more_when_a_log_that_was_empty_has_grown() {
    const EVENTS: i64 = 5000;
    let database = PostgresDatabase::new().await;
    let publisher = publisher(&database).await;
    let pool = sqlx::pool::PoolOptions::new().max_connections(1);
    let pool: sqlx::PgPool = pool.connect_with(database.options()).await.unwrap();
    execute(&pool, "analyze eventbus.log, eventbus.delayed").await;
    let pass = "select head from eventbus.relay(100, null, null, null, null)";
    assert_eq!(number(&pool, pass).await, 0);
    let tasks = || (0..EVENTS as u32).map(task);
    publisher.publish_all(tasks()).await.unwrap();
    publisher.publish_all(tasks()).delay(Duration::from_secs(3600)).await.unwrap();
    while number(&pool, pass).await < EVENTS {}
    pool.close().await;
    for table in ["log", "delayed"] {
        let read = index_entries_read(&database, table).await;
        assert!((1..EVENTS).contains(&read), "{read} entries of {table} were read");
    }
}
