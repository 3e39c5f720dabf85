//! Erasing events, and retention by name.

use eventbus::{EraseFilter, Erasure, EventFilter, OnExhausted, Outcome, Parked, RawEvent, Seek};
use futures_util::FutureExt as _;

use crate::fixture::orders::*;
use crate::fixture::*;

const SECRET: &str = "ann-smith";

fn counts(it: &Erasure) -> [u64; 5] {
    [it.events, it.delayed, it.retries, it.dead_letters, it.saga_instances]
}

/// All that the database's own tool, or an operator of the memory engine, can see.
async fn dump(harness: &Harness, broker: &Broker) -> String {
    let mut command = match harness.site.url.strip_prefix("sqlite://") {
        _ if harness.kind == Kind::Memory => {
            let admin = broker.admin();
            let log = admin.search(&EventFilter::all(), None, 999).await.unwrap().events;
            let payloads = Vec::from_iter(log.iter().map(|it| it.payload()));
            let delayed = admin.delayed(&EventFilter::all(), None, 999).await.unwrap();
            return format!(
                "{log:?} {payloads:?} {delayed:?} {:?}",
                broker.find_exhausted(999).await.unwrap()
            );
        }
        Some(_) => {
            // A copy has only the live rows.
            let folder = tempfile::tempdir().unwrap();
            let copy = folder.path().join("copy");
            harness.database().execute(&format!("vacuum into '{}'", copy.display())).await;
            return String::from_utf8_lossy(&std::fs::read(copy).unwrap()).into_owned();
        }
        None => tokio::process::Command::new(
            eventbus_tests::support::server_variable("EVENTBUS_TEST_POSTGRES_BIN") + "/pg_dump",
        ),
    };
    String::from_utf8(command.arg(&harness.site.url).output().await.unwrap().stdout).unwrap()
}

fn quoting(id: &str, config: Config, handled: &Recorder<u32>) -> Registration {
    let handled = handled.clone();
    Registration::new(id, config, move |tick: Delivery<Tick>| {
        let outcome = (tick.key != SECRET).then(|| handled.record(tick.n));
        async move { outcome.ok_or(format!("no address for {}", tick.key)) }
    })
}

#[apply(any_engine)]
async fn a_key_is_erased_from_every_table_and_what_it_held_goes_on(harness: &Harness) {
    let [holding, retrying, paused] = [(); 3].map(|()| Recorder::new());
    let consumers = [
        quoting("holding", Config::fifo().attempts(1).on_exhausted(OnExhausted::Hold), &holding),
        quoting("retrying", Config::unordered().retry_delay(RetryDelay::fixed(FOREVER)), &retrying),
        quoting("paused", Config::fifo().attempts(1), &paused),
        Registration::new("alerts", Config::fifo(), async |_: Delivery<Parked>| {}),
    ];
    let broker = with_orders(harness, consumers).await;
    let admin = broker.admin();
    admin.pause("paused").await.unwrap();
    let ids = broker.publish_all([tick(1), keyed(SECRET, 2), tick(3)]).await.unwrap();
    broker.publish_all([keyed(SECRET, 4), tick(5)]).delay(FOREVER).await.unwrap();
    let started = broker.publish_all([opened("other"), opened("gone")]).await.unwrap();
    let closing = broker.publish(closed(SECRET)).await.unwrap();
    for id in started.iter().chain([&closing]) {
        broker.wait_for(id, ORDERS).await.unwrap();
    }
    broker.wait_for(&ids[1], "holding").await.unwrap();
    eventually("the retry", async || status_of(&broker, "retrying").await.retries == 1).await;
    assert!(dump(harness, &broker).await.contains(SECRET));

    let filter = EraseFilter::new().key(SECRET);
    let (shown, erased) =
        (admin.preview_erasure(&filter).await.unwrap(), admin.erase(&filter).await.unwrap());
    // The log has the tick, the early event and the notice; the early event is delayed too, with
    // its timer.
    assert_eq!((counts(&erased), &shown), ([3, 3, 1, 1, 1], &erased));
    assert_eq!(
        erased.out_of_reach[0].contains("Kafka"),
        status_of(&broker, "paused").await.partitioned
    );
    admin.resume("paused").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!([holding.all(), sorted(retrying.all()), paused.all()], [[1, 3]; 3]);
    assert!(parked(&broker).await.is_empty() && !dump(harness, &broker).await.contains(SECRET));
    assert_eq!(broker.wait_for(&ids[1], "paused").await.unwrap(), Outcome::Handled);
    assert_eq!(
        admin.search(&EventFilter::all().id(ids[2].as_str()), None, 1).await.unwrap().events[0]
            .position,
        3
    );
    assert_eq!(counts(&admin.erase(&filter).await.unwrap()), [0; 5]);

    // An instance goes with an event that it has taken, and its timer with it.
    assert_eq!(
        counts(&admin.erase(&EraseFilter::new().id(started[1].as_str())).await.unwrap()),
        [1, 0, 0, 0, 1]
    );
    assert!(
        order(&broker, "gone", None).await.is_none()
            && order(&broker, "other", None).await.is_some()
    );
    assert_eq!(admin.status().await.unwrap().delayed, 2);
}

