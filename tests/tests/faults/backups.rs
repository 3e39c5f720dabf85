//! A backlog that moves to another cluster.

use std::time::Duration;

use eventbus::{Config, Failure, Registration};
use eventbus_tests::support::{PostgresDatabase, Recorder, Server, output_of};
use tempfile::NamedTempFile;

use crate::fixture::*;

/// Leaves task 1 handled, 2 parked, 3 waiting for a retry, 4 in the log, 5 and 6 in the outbox and
/// 7 delayed.
async fn build_backlog(database: &PostgresDatabase) {
    let failed = Recorder::new();
    let record = failed.clone();
    let failing =
        Registration::new(CONSUMER, Config::fifo(), move |task: eventbus::Delivery<Task>| {
            record.record(task.number);
            std::future::ready(match task.number {
                1 => Ok(()),
                2 => Err(Failure::permanent("for good")),
                _ => Err(Failure::retry_after(Duration::from_secs(2), "for now")),
            })
        });
    let broker = node(database, failing).await;
    broker.publish_all((1..=4).map(task)).await.unwrap();
    failed.wait_for(3).await;
    broker.stop().await.unwrap();

    let publisher = publisher(database).await;
    publisher.publish(task(5)).await.unwrap();
    publisher.publish(task(6)).await.unwrap();
    publisher.publish(task(7)).delay(Duration::from_millis(1)).await.unwrap();
}

async fn survives_the_move(from: PostgresDatabase, to: PostgresDatabase) {
    build_backlog(&from).await;
    let file = NamedTempFile::new().unwrap();
    output_of(
        postgres_program("pg_dump")
            .args(["--format=custom", "--file"])
            .arg(file.path())
            .arg(from.url()),
    )
    .await;
    output_of(
        postgres_program("pg_restore")
            .args(["--exit-on-error", "--dbname", &to.url()])
            .arg(file.path()),
    )
    .await;

    let seen = Recorder::new();
    let broker = node(&to, recording(Config::fifo(), &seen)).await;
    seen.wait_for(5).await;
    broker.publish(task(8)).await.unwrap();
    settle(&broker).await;
    for parked in broker.find_exhausted(9).await.unwrap() {
        assert!(broker.resubmit(&parked.reference).await.unwrap());
    }
    settle(&broker).await;
    assert_eq!(seen.all(), [3, 4, 5, 6, 7, 8, 2]);
}

#[tokio::test]
async fn a_backlog_restored_among_lower_or_higher_transaction_ids_is_delivered_in_order() {
    let server = Server::create("postgres", &[]).await;
    server.stop().await;
    server.order("set-epoch", &["1000"]).await;
    server.start().await;
    let (low, high) = (PostgresDatabase::new, || PostgresDatabase::on(server.address()));

    let (source, target) = (high().await, low().await);
    let id = "select pg_current_xact_id()::text::bigint";
    assert!(
        number(&source.pool().await, id).await > number(&target.pool().await, id).await + (1 << 32)
    );
    survives_the_move(source, target).await;
    survives_the_move(low().await, high().await).await;
}
