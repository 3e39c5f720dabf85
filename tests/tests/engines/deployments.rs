//! Binaries that differ, one after the other or side by side.

use eventbus::events;

use crate::fixture::*;

#[events]
enum Either {
    Tick(Tick),
    Echo(Echo),
}

/// Leaves the keyed consumer `old` with tick 0 parked, 1 handled, and 2 waiting.
async fn leave_a_backlog(rig: &Rig) {
    let consumer = Spy::failing([0]).on_ticks("old", Config::keyed().attempts(1));
    let broker = rig.start([consumer]).await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    rig.run(rig.builder([]).publish_only()).await.publish(tick(2)).await.unwrap();
}

async fn assert_takes_over(rig: &Rig, config: Config) {
    let spy = Spy::new();
    let broker = rig.start([spy.on_ticks("new", config.renamed_from("old"))]).await;
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(9).await.unwrap().remove(0);
    assert_eq!(letter.consumer, "new");
    assert!(broker.resubmit(&letter.reference).await.unwrap());
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [2, 0]);
    assert!(rig.logs.containing("orphan").is_empty());
}

#[apply(durable)]
async fn a_renamed_consumer_resumes_the_backlog_and_the_dead_letters(rig: &Rig) {
    leave_a_backlog(rig).await;
    assert_takes_over(rig, Config::keyed()).await;
}

#[apply(durable)]
async fn a_consumer_that_is_gone_is_named_at_the_start_and_keeps_its_backlog(rig: &Rig) {
    leave_a_backlog(rig).await;
    let broker = rig.start([Spy::new().on_ticks("unrelated", Config::keyed())]).await;
    assert_mentions(rig.logs.wait_for_line("orphan").await, &["WARN", "\"old\"", "renamed_from"]);
    broker.settled().await.unwrap();

    let spy = Spy::new();
    broker.subscribe(spy.on_ticks("old", Config::keyed())).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), parked(&broker).await), (vec![2], vec![0]));
}

#[apply(durable)]
async fn another_ordering_under_one_id_is_refused_and_registers_nothing(rig: &Rig) {
    let spy = Spy::new();
    let first = rig.start([spy.on_ticks("old", Config::fifo())]).await;
    for config in [Config::keyed(), Config::unordered(), Config::fifo().broadcast()] {
        let consumers = [spy.on_ticks("beside", Config::fifo()), spy.on_ticks("old", config)];
        let refusal = rig.try_run(rig.builder(consumers)).await.unwrap_err();
        assert_mentions(refusal, &["stored as `fifo`", "renamed_from = \"old\""]);
    }
    assert!(matches!(first.admin().pause("beside").await, Err(Error::UnknownConsumer(_))));
    let too_early = rig.builder([spy.on_ticks("new", Config::keyed().renamed_from("old"))]);
    assert_mentions(rig.try_run(too_early).await.unwrap_err(), &["at rest", "`stop` it"]);
    first.publish(tick(1)).await.unwrap();
    first.settled().await.unwrap();
    assert_eq!(spy.calls(), [1]);
}

#[apply(sql)]
async fn the_way_to_change_an_ordering_that_the_refusal_names_works(rig: &Rig) {
    leave_a_backlog(rig).await;
    assert_takes_over(rig, Config::fifo()).await;
}

#[apply(sql)]
async fn during_a_rename_old_and_new_nodes_share_the_events(rig: &Rig) {
    let spy = Spy::new();
    let old = rig.start([spy.on_ticks("old", Config::keyed())]).await;
    let new = rig.start([spy.on_ticks("new", Config::keyed().renamed_from("old"))]).await;
    let restarted_old = rig.start([spy.on_ticks("old", Config::keyed())]).await;
    old.publish_all(ticks(0..100)).await.unwrap();
    old.stop().await.unwrap();
    restarted_old.settled().await.unwrap();
    new.settled().await.unwrap();
    assert_eq!(sorted(spy.calls()), numbers(0..100));
}

#[apply(durable)]
async fn a_binary_leaves_alone_the_consumers_that_it_does_not_know(rig: &Rig) {
    let (of_ticks, of_echoes) = (Spy::new(), Spy::new());
    let knowing = || [of_echoes.on_echoes("echoes", Config::fifo())];
    let ignorant = rig.builder([of_ticks.on_ticks("ticks", Config::fifo())]);
    let ignorant = rig.run(ignorant.retention(Duration::ZERO)).await;
    for n in 0..2 {
        let newer = rig.start(knowing()).await;
        newer.settled().await.unwrap();
        newer.stop().await.unwrap();
        ignorant.publish(Echo::of(n)).await.unwrap();
        ignorant.publish(tick(n)).await.unwrap();
        ignorant.settled().await.unwrap();
    }
    rig.start(knowing()).await.settled().await.unwrap();
    assert_eq!((of_ticks.calls(), of_echoes.calls()), (vec![0, 1], vec![0, 1]));
    assert!(parked(&ignorant).await.is_empty());
}

#[apply(sql)]
async fn an_older_binary_of_a_consumer_leaves_a_new_event_type_to_the_newer(rig: &Rig) {
    let spy = Spy::new();
    let newer = || {
        let spy = spy.clone();
        [Registration::new("growing", Config::fifo(), move |it: Delivery<Either>| match &*it {
            Either::Tick(Tick { n, .. }) | Either::Echo(Echo { n, .. }) => {
                spy.clone().handle(*n, 1)
            }
        })]
    };
    let old = rig.start([spy.on_ticks("growing", Config::fifo())]).await;
    // A newer node that only publishes, as a web server may be deployed before its workers.
    let publisher = rig.run(rig.builder(newer()).publish_only()).await;
    publisher.publish(tick(0)).await.unwrap();
    publisher.publish(Echo::of(1)).await.unwrap();
    publisher.publish(tick(2)).await.unwrap();
    rig.logs.wait_for_line("waits for another binary").await;

    let new = rig.start(newer()).await;
    new.settled().await.unwrap();
    old.stop().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2]);
}
