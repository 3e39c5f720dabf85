//! Consumers that change their ID, in time or too late.

use crate::fixture::*;

/// Leaves the keyed consumer `old` with tick 0 parked, 1 handled, and 2 waiting.
async fn leave_a_backlog(harness: &Harness) {
    let consumer = Spy::failing([0]).on_ticks("old", Config::keyed().attempts(1));
    let broker = harness.start([consumer]).await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    harness.run(harness.builder([]).publish_only()).await.publish(tick(2)).await.unwrap();
}

async fn assert_takes_over(harness: &Harness, config: Config) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("new", config.renamed_from("old"))]).await;
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(9).await.unwrap().remove(0);
    assert_eq!(letter.consumer, "new");
    assert!(broker.resubmit(&letter.reference).await.unwrap());
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [2, 0]);
    assert!(harness.logs.containing("orphan").is_empty());
}

#[apply(durable)]
async fn a_renamed_consumer_resumes_the_backlog_and_the_dead_letters(harness: &Harness) {
    leave_a_backlog(harness).await;
    assert_takes_over(harness, Config::keyed()).await;
}

#[apply(durable)]
async fn a_consumer_that_is_gone_is_named_at_the_start_and_keeps_its_backlog(harness: &Harness) {
    leave_a_backlog(harness).await;
    let broker = harness.start([Spy::new().on_ticks("unrelated", Config::keyed())]).await;
    assert_mentions(
        harness.logs.wait_for_line("orphan").await,
        &["WARN", "\"old\"", "renamed_from"],
    );
    broker.settled().await.unwrap();

    let spy = Spy::new();
    broker.subscribe(spy.on_ticks("old", Config::keyed())).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), parked(&broker).await), (vec![2], vec![0]));
}

#[apply(durable)]
async fn a_renamed_consumer_may_change_its_ordering_too(harness: &Harness) {
    leave_a_backlog(harness).await;
    assert_takes_over(harness, Config::fifo()).await;
}

#[apply(sql)]
async fn during_a_rename_old_and_new_nodes_share_the_events(harness: &Harness) {
    let spy = Spy::new();
    let old = harness.start([spy.on_ticks("old", Config::keyed())]).await;
    let new = harness.start([spy.on_ticks("new", Config::keyed().renamed_from("old"))]).await;
    let restarted_old = harness.start([spy.on_ticks("old", Config::keyed())]).await;
    old.publish_all(ticks(0..100)).await.unwrap();
    old.stop().await.unwrap();
    restarted_old.settled().await.unwrap();
    new.settled().await.unwrap();
    assert_eq!(sorted(spy.calls()), numbers(0..100));
}

#[apply(durable)]
async fn a_rename_that_is_added_late_handles_each_event_once(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    let publisher = harness.publisher().await;
    harness.drain([ledger.booking("old", Config::fifo(), &spy)]).await;
    publisher.publish_all(ticks(0..5)).await.unwrap();
    harness.drain([ledger.booking("new", Config::keyed(), &spy)]).await;
    publisher.publish_all(ticks(5..8)).await.unwrap();
    harness.drain([ledger.booking("new", Config::keyed(), &spy)]).await;
    assert_eq!(sorted(spy.calls()), [5, 6, 7]);

    let mended = || [ledger.booking("new", Config::keyed().renamed_from("old"), &spy)];
    harness.drain(mended()).await;
    assert_eq!(sorted(spy.calls()), numbers(0..8));
    publisher.publish(tick(8)).await.unwrap();
    // The first release still finds its place.
    harness.drain([ledger.booking("old", Config::fifo(), &spy)]).await;
    harness.drain(mended()).await;
    assert_eq!(sorted(ledger.take().await), numbers(0..9));
    let consumers = publisher.admin().status().await.unwrap().consumers;
    assert!(consumers.iter().all(|it| it.id != "old"), "{consumers:?}");
}