#[apply(any_engine)]
async fn each_condition_narrows_and_none_is_refused(harness: &Harness) {
    let seen = Recorder::new();
    let record = seen.clone();
    let all =
        Registration::new("all", Config::fifo().pattern("*"), move |it: Delivery<RawEvent>| {
            record.record(it.json().to_owned());
            async {}
        });
    let broker = harness.start([all]).await;
    let admin = broker.admin();
    admin.pause("all").await.unwrap();
    broker.publish(tick(1)).tenant("acme").header("actor", "u-7").await.unwrap();
    broker.publish(tick(2)).tenant("acme").header("actor", "u-8").await.unwrap();
    broker.publish(Echo::of(3)).tenant("acme").await.unwrap();
    broker.publish(Echo::of(4)).tenant("globex").header("actor", "u-7").await.unwrap();
    let acme = || EraseFilter::new().tenant("acme");
    for (filter, events) in [
        (acme(), 3),
        (acme().name("*.echoed.*"), 1),
        (EraseFilter::new().header("actor", "u-7"), 2),
        (acme().key("4"), 0),
        (acme().header("actor", "u-9").header("actor", "u-7"), 0),
    ] {
        assert_eq!(admin.preview_erasure(&filter).await.unwrap().events, events, "{filter:?}");
    }
    assert_mentions(admin.erase(&EraseFilter::new()).await.unwrap_err(), &["needs a tenant"]);
    admin.erase(&acme()).await.unwrap();
    admin.resume("all").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(seen.all(), [r#"{"key":"4","n":4}"#]);
}

#[apply(any_engine)]
async fn a_node_that_has_read_the_events_neither_handles_nor_writes_them_again(harness: &Harness) {
    let spy = Spy::failing([0]);
    let (gate, config) = (spy.block(0), Config::fifo().attempts(1).on_exhausted(OnExhausted::Hold));
    let broker = harness.start([spy.on_ticks("spy", config)]).await;
    broker.publish_all([keyed(SECRET, 0), tick(1), keyed(SECRET, 2), tick(3)]).await.unwrap();
    spy.begun.wait_for(1).await;
    let erased = broker.admin().erase(&EraseFilter::new().key(SECRET)).await.unwrap();
    assert_mentions(erased.out_of_reach.join(" "), &["a running handler of spy"]);
    gate.open();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 3]);
    assert!(parked(&broker).await.is_empty() && !dump(harness, &broker).await.contains(SECRET));
}

#[apply(any_engine)]
async fn erasing_a_dead_letter_frees_no_erased_event_that_it_held(harness: &Harness) {
    let spy = Spy::failing([0]);
    let holding = |config: Config| config.attempts(1).on_exhausted(OnExhausted::Hold);
    let broker = harness
        .start([
            spy.on_ticks("fifo", holding(Config::fifo())),
            spy.on_ticks("keyed", holding(Config::keyed())),
        ])
        .await;
    broker.publish_all((0..1200).map(|n| keyed(SECRET, n))).await.unwrap();
    broker.settled().await.unwrap();
    broker.admin().erase(&EraseFilter::new().key(SECRET)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 0]);
}

