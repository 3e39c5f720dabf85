//! Events that enter the order when they fall due.

use crate::fixture::*;

const SOON: Duration = Duration::from_millis(300);

async fn watched(harness: &Harness) -> (Broker, Spy) {
    let spy = Spy::new();
    (harness.start([spy.on_ticks("spy", Config::fifo())]).await, spy)
}

#[apply(any_engine)]
async fn delayed_events_arrive_by_themselves_and_not_early(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    // The store's clock may tick only once a millisecond.
    let least = SOON - Duration::from_millis(2);
    let begun = SystemTime::now();
    broker.publish_all(ticks(0..3)).delay(SOON).await.unwrap();
    assert_eq!(spy.handled.wait_for(3).await, [0, 1, 2]);
    assert!(begun.elapsed().unwrap() >= least);
    let begun = SystemTime::now();
    broker.publish(tick(3)).at(begun + SOON).await.unwrap();
    assert_eq!(spy.handled.wait_for(4).await, [0, 1, 2, 3]);
    assert!(begun.elapsed().unwrap() >= least);
}

#[apply(any_engine)]
async fn an_event_that_is_not_due_holds_back_neither_others_nor_settled(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    broker.publish(tick(0)).delay(FOREVER).await.unwrap();
    broker.publish(tick(1)).delay(Duration::MAX).await.unwrap();
    let last_day = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    broker.publish(tick(2)).at(last_day).await.unwrap();
    broker.publish(tick(3)).delay(Duration::ZERO).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [3]);
}

#[apply(any_engine)]
async fn settled_waits_for_all_that_is_already_due(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    // More than PostgreSQL's relay releases in a pass.
    broker.publish_all(ticks(0..8500)).at(SystemTime::UNIX_EPOCH).await.unwrap();
    broker.settled().await.unwrap();
    assert!(spy.calls() == numbers(0..8500));
}

#[apply(any_engine)]
async fn an_event_can_be_cancelled_once_and_only_before_it_is_due(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    let waiting = broker.publish_all(ticks([0, 1])).delay(FOREVER).await.unwrap();
    let due = broker.publish(tick(2)).delay(Duration::from_millis(1)).await.unwrap();
    let plain = broker.publish(tick(3)).await.unwrap();
    spy.handled.wait_for(2).await;
    let mut answers = Vec::new();
    for id in [&waiting[0], &waiting[0], &waiting[1], &due, &plain, &"unknown".into()] {
        answers.push(broker.cancel(id).await.unwrap());
    }
    assert_eq!(answers, [true, false, true, false, false, false]);
}

#[apply(any_engine)]
async fn an_event_that_races_its_cancellation_is_cancelled_or_delivered(harness: &Harness) {
    let (broker, spy) = watched(harness).await;
    let mut escaped = Vec::new();
    for n in 0..30 {
        let delay = Duration::from_micros(u64::from(n * n * 20) + 1);
        let id = broker.publish(tick(n)).delay(delay).await.unwrap();
        tokio::time::sleep(Duration::from_millis(2)).await;
        escaped.extend((!broker.cancel(&id).await.unwrap()).then_some(n));
    }
    broker.publish(tick(99)).delay(SOON).await.unwrap();
    escaped.push(99);
    assert_eq!(spy.handled.wait_until("the last", |all| all.contains(&99)).await, escaped);
}

#[apply(publishers)]
async fn delaying_and_cancelling_take_effect_with_their_transaction(harness: &Harness) {
    let ((broker, spy), past) = (watched(harness).await, SystemTime::UNIX_EPOCH);
    let kept = broker.publish(tick(0)).delay(FOREVER).await.unwrap();
    for (n, commits) in [(1, false), (2, true)] {
        let mut transaction = harness.database().begin().await;
        transaction.sql().publish(&broker, tick(n)).at(past).await.unwrap();
        assert!(transaction.sql().cancel(&broker, &kept).await.unwrap());
        if commits { transaction.commit().await } else { transaction.roll_back().await }
    }
    assert!(!broker.cancel(&kept).await.unwrap());
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [2]);
}

#[apply(durable)]
async fn events_that_fell_due_while_no_node_ran_arrive_in_the_order_of_their_times(
    harness: &Harness,
) {
    let spy = Spy::new();
    let consumer = || [spy.on_ticks("spy", Config::fifo())];
    let publisher = harness.run(harness.builder(consumer()).publish_only()).await;
    let now = SystemTime::now();
    for n in [3, 1, 2] {
        publisher.publish(tick(n)).at(now + SOON * n / 3).await.unwrap();
    }
    publisher.stop().await.unwrap();
    let _broker = harness.start(consumer()).await;
    assert_eq!(spy.handled.wait_for(3).await, [1, 2, 3]);
}
