//! Publishing in the caller's transaction.

use crate::fixture::*;

#[apply(durable)]
async fn an_event_is_delivered_if_and_only_if_its_transaction_commits(rig: &Rig) {
    let (spy, database) = (Spy::new(), rig.database());
    let broker = rig.start([spy.on_ticks("spy", Config::fifo())]).await;
    database.execute("create table orders (n bigint)").await;
    for n in 0..6 {
        let mut transaction = database.begin().await;
        transaction.sql().execute(&format!("insert into orders values ({n})")).await.unwrap();
        transaction.sql().publish(&broker, tick(n)).await.unwrap();
        match n % 3 {
            0 => transaction.commit().await,
            1 => transaction.roll_back().await,
            _ => drop(transaction),
        }
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 3]);
    assert_eq!(database.numbers("select n from orders order by n").await, [0, 3]);
}

#[apply(durable)]
async fn the_events_of_a_transaction_arrive_after_its_commit_and_in_order(rig: &Rig) {
    let spy = Spy::new();
    let broker = rig.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.settled().await.unwrap();
    let mut transaction = rig.database().begin().await;
    transaction.sql().publish(&broker, tick(0)).await.unwrap();
    transaction.sql().publish_all(&broker, ticks(1..2500)).await.unwrap();
    transaction.sql().publish(&broker, tick(2500)).idempotency_key("last").await.unwrap();
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
    transaction.commit().await;
    assert!(spy.handled.wait_for(2501).await == numbers(0..=2500));
}

#[apply(durable)]
async fn a_savepoint_takes_its_events_with_it(rig: &Rig) {
    let spy = Spy::new();
    let broker = rig.start([spy.on_ticks("spy", Config::fifo())]).await;
    let mut transaction = rig.database().begin().await;
    let mut sql = transaction.sql();
    for (n, ending) in [(1, "release"), (2, "rollback to"), (3, "release")] {
        sql.execute("savepoint step").await.unwrap();
        sql.publish(&broker, tick(n)).await.unwrap();
        sql.execute(&format!("{ending} savepoint step")).await.unwrap();
    }
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 3]);
}

#[apply(durable)]
async fn publishing_in_a_transaction_needs_no_second_connection(rig: &Rig) {
    let (spy, database) = (Spy::new(), Database::at(&rig.site.url, 1));
    let builder = rig.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = rig.try_run_on(builder, Some(&database), true).await.unwrap();
    let mut transaction = database.begin().await;
    let mut sql = transaction.sql();
    sql.publish(&broker, tick(1)).await.unwrap();
    sql.publish(&broker, tick(2)).idempotency_key("once").await.unwrap();
    sql.publish(&broker, tick(3)).idempotency_key("once").await.unwrap();
    let delayed = sql.publish(&broker, tick(4)).delay(FOREVER).await.unwrap();
    assert!(sql.cancel(&broker, &delayed).await.unwrap());
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 2]);
}

#[apply(memory_only)]
async fn memory_refuses_to_publish_in_a_transaction(rig: &Rig) {
    let spy = Spy::new();
    let broker = rig.start([spy.on_ticks("spy", Config::fifo())]).await;
    let mut transaction = Database::at("sqlite::memory:", 1).begin().await;
    let refusal = transaction.sql().publish(&broker, tick(1)).await.unwrap_err();
    assert_mentions(refusal, &["memory engine", "call `publish` after committing"]);
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
}

#[cfg(feature = "postgres")]
#[apply(postgres_only)]
async fn a_transaction_of_another_kind_of_database_is_refused(rig: &Rig) {
    let broker = rig.start([]).await;
    let mut transaction = Database::at("sqlite::memory:", 1).begin().await;
    let refusal = transaction.sql().publish(&broker, tick(1)).await.unwrap_err();
    assert_mentions(refusal, &["SQLite connection", "runs on PostgreSQL"]);
}
