//! Pausing and deleting consumers while they run.

use eventbus::Seek;

use crate::fixture::*;

#[apply(any_engine)]
async fn a_paused_consumer_finishes_its_handler_and_starts_no_other(harness: &Harness) {
    let (paused, other) = (Spy::new(), Spy::new());
    let gate = paused.block(0);
    let fifo = Config::fifo;
    let broker =
        harness.start([paused.on_ticks("paused", fifo()), other.on_ticks("other", fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    paused.begun.wait_for(1).await;
    broker.admin().pause("paused").await.unwrap();
    gate.open();
    paused.handled.wait_for(1).await;
    broker.publish(tick(3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((paused.calls(), other.calls()), (vec![0], numbers(0..4)));

    broker.admin().resume("paused").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(paused.calls(), numbers(0..4));
}

#[apply(durable)]
async fn a_pause_outlasts_a_restart_and_can_be_lifted_from_another_node(harness: &Harness) {
    let (spy, operator) =
        (Spy::new(), harness.run(harness.builder([]).publish_only()).await.admin());
    harness.start([spy.on_ticks("spy", Config::keyed())]).await.stop().await.unwrap();
    operator.pause("spy").await.unwrap();
    let broker = harness.start([spy.on_ticks("spy", Config::keyed())]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
    operator.resume("spy").await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}

#[apply(any_engine)]
async fn commands_name_an_unknown_consumer_and_spare_a_running_one(harness: &Harness) {
    let admin = harness.start([Spy::new().on_ticks("spy", Config::fifo())]).await.admin();
    for id in ["typo", "nul\0"] {
        let answers = [
            admin.pause(id).await,
            admin.resume(id).await,
            admin.seek(id, Seek::Latest).await,
            admin.delete_consumer(id).await,
        ];
        let names_it = |answer: &_| matches!(answer, Err(Error::UnknownConsumer(it)) if it == id);
        assert!(answers.iter().all(names_it), "{answers:?}");
    }
    assert_mentions(admin.delete_consumer("spy").await.unwrap_err(), &["\"spy\" is running"]);
}

#[apply(durable)]
async fn deleting_an_orphan_takes_its_backlog_and_dead_letters_and_nobody_elses(harness: &Harness) {
    let (spy, once) = (Spy::failing([0]), Config::keyed().attempts(1));
    let old = harness.start(["orphan", "kept"].map(|id| spy.on_ticks(id, once.clone()))).await;
    old.publish(tick(0)).await.unwrap();
    old.settled().await.unwrap();
    old.stop().await.unwrap();

    let broker = harness.start([spy.on_ticks("kept", once.clone())]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.admin().delete_consumer("orphan").await.unwrap();
    let letters = broker.find_exhausted(9).await.unwrap();
    assert_eq!(letters.iter().map(|it| &it.consumer).collect::<Vec<_>>(), ["kept"]);
    let reborn = Spy::new();
    broker.subscribe(reborn.on_ticks("orphan", Config::fifo())).await.unwrap();
    broker.publish(tick(2)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(reborn.calls(), [2]);
}
