//! What a store keeps between one node and the next.

use crate::fixture::*;

#[apply(durable)]
async fn a_restart_in_the_middle_of_a_backlog_repeats_and_loses_nothing(harness: &Harness) {
    let spies = [Spy::new(), Spy::new(), Spy::new()];
    let consumers = || spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let gates = spies.each_ref().map(|spy| spy.block(100));
    let broker = harness.start(consumers()).await;
    broker.publish_all((0..500).map(|n| keyed(n % 9, n))).await.unwrap();
    for spy in &spies {
        spy.begun.wait_until("the blocked event", |calls| calls.contains(&(100, 1))).await;
    }
    let open = async { gates.iter().for_each(Gate::open) };
    tokio::join!(biased; broker.stop(), open).0.unwrap();

    harness.start(consumers()).await.settled().await.unwrap();
    assert_eq!(spies[0].calls(), numbers(0..500));
    assert!((0..9).all(|key| spies[1].calls().iter().filter(|n| *n % 9 == key).is_sorted()));
    for spy in spies {
        assert_eq!(sorted(spy.calls()), numbers(0..500));
    }
}

#[apply(durable)]
async fn attempts_and_dead_letters_outlast_a_restart(harness: &Harness) {
    let spy = Spy::failing([0]);
    let consumer = |attempts| [spy.on_ticks("spy", tireless(Config::fifo()).attempts(attempts))];
    let broker = harness.start(consumer(u32::MAX)).await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    spy.begun.wait_for(2).await;
    broker.stop().await.unwrap();

    let budget = spy.calls().len() as u32 + 2;
    let broker = harness.start(consumer(budget)).await;
    broker.settled().await.unwrap();
    assert_eq!((spy.attempts_at(0), spy.handled.all()), (numbers(1..=budget), vec![1]));
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    broker.stop().await.unwrap();

    let broker = harness.start(consumer(budget)).await;
    assert_eq!(broker.find_exhausted(1).await.unwrap()[0].errors, letter.errors);
    spy.mend(0);
    assert!(broker.resubmit(&letter.reference).await.unwrap());
    assert_eq!(spy.handled.wait_for(2).await, [1, 0]);
}

#[apply(durable)]
async fn a_restart_neither_hastens_a_retry_nor_lets_its_key_overtake_it(harness: &Harness) {
    let spy = Spy::failing([0]);
    let config = Config::keyed().workers(1).retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([spy.on_ticks("spy", config.clone())]).await;
    broker.publish(keyed("same", 0)).await.unwrap();
    spy.begun.wait_for(1).await;
    broker.stop().await.unwrap();

    let broker = harness.start([spy.on_ticks("spy", config)]).await;
    broker.publish(keyed("same", 1)).await.unwrap();
    broker.publish_all(ticks(100..200)).await.unwrap();
    spy.handled.wait_for(100).await;
    broker.stop().await.unwrap();
    assert_eq!((spy.attempts_at(0), spy.attempts_at(1)), (vec![1], vec![]));
}

#[apply(durable)]
async fn a_node_that_only_publishes_needs_no_state_and_lets_a_backlog_accrue(harness: &Harness) {
    let publisher = harness.run(harness.builder([]).only(["linked"]).publish_only()).await;
    publisher.publish_all(ticks([2, 4])).await.unwrap();
    publisher.health().await.unwrap();
    publisher.stop().await.unwrap();

    let spy = Spy::new();
    let worker = harness.run(harness.builder([]).only(["linked"]).state(spy.clone())).await;
    worker.settled().await.unwrap();
    assert_eq!(spy.calls(), [2, 4]);
}

#[apply(sql)]
async fn a_new_consumer_skips_what_was_committed_before_it_while_no_node_ran(harness: &Harness) {
    let (early, late) = (Spy::new(), Spy::new());
    let publisher = harness.run(harness.builder([]).publish_only()).await;
    publisher.publish(tick(0)).await.unwrap();
    publisher.subscribe(early.on_ticks("early", Config::fifo())).await.unwrap();
    publisher.publish(tick(1)).await.unwrap();
    let consumers =
        [early.on_ticks("early", Config::fifo()), late.on_ticks("late", Config::fifo())];
    let broker = harness.start(consumers).await;
    publisher.publish(tick(2)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((early.calls(), late.calls()), (vec![1, 2], vec![2]));
}

#[apply(memory_only)]
async fn memory_refuses_to_only_publish(harness: &Harness) {
    let refusal = harness.try_run(harness.builder([]).publish_only()).await.unwrap_err();
    assert_mentions(refusal, &["`publish_only`", "memory engine"]);
}
