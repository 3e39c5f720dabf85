//! Limits, timeouts and roles as administrators set them.

use std::time::Duration;

use eventbus::{Config, Delivery, Postgres, Registration};
use eventbus_tests::support::{
    Gate, Logs, PostgresDatabase, Recorder, Server, assert_mentions, eventually,
};
use sqlx::postgres::PgPoolOptions;
use sqlx::{Executor, PgConnection, PgPool};

use crate::fixture::*;

async fn superuser(server: &Server) -> PgPool {
    PgPool::connect(&server.order("url", &["postgres"]).await).await.unwrap()
}

#[tokio::test]
async fn more_workers_than_the_server_has_connections_slow_only_their_consumer() {
    let (logs, server) =
        (Logs::capture(), Server::create("postgres", &["max_connections=24"]).await);
    let (database, seen, gate) =
        (PostgresDatabase::on(server.address()).await, Recorder::new(), Gate::closed());
    let held = gate.clone();
    let greedy = Registration::transactional(
        "greedy",
        Config::unordered().workers(40),
        move |_: Delivery<Task>, _: &mut PgConnection| {
            let gate = held.clone();
            Box::pin(async move { gate.pass().await })
        },
    );
    let node = builder().subscribe(greedy).subscribe(recording(Config::fifo(), &seen));
    let broker = start(node, Postgres::new(database.pool().await)).await;
    broker.publish_all((0..100).map(task)).await.unwrap();
    assert_mentions(logs.wait_for_line("limit of").await, &["greedy", "max_connections"]);
    broker.publish(task(100)).await.unwrap();
    seen.wait_for(101).await;
    broker.health().await.unwrap();
    gate.open();
    settle(&broker).await;
    assert_eq!(logs.containing("the store is failing"), [""; 0]);
}

#[tokio::test]
async fn a_pool_that_sets_a_role_can_still_end_its_own_transactions() {
    let server = Server::create("postgres", &[]).await;
    let roles = "create role app; create role login login createdb in role app";
    execute(&superuser(&server).await, roles).await;
    let database = PostgresDatabase::on(&server.order("url", &["login"]).await).await;
    let pool = database.pool().await;
    execute(&pool, &format!("grant all on database {} to app", database.name())).await;
    let as_app = PgPoolOptions::new().after_connect(|connection, _| {
        Box::pin(async move { connection.execute("set role app").await.map(drop) })
    });
    let config = Config::fifo().attempts(1).timeout(Duration::from_millis(300));
    let slow = Registration::transactional(
        "slow",
        config,
        |_: Delivery<Task>, transaction: &mut PgConnection| {
            Box::pin(async move { transaction.execute("select pg_sleep(3600)").await.map(drop) })
        },
    );
    let engine = Postgres::new(as_app.connect_lazy_with(database.options()));
    let broker = start(builder().subscribe(slow), engine).await;
    broker.publish(task_to("wait", 1)).await.unwrap();
    settle(&broker).await;
    until(&pool, "select count(*) = 0 from pg_stat_activity where wait_event = 'PgSleep'").await;

    execute(&pool, &format!("{CREATE_EFFECT}; grant all on effect to app")).await;
    let frozen = process(node_command(&database, LEASE, "transactional")).await;
    broker.publish(task_to("wait", 2)).await.unwrap();
    frozen.stdout.wait_for_line("began 2").await;
    frozen.signal("STOP").await;
    broker.subscribe(writing(CONSUMER, Config::fifo())).await.unwrap();
    settle(&broker).await;
    assert_eq!(effects(&pool).await, [2]);
}

#[tokio::test]
async fn delayed_events_fall_due_in_steps_that_are_bounded_in_bytes() {
    let database = PostgresDatabase::new().await;
    let (pool, publisher) = (database.pool().await, publisher(&database).await);
    let large = (0..40).map(|n| task_to(&"x".repeat(1_000_000), n));
    publisher.publish_all(large).at(std::time::UNIX_EPOCH).await.unwrap();
    number(&pool, "select head from eventbus.relay(1000, null, null, null, null)").await;
    assert_eq!(number(&pool, "select count(*) from eventbus.delayed").await, 31);
    let broker = start(builder().retention(Duration::ZERO), Postgres::new(pool.clone())).await;
    settle(&broker).await;
    until(&pool, "select pruned_through = 40 from eventbus.meta").await;
}

#[tokio::test]
async fn connections_to_a_server_that_has_become_read_only_are_dropped() {
    let server = Server::create("postgres", &[]).await;
    let (database, seen) = (PostgresDatabase::on(server.address()).await, Recorder::new());
    let (superuser, pool) = (superuser(&server).await, database.pool().await);
    let web = start(builder().publish_only(), Postgres::new(pool.clone())).await;
    let worker = node(&database, recording(Config::fifo(), &seen)).await;
    execute(&superuser, "alter system set default_transaction_read_only = on").await;
    execute(&superuser, "select pg_reload_conf()").await;
    for node in [&web, &worker] {
        let trouble =
            async || node.health().await.err().map(|it| it.to_string()).unwrap_or_default();
        eventually("health to tell", async || trouble().await.contains("read-only")).await;
    }

    // From here on, only new connections lead to a server that takes writes.
    let mut stale = Vec::new();
    for _ in 0..3 {
        stale.push(pool.acquire().await.unwrap());
    }
    drop(stale);
    let promote =
        "begin read write; alter role eventbus set default_transaction_read_only = off; commit";
    execute(&superuser, promote).await;
    for number in 0..20 {
        web.publish(task(number)).await.unwrap();
    }
    assert_eq!(seen.wait_for(20).await, Vec::from_iter(0..20));
    eventually("health", async || web.health().await.is_ok() && worker.health().await.is_ok())
        .await;
}

#[tokio::test]
async fn idle_connections_that_the_server_closes_are_no_outage() {
    let (logs, database) = (Logs::capture(), PostgresDatabase::new().await);
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let options =
        database.options().options([("idle_session_timeout", "200ms")]).application_name("idler");
    let node = builder().subscribe(writing(CONSUMER, Config::keyed()));
    let broker = start(node, Postgres::new(PgPool::connect_lazy_with(options))).await;
    let commits = "select count(*) from pg_stat_activity where application_name = 'idler' and query ilike '%commit%'";
    for n in 0..4 {
        broker.publish(task(n)).await.unwrap();
        settle(&broker).await;
        eventually("the server to close them", async || number(&pool, commits).await == 0).await;
    }
    assert_eq!(effects(&pool).await, [0, 1, 2, 3]);
    assert_eq!(logs.containing("WARN eventbus::runtime"), [""; 0]);
}
