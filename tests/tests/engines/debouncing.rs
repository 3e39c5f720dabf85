//! Events that replace each other while they wait.

use crate::fixture::*;

#[apply(any_engine)]
async fn a_debounced_event_replaces_the_pending_one_of_its_name_tenant_and_key(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let first = broker.publish(tick(0)).debounce("k", FOREVER).await.unwrap();
    broker.publish(tick(1)).debounce("other", FOREVER).await.unwrap();
    broker.publish(tick(2)).tenant("t").debounce("k", FOREVER).await.unwrap();
    broker.publish(Echo::of(3)).debounce("k", FOREVER).await.unwrap();
    broker.publish(tick(4)).debounce("k", FOREVER).await.unwrap();
    assert_eq!(broker.admin().status().await.unwrap().delayed, 4);
    assert!(!broker.cancel(&first).await.unwrap());
    broker.publish(tick(5)).debounce("k", Duration::ZERO).await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [5]);
    broker.publish(tick(6)).debounce("k", Duration::ZERO).await.unwrap();
    assert_eq!(spy.handled.wait_for(2).await, [5, 6]);
    assert_eq!(broker.admin().status().await.unwrap().delayed, 3);
    assert_mentions(
        broker.publish(tick(7)).debounce("", FOREVER).await.unwrap_err(),
        &["debounce key is empty"],
    );
}

#[apply(publishers)]
async fn debouncing_takes_effect_with_its_transaction(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.publish(tick(0)).debounce("k", FOREVER).await.unwrap();
    for (n, commits) in [(1, false), (2, true)] {
        let mut transaction = harness.database().begin().await;
        transaction
            .sql()
            .publish(&broker, tick(n))
            .debounce("k", Duration::ZERO)
            .idempotency_key("once")
            .await
            .unwrap();
        transaction
            .sql()
            .publish(&broker, tick(9))
            .debounce("k", FOREVER)
            .idempotency_key("once")
            .await
            .unwrap();
        if commits { transaction.commit().await } else { transaction.roll_back().await }
    }
    assert_eq!(spy.handled.wait_for(1).await, [2]);
    assert_eq!(broker.admin().status().await.unwrap().delayed, 0);
}
