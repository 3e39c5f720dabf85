//! The three orderings, and what a failing or slow event holds back in each.

use crate::fixture::*;

#[apply(any_engine)]
async fn fifo_runs_one_event_at_a_time_in_order(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    for n in 0..20 {
        broker.publish(tick(n)).await.unwrap();
    }
    broker.publish_all(ticks(20..300)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), numbers(0..300));
    assert_eq!(spy.most_running(), 1);
}

#[apply(any_engine)]
async fn consumers_agree_on_the_order_of_concurrent_publishers(harness: &Harness) {
    let (one, other) = (Spy::new(), Spy::new());
    let consumers = [one.on_ticks("one", Config::fifo()), other.on_ticks("other", Config::fifo())];
    let broker = harness.start(consumers).await;
    let publishers = (0..4).map(|publisher| {
        let broker = broker.clone();
        tokio::spawn(async move {
            for n in (0..30).step_by(2).map(|n| publisher * 100 + n) {
                broker.publish_all(ticks([n, n + 1])).await.unwrap();
            }
        })
    });
    futures_util::future::try_join_all(publishers).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(one.calls(), other.calls());
    let mut by_publisher = one.calls();
    by_publisher.sort_by_key(|n| n / 100);
    assert_eq!(by_publisher, numbers((0..400).filter(|n| n % 100 < 30)));
}

#[apply(any_engine)]
async fn a_failing_event_blocks_a_fifo_queue_until_it_succeeds_or_is_parked(harness: &Harness) {
    let spy = Spy::failing([3]);
    spy.fail(1, 2);
    let broker = harness.start([spy.on_ticks("spy", hasty(Config::fifo()).attempts(3))]).await;
    broker.publish_all(ticks(0..5)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 1, 1, 2, 3, 3, 3, 4]);
    assert_eq!(parked(&broker).await, [3]);
}

#[apply(any_engine)]
async fn concurrent_consumers_run_as_many_events_as_they_have_workers(harness: &Harness) {
    let cases = [
        ("default", Config::unordered(), 8),
        ("three", Config::unordered().workers(3), 3),
        ("keyed", Config::keyed().workers(5), 5),
    ];
    let broker = harness.start([]).await;
    for (id, config, workers) in cases {
        let spy = Spy::new();
        let gate = spy.block(None);
        broker.subscribe(spy.on_ticks(id, config)).await.unwrap();
        broker.publish_all(ticks(0..40)).await.unwrap();
        spy.begun.wait_for(workers).await;
        gate.open();
        broker.settled().await.unwrap();
        assert_eq!(spy.most_running(), workers, "{id}");
        assert_eq!(sorted(spy.calls()), numbers(0..40), "{id}");
    }
}

#[apply(any_engine)]
async fn an_unordered_event_that_waits_for_its_retry_holds_no_worker(harness: &Harness) {
    let spy = Spy::failing([0]);
    let config = Config::unordered().workers(1).retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([spy.on_ticks("spy", config)]).await;
    broker.publish(keyed("same", 0)).await.unwrap();
    spy.begun.wait_for(1).await;
    broker.publish_all((1..50).map(|n| keyed("same", n))).await.unwrap();
    assert_eq!(sorted(spy.handled.wait_for(49).await), numbers(1..50));
    assert_eq!(spy.attempts_at(0), [1]);
}

#[apply(any_engine)]
async fn a_slow_event_holds_back_no_other_key_however_many_follow(harness: &Harness) {
    let spies = [Spy::new(), Spy::new()];
    let gates = spies.each_ref().map(|spy| spy.block(0));
    let broker = harness
        .start([
            spies[0].on_ticks("keyed", Config::keyed()),
            spies[1].on_ticks("unordered", Config::unordered()),
        ])
        .await;
    broker.publish_all(ticks(0..6000)).await.unwrap();
    for (spy, gate) in spies.iter().zip(gates) {
        spy.handled.wait_for(5999).await;
        gate.open();
    }
    broker.settled().await.unwrap();
    for spy in spies {
        assert!(sorted(spy.calls()) == numbers(0..6000));
    }
}

#[apply(any_engine)]
async fn each_key_keeps_its_order_through_retries(harness: &Harness) {
    let spy = Spy::new();
    (0..600).step_by(17).for_each(|n| spy.fail(n, 1 + n % 2));
    let broker = harness.start([spy.on_ticks("spy", hasty(Config::keyed()))]).await;
    for first in (0..600).step_by(50) {
        broker.publish_all((first..first + 50).map(|n| keyed(n % 7, n))).await.unwrap();
    }
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.handled.all()), numbers(0..600));
    for key in 0..7 {
        let calls = numbers(spy.calls().into_iter().filter(|n| n % 7 == key));
        assert!(calls.is_sorted(), "{calls:?}");
    }
}

#[apply(any_engine)]
async fn a_retrying_event_holds_back_its_own_key_and_not_its_lane(harness: &Harness) {
    let spy = Spy::failing([0]);
    let broker = harness.start([spy.on_ticks("spy", tireless(Config::keyed()))]).await;
    broker.publish_all((0..3).map(|n| keyed("stuck", n))).await.unwrap();
    spy.begun.wait_for(2).await;
    // So many keys that some share a lane with the stuck one.
    broker.publish_all(ticks(1000..1500)).await.unwrap();
    broker.publish_all((3..700).map(|n| keyed("stuck", n))).await.unwrap();
    assert_eq!(sorted(spy.handled.wait_for(500).await), numbers(1000..1500));
    spy.handled.take();

    spy.mend(0);
    broker.publish(keyed("stuck", 700)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.handled.all(), numbers(0..=700));
}
