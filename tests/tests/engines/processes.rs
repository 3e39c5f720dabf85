//! Real processes on one store, some of which die.

use eventbus_tests::support::Child;

use crate::fixture::*;

/// Short, so that the dead are soon replaced.
const LEASE: Duration = Duration::from_secs(1);

/// The numbers that a child has printed after `word`.
fn reported(child: &Child, word: &str) -> Vec<u32> {
    let lines = child.stdout.all();
    lines.iter().filter_map(|line| line.strip_prefix(word)?.trim().parse().ok()).collect()
}

async fn register_and_publish(
    harness: &Harness,
    consumer: Registration,
    events: Vec<Tick>,
) -> Broker {
    let publisher = harness.run(harness.builder([consumer]).publish_only()).await;
    publisher.publish_all(events).await.unwrap();
    publisher
}

async fn with_a_killer_event(harness: &Harness, config: Config) {
    const KILLER: u32 = 5;
    let handler = async |tick: Delivery<Tick>| {
        println!("called {}", tick.n);
        if tick.n == KILLER {
            std::process::abort();
        }
    };
    let consumer = Registration::new("fragile", hasty(config).attempts(2), handler);
    if harness.role.is_some() {
        return harness
            .run(harness.builder([consumer]).lease(LEASE))
            .await
            .settled()
            .await
            .unwrap();
    }
    let publisher = register_and_publish(harness, consumer, ticks(0..12)).await;
    // A Kafka forwarder that died with the worker would send the killer again.
    let forwarding = harness.start([]).await;
    forwarding.settled().await.unwrap();
    forwarding.stop().await.unwrap();
    let mut calls = Vec::new();
    for deaths in 0.. {
        assert!(deaths <= 3, "its budget plus one is spent: {calls:?}");
        let mut child = harness.spawn("worker");
        let survived = child.wait().await.success();
        calls.extend(reported(&child, "called"));
        if survived {
            break;
        }
    }
    assert_eq!(parked(&publisher).await, [KILLER]);
    assert_mentions(&publisher.find_exhausted(1).await.unwrap()[0].last_error, &["process died"]);
    assert!((0..12).all(|n| calls.contains(&n)), "{calls:?}");
}

#[apply(durable)]
async fn an_event_that_aborts_its_process_is_parked_and_the_queue_goes_on(harness: &Harness) {
    with_a_killer_event(harness, Config::fifo()).await;
}

#[apply(durable)]
async fn an_event_that_aborts_its_process_is_parked_and_its_neighbours_are_not(harness: &Harness) {
    with_a_killer_event(harness, Config::unordered()).await;
}

#[apply(durable)]
async fn a_kill_loses_no_committed_event_and_delivers_no_other(harness: &Harness) {
    let spy = Spy::new();
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo().attempts(1))]).lease(LEASE);
    if harness.role.is_some() {
        spy.block(0);
        let broker = harness.run(builder).await;
        broker.publish_all(ticks(0..3)).await.unwrap();
        spy.begun.wait_for(1).await;
        // Once a Kafka forwarder has saved its place, it sends nothing twice.
        harness.start([]).await.settled().await.unwrap();
        let mut transaction = harness.database().begin().await;
        transaction.sql().publish(&broker, tick(99)).await.unwrap();
        println!("ready");
        return std::future::pending().await;
    }
    let mut child = harness.spawn("victim");
    child.stdout.wait_for_line("ready").await;
    child.kill().await;
    harness.start([spy.on_ticks("spy", Config::fifo().attempts(1))]).await.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2]);
}