#[apply(durable)]
async fn a_late_rename_after_a_rollback_skips_what_either_has_done_and_keeps_dead_letters(
    harness: &Harness,
) {
    let (spy, once) = (Spy::failing([0, 3]), Config::keyed().attempts(1));
    let publisher = harness.publisher().await;
    harness.drain([spy.on_ticks("old", once.clone())]).await;
    publisher.publish_all(ticks(0..2)).await.unwrap();
    harness.drain([spy.on_ticks("new", once.clone())]).await;
    publisher.publish_all(ticks(2..4)).await.unwrap();
    harness.drain([spy.on_ticks("old", once.clone())]).await;
    publisher.publish(tick(4)).await.unwrap();

    let broker = harness.start([spy.on_ticks("new", once.renamed_from("old"))]).await;
    broker.settled().await.unwrap();
    assert_eq!((sorted(spy.calls()), parked(&broker).await), (numbers(0..5), vec![0, 3]));
    assert_eq!(status_of(&broker, "new").await.dead_letters, 2);
}

#[apply(durable)]
async fn a_former_id_outlasts_renamed_from_until_the_binary_uses_it_again(harness: &Harness) {
    let (spy, publisher) = (Spy::new(), harness.publisher().await);
    let named = |id, config| spy.on_ticks(id, config);
    let releases = [
        named("first", Config::fifo()),
        named("second", Config::fifo().renamed_from("first")),
        named("third", Config::fifo().renamed_from("second")),
        named("third", Config::fifo()),
        named("first", Config::fifo()),
    ];
    for (n, release) in (0..).zip(releases) {
        harness.drain([release]).await;
        publisher.publish(tick(n)).await.unwrap();
    }
    let other = Spy::new();
    let broker = harness
        .start([other.on_ticks("first", Config::fifo()), named("third", Config::fifo())])
        .await;
    broker.publish(tick(5)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), other.calls()), (numbers(0..6), vec![5]));
}

#[apply(sql)]
async fn a_late_rename_of_a_consumer_from_format_1_says_why_it_cannot_take_over(harness: &Harness) {
    let spy = Spy::new();
    harness.drain([spy.on_ticks("old", Config::fifo())]).await;
    harness.drain([spy.on_ticks("new", Config::fifo())]).await;
    let consumers = harness.database().table("consumer");
    harness.database().execute(&format!("update {consumers} set taken_after = '{{}}'")).await;
    let broker = harness.start([spy.on_ticks("new", Config::fifo().renamed_from("old"))]).await;
    broker.settled().await.unwrap();
    assert_mentions(
        harness.logs.wait_for_line("cannot take over").await,
        &["seek it back", "does not know"],
    );
    assert!(status_of(&broker, "old").await.orphaned);
}

#[apply(durable)]
async fn a_late_rename_waits_while_the_old_id_is_paused_and_can_be_replayed_afterwards(
    harness: &Harness,
) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    let publisher = harness.publisher().await;
    for (n, id) in (0..).zip(["old", "new", "new"]) {
        harness.drain([ledger.booking(id, Config::fifo(), &spy)]).await;
        publisher.publish(tick(n)).await.unwrap();
    }
    publisher.admin().pause("old").await.unwrap();
    let broker =
        harness.start([ledger.booking("new", Config::fifo().renamed_from("old"), &spy)]).await;
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [1, 2]);
    broker.admin().resume("old").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [0]);
    broker.admin().seek("new", eventbus::Seek::Earliest).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [0, 1, 2]);
}

#[apply(durable)]
async fn a_late_rename_never_counts_as_done_what_one_id_did_not_take(harness: &Harness) {
    let (seen, publisher) = (Recorder::new(), harness.publisher().await);
    let taking = |id, config: Config| {
        let seen = seen.clone();
        [Registration::new(id, config, move |event: Delivery<eventbus::RawEvent>| {
            seen.record(event.envelope().name().to_owned());
            async {}
        })]
    };
    let all = || Config::fifo().pattern("test.*");
    harness.drain(taking("old", all().ignores("test.echoed.v1"))).await;
    harness.drain(taking("new", all())).await;
    publisher.publish(Echo::of(0)).await.unwrap();
    harness.drain(taking("old", all().ignores("test.echoed.v1"))).await;
    harness.drain(taking("new", all().renamed_from("old"))).await;
    assert_eq!(seen.all(), ["test.echoed.v1"]);
}
