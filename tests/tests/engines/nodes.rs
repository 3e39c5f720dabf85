//! Several nodes on one store.

use eventbus::DeadLetterFilter;

use crate::fixture::*;

#[apply(durable)]
async fn nodes_that_come_and_go_handle_each_event_once_and_in_order(harness: &Harness) {
    let spies = [Spy::new(), Spy::new(), Spy::new()];
    (0..600).step_by(41).for_each(|n| spies.iter().for_each(|spy| spy.fail(n, 1)));
    let consumers =
        || spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, hasty(it)));
    let mut older = harness.start(consumers()).await;
    for first in [0, 200, 400] {
        let events = |from: u32| (from..from + 100).map(|n| keyed(n % 23, n));
        older.publish_all(events(first)).await.unwrap();
        let newer = harness.start(consumers()).await;
        newer.publish_all(events(first + 100)).await.unwrap();
        older.stop().await.unwrap();
        older = newer;
    }
    older.settled().await.unwrap();
    assert_eq!((spies[0].handled.all(), spies[0].most_running()), (numbers(0..600), 1));
    assert!((0..23).all(|key| spies[1].calls().iter().filter(|n| *n % 23 == key).is_sorted()));
    for spy in spies {
        assert_eq!((sorted(spy.handled.all()), spy.attempts_at(41)), (numbers(0..600), vec![1, 2]));
    }
}

#[apply(sql)]
async fn a_node_that_joins_takes_a_share_of_the_keys(harness: &Harness) {
    let (one, other) = (Spy::new(), Spy::new());
    let broker = harness.start([one.on_ticks("shared", Config::keyed())]).await;
    harness.start([other.on_ticks("shared", Config::keyed())]).await;
    eventually("both to work", async || {
        broker.publish_all(ticks(0..100)).await.unwrap();
        broker.settled().await.unwrap();
        let shares = [one.handled.take(), other.handled.take()];
        assert_eq!(sorted(shares.concat()), numbers(0..100));
        shares.iter().all(|share| share.len() > 25)
    })
    .await;
}

#[apply(durable)]
async fn a_broadcast_reaches_each_node_that_is_running_and_no_later_one(harness: &Harness) {
    let spies = [Spy::new(), Spy::new(), Spy::new()];
    let cache = |node: usize| [spies[node].on_ticks("cache", Config::fifo().broadcast())];
    let first = harness.start(cache(0)).await;
    first.publish(tick(0)).await.unwrap();
    let second = harness.start(cache(1)).await;
    second.publish(tick(1)).await.unwrap();
    first.settled().await.unwrap();
    first.stop().await.unwrap();
    second.publish(tick(2)).await.unwrap();
    let third = harness.start(cache(2)).await;
    third.publish(tick(3)).await.unwrap();
    second.settled().await.unwrap();
    third.settled().await.unwrap();
    assert_eq!(spies.each_ref().map(Spy::calls), [vec![0, 1], vec![1, 2, 3], vec![3]]);
}

#[apply(durable)]
async fn a_broadcast_dead_letter_outlasts_its_node_and_goes_to_another(harness: &Harness) {
    let config = Config::fifo().broadcast().attempts(1);
    let gone = harness.start([Spy::failing([1]).on_ticks("cache", config.clone())]).await;
    gone.publish(tick(1)).await.unwrap();
    gone.settled().await.unwrap();
    gone.stop().await.unwrap();

    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("cache", config)]).await;
    assert_eq!(broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap(), 1);
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}
