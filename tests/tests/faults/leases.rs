//! Nodes that are slow, frozen, killed, told to stop, or wrong about the time.

use std::time::{Duration, Instant, SystemTime};

use anyhow::bail;
use eventbus::{Config, Postgres, RetryDelay};
use eventbus_tests::support::{Child, Gate, PostgresDatabase, Recorder, output_of};
use sqlx::PgPool;
use tokio::process::Command;
use tokio::time::sleep;

use crate::fixture::*;

/// A process whose consumer is in the middle of task 1.
async fn busy_process(database: &PostgresDatabase, lease: Duration, kind: &str) -> Child {
    let child = process(node_command(database, lease, kind)).await;
    publisher(database).await.publish(task_to("wait", 1)).await.unwrap();
    child.stdout.wait_for_line("began 1").await;
    child
}

/// Lets a frozen process finish task 1 and save what it can.
async fn thaw_and_stop(mut child: Child) {
    child.signal("CONT").await;
    child.send("open").await;
    child.stdout.wait_for_line("ended 1").await;
    // It has no work left with which to find out that the store is fine.
    sleep(LEASE / 3).await;
    child.send("health").await;
    child.stdout.wait_for_line("all is well").await;
    child.signal("TERM").await;
    assert!(child.wait().await.success());
}

async fn holder(pool: &PgPool) -> String {
    sqlx::query_scalar("select holder from eventbus.lane").fetch_one(pool).await.unwrap()
}

#[tokio::test]
async fn a_handler_that_runs_for_three_leases_runs_once() {
    let (database, began, gate) = (PostgresDatabase::new().await, Recorder::new(), Gate::closed());
    let slow = || {
        consumer(Config::fifo(), (began.clone(), gate.clone()), async |task, (began, gate)| {
            began.record(task.number);
            gate.pass().await;
            Ok(())
        })
    };
    let (first, second) = (node(&database, slow()).await, node(&database, slow()).await);
    first.publish(task(1)).await.unwrap();
    began.wait_for(1).await;
    sleep(3 * LEASE).await;
    gate.open();
    settle(&first).await;
    settle(&second).await;
    assert_eq!(began.all(), [1]);
}

