//! From the outbox to the log, and from there into a node's memory.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, UNIX_EPOCH};

use eventbus::{Config, Delivery, Envelope, Postgres, Registration, Seek, event};
use eventbus_tests::support::{PostgresDatabase, Recorder};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgPoolOptions;

use crate::fixture::*;

#[tokio::test]
async fn order_does_not_depend_on_where_a_row_lies_in_the_outbox() {
    // More than a pass of the relay moves.
    const TASKS: u32 = 12_000;
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let (pool, consumer) = (database.pool().await, || recording(Config::fifo(), &seen));
    node(&database, consumer()).await.stop().await.unwrap();
    publisher(&database).await.publish_all((0..TASKS).map(task)).await.unwrap();
    // As after rollbacks, and after a vacuum has made room on earlier pages.
    let scatter = "delete from eventbus.outbox where key::int % 7 = 0;
        create index scattered on eventbus.outbox (md5(key));
        cluster eventbus.outbox using scattered";
    execute(&pool, scatter).await;

    settle(&node(&database, consumer()).await).await;
    assert!(seen.all().into_iter().eq((0..TASKS).filter(|number| number % 7 != 0)));
    assert_eq!(number(&pool, "select max(position) - count(*) from eventbus.log").await, 0);
}

#[tokio::test]
async fn many_open_transactions_are_each_relayed_when_they_commit() {
    const OPEN: u32 = 80;
    let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
    let broker = node(&database, recording(Config::fifo(), &seen)).await;
    let pool = PgPoolOptions::new().max_connections(OPEN).connect(&database.url()).await.unwrap();
    let mut open = Vec::new();
    for number in 0..OPEN {
        let mut transaction = pool.begin().await.unwrap();
        broker.publish_in(&mut transaction, task(number)).await.unwrap();
        open.push(transaction);
    }
    // The relay's snapshot lists all that are still open, so it goes from long to short.
    for transaction in open.into_iter().rev() {
        transaction.commit().await.unwrap();
        settle(&broker).await;
    }
    assert!(seen.all().into_iter().eq((0..OPEN).rev()));
}

#[tokio::test]
async fn a_pass_is_bounded_in_bytes_but_always_moves_an_event() {
    let database = PostgresDatabase::new().await;
    let (pool, _migrated) = (database.pool().await, publisher(&database).await);
    let fill = "insert into eventbus.outbox (occurred_at, depth, id, name, payload)
        select now(), 0, quarters, 'large.v1', repeat('1', quarters << 18)
        from unnest(array[40, 15, 16, 17, 1]) as quarters";
    execute(&pool, fill).await;
    let pass = "select head, behind from eventbus.relay(100, null, null, null, null)";
    for expected in [(1_i64, true), (3, true), (5, false)] {
        assert_eq!(sqlx::query_as::<_, (_, _)>(pass).fetch_one(&pool).await.ok(), Some(expected));
    }
}

#[tokio::test]
async fn a_waiting_consumer_gets_small_events_from_the_relay_as_the_log_has_them() {
    for prepares in [true, false] {
        let (database, seen) = (PostgresDatabase::new().await, Recorder::new());
        let watching = || {
            consumer(Config::fifo(), seen.clone(), async |task, seen| {
                let about = task.metadata();
                let place = (about.position(), about.published_at());
                seen.record((Task::clone(&task), Envelope::clone(about), place));
                Ok(())
            })
        };
        let pool = database.pool().await;
        let engine = Postgres::new(pool.clone()).prepared_statements(prepares);
        let broker = start(builder().subscribe(watching()), engine).await;
        settle(&broker).await;

        execute(&pool, "alter function eventbus.read_log rename to hidden").await;
        let text = "'\"\\ \t\u{1}\u{2028}🦀";
        let times = [
            UNIX_EPOCH - Duration::from_secs(62_135_596_800),
            UNIX_EPOCH - Duration::from_micros(1),
            UNIX_EPOCH + Duration::from_micros(253_402_300_799_999_999),
        ];
        for (time, number) in times.into_iter().zip(1..) {
            let publish = broker.publish(task_to(&format!("{text}\0"), number)).occurred_at(time);
            publish.tenant(text).correlation_id("null").causation_id("").await.unwrap();
            seen.wait_for(number as usize).await;
        }
        execute(&pool, "alter function eventbus.hidden rename to read_log").await;
        broker.publish_all([task_to(&"x".repeat(9000), 4), task(5)]).await.unwrap();
        settle(&broker).await;

        let live = seen.take();
        assert!(live.iter().map(|(task, ..)| task.number).eq(1..=5));
        // Another node has nothing in memory.
        broker.stop().await.unwrap();
        let broker = node(&database, watching()).await;
        broker.admin().seek(CONSUMER, Seek::Earliest).await.unwrap();
        assert_eq!(seen.wait_for(live.len()).await, live);
    }
}

#[tokio::test]
async fn a_node_lets_go_of_the_events_that_its_consumers_have_passed() {
    const EVENTS: usize = 30_000;
    static ALIVE: AtomicUsize = AtomicUsize::new(0);

    #[event(name = "counted.v1")]
    #[derive(Serialize, Deserialize)]
    #[serde(from = "u8")]
    struct Counted(u8);

    impl From<u8> for Counted {
        fn from(value: u8) -> Self {
            ALIVE.fetch_add(1, SeqCst);
            Self(value)
        }
    }

    impl Drop for Counted {
        fn drop(&mut self) {
            ALIVE.fetch_sub(1, SeqCst);
        }
    }

    let database = PostgresDatabase::new().await;
    let idle = Registration::new(CONSUMER, Config::fifo(), async |_: Delivery<Counted>| {});
    let broker = node(&database, idle).await;
    broker.publish_all((0..EVENTS).map(|_| Counted::from(0))).await.unwrap();
    settle(&broker).await;
    let kept = ALIVE.load(SeqCst);
    assert!((1..EVENTS / 3).contains(&kept), "{kept} events are still in memory");
}
