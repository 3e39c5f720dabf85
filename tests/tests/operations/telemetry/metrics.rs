use std::collections::BTreeSet;
use std::time::Duration;

use eventbus::{Config, DeadLetterFilter, Delivery, Failure, Memory, Registration};
use eventbus_tests::support::{Recorder, eventually};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};

use crate::shop::{OrderPlaced, billing, fussy, order, recording, settle, shop, two_attempts};
use crate::stores::Store;

on_each_store!(
    prometheus_counts_what_was_published_handled_failed_and_parked,
    a_node_that_only_publishes_reports_what_waits_for_the_others,
    a_schedule_that_no_node_runs_grows_overdue,
);

fn prometheus() -> (PrometheusRecorder, Scraper) {
    let recorder = PrometheusBuilder::new().set_buckets(&[0.01, 1.0]).unwrap().build_recorder();
    let scraper = Scraper(recorder.handle());
    (recorder, scraper)
}

struct Scraper(PrometheusHandle);

impl Scraper {
    /// The value of a series, named as the exposition format names it.
    fn value(&self, series: &str) -> Option<f64> {
        let page = self.0.render();
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    fn of(&self, consumer: &str, metric: &str) -> Option<f64> {
        self.value(&format!("eventbus_{metric}{{consumer=\"{consumer}\"}}"))
    }
}

async fn prometheus_counts_what_was_published_handled_failed_and_parked(store: Store) {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop([billing(), fussy("stock", two_attempts())]).run(store.url()).await.unwrap();
    assert_eq!(scraper.of("stock", "parked_total"), Some(0.0), "a rate needs the zero before");

    broker.publish_all([order(1), order(2)]).await.unwrap();
    for _ in 0..2 {
        let bad = OrderPlaced { number: 3, note: "sold out".to_owned() };
        broker.publish(bad).idempotency_key("once").await.unwrap();
    }
    settle(&broker).await;

    assert_eq!(scraper.value(r#"eventbus_published_total{event="order.placed.v1"}"#), Some(3.0));
    assert_eq!(scraper.value(r#"eventbus_published_total{event="order.billed.v1"}"#), Some(3.0));
    let counts = |consumer| {
        [
            "handled_total",
            "failed_total",
            "parked_total",
            "handler_duration_seconds_count",
            "delivery_delay_seconds_count",
        ]
        .map(|metric| scraper.of(consumer, metric).unwrap())
    };
    assert_eq!(counts("billing"), [3.0, 0.0, 0.0, 3.0, 3.0]);
    assert_eq!(counts("stock"), [2.0, 2.0, 1.0, 4.0, 2.0]);
    assert!(scraper.of("billing", "delivery_delay_seconds_sum").unwrap() > 0.0);
    assert_eq!(scraper.value("eventbus_brokers_running"), Some(1.0));
    broker.stop().await.unwrap();
    assert_eq!(scraper.value("eventbus_brokers_running"), Some(0.0));
}

async fn a_schedule_that_no_node_runs_grows_overdue(store: Store) {
    crate::shop::with_a_schedule(&store, &Recorder::new()).await.stop().await.unwrap();
    shop([])
        .publish_only()
        .run(store.url())
        .await
        .unwrap()
        .admin()
        .run_schedule("leap")
        .await
        .unwrap();
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let web = shop([]).publish_only().run(store.url()).await.unwrap();
    let overdue = || scraper.value(r#"eventbus_schedule_overdue_seconds{schedule="leap"}"#);
    eventually("the gauge", async || overdue() > Some(0.0)).await;
    web.stop().await.unwrap();
}

#[tokio::test]
async fn keys_tenants_and_ids_make_no_new_series() {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop([recording("stock", &Recorder::new())]).run(Memory).await.unwrap();
    for number in 0..20 {
        broker.publish(order(number)).tenant(format!("tenant-{number}")).await.unwrap();
    }
    settle(&broker).await;
    let page = scraper.0.render();
    let labels = page.lines().filter_map(|line| line.split_once('{')?.1.split_once('}'));
    let mut labels: Vec<_> = labels.flat_map(|(labels, _)| labels.split(',')).collect();
    labels.retain(|label| !label.starts_with("le="));
    labels.sort_unstable();
    labels.dedup();
    assert_eq!(labels, [r#"consumer="stock""#, r#"event="order.placed.v1""#]);
}

async fn a_node_that_only_publishes_reports_what_waits_for_the_others(store: Store) {
    let (recorder, scraper) = prometheus();
    let stock = || [recording("stock", &Recorder::new())];
    let web = shop(stock()).publish_only().run(store.url()).await.unwrap();
    web.publish_all([order(1), order(2)]).await.unwrap();
    let installed = metrics::set_default_local_recorder(&recorder);
    let web = shop(stock()).publish_only().run(store.url()).await.unwrap();
    eventually("the backlog", async || scraper.of("stock", "backlog") == Some(2.0)).await;
    drop(installed);
    let lag = || scraper.value("eventbus_relay_lag_seconds").unwrap();
    assert!(scraper.of("stock", "oldest_waiting_seconds").unwrap() > 0.0);
    assert_eq!(lag() > 0.0, !matches!(store, Store::Sqlite(_)), "only PostgreSQL has a relay");

    let worker = shop(stock()).run(store.url()).await.unwrap();
    eventually("no backlog", async || scraper.of("stock", "backlog") == Some(0.0)).await;
    assert_eq!((scraper.of("stock", "oldest_waiting_seconds"), lag()), (Some(0.0), 0.0));
    tokio::try_join!(web.stop(), worker.stop()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn gauges_tell_a_limit_a_snooze_and_an_outage_apart() {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let failing = |id, failure: fn() -> Failure| {
        Registration::new(id, Config::keyed(), move |_: Delivery<OrderPlaced>| async move {
            Err(failure())
        })
    };
    let consumers = [
        fussy("limited", Config::keyed().rate("1/d")),
        failing("snoozing", || Failure::snooze(Duration::from_secs(3600))),
        failing("down", || Failure::unavailable("503")),
    ];
    let broker = shop(consumers).run(Memory).await.unwrap();
    broker.publish_all([order(1), order(2)]).await.unwrap();
    tokio::time::sleep(Duration::from_secs(100)).await;
    let gauges = |id| {
        ["limited", "snoozed_events", "unavailable_seconds", "failed_total"]
            .map(|it| scraper.of(id, it).unwrap())
    };
    assert_eq!(
        [gauges("limited"), gauges("snoozing")],
        [[1.0, 0.0, 0.0, 0.0], [0.0, 2.0, 0.0, 0.0]]
    );
    assert!(
        matches!(gauges("down"), [0.0, 0.0, lasted, 0.0] if lasted > 0.0),
        "{:?}",
        gauges("down")
    );
}

#[tokio::test(start_paused = true)]
async fn gauges_follow_events_commands_and_the_clock() {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop([fussy("stock", two_attempts())]).run(Memory).await.unwrap();
    let a_minute_later = async || {
        tokio::time::sleep(Duration::from_secs(60)).await;
        ["backlog", "dead_letters"].map(|metric| scraper.of("stock", metric).unwrap())
    };
    assert_eq!(a_minute_later().await, [0.0, 0.0]);
    broker.publish(OrderPlaced { number: 1, note: "sold out".to_owned() }).await.unwrap();
    assert_eq!(a_minute_later().await, [0.0, 1.0]);
    broker.admin().discard_all(&DeadLetterFilter::all()).await.unwrap();
    assert_eq!(a_minute_later().await, [0.0, 0.0]);
    broker.admin().pause("stock").await.unwrap();
    broker.publish_all([order(2), order(3)]).await.unwrap();
    assert_eq!(a_minute_later().await, [2.0, 0.0]);
    assert!((50.0..120.0).contains(&scraper.of("stock", "oldest_waiting_seconds").unwrap()));
    broker.admin().resume("stock").await.unwrap();
    assert_eq!(a_minute_later().await, [0.0, 0.0]);
    assert_eq!(scraper.of("stock", "oldest_waiting_seconds"), Some(0.0));
}

#[cfg(all(feature = "otel", feature = "postgres"))]
#[tokio::test]
async fn gauges_ask_an_idle_store_nothing() {
    let (store, stock) = (Store::postgres().await, || [recording("stock", &Recorder::new())]);
    let earlier = shop(stock()).run(store.url()).await.unwrap();
    earlier.admin().pause("stock").await.unwrap();
    earlier.publish(order(1)).await.unwrap();
    settle(&earlier).await;
    earlier.stop().await.unwrap();

    let ((recorder, scraper), collector) = (prometheus(), super::collector::Collector::install());
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop(stock()).run(store.url()).await.unwrap();
    let age = || scraper.of("stock", "oldest_waiting_seconds");
    let questions = || collector.log.containing("unrelayed.events").len();
    eventually("the first answer", async || age().is_some()).await;
    assert!(questions() > 0, "the test no longer knows the question when it sees it");
    // Starting is itself a change. After that, the age has to grow for two intervals unasked.
    let mut quiet_since = (questions(), age().unwrap());
    eventually("a spell without questions", async || {
        if questions() != quiet_since.0 {
            quiet_since = (questions(), age().unwrap());
        }
        age().unwrap() > quiet_since.1 + 11.0
    })
    .await;
    broker.stop().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn gauges_count_a_sagas_open_instances_and_ignored_events() {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop([]).only(["delivering"]).run(Memory).await.unwrap();
    broker.publish_all([1, 2, 2].map(order)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    let gauges = ["saga_open_instances", "saga_ignored_events"];
    assert_eq!(gauges.map(|it| scraper.of("delivering", it)), [Some(2.0), Some(1.0)]);
}

#[tokio::test(start_paused = true)]
async fn the_manual_lists_exactly_the_metrics_that_there_are() {
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let broker = shop([billing()]).only(["leap", "delivering"]).run(Memory).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let page = scraper.0.render();
    let described = page.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split(' ').next());
    let manual = include_str!("../../../../docs/telemetry.md").lines();
    let listed = manual.filter(|line| line.starts_with("| `eventbus_"));
    let listed = listed.filter_map(|line| line.split('`').nth(1));
    assert_eq!(BTreeSet::from_iter(described), BTreeSet::from_iter(listed));
}

#[tokio::test(start_paused = true)]
async fn a_recorder_that_is_installed_late_gets_the_metrics_from_then_on() {
    let broker = shop([billing()]).run(Memory).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    settle(&broker).await;
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    broker.publish(order(2)).await.unwrap();
    settle(&broker).await;
    assert_eq!(scraper.of("billing", "handled_total"), Some(1.0));
    eventually("the gauges", async || scraper.of("billing", "backlog") == Some(0.0)).await;
}

#[tokio::test(start_paused = true)]
async fn gauges_count_unreadable_events_and_slow_handlers() {
    use eventbus::{Config, Delivery, RawEvent, Registration};
    let (recorder, scraper) = prometheus();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let raw = |id, pattern| {
        let hang = |_: Delivery<RawEvent>| std::future::pending::<()>();
        Registration::new(id, Config::fifo().pattern(pattern), hang)
    };
    let broker =
        shop([raw("behind", "order.placed.v0"), raw("hanging", "*")]).run(Memory).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(60)).await;
    let gauges = |id| ["unreadable_events", "slow_handlers"].map(|it| scraper.of(id, it).unwrap());
    assert_eq!([gauges("behind"), gauges("hanging")], [[1.0, 0.0], [0.0, 1.0]]);
}
