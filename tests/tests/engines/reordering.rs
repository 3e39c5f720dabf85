//! Consumers that change their ordering.

use eventbus::{DeadLetterFilter, OnExhausted, Ordering};

use crate::fixture::*;

fn assert_keys_in_order(handled: &[u32], keys: u32) {
    assert!(
        (0..keys).all(|key| handled.iter().filter(|n| *n % keys == key).is_sorted()),
        "{handled:?}"
    );
}

#[apply(durable)]
async fn rolling_deploys_change_the_ordering_and_roll_it_back_under_load(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    (0..400).step_by(37).for_each(|n| spy.fail(n, 1));
    let releases = [
        ("old", Config::keyed()),
        ("new", Config::keyed().renamed_from("old")),
        ("old", Config::fifo()),
        ("new", Config::keyed().renamed_from("old")),
    ];
    let mut running = harness.start([ledger.booking("old", hasty(Config::fifo()), &spy)]).await;
    for (first, (id, config)) in (0..).step_by(100).zip(releases) {
        let events = |from: u32| (from..from + 50).map(|n| keyed(n % 7, n));
        running.publish_all(events(first)).await.unwrap();
        let consumer = || [ledger.booking(id, hasty(config.clone()), &spy)];
        harness.run(harness.builder(consumer()).publish_only()).await;
        let next = harness.start(consumer()).await;
        next.publish_all(events(first + 50)).await.unwrap();
        std::mem::replace(&mut running, next).stop().await.unwrap();
        spy.handled.wait_for(first as usize + 60).await;
    }
    running.settled().await.unwrap();
    let booked = ledger.take().await;
    assert_eq!(sorted(booked.clone()), numbers(0..400));
    assert_keys_in_order(&booked, 7);
    assert_eq!(status_of(&running, "new").await.ordering, Ordering::Keyed);
}

#[apply(durable)]
async fn a_dead_letter_holds_what_the_new_ordering_puts_behind_it(harness: &Harness) {
    let spy = Spy::failing([0]);
    let holding =
        |config: Config| [spy.on_ticks("spy", config.attempts(1).on_exhausted(OnExhausted::Hold))];
    let publisher = harness.run(harness.builder([]).publish_only()).await;
    harness.drain(holding(Config::fifo())).await;
    publisher.publish_all((0..4).map(|n| keyed(n % 2, n))).await.unwrap();
    harness.drain(holding(Config::fifo())).await;
    assert_eq!(spy.calls(), [0]);
    harness.drain(holding(Config::keyed())).await;
    assert_eq!(spy.calls(), [0, 1, 3]);

    publisher.publish(keyed(1, 5)).await.unwrap();
    let broker = harness.start(holding(Config::fifo())).await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 3]);
    spy.mend(0);
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 3, 0, 2, 5]);
}

#[apply(sql)]
async fn lanes_that_stand_far_apart_become_one_with_no_repeat(harness: &Harness) {
    let (spy, database) = (Spy::new(), harness.database());
    let broker = harness.start([spy.on_ticks("spy", Config::keyed())]).await;
    broker.publish_all(ticks(0..5000)).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    // As if the node with some of the lanes had been down.
    let lanes = database.table("lane");
    database.execute(&format!("update {lanes} set cursor = 0 where number < 4")).await;
    let waiting = status_of(&harness.publisher().await, "spy").await.backlog;
    assert!((400..900).contains(&waiting), "{waiting}");

    let spy = Spy::new();
    harness.drain([spy.on_ticks("spy", Config::fifo())]).await;
    assert_eq!(spy.calls().len() as u64, waiting);
    assert!(spy.calls().is_sorted_by(|a, b| a < b));
    assert_eq!((database.count("lane").await, database.count("delivery").await), (1, 0));
}

#[apply(durable)]
async fn a_change_of_ordering_after_a_kill_repeats_no_transaction(harness: &Harness) {
    let (ledger, spy) = (Ledger(harness.database().clone()), Spy::new());
    if harness.role.is_some() {
        let builder = harness.builder([ledger.booking("booking", Config::keyed(), &spy)]);
        harness.run(builder.lease(Duration::from_secs(1))).await;
        spy.handled.wait_for(25).await;
        std::process::abort();
    }
    Ledger::create(harness.database()).await;
    harness.drain([ledger.booking("booking", Config::keyed(), &spy)]).await;
    harness.publisher().await.publish_all((0..90).map(|n| keyed(n % 6, n))).await.unwrap();
    assert_eq!(harness.spawn("victim").wait().await.code(), None);
    harness.drain([ledger.booking("booking", Config::fifo(), &spy)]).await;
    let booked = ledger.take().await;
    assert_eq!(sorted(booked.clone()), numbers(0..90));
    assert_keys_in_order(&booked, 6);
}
