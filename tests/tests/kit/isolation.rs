use std::path::Path;

use eventbus::{Config, Delivery, Memory, Registration, testing};
use eventbus_tests::support::eventually;
use macro_rules_attribute::apply;

use crate::fixture::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn brokers_that_run_at_once_share_no_events_state_or_time() {
    let tests = (0..4).flat_map(|declines| {
        [Engine::Memory, Engine::Sqlite].map(|engine| {
            tokio::spawn(async move {
                let broker = engine.start(shop(Bank::declining(declines))).await;
                broker.publish(placed(declines)).await.unwrap();
                broker.settle().await;
                broker.published::<ReminderDue>().assert_eq([ReminderDue { order: declines }]);
                assert_eq!(broker.elapsed(), DAY + 5 * ((1 << declines) - 1) * SECOND);
            })
        })
    });
    futures_util::future::try_join_all(tests).await.unwrap();
}

#[apply(on_each_engine)]
async fn more_events_than_a_window_or_the_memory_engines_history_are_all_seen(engine: Engine) {
    let counts = Registration::new("counts", Config::keyed(), |_: Delivery<Placed>| async {});
    let broker = engine.start(alone(counts)).await;
    broker.publish_all((0..11_000).map(placed)).await.unwrap();
    broker.advance(30 * DAY).await;
    broker.published::<Placed>().assert_count(11_000);
    broker.handled::<Placed>("counts").assert_count(11_000);
}

#[apply(on_each_engine)]
async fn a_broker_that_only_publishes_needs_no_state(engine: Engine) {
    let broker = engine.start(eventbus::builder().publish_only()).await;
    broker.publish(placed(7)).delay(DAY).await.unwrap();
    broker.settle().await;
    broker.published::<Placed>().assert_eq([placed(7)]);
    broker.published::<Paid>().assert_none();
}

#[tokio::test]
async fn the_sqlite_file_goes_with_its_pool_and_broker() {
    let pool = testing::sqlite().await.unwrap();
    let folder = pool.connect_options().get_filename().parent().map(Path::to_owned).unwrap();
    let broker = shop(Bank::default()).test(pool).await.unwrap();
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    assert!(folder.exists());
    drop(broker);
    eventually("the folder to go", async || !folder.exists()).await;
}

#[tokio::test]
async fn a_second_broker_goes_on_where_the_first_stopped() {
    let pool = testing::sqlite().await.unwrap();
    let first = shop(Bank::declining(5)).test(&pool).await.unwrap();
    first.publish(placed(7)).await.unwrap();
    first.advance(SECOND).await;
    first.stop().await.unwrap();
    assert_mentions(failure_in(first.settle()).await, &["the broker has stopped"]);

    let second = shop(Bank::default()).test(&pool).await.unwrap();
    second.settle().await;
    assert_eq!(second.handled::<Placed>("charge").assert_one().attempts(), 2);
}

#[tokio::test(start_paused = true)]
async fn mistakes_in_the_set_up_name_their_fix() {
    let no_state = eventbus::builder().only(["charge"]).test(Memory).await.unwrap_err();
    assert_mentions(no_state, &["pass a value of that type to `.state(…)`"]);
    assert_mentions(testing::sqlite().await.unwrap_err(), &["remove `start_paused`"]);
    let paused = shop(Bank::default()).test("sqlite::memory:").await.unwrap_err();
    assert_mentions(paused, &["remove `start_paused`"]);
}

#[cfg(feature = "kafka")]
#[tokio::test]
async fn kafka_is_refused() {
    let kafka = eventbus::Kafka::new("127.0.0.1:1", "sqlite::memory:");
    assert_mentions(shop(Bank::default()).test(kafka).await.unwrap_err(), &["its SQL store alone"]);
}

#[apply(on_each_engine)]
async fn hooks_and_headers_work_as_in_production(engine: Engine) {
    let builder = shop(Bank::default()).inherit_headers(["actor"]).on_publish(|envelope| {
        envelope.set_header("release", "7");
        Ok(())
    });
    let broker = engine.start(builder).await;
    broker.publish(placed(7)).header("actor", "u-7").await.unwrap();
    broker.settle().await;
    let reminder = broker.published::<ReminderDue>().assert_one();
    assert_eq!(
        reminder.envelope().headers().collect::<Vec<_>>(),
        [("actor", "u-7"), ("release", "7")]
    );
}

#[apply(on_each_engine)]
async fn a_dead_letter_is_told_at_its_virtual_time(engine: Engine) {
    let alarm =
        Registration::new("alarm", Config::fifo(), async |_: Delivery<eventbus::Parked>| {});
    let broker = engine.start(shop(Bank::declining(5)).subscribe(alarm)).await;
    broker.publish(placed(7)).await.unwrap();
    broker.settle().await;
    let told = broker.handled::<eventbus::Parked>("alarm").assert_one();
    assert_eq!((told.error.as_str(), told.elapsed()), ("card declined", 75 * SECOND));
}
