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

async fn until_the_log_has(rig: &Rig, events: u32) {
    eventually("pruning", async || rig.database().count("log").await == events).await;
}

#[apply(own_log)]
async fn handled_events_stay_for_replay_by_default(rig: &Rig) {
    let broker = rig.start([Spy::new().on_ticks("spy", Config::fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(replayable(&broker).await, [0, 1, 2]);
}

#[apply(own_log)]
async fn dead_letters_and_keys_outlast_the_log_and_an_emptied_log_goes_on(rig: &Rig) {
    let spy = Spy::failing([0]);
    let builder = rig.builder([spy.on_ticks("spy", Config::keyed().attempts(1))]);
    let broker = rig.run(forgetful(builder)).await;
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
async fn old_events_stay_until_an_absent_consumer_has_handled_them(rig: &Rig) {
    let absent = Spy::new();
    let consumer = || absent.on_ticks("absent", Config::keyed());
    let broker = rig.run(forgetful(rig.builder([]))).await;
    broker.publish_all(ticks(100..110)).await.unwrap();
    broker.settled().await.unwrap();
    rig.start([consumer()]).await.stop().await.unwrap();
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    // Expired keys go in the same step as events, so this shows that a step has come since.
    let hurried = rig.builder([]).idempotency_window(Duration::from_millis(1)).publish_only();
    rig.run(hurried).await.publish(tick(3)).idempotency_key("k").await.unwrap();
    eventually("pruning", async || rig.database().count("idempotency_key").await == 0).await;
    until_the_log_has(rig, 4).await;

    broker.subscribe(consumer()).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sorted(absent.calls()), [0, 1, 2, 3]);
    until_the_log_has(rig, 0).await;
}

#[apply(sql)]
async fn an_idle_consumer_of_a_rare_type_does_not_hold_retention_back(rig: &Rig) {
    let rare = Spy::new();
    let consumers = orderings().map(|(id, config)| rare.on_echoes(id, config));
    let broker = rig.run(forgetful(rig.builder(consumers))).await;
    broker.publish_all(ticks(0..5000)).await.unwrap();
    let pruned = format!("select pruned_through from {}", rig.database().table("meta"));
    eventually("pruning", async || rig.database().numbers(&pruned).await == [5000]).await;
    assert_eq!(rig.database().count("log").await, 0);
    broker.stop().await.unwrap();

    let broker = rig.start([rare.on_echoes("fifo", Config::fifo())]).await;
    broker.publish(Echo::of(1)).await.unwrap();
    assert_eq!(rare.handled.wait_for(1).await, [1]);
}

#[apply(sql)]
async fn a_broadcast_consumer_holds_nothing_back_once_its_node_is_gone(rig: &Rig) {
    let cache = Spy::new().on_ticks("cache", Config::fifo().broadcast());
    rig.start([cache]).await.stop().await.unwrap();
    let broker = rig.run(forgetful(rig.builder([]))).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    until_the_log_has(rig, 0).await;
}

#[apply(memory_only)]
async fn memory_keeps_a_bounded_history(rig: &Rig) {
    let builder = rig.builder([Spy::new().on_ticks("spy", Config::fifo())]);
    let broker = rig.run(builder.limits(Limits::default().memory_history(3))).await;
    broker.publish_all(ticks(0..10)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(replayable(&broker).await, [7, 8, 9]);
}
