//! Waiting for one event's outcome.

use eventbus::{EventId, Outcome};
use futures_util::FutureExt as _;
use futures_util::future::try_join_all;

use crate::fixture::*;

#[apply(any_engine)]
async fn it_waits_for_that_event_and_that_consumer_only(harness: &Harness) {
    let (spy, slow) = (Spy::failing([2]), Spy::new());
    let (stuck, _never) = (spy.block(0), slow.block(None));
    let config = hasty(Config::keyed().attempts(3));
    let builder =
        harness.builder([spy.on_ticks("spy", config), slow.on_ticks("slow", Config::fifo())]);
    let broker = harness.run(builder.stop_timeout(Duration::ZERO)).await;
    spy.fail(3, 2);
    let ids = broker.publish_all(ticks(0..4)).await.unwrap();
    let mut first = Box::pin(broker.wait_for(&ids[0], "spy"));
    assert!((&mut first).now_or_never().is_none());
    for _ in 0..2 {
        let outcomes =
            try_join_all(ids[1..].iter().map(|id| broker.wait_for(id, "spy"))).await.unwrap();
        assert_eq!(outcomes, [Outcome::Handled, Outcome::Parked, Outcome::Handled]);
        assert_eq!(sorted(spy.handled.all()), [1, 3]);
    }
    assert!((&mut first).now_or_never().is_none());
    stuck.open();
    assert_eq!((first.await.unwrap(), spy.handled.all().len()), (Outcome::Handled, 3));

    let (waited, stopped) = tokio::join!(broker.wait_for(&ids[0], "slow"), broker.stop());
    assert!(matches!(waited, Err(Error::Stopped)), "{waited:?} {stopped:?}");
}

#[apply(durable)]
async fn a_node_that_only_publishes_waits_for_a_commit_and_for_a_worker(harness: &Harness) {
    let spy = Spy::new();
    let web =
        harness.run(harness.builder([spy.on_ticks("spy", Config::keyed())]).publish_only()).await;
    let mut transaction = harness.database().begin().await;
    let id = transaction.sql().publish(&web, tick(1)).await.unwrap();
    let work = async {
        transaction.end("commit").await.unwrap();
        harness.start([spy.on_ticks("spy", Config::keyed())]).await
    };
    let waiting = async { (web.wait_for(&id, "spy").await.unwrap(), spy.handled.all()) };
    assert_eq!(tokio::join!(waiting, work).0, (Outcome::Handled, vec![1]));
}

#[apply(any_engine)]
async fn a_delayed_event_and_one_far_back_in_the_log_are_found(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_echoes("spy", Config::fifo())]).await;
    let old = broker.publish(Echo::of(1)).await.unwrap();
    broker.publish_all(ticks(0..2000)).await.unwrap();
    let delayed = broker.publish(Echo::of(2)).delay(Duration::from_millis(300)).await.unwrap();
    assert_eq!(
        (broker.wait_for(&delayed, "spy").await.unwrap(), spy.handled.all()),
        (Outcome::Handled, vec![1, 2])
    );
    assert_eq!(broker.wait_for(&old, "spy").await.unwrap(), Outcome::Handled);
}

#[apply(any_engine)]
async fn a_wait_that_could_never_end_is_an_error(harness: &Harness) {
    let (broker, spy) = (harness.start([]).await, Spy::new());
    let before = broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    broker.subscribe(spy.on_ticks("spy", Config::fifo())).await.unwrap();
    let (taken, other) = (
        broker.publish(tick(1)).await.unwrap(),
        broker.publish(Echo::of(1)).delay(FOREVER).await.unwrap(),
    );
    assert!(matches!(broker.wait_for(&taken, "spi").await, Err(Error::UnknownConsumer(_))));
    assert_mentions(
        broker.wait_for(&other, "spy").await.unwrap_err(),
        &["does not take `test.echoed.v1`"],
    );
    assert_mentions(broker.wait_for(&before, "spy").await.unwrap_err(), &["only after this one"]);
    for unknown in ["018f0000-0000-7000-8000-000000000000", "no\0such"] {
        assert!(matches!(
            broker.wait_for(&EventId::from(unknown), "spy").await,
            Err(Error::UnknownEvent(_))
        ));
    }
    assert_eq!(broker.wait_for(&taken, "spy").await.unwrap(), Outcome::Handled);
}

#[apply(postgres_only)]
async fn a_thousand_waiters_cost_as_many_transactions_as_one(harness: &Harness) {
    let spy = Spy::new();
    let worker = harness.start([spy.on_ticks("spy", Config::keyed())]).await;
    let ids = worker.publish_all(ticks(0..1000)).await.unwrap();
    worker.settled().await.unwrap();
    worker.stop().await.unwrap();
    let mut costs = Vec::new();
    for ids in [&ids[..1], &ids[..]] {
        // A connection reports its count when it closes, so each round has a node and a pool of its own.
        let count = "select xact_commit from pg_stat_database where datname = current_database()";
        let before = harness.database().numbers(count).await[0];
        let web = harness.builder([]).publish_only().run(&harness.site.url).await.unwrap();
        try_join_all(ids.iter().map(|id| web.wait_for(id, "spy"))).await.unwrap();
        web.stop().await.unwrap();
        let mut cost = 0;
        eventually("the count", async || {
            cost = harness.database().numbers(count).await[0] - before;
            cost > 10
        })
        .await;
        costs.push(cost);
    }
    assert!(costs[1] < costs[0] + 500, "{costs:?}");
}
