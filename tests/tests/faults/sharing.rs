//! How nodes divide a consumer between them.

use std::sync::Arc;
use std::time::Duration;

use eventbus::{Config, Postgres};
use eventbus_tests::support::{Gate, PostgresDatabase, Recorder, eventually};
use tokio::sync::Mutex;

use crate::fixture::*;

#[tokio::test]
async fn lanes_are_shared_evenly_as_nodes_join_leave_and_die() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    let join = || node(&database, recording(Config::keyed(), &seen));

    let first = join().await;
    await_shares(&pool, &[32]).await;
    let _second = join().await;
    await_shares(&pool, &[16, 16]).await;
    let mut third = process(node_command(&database, LEASE, "keyed")).await;
    await_shares(&pool, &[10, 11, 11]).await;
    first.stop().await.unwrap();
    await_shares(&pool, &[16, 16]).await;
    third.kill().await;
    await_shares(&pool, &[32]).await;
}

#[tokio::test]
async fn each_node_adds_its_workers_to_an_unordered_consumer() {
    let (database, began, gate) = (PostgresDatabase::new().await, Recorder::new(), Gate::closed());
    let mut nodes = Vec::new();
    for name in 0..3 {
        let state = (began.clone(), gate.clone());
        let gated = consumer(
            Config::unordered().workers(2),
            state,
            move |task, (began, gate)| async move {
                began.record((name, task.number));
                gate.pass().await;
                Ok(())
            },
        );
        nodes.push(node(&database, gated).await);
    }
    await_shares(&database.pool().await, &[10, 11, 11]).await;

    nodes[0].publish_all((0..100).map(task)).await.unwrap();
    let (in_flight, _): (Vec<_>, Vec<_>) = began.wait_for(6).await.into_iter().unzip();
    assert_eq!(sorted(in_flight), [0, 0, 1, 1, 2, 2]);
    gate.open();
    settle(&nodes[0]).await;
    assert_eq!(sorted(began.all().into_iter().map(|it| it.1).collect()), Vec::from_iter(0..100));
}

#[tokio::test]
async fn a_fifo_consumer_runs_one_event_at_a_time_while_nodes_come_and_go() {
    const EACH: u32 = 40;
    let (database, seen, turn) =
        (PostgresDatabase::new().await, Recorder::new(), Arc::new(Mutex::new(())));
    let join = || {
        let alone = consumer(
            Config::fifo().attempts(1),
            (seen.clone(), turn.clone()),
            async |task, (seen, turn)| {
                let _turn = turn.try_lock()?;
                seen.record(task.number);
                tokio::time::sleep(Duration::from_millis(5)).await;
                Ok(())
            },
        );
        node(&database, alone)
    };
    let mut current = join().await;
    for round in 0..4 {
        let next = join().await;
        next.publish_all((round * EACH..).take(EACH as usize).map(task)).await.unwrap();
        seen.wait_for((round * EACH + 1) as usize).await;
        std::mem::replace(&mut current, next).stop().await.unwrap();
    }
    settle(&current).await;
    assert_eq!(seen.all(), Vec::from_iter(0..4 * EACH));
}

#[tokio::test]
async fn a_broadcast_reaches_each_running_node_once() {
    let database = PostgresDatabase::new().await;
    let seen = [Recorder::new(), Recorder::new(), Recorder::new()];
    let join = |seen| node(&database, recording(Config::fifo().broadcast(), seen));

    let (early, staying) = (join(&seen[0]).await, join(&seen[1]).await);
    staying.publish(task(1)).await.unwrap();
    settle(&early).await;
    let late = join(&seen[2]).await;
    staying.publish(task(2)).await.unwrap();
    settle(&early).await;
    early.stop().await.unwrap();
    staying.publish(task(3)).await.unwrap();
    settle(&staying).await;
    settle(&late).await;
    assert_eq!(seen.each_ref().map(Recorder::all), [vec![1, 2], vec![1, 2, 3], vec![2, 3]]);
}

#[tokio::test]
async fn a_dead_nodes_broadcast_cursor_holds_nothing_back_and_its_dead_letters_stay() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    let mut doomed = process(node_command(&database, LEASE, "broadcast")).await;
    let survivor =
        builder().retention(Duration::ZERO).subscribe(recording(Config::fifo().broadcast(), &seen));
    let survivor = start(survivor, Postgres::new(pool.clone())).await;
    survivor.publish_all([task_to("fail", 1), task_to("wait", 2)]).await.unwrap();
    eventually("a dead letter", async || survivor.find_exhausted(9).await.unwrap().len() == 1)
        .await;

    doomed.kill().await;
    settle(&survivor).await;
    until(&pool, "select count(*) = 0 from eventbus.log").await;
    assert_eq!(seen.all(), [1, 2]);
    let parked = survivor.find_exhausted(9).await.unwrap();
    assert_eq!(parked.iter().map(|it| it.event()).collect::<Vec<_>>(), [Some(task_to("fail", 1))]);

    // Resubmitted, it goes to a node that is alive.
    assert!(survivor.resubmit(&parked[0].reference).await.unwrap());
    assert_eq!(seen.wait_for(3).await, [1, 2, 1]);
}
