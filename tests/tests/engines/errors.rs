//! What the broker's own errors tell their caller.

use eventbus::Limits;

use crate::fixture::*;

#[apply(durable)]
async fn a_refusal_of_the_database_is_final_and_is_printed_once(harness: &Harness) {
    let (broker, database) = (harness.publisher().await, harness.database());
    let table = if database.is_sqlite() { "log" } else { "outbox" };
    database.execute(&format!("alter table {} rename to gone", database.table(table))).await;
    let error = broker.publish(tick(0)).await.unwrap_err();
    assert!(matches!(error, Error::Storage(_)) && !error.is_retryable(), "{error}");
    let message = error.to_string();
    assert_mentions(&message, &[table]);
    assert_eq!(format!("{:#}", anyhow::Error::from(error)), message);
}

#[apply(sqlite_only)]
async fn a_locked_database_is_worth_a_retry(harness: &Harness) {
    let broker = harness.publisher().await;
    let _locking = harness.database().begin().await;
    let options: sqlx::sqlite::SqliteConnectOptions = harness.site.url.parse().unwrap();
    let mut hasty =
        sqlx::ConnectOptions::connect(&options.busy_timeout(Duration::ZERO)).await.unwrap();
    let error = broker.publish_in(&mut hasty, tick(0)).await.unwrap_err();
    assert!(error.is_retryable(), "{error}");
}

#[cfg(feature = "postgres")]
#[apply(postgres_only)]
async fn a_lost_connection_is_worth_a_retry_and_a_wrong_database_is_not(harness: &Harness) {
    let broker = harness.publisher().await;
    let mut transaction = harness.database().begin().await;
    transaction.sql().execute("select pg_terminate_backend(pg_backend_pid())").await.unwrap_err();
    let lost = transaction.sql().publish(&broker, tick(0)).await.unwrap_err();
    assert!(lost.is_retryable(), "{lost}");
    let wrong =
        eventbus::Postgres::connect(&format!("{}_not", harness.site.url)).await.unwrap_err();
    assert!(!wrong.is_retryable(), "{wrong}");
    assert_eq!(format!("{:#}", anyhow::Error::from(wrong)).matches("does not exist").count(), 1);
}

#[apply(memory_only)]
async fn a_full_backlog_is_worth_a_retry_and_a_stopped_broker_is_not(harness: &Harness) {
    let broker = harness.run(harness.builder([]).limits(Limits::default().memory_backlog(1))).await;
    assert!(broker.publish_all(ticks(0..2)).await.unwrap_err().is_retryable());
    broker.stop().await.unwrap();
    assert!(!broker.publish(tick(0)).await.unwrap_err().is_retryable());
}
