//! Binaries that differ, one after the other or side by side.

use eventbus::events;

use crate::fixture::*;

#[events]
enum Either {
    Tick(Tick),
    Echo(Echo),
}

fn taking_either(spy: &Spy) -> Registration {
    let spy = spy.clone();
    Registration::new("growing", Config::fifo(), move |it: Delivery<Either>| match &*it {
        Either::Tick(Tick { n, .. }) | Either::Echo(Echo { n, .. }) => spy.clone().handle(*n, 1),
    })
}

#[apply(durable)]
async fn a_change_to_or_from_broadcast_is_refused_and_registers_nothing(harness: &Harness) {
    let spy = Spy::new();
    let first = harness.start([spy.on_ticks("old", Config::fifo())]).await;
    let broadcast = Config::fifo().broadcast();
    for (id, config) in [("old", broadcast.clone()), ("new", broadcast.renamed_from("old"))] {
        let consumers = [spy.on_ticks("beside", Config::fifo()), spy.on_ticks(id, config)];
        let refusal = harness.try_run(harness.builder(consumers)).await.unwrap_err();
        assert_mentions(refusal, &["is `broadcast`", "a new `id` and no `renamed_from`"]);
    }
    assert!(matches!(first.admin().pause("beside").await, Err(Error::UnknownConsumer(_))));
}

#[apply(durable)]
async fn a_broadcast_consumer_cannot_be_subscribed_where_it_would_never_run(harness: &Harness) {
    let cache = || Spy::new().on_ticks("cache", Config::fifo().broadcast());
    let late = harness.publisher().await.subscribe(cache()).await.unwrap_err();
    let early = harness.try_run(harness.builder([cache()]).publish_only()).await.unwrap_err();
    for refusal in [late, early] {
        assert_mentions(refusal, &["\"cache\"", "`publish_only`", "`broadcast_only`"]);
    }
}

#[apply(durable)]
async fn a_binary_leaves_alone_the_consumers_that_it_does_not_know(harness: &Harness) {
    let (of_ticks, of_echoes) = (Spy::new(), Spy::new());
    let knowing = || [of_echoes.on_echoes("echoes", Config::fifo())];
    let ignorant = harness.builder([of_ticks.on_ticks("ticks", Config::fifo())]);
    let ignorant = harness.run(ignorant.retention(Duration::ZERO)).await;
    for n in 0..2 {
        let newer = harness.start(knowing()).await;
        newer.settled().await.unwrap();
        newer.stop().await.unwrap();
        ignorant.publish(Echo::of(n)).await.unwrap();
        ignorant.publish(tick(n)).await.unwrap();
        ignorant.settled().await.unwrap();
    }
    harness.start(knowing()).await.settled().await.unwrap();
    assert_eq!((of_ticks.calls(), of_echoes.calls()), (vec![0, 1], vec![0, 1]));
    assert!(parked(&ignorant).await.is_empty());
}

#[apply(sql)]
async fn an_older_binary_of_a_consumer_leaves_a_new_event_type_to_the_newer(harness: &Harness) {
    let spy = Spy::new();
    let newer = || [taking_either(&spy)];
    let old = harness.start([spy.on_ticks("growing", Config::fifo())]).await;
    // A newer node that only publishes, as a web server may be deployed before its workers.
    let publisher = harness.run(harness.builder(newer()).publish_only()).await;
    publisher.publish(tick(0)).await.unwrap();
    publisher.publish(Echo::of(1)).await.unwrap();
    publisher.publish(tick(2)).await.unwrap();
    harness.logs.wait_for_line("waits for another binary").await;

    let new = harness.start(newer()).await;
    new.settled().await.unwrap();
    old.stop().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2]);
}

#[apply(durable)]
async fn a_type_that_another_release_takes_waits_whichever_registered_last(harness: &Harness) {
    let (spy, publisher) = (Spy::new(), harness.publisher().await);
    harness.drain([taking_either(&spy)]).await;
    publisher.publish(Echo::of(0)).await.unwrap();
    publisher.publish(tick(1)).await.unwrap();
    harness.drain([spy.on_ticks("growing", Config::fifo())]).await;
    assert_eq!(spy.calls(), [0; 0]);
    harness.drain([taking_either(&spy)]).await;
    assert_eq!(spy.calls(), [0, 1]);
}

#[apply(durable)]
async fn a_type_that_is_dropped_with_ignores_is_skipped_from_then_on(harness: &Harness) {
    let (spy, publisher) = (Spy::new(), harness.publisher().await);
    harness.drain([taking_either(&spy)]).await;
    // The first forgets the way out, and the last no longer needs it.
    for (n, config) in
        (0..).zip([Config::fifo(), Config::fifo().ignores("test.echoed.*"), Config::fifo()])
    {
        publisher.publish(Echo::of(99)).await.unwrap();
        publisher.publish(tick(n)).await.unwrap();
        harness.drain([spy.on_ticks("growing", config)]).await;
    }
    assert_eq!(spy.calls(), [0, 1, 2]);
    let status = status_of(&publisher, "growing").await;
    assert_eq!(
        (status.takes, status.backlog, status.unreadable),
        (vec!["test.ticked.v1".into()], 0, vec![])
    );
}