#[tokio::test]
async fn a_node_that_was_paused_past_its_lease_cannot_acknowledge() {
    let database = PostgresDatabase::new().await;
    let frozen = busy_process(&database, LEASE, "fifo").await;
    frozen.signal("STOP").await;
    let fails_task_one = consumer(Config::fifo().attempts(1), (), async |task, ()| {
        if task.number == 1 { bail!("the peer's verdict") } else { Ok(()) }
    });
    let peer = node(&database, fails_task_one).await;
    peer.publish_all([task(2), task(3)]).await.unwrap();
    settle(&peer).await;

    thaw_and_stop(frozen).await;
    assert_eq!(number(&database.pool().await, "select cursor from eventbus.lane").await, 3);
    assert_eq!(peer.find_exhausted(9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_paused_nodes_transaction_is_ended_so_that_a_peer_can_do_its_work() {
    let database = PostgresDatabase::new().await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let frozen = busy_process(&database, LEASE, "transactional").await;
    frozen.signal("STOP").await;

    settle(&node(&database, writing(CONSUMER, Config::fifo())).await).await;
    thaw_and_stop(frozen).await;
    assert_eq!(effects(&pool).await, [1]);
}

#[tokio::test]
async fn a_paused_nodes_transaction_that_survives_the_takeover_cannot_commit() {
    let database = PostgresDatabase::new().await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let frozen = busy_process(&database, LEASE, "disguised").await;
    frozen.signal("STOP").await;
    let stale = holder(&pool).await;

    let peer = node(&database, writing(CONSUMER, Config::fifo())).await;
    until(&pool, &format!("select holder <> '{stale}' from eventbus.lane")).await;
    thaw_and_stop(frozen).await;
    settle(&peer).await;
    assert_eq!(effects(&pool).await, [1]);
}

#[tokio::test]
async fn a_killed_node_that_restarts_on_the_same_host_gets_its_work_again() {
    let database = PostgresDatabase::new().await;
    busy_process(&database, LEASE, "fifo").await.kill().await;

    let mut restarted = process(node_command(&database, LEASE, "fifo")).await;
    restarted.send("publish 2").await;
    restarted.send("open").await;
    restarted.stdout.wait_for_line("ended 2").await;
    assert_eq!(numbers(&restarted.stdout.all(), "ended"), [1, 2]);
}

#[tokio::test]
async fn on_sigterm_work_in_flight_finishes_nothing_repeats_and_a_peer_waits_for_no_lease() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    let mut leaving = busy_process(&database, ENDLESS, "fifo").await;
    let peer = builder().lease(ENDLESS).subscribe(recording(Config::fifo(), &seen));
    let peer = start(peer, Postgres::new(pool.clone())).await;
    peer.publish_all([task(2), task(3)]).await.unwrap();

    leaving.signal("TERM").await;
    until(&pool, "select bool_or(leaving) from eventbus.node").await;
    assert_eq!(seen.all(), [0; 0]);
    leaving.send("open").await;
    assert!(leaving.wait().await.success());
    settle(&peer).await;
    assert_eq!(numbers(&leaving.stdout.all(), "ended"), [1]);
    assert_eq!(seen.all(), [2, 3]);
}

#[tokio::test]
async fn three_nodes_space_the_retries_of_one_event_as_one_node_would() {
    const DELAY: Duration = Duration::from_millis(500);
    let (database, attempts) = (PostgresDatabase::new().await, Recorder::new());
    let config = Config::unordered().attempts(5).retry_delay(RetryDelay::fixed(DELAY));
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let failing = consumer(config.clone(), attempts.clone(), async |task, attempts| {
            attempts.record((task.metadata().attempt(), Instant::now()));
            bail!("always")
        });
        nodes.push(node(&database, failing).await);
    }
    nodes[0].publish(task(1)).await.unwrap();
    // The wait is kept across a change of hands too.
    attempts.wait_for(3).await;
    for leaving in nodes.drain(..2) {
        leaving.stop().await.unwrap();
    }
    settle(&nodes[0]).await;

    let (numbers, times): (Vec<_>, Vec<_>) = attempts.all().into_iter().unzip();
    assert_eq!(numbers, [1, 2, 3, 4, 5]);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= DELAY), "{times:?}");
}

/// A process whose wall clock is off by so many seconds.
async fn skewed_process(database: &PostgresDatabase, seconds: i64) -> Child {
    // The `faketime` program would stand between the test and its child, so only its library is used.
    let library =
        output_of(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]))
            .await;
    let mut command = node_command(database, LEASE, "fifo");
    command.env("LD_PRELOAD", library).env("FAKETIME", format!("{seconds:+}"));
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let child = process(command).await;
    let its_clock = i64::from(numbers(&child.stdout.all(), "running")[0]);
    let skew = its_clock - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed();
    assert!((skew - seconds).abs() < 120, "its clock is off by {skew} s");
    child
}

async fn clocks_do_not_matter(holders_skew: i64) {
    let database = PostgresDatabase::new().await;
    let (pool, publisher) = (database.pool().await, publisher(&database).await);
    let mut holder = skewed_process(&database, holders_skew).await;
    await_shares(&pool, &[1]).await;
    let mut peer = skewed_process(&database, -holders_skew).await;

    let published = Instant::now();
    publisher.publish(task_to("fail", 0)).await.unwrap();
    for number in 1..=6 {
        let node = if number % 2 == 0 { &mut holder } else { &mut peer };
        node.send(&format!("publish {number}")).await;
        node.stdout.wait_for_line(&format!("published {number}")).await;
    }
    // Retries are a second apart, so these take two leases.
    let attempts = 2 * LEASE.as_secs() as usize + 1;
    holder.stdout.wait_until("retries", |lines| numbers(lines, "began").len() >= attempts).await;
    assert!(published.elapsed() >= 2 * LEASE);
    assert_eq!(numbers(&peer.stdout.all(), "began"), [0; 0]);

    holder.kill().await;
    peer.send("open").await;
    peer.stdout.wait_for_line("ended 6").await;
    assert_eq!(numbers(&peer.stdout.all(), "ended"), Vec::from_iter(0..=6));
}

#[tokio::test]
async fn a_clock_that_is_ten_minutes_off_changes_neither_leases_nor_retries_nor_order() {
    tokio::join!(clocks_do_not_matter(600), clocks_do_not_matter(-600));
}
