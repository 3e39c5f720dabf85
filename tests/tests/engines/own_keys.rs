//! Consumers that order their events by a key of their own.

use crate::fixture::*;

/// Every tick has a key to itself, so only this keeps any of them in order.
fn by_parity() -> Config {
    tireless(Config::keyed().key(|tick: &Tick, _| tick.n % 2))
}

#[apply(any_engine)]
async fn a_failing_event_holds_up_only_those_with_its_consumers_key(harness: &Harness) {
    let spy = Spy::failing([0]);
    let broker = harness.start([spy.on_ticks("spy", by_parity())]).await;
    broker.publish_all(ticks(0..8)).await.unwrap();
    assert_eq!(spy.handled.wait_for(4).await, [1, 3, 5, 7]);
    assert_eq!(status_of(&broker, "spy").await.ordering, eventbus::Ordering::Keyed);
    spy.mend(0);
    broker.settled().await.unwrap();
    assert_eq!(spy.handled.all()[4..], [0, 2, 4, 6]);
}

#[apply(durable)]
async fn a_key_can_be_added_changed_and_taken_away_under_a_backlog(harness: &Harness) {
    let spy = Spy::failing(0..12);
    let broker = harness.start([spy.on_ticks("spy", tireless(Config::keyed()))]).await;
    broker.publish_all(ticks(0..12)).await.unwrap();
    eventually("rows", async || status_of(&broker, "spy").await.retries == 12).await;
    broker.stop().await.unwrap();
    (2..12).for_each(|n| spy.mend(n));

    let by_thirds = tireless(Config::keyed().key(|tick: &Tick, _| tick.n % 3));
    let broker = harness.start([spy.on_ticks("spy", by_thirds)]).await;
    assert_eq!(spy.handled.wait_for(4).await, [2, 5, 8, 11]);
    broker.stop().await.unwrap();

    spy.mend(1);
    let broker = harness.start([spy.on_ticks("spy", by_parity())]).await;
    assert_eq!(spy.handled.wait_for(8).await[4..], [1, 3, 7, 9]);
    broker.publish(tick(13)).await.unwrap();
    spy.handled.wait_for(9).await;
    broker.publish(tick(14)).await.unwrap();
    broker.stop().await.unwrap();

    spy.mend(0);
    harness.drain([spy.on_ticks("spy", Config::fifo())]).await;
    assert_eq!(spy.handled.all()[8..], [13, 0, 4, 6, 10, 14]);
}
