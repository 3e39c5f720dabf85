//! A node with a broadcast consumer that is cut off, taken for dead, and lives on.

use std::time::Duration;

use eventbus::{Broker, Builder, Config, Postgres, ProblemKind};
use eventbus_tests::support::{PostgresDatabase, Recorder, assert_mentions, eventually};
use sqlx::PgPool;

use crate::fixture::*;
use crate::proxy::{Breakage, Proxy};

/// Task 0 is handled before the node is cut off, and 1 to 310 are published while it is.
async fn cut_off(
    database: &PostgresDatabase,
    peer: Builder,
    seen: &Recorder<u32>,
) -> (Broker, Proxy, Broker) {
    let (pool, proxy) = (database.pool().await, Proxy::to(database.options()).await);
    let engine = Postgres::new(PgPool::connect_lazy_with(proxy.options()));
    let node =
        start(builder().subscribe(recording(Config::fifo().broadcast(), seen)), engine).await;
    let peer = start(peer, Postgres::new(pool.clone())).await;
    peer.publish(task(0)).await.unwrap();
    settle(&node).await;
    proxy.go_down(Breakage::Cut);
    peer.publish_all((1..100).map(task)).await.unwrap();
    until(&pool, "select count(*) = 0 from eventbus.member").await;
    peer.publish_all((100..311).map(task)).await.unwrap();
    settle(&peer).await;
    (node, proxy, peer)
}

#[tokio::test]
async fn it_gets_every_event_that_it_missed() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (node, proxy, _peer) = cut_off(&database, builder(), &seen).await;
    proxy.come_up();
    settle(&node).await;
    assert_eq!(seen.all(), Vec::from_iter(0..311));
    eventually("it to be healthy", async || node.health().await.is_ok()).await;
}

#[tokio::test]
async fn it_is_told_if_the_log_no_longer_has_them() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (node, proxy, peer) = cut_off(&database, builder().retention(Duration::ZERO), &seen).await;
    until(&database.pool().await, "select count(*) = 0 from eventbus.log").await;
    proxy.come_up();
    let trouble = async || node.health().await.err().map(|it| it.to_string()).unwrap_or_default();
    eventually("it to be told", async || trouble().await.contains("missed")).await;
    assert_mentions(trouble().await, &[CONSUMER, "restart"]);
    let problems = peer.admin().status().await.unwrap().problems;
    assert_eq!(problems.iter().map(|it| it.kind).collect::<Vec<_>>(), [ProblemKind::MissedEvents]);
    peer.publish(task(311)).await.unwrap();
    assert_eq!(seen.wait_for(2).await, [0, 311]);
}