#[apply(sql)]
async fn an_instance_is_found_by_its_history_once_its_events_have_left_the_log(harness: &Harness) {
    let broker = harness.run(harness.builder([]).only([ORDERS]).retention(Duration::ZERO)).await;
    let ids = broker.publish_all(["a", "b", "c"].map(opened)).await.unwrap();
    broker.publish(added("b", 1)).await.unwrap();
    broker.settled().await.unwrap();
    eventually("the pruning", async || harness.database().count("log").await == 0).await;
    for filter in
        [EraseFilter::new().id(ids[0].as_str()), EraseFilter::new().name("*.item-added.*")]
    {
        let erased = broker.admin().erase(&filter).await.unwrap();
        assert_eq!(counts(&erased), [0, 0, 0, 0, 1]);
        assert_mentions(erased.out_of_reach.join(" "), &["past its retention"]);
    }
    assert!(order(&broker, "c", None).await.is_some());
}

#[apply(own_log)]
async fn an_erasure_that_was_interrupted_is_finished_by_the_next(harness: &Harness) {
    let broker =
        harness.start([Spy::failing([2400]).on_ticks("spy", Config::fifo().attempts(1))]).await;
    broker.publish_all((0..2500).map(|n| keyed(SECRET, n))).tenant(SECRET).await.unwrap();
    broker.settled().await.unwrap();
    let (admin, filter) = (broker.admin(), EraseFilter::new().tenant(SECRET));
    let interrupted =
        admin.erase_with_progress(&filter, |_| std::panic::resume_unwind(Box::new(())));
    std::panic::AssertUnwindSafe(interrupted).catch_unwind().await.unwrap_err();
    let mut shares = Vec::new();
    let erased = admin.erase_with_progress(&filter, |share| shares.push(share)).await.unwrap();
    assert_eq!((counts(&erased), shares.last()), ([1500, 0, 0, 1, 0], Some(&1.0)));
    assert!(shares.is_sorted() && !dump(harness, &broker).await.contains(SECRET));
}

#[apply(own_log)]
async fn the_narrowest_pattern_sets_an_events_retention_once_it_is_handled(harness: &Harness) {
    let (spy, brief) = (Spy::new(), Duration::from_millis(1));
    let builder = harness
        .builder([spy.on_ticks("ticks", Config::fifo()), spy.on_echoes("echoes", Config::fifo())]);
    let builder = builder
        .retention(brief)
        .retention_of("test.*", FOREVER)
        .retention_of("test.ticked.*", 2 * brief);
    let broker = harness.run(builder).await;
    let admin = broker.admin();
    let names = async |admin: &eventbus::Admin| {
        let found = admin.search(&EventFilter::all(), None, 9).await.unwrap().events;
        Vec::from_iter(
            found.iter().rev().map(|it| it.envelope.name().split('.').nth(1).unwrap().to_owned()),
        )
    };
    broker.publish(Echo::of(1)).await.unwrap();
    broker.publish(keyed(SECRET, 2)).await.unwrap();
    broker.publish_raw("other.thing.v1", "{}").await.unwrap();
    broker.settled().await.unwrap();
    admin.pause("ticks").await.unwrap();
    broker.publish(tick(4)).await.unwrap();
    eventually("the sweeps", async || {
        names(&admin).await == ["echoed", "erased", "erased", "ticked"]
    })
    .await;
    assert!(!dump(harness, &broker).await.contains(SECRET));
    assert_mentions(
        admin.seek("ticks", Seek::Position(2)).await.unwrap_err(),
        &["`test.ticked.v1`"],
    );
    admin.seek("echoes", Seek::Position(1)).await.unwrap();
    admin.resume("ticks").await.unwrap();
    assert_eq!(sorted(spy.handled.wait_for(4).await), [1, 1, 2, 4]);

    if harness.kind != Kind::Memory {
        broker.stop().await.unwrap();
        let other = harness.run(harness.builder([]).retention_of("audit.*", FOREVER)).await;
        let kept = other.admin().status().await.unwrap().retention_by_name;
        assert_eq!(Vec::from_iter(kept.keys()), ["audit.*", "test.*", "test.ticked.*"]);
    }
}
