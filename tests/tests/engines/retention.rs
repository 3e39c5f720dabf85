//! What is deleted once it is old, and what never is.

use eventbus::{Builder, Limits, Seek, Start};

use crate::fixture::*;

fn forgetful(builder: Builder) -> Builder {
    builder.retention(Duration::ZERO)
}

/// The ticks that a new consumer can still replay.
async fn replayable(broker: &Broker) -> Vec<u32> {
    let (spy, id) = (Spy::new(), format!("replay-{}", fastrand::u64(..)));
    broker.subscribe(spy.on_ticks(&id, Config::fifo().start(Start::Earliest))).await.unwrap();
    broker.settled().await.unwrap();
    spy.calls()
}

async fn until_the_log_has(harness: &Harness, events: u32) {
    eventually("pruning", async || harness.database().count("log").await == events).await;
}

#[apply(own_log)]
async fn handled_events_stay_for_replay_by_default(harness: &Harness) {
    let broker = harness.start([Spy::new().on_ticks("spy", Config::fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(replayable(&broker).await, [0, 1, 2]);
}

#[apply(own_log)]
async fn dead_letters_and_keys_outlast_the_log_and_an_emptied_log_goes_on(harness: &Harness) {
    let spy = Spy::failing([0]);
    let builder = harness.builder([spy.on_ticks("spy", Config::keyed().attempts(1))]);
    let broker = harness.run(forgetful(builder)).await;
    let first = broker.publish_all(ticks(0..3)).idempotency_key("k").await.unwrap();
    broker.settled().await.unwrap();
    eventually("the log to be empty", async || replayable(&broker).await.is_empty()).await;

    assert_eq!(broker.publish_all(ticks(7..10)).idempotency_key("k").await.unwrap(), first);
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    broker.publish(tick(3)).await.unwrap();
    spy.mend(0);
    broker.resubmit(&broker.find_exhausted(1).await.unwrap()[0].reference).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.handled.all()), [0, 1, 2, 3]);
}

#[apply(sql)]
async fn old_events_stay_until_an_absent_consumer_has_handled_them(harness: &Harness) {
    let absent = Spy::new();
    let consumer = || absent.on_ticks("absent", Config::keyed());
    let broker = harness.run(forgetful(harness.builder([]))).await;
    broker.publish_all(ticks(100..110)).await.unwrap();
    broker.settled().await.unwrap();
    harness.start([consumer()]).await.stop().await.unwrap();
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    // Expired keys go in the same step as events, so this shows that a step has come since.
    let hurried = harness.builder([]).idempotency_window(Duration::from_millis(1)).publish_only();
    harness.run(hurried).await.publish(tick(3)).idempotency_key("k").await.unwrap();
    eventually("pruning", async || harness.database().count("idempotency_key").await == 0).await;
    until_the_log_has(harness, 4).await;

    broker.subscribe(consumer()).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sorted(absent.calls()), [0, 1, 2, 3]);
    until_the_log_has(harness, 0).await;
}

#[apply(sql)]
async fn an_idle_consumer_of_a_rare_type_does_not_hold_retention_back(harness: &Harness) {
    let rare = Spy::new();
    let consumers = orderings().map(|(id, config)| rare.on_echoes(id, config));
    let broker = harness.run(forgetful(harness.builder(consumers))).await;
    broker.publish_all(ticks(0..5000)).await.unwrap();
    let pruned = format!("select pruned_through from {}", harness.database().table("meta"));
    eventually("pruning", async || harness.database().numbers(&pruned).await == [5000]).await;
    assert_eq!(harness.database().count("log").await, 0);
    broker.stop().await.unwrap();

    let broker = harness.start([rare.on_echoes("fifo", Config::fifo())]).await;
    broker.publish(Echo::of(1)).await.unwrap();
    assert_eq!(rare.handled.wait_for(1).await, [1]);
}

#[apply(sql)]
async fn a_broadcast_consumer_holds_nothing_back_once_its_node_is_gone(harness: &Harness) {
    let cache = Spy::new().on_ticks("cache", Config::fifo().broadcast());
    harness.start([cache]).await.stop().await.unwrap();
    let broker = harness.run(forgetful(harness.builder([]))).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    until_the_log_has(harness, 0).await;
}

#[apply(memory_only)]
async fn memory_keeps_a_bounded_history(harness: &Harness) {
    let builder = harness.builder([Spy::new().on_ticks("spy", Config::fifo())]);
    let broker = harness.run(builder.limits(Limits::default().memory_history(3))).await;
    broker.publish_all(ticks(0..10)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(replayable(&broker).await, [7, 8, 9]);
}

const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

async fn retention(broker: &Broker) -> Duration {
    broker.admin().status().await.unwrap().retention
}

#[apply(sql)]
async fn a_node_without_a_setting_prunes_by_the_stored_one(harness: &Harness) {
    let first = harness.run(harness.builder([]).retention(YEAR)).await;
    first.publish_all(ticks(0..3)).await.unwrap();
    first.settled().await.unwrap();
    first.stop().await.unwrap();
    let (database, log) = (harness.database(), harness.database().table("log"));
    let month = if database.is_sqlite() { "2592000000000" } else { "interval '30 days'" };
    let months = "case position when 1 then 13 else 1 end";
    database
        .execute(&format!("update {log} set published_at = published_at - {month} * {months}"))
        .await;

    let second = harness.start([]).await;
    eventually("pruning", async || database.count("log").await < 3).await;
    assert_eq!((replayable(&second).await, retention(&second).await), (vec![1, 2], YEAR));
}

#[apply(sql)]
async fn the_longest_retention_among_live_nodes_wins(harness: &Harness) {
    assert_eq!(retention(&harness.publisher().await).await, Duration::from_secs(7 * 24 * 60 * 60));
    let long = harness.run(harness.builder([]).publish_only().retention(YEAR)).await;
    let short = harness
        .run(forgetful(harness.builder([])).idempotency_window(Duration::from_millis(1)))
        .await;
    short.publish(tick(0)).idempotency_key("k").await.unwrap();
    short.settled().await.unwrap();
    eventually("a step of pruning", async || {
        harness.database().count("idempotency_key").await == 0
    })
    .await;
    assert_eq!((harness.database().count("log").await, retention(&short).await), (1, YEAR));
    long.stop().await.unwrap();
    until_the_log_has(harness, 0).await;
}

#[apply(sql)]
async fn a_retention_outlasts_an_outage_that_its_node_has_yet_to_notice(harness: &Harness) {
    harness.run(harness.builder([]).publish_only().retention(YEAR)).await;
    let (database, presence) = (harness.database(), harness.database().table("presence"));
    let long_ago = if database.is_sqlite() { "0" } else { "'epoch'" };
    database.execute(&format!("update {presence} set expires_at = {long_ago}")).await;
    let short = harness.run(forgetful(harness.builder([]))).await;
    let lapsed = format!("select count(*) from {presence} where lapsed");
    eventually("a step of pruning", async || database.numbers(&lapsed).await == [1]).await;
    assert_eq!(retention(&short).await, YEAR);
}
