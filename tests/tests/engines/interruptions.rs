//! Futures that are dropped half-way, and a SQLite file that others keep locked.

use std::task::Poll;

use eventbus::Sqlite;
use eventbus_tests::support::TEST_TIMEOUT;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions};

use crate::fixture::*;

/// The future's output, or `None` if it was dropped on having to wait for the `nth` time.
async fn dropped_at<T>(nth: u32, future: impl Future<Output = T>) -> Option<T> {
    let (mut future, mut waits) = (Box::pin(future), 0);
    std::future::poll_fn(move |context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if waits == nth => Poll::Ready(None),
        Poll::Pending => {
            waits += 1;
            Poll::Pending
        }
    })
    .await
}

/// Writes through the pool's only connection and reads through another, which an open transaction
/// would prevent.
async fn assert_no_open_transaction(harness: &Harness, pool_of_one: &Database, n: u32) {
    pool_of_one.execute(&format!("insert into probe values ({n})")).await;
    assert_eq!(harness.database().numbers("select max(n) from probe").await, [n]);
}

#[apply(durable)]
async fn a_publish_that_is_dropped_at_any_point_stores_all_or_nothing(harness: &Harness) {
    let (spy, database) = (Spy::new(), Database::at(&harness.site.url, 1));
    database.execute("create table probe (n bigint)").await;
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.try_run_on(builder, Some(&database), true).await.unwrap();
    let (mut calls, mut must_arrive) = (0, Vec::new());
    for (in_transaction, keyed) in [(false, false), (false, true), (true, false), (true, true)] {
        for nth in 0.. {
            calls += 1;
            let events = || ticks(calls * 3..calls * 3 + 3);
            let mut transaction = if in_transaction { Some(database.begin().await) } else { None };
            let mut sql = transaction.as_mut().map(|transaction| transaction.sql());
            let publish = match &mut sql {
                Some(sql) => sql.publish_all(&broker, events()),
                None => broker.publish_all(events()).into(),
            };
            let publish = if keyed { publish.idempotency_key(calls.to_string()) } else { publish };
            let finished =
                dropped_at(nth, publish.into_future()).await.map(Result::unwrap).is_some();
            if let Some(transaction) = transaction {
                transaction.commit().await;
            }
            assert_no_open_transaction(harness, &database, calls).await;
            if keyed {
                broker.publish_all(events()).idempotency_key(calls.to_string()).await.unwrap();
            }
            must_arrive.extend((keyed || finished).then_some(calls));
            if finished {
                break;
            }
        }
    }
    broker.settled().await.unwrap();
    for call in 1..=calls {
        let arrived = spy.calls().iter().filter(|n| *n / 3 == call).count();
        assert!(arrived == 3 || arrived == 0 && !must_arrive.contains(&call), "{call}: {arrived}");
    }
}

#[apply(sql)]
async fn a_run_that_is_dropped_at_any_point_leaves_nothing_in_the_way(harness: &Harness) {
    let (dropped, spy, database) = (Spy::new(), Spy::new(), Database::at(&harness.site.url, 1));
    database.execute("create table probe (n bigint)").await;
    // A lease that outlasts the test, which would hang on a member that was left behind.
    let builder =
        |spy: &Spy| harness.builder([spy.on_ticks("spy", Config::keyed())]).lease(FOREVER);
    for nth in 0.. {
        let run = harness.try_run_on(builder(&dropped), Some(&database), true);
        if let Some(started) = dropped_at(nth, run).await {
            started.unwrap().stop().await.unwrap();
            break;
        }
        assert_no_open_transaction(harness, &database, nth).await;
    }
    let broker = harness.run(builder(&spy)).await;
    broker.publish_all(ticks(0..100)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((sorted(spy.calls()), dropped.calls()), (numbers(0..100), vec![]));
}

/// One connection to the harness's file, which waits for no lock.
fn impatient(harness: &Harness) -> sqlx::SqlitePool {
    let file: SqliteConnectOptions = harness.site.url.parse().unwrap();
    let file = file.create_if_missing(true).busy_timeout(Duration::ZERO);
    SqlitePoolOptions::new().max_connections(1).connect_lazy_with(file)
}

#[apply(sqlite_only)]
async fn a_lock_past_the_busy_timeout_spends_no_attempt(harness: &Harness) {
    harness.expect_outage();
    let (ledger, spy, echoes) = (Ledger::create(harness.database()).await, Spy::new(), Spy::new());
    let (gate, handling) = (spy.block(0), spy.clone());
    let echoing = move |tick: Delivery<Tick>| {
        let handled = handling.clone().handle(tick.n, tick.metadata().attempt());
        async move {
            handled.await?;
            tick.broker().publish(Echo::of(tick.n)).await?;
            Ok::<_, Failure>(())
        }
    };
    let once = Config::fifo().attempts(1);
    let builder = harness.builder([
        Registration::new("echoing", once.clone(), echoing),
        echoes.on_echoes("echoes", once.clone()),
        ledger.booking("booking", once, &Spy::new()),
    ]);
    let pool = impatient(harness);
    let broker = builder.run(Sqlite::new(pool.clone())).await.unwrap();
    let mut transaction = harness.database().begin().await;
    transaction.sql().publish_all(&broker, ticks(0..3)).await.unwrap();
    transaction.commit().await;
    spy.begun.wait_for(1).await;

    let other_writer = harness.database().begin().await;
    gate.open();
    harness.logs.wait_for_line("an outage failed a handler's publish").await;
    // Or the node's own writes could fail the publish again, more often than is excused.
    let be_patient = format!("pragma busy_timeout = {}", TEST_TIMEOUT.as_millis());
    sqlx::raw_sql(sqlx::AssertSqlSafe(be_patient)).execute(&pool).await.unwrap();
    other_writer.commit().await;
    broker.settled().await.unwrap();
    assert!(parked(&broker).await.is_empty());
    assert_eq!((sorted(echoes.calls()), ledger.take().await), (vec![0, 1, 2], vec![0, 1, 2]));
    broker.stop().await.unwrap();
}

#[apply(sqlite_only)]
async fn a_handler_that_locks_out_its_own_publish_is_parked_in_the_end(harness: &Harness) {
    harness.expect_outage();
    let database = harness.database().clone();
    let deadlocking = move |tick: Delivery<Tick>| {
        let database = database.clone();
        async move {
            let transaction = database.begin().await;
            let published = tick.broker().publish(Echo::of(tick.n)).await;
            transaction.commit().await;
            published.map(drop)
        }
    };
    let builder =
        harness.builder([Registration::new("own", Config::fifo().attempts(1), deadlocking)]);
    let broker = builder.run(Sqlite::new(impatient(harness))).await.unwrap();
    let mut transaction = harness.database().begin().await;
    transaction.sql().publish(&broker, tick(7)).await.unwrap();
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(parked(&broker).await, [7]);
    broker.stop().await.unwrap();
}
