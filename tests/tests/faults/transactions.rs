//! Business transactions that overlap, linger or nest.

use std::time::Duration;

use eventbus::{Config, Postgres};
use eventbus_tests::support::{PostgresDatabase, Recorder, within};
use futures_util::future::try_join_all;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection};

use crate::fixture::*;
use crate::proxy::Proxy;

const CREATE_COUNTER: &str = "create table counter as select 0 as value";

async fn count_up(connection: &mut PgConnection) -> u32 {
    let update = sqlx::query_scalar("update counter set value = value + 1 returning value");
    i32::cast_unsigned(update.fetch_one(connection).await.unwrap())
}

#[tokio::test]
async fn a_commit_long_after_every_timeout_is_delivered_and_holds_no_other_back() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    let node = builder().retention(Duration::ZERO).subscribe(recording(Config::fifo(), &seen));
    let broker = start(node, Postgres::new(pool.clone())).await;

    let mut late = pool.begin().await.unwrap();
    broker.publish_in(&mut late, task(1)).await.unwrap();
    broker.publish(task(2)).await.unwrap();
    assert_eq!(seen.wait_for(1).await, [2]);

    // The engine's longest wait for an answer is 30 seconds.
    tokio::time::sleep(Duration::from_secs(31)).await;
    until(&pool, "select count(*) = 0 from eventbus.log").await;
    late.commit().await.unwrap();
    settle(&broker).await;
    assert_eq!(seen.all(), [2, 1]);
}

#[tokio::test]
async fn events_follow_the_updates_of_a_shared_row_and_not_the_age_of_their_transactions() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    execute(&pool, CREATE_COUNTER).await;
    let (publisher, consumer) = (publisher(&database).await, || recording(Config::fifo(), &seen));
    // With no relay running, both commits wait in the outbox, and nothing but the engine orders them.
    node(&database, consumer()).await.stop().await.unwrap();

    let (mut older, mut younger) = (pool.begin().await.unwrap(), pool.begin().await.unwrap());
    older.execute("select pg_current_xact_id()").await.unwrap();
    let first = count_up(&mut younger).await;
    publisher.publish_in(&mut younger, task(first)).await.unwrap();
    younger.commit().await.unwrap();
    let second = count_up(&mut older).await;
    publisher.publish_in(&mut older, task(second)).await.unwrap();
    older.commit().await.unwrap();

    settle(&node(&database, consumer()).await).await;
    assert_eq!(seen.all(), [1, 2]);
}

#[tokio::test]
async fn publishing_and_updating_in_opposite_orders_does_not_deadlock() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let pool = database.pool().await;
    execute(&pool, CREATE_COUNTER).await;
    let broker = node(&database, recording(Config::keyed(), &seen)).await;
    let of_one_key = |number| Task { key: "shared".into(), ..task(number) };

    let (mut publishes_first, mut updates_first) =
        (pool.begin().await.unwrap(), pool.begin().await.unwrap());
    broker.publish_in(&mut publishes_first, of_one_key(1)).await.unwrap();
    count_up(&mut updates_first).await;
    let one = async {
        count_up(&mut publishes_first).await;
        publishes_first.commit().await
    };
    let other = async {
        let waiting = "select count(*) = 1 from pg_stat_activity
            where datname = current_database() and wait_event = 'transactionid' and query like 'update counter%'";
        until(&pool, waiting).await;
        broker.publish_in(&mut updates_first, of_one_key(2)).await.unwrap();
        updates_first.commit().await
    };
    within("both to commit", async { tokio::try_join!(one, other) }).await.unwrap();

    settle(&broker).await;
    assert_eq!(sorted(seen.all()), [1, 2]);
}

#[tokio::test]
async fn a_savepoint_that_is_rolled_back_delivers_nothing_and_one_that_is_released_does() {
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (pool, broker) =
        (database.pool().await, node(&database, recording(Config::fifo(), &seen)).await);

    let mut transaction = pool.begin().await.unwrap();
    for (number, is_kept) in [(1, true), (2, false), (3, true)] {
        let mut savepoint = transaction.begin().await.unwrap();
        broker.publish_in(&mut savepoint, task(number)).await.unwrap();
        if is_kept { savepoint.commit().await } else { savepoint.rollback().await }.unwrap();
    }
    // The relay moves on meanwhile, and must come back for what the subtransactions wrote.
    broker.publish(task(0)).await.unwrap();
    settle(&broker).await;
    transaction.commit().await.unwrap();

    settle(&broker).await;
    assert_eq!(seen.all(), [0, 1, 3]);
}

