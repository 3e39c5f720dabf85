//! A database that is down, a network that breaks, and tables that go missing.

use std::time::Duration;

use eventbus::{Broker, Config, Postgres};
use eventbus_tests::support::{
    Gate, Logs, PostgresDatabase, Recorder, Server, TEST_TIMEOUT, eventually, within,
};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::time::{sleep, timeout};

use crate::fixture::*;
use crate::proxy::{Breakage, Proxy};

async fn await_health(broker: &Broker, is_healthy: bool) {
    let what = format!("health to be {is_healthy}");
    eventually(&what, async || broker.health().await.is_ok() == is_healthy).await;
}

async fn node_behind(proxy: &Proxy, seen: &Recorder<u32>) -> Broker {
    let engine = Postgres::new(PgPool::connect_lazy_with(proxy.options()));
    start(builder().subscribe(recording(Config::fifo(), seen)), engine).await
}

#[tokio::test]
async fn thirty_seconds_without_the_database_lose_nothing_spend_no_attempt_and_flood_no_log() {
    const TASKS: u32 = 200;
    let logs = Logs::capture();
    let server = Server::create("postgres", &[]).await;
    let database = PostgresDatabase::on(server.address()).await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;

    // The handlers need the database too. With one attempt, spending any would park the event.
    let (began, done, gate) = (Recorder::new(), Recorder::new(), Gate::closed());
    let impatient = PgPoolOptions::new().acquire_timeout(Duration::from_secs(10));
    let state = (
        began.clone(),
        done.clone(),
        gate.clone(),
        impatient.connect_lazy_with(database.options()),
    );
    let reader = consumer(
        Config::unordered().attempts(1),
        state,
        async |task, (began, done, gate, pool)| {
            began.record(task.number);
            gate.pass().await;
            sqlx::query("select 1").execute(&pool).await?;
            done.record(task.number);
            Ok(())
        },
    );
    let node =
        builder().subscribe(reader).subscribe(writing("writer", Config::keyed().attempts(1)));
    let broker = start(node, Postgres::new(pool.clone())).await;
    await_health(&broker, true).await;
    broker.publish_all((0..TASKS).map(task)).await.unwrap();
    began.wait_for(8).await;

    server.crash().await;
    gate.open();
    tokio::join!(await_health(&broker, false), sleep(Duration::from_secs(30)));
    server.start().await;
    await_health(&broker, true).await;
    broker.publish(task(TASKS)).await.unwrap();
    settle(&broker).await;

    assert_eq!(broker.find_exhausted(1).await.unwrap().pop().map(|it| it.last_error), None);
    let mut done = sorted(done.all());
    done.dedup();
    assert_eq!(done, Vec::from_iter(0..=TASKS));
    assert_eq!(effects(&pool).await, Vec::from_iter(0..=TASKS));
    // Each of the eight handlers in flight may report its own failure.
    let mut alarms = [logs.containing("WARN"), logs.containing("ERROR")].concat();
    alarms.retain(|line| line.contains("eventbus::") && !line.contains("attempt"));
    assert!((1..=3).contains(&alarms.len()), "{alarms:#?}");
}

async fn polling_carries_on_and_listening_comes_back(breakage: Breakage) {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let proxy = Proxy::to(database.options()).await;
    let (broker, publisher) = (node_behind(&proxy, &seen).await, publisher(&database).await);
    within("the node to listen", proxy.await_listens(1)).await;

    proxy.break_listeners(breakage);
    publisher.publish(task(1)).await.unwrap();
    assert_eq!(seen.wait_for(1).await, [1]);
    timeout(2 * TEST_TIMEOUT, proxy.await_listens(2)).await.expect("the node listens again");
    await_health(&broker, true).await;
}

#[tokio::test]
async fn when_the_listening_connection_dies_polling_carries_on_and_listening_comes_back() {
    polling_carries_on_and_listening_comes_back(Breakage::Cut).await;
}

#[tokio::test]
async fn when_the_listening_connection_stalls_polling_carries_on_and_listening_comes_back() {
    polling_carries_on_and_listening_comes_back(Breakage::Stall).await;
}

#[tokio::test]
async fn a_node_whose_network_goes_silent_is_unhealthy_and_replaced_and_then_returns() {
    let database = PostgresDatabase::new().await;
    let (seen, seen_by_peer) = (Recorder::new(), Recorder::new());
    let proxy = Proxy::to(database.options()).await;
    let cut_off = node_behind(&proxy, &seen).await;
    await_shares(&database.pool().await, &[1]).await;
    let peer = node(&database, recording(Config::fifo(), &seen_by_peer)).await;

    proxy.go_down(Breakage::Stall);
    peer.publish(task(1)).await.unwrap();
    assert_eq!(seen_by_peer.wait_for(1).await, [1]);
    await_health(&cut_off, false).await;

    // The old connections stay silent for good, as after a change of address.
    proxy.come_up();
    peer.publish(task(2)).await.unwrap();
    settle(&peer).await;
    peer.stop().await.unwrap();
    publisher(&database).await.publish(task(3)).await.unwrap();
    assert_eq!(seen.wait_for(1).await, [3]);
    await_health(&cut_off, true).await;
}

#[tokio::test]
async fn background_work_that_fails_shows_in_the_health_check_and_starts_again() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (pool, broker) =
        (database.pool().await, node(&database, recording(Config::fifo(), &seen)).await);
    for (number, table) in (1..).zip(["log", "lane", "node"]) {
        execute(&pool, &format!("alter table eventbus.{table} rename to hidden")).await;
        broker.publish(task(number)).await.unwrap();
        await_health(&broker, false).await;
        execute(&pool, &format!("alter table eventbus.hidden rename to {table}")).await;
        await_health(&broker, true).await;
        settle(&broker).await;
    }
    assert_eq!(seen.all(), [1, 2, 3]);

    broker.stop().await.unwrap();
    assert!(broker.health().await.is_err());
}

#[tokio::test]
async fn a_node_that_only_publishes_is_unhealthy_while_it_cannot_reach_the_database() {
    let database = PostgresDatabase::new().await;
    let proxy = Proxy::to(database.options()).await;
    let engine = Postgres::new(PgPool::connect_lazy_with(proxy.options()));
    let broker = start(builder().publish_only(), engine).await;
    await_health(&broker, true).await;
    proxy.go_down(Breakage::Cut);
    await_health(&broker, false).await;
    proxy.come_up();
    await_health(&broker, true).await;
}