#[apply(handlers)]
async fn kills_neither_lose_nor_repeat_a_transactional_handlers_writes(harness: &Harness) {
    let (ledger, spy) = (Ledger(harness.database().clone()), Spy::new());
    let consumer = || ledger.booking("booking", Config::keyed(), &spy);
    if harness.role.is_some() {
        harness.run(harness.builder([consumer()]).lease(LEASE)).await;
        spy.handled.wait_for(25).await;
        std::process::abort();
    }
    Ledger::create(harness.database()).await;
    register_and_publish(harness, consumer(), (0..90).map(|n| keyed(n % 6, n)).collect()).await;
    for _ in 0..2 {
        let mut child = harness.spawn("victim");
        let all_are_booked = eventually("the last booking", async || {
            harness.database().numbers("select count(*) from ledger").await[0] >= 90
        });
        tokio::select! {
            status = child.wait() => assert_eq!(status.code(), None),
            () = all_are_booked => {}
        }
    }
    harness.start([consumer()]).await.settled().await.unwrap();
    let booked = ledger.take().await;
    assert_eq!(sorted(booked.clone()), numbers(0..90));
    assert!((0..6).all(|key| booked.iter().filter(|n| *n % 6 == key).is_sorted()), "{booked:?}");
}

#[apply(durable)]
async fn two_processes_publish_and_book_side_by_side(harness: &Harness) {
    let ledger = Ledger(harness.database().clone());
    let consumer = || ledger.booking("booking", Config::keyed(), &Spy::new());
    let work = async |first: u32| {
        let broker = harness.start([consumer()]).await;
        for n in first..first + 40 {
            let mut transaction = harness.database().begin().await;
            transaction.sql().publish(&broker, keyed(n % 4 + first, n)).await.unwrap();
            transaction.commit().await;
        }
        broker.settled().await.unwrap();
    };
    if let Some(role) = &harness.role {
        return work(role.parse().unwrap()).await;
    }
    Ledger::create(harness.database()).await;
    for mut child in ["0", "40"].map(|first| harness.spawn(first)) {
        assert!(child.wait().await.success());
    }
    let booked = ledger.take().await;
    assert_eq!(sorted(booked.clone()), numbers(0..80));
    let key = |n: &u32| (n / 40, n % 4);
    assert!(booked.iter().all(|a| booked.iter().filter(|b| key(a) == key(b)).is_sorted()));
}

#[apply(durable)]
async fn ten_processes_start_at_once_on_an_empty_database(harness: &Harness) {
    let handler = async |tick: Delivery<Tick>| println!("handled {}", tick.n);
    if let Some(role) = &harness.role {
        // On a busy machine, ten writers can keep one from SQLite for a whole lease.
        let builder = harness.builder([Registration::new("shared", Config::keyed(), handler)]);
        let broker = harness.run(builder.lease(FOREVER)).await;
        broker.publish(tick(role.parse().unwrap())).await.unwrap();
        return broker.settled().await.unwrap();
    }
    let children: Vec<_> = (0..10).map(|n| harness.spawn(&n.to_string())).collect();
    let mut handled = Vec::new();
    for mut child in children {
        assert!(child.wait().await.success());
        handled.extend(reported(&child, "handled"));
    }
    assert_eq!(sorted(handled), numbers(0..10));
}

#[apply(durable)]
async fn after_a_kill_a_handler_that_hangs_holds_up_no_other_consumer(harness: &Harness) {
    let (hanging, other) = (Spy::new(), Spy::new());
    let gate = hanging.block(None);
    let consumers = || {
        [hanging.on_ticks("hanging", Config::unordered()), other.on_ticks("other", Config::fifo())]
    };
    if harness.role.is_some() {
        other.block(None);
        harness.run(harness.builder(consumers()).lease(LEASE)).await;
        tokio::join!(hanging.begun.wait_for(1), other.begun.wait_for(1));
        std::process::abort();
    }
    harness.drain(consumers()).await;
    harness.publisher().await.publish_all(ticks(0..300)).await.unwrap();
    harness.drain([]).await;
    // After the second, both have events that must run alone.
    for _ in 0..2 {
        assert_eq!(harness.spawn("victim").wait().await.code(), None);
    }
    harness.start(consumers()).await;
    assert_eq!(other.handled.wait_for(300).await, numbers(0..300));
    assert!(hanging.handled.all().is_empty());
    gate.open();
}