#[tokio::test]
async fn an_old_snapshot_neither_stalls_delivery_nor_makes_each_pass_read_the_dead_rows() {
    const PINNED: u32 = 10_000;
    const PASSES: u32 = 100;
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (pool, consumer) = (database.pool().await, || recording(Config::fifo(), &seen));
    node(&database, consumer()).await.stop().await.unwrap();
    let mut unrelated = pool.begin_with("begin isolation level repeatable read").await.unwrap();
    unrelated.execute("select pg_current_xact_id()").await.unwrap();

    // No node relays yet: each pass during the insert would also read its uncommitted entries.
    let publisher = publisher(&database).await;
    publisher.publish_all((0..PINNED).map(task)).await.unwrap();
    publisher.stop().await.unwrap();
    let broker = node(&database, consumer()).await;
    for number in PINNED..PINNED + PASSES {
        seen.wait_for(number as usize).await;
        broker.publish(task(number)).await.unwrap();
    }
    settle(&broker).await;
    broker.stop().await.unwrap();
    assert!(seen.all().into_iter().eq(0..PINNED + PASSES));

    let read = index_entries_read(&database, "outbox").await;
    assert!(
        (1..i64::from(PINNED * PASSES / 10)).contains(&read),
        "{read} entries of the outbox were read"
    );
    // Each write leaves a row version that the snapshot pins, so there must be few.
    let writes = "select sum(n_tup_upd)::bigint from pg_stat_user_tables where relname in ('lane', 'node', 'meta')";
    let writes = number(&pool, writes).await;
    assert!((1..i64::from(PINNED / 10)).contains(&writes), "{writes} writes of leases and cursors");
}

#[tokio::test]
async fn a_serializable_database_drains_and_no_business_transaction_fails() {
    const PUBLISHERS: u32 = 4;
    const EACH: u32 = 50;
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let alter = format!(
        "alter database {} set default_transaction_isolation = serializable",
        database.name()
    );
    execute(&database.pool().await, &alter).await;
    let pool = database.pool().await;
    execute(&pool, CREATE_EFFECT).await;
    let mut nodes = Vec::new();
    for _ in 0..2 {
        let node = builder().retention(Duration::ZERO).subscribe(recording(Config::fifo(), &seen));
        let node = node.subscribe(writing("writer", Config::keyed().attempts(1)));
        nodes.push(start(node, Postgres::new(database.pool().await)).await);
    }

    // Each has a table of its own, so any conflict between them would be of the engine's making.
    let business = async |publisher: u32| {
        execute(&pool, &format!("create table own_{publisher} as select 0 as value")).await;
        for number in (publisher * EACH..).take(EACH as usize) {
            let mut transaction = pool.begin().await?;
            transaction
                .execute(AssertSqlSafe(format!("update own_{publisher} set value = value + 1")))
                .await?;
            let publish = nodes[number as usize % 2].publish_in(&mut transaction, task(number));
            if number % 3 == 0 {
                publish.idempotency_key(number.to_string()).await
            } else {
                publish.await
            }?;
            transaction.commit().await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..PUBLISHERS).map(business)).await.unwrap();

    settle(&nodes[0]).await;
    assert_eq!(nodes[0].find_exhausted(1).await.unwrap().pop().map(|it| it.last_error), None);
    assert_eq!(sorted(seen.all()), Vec::from_iter(0..PUBLISHERS * EACH));
    assert_eq!(effects(&pool).await, Vec::from_iter(0..PUBLISHERS * EACH));
}

#[tokio::test]
async fn publishing_takes_one_round_trip_on_the_callers_connection_and_no_other_connection() {
    let database = PostgresDatabase::new().await;
    let (pool, proxy) = (database.pool().await, Proxy::to(database.options()).await);
    let broker = start(builder().publish_only(), Postgres::new(pool.clone()).notify(false)).await;
    let mut connection = proxy.options().connect().await.unwrap();
    pool.close().await;

    let mut publish = async || {
        let before = proxy.round_trips();
        broker.publish_in(&mut connection, task(0)).await.unwrap();
        broker.publish_in(&mut connection, task(0)).delay(ENDLESS).await.unwrap();
        broker.publish_all_in(&mut connection, (0..1000).map(task)).await.unwrap();
        proxy.round_trips() - before
    };
    // The first use of each statement prepares it.
    assert_eq!([publish().await, publish().await], [6, 3]);
}
