use eventbus::Memory;
use eventbus_tests::support::Recorder;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};

use crate::shop::{OrderPlaced, billing, fussy, order, recording, settle, shop, two_attempts};
use crate::stores::Store;

on_each_store!(prometheus_counts_what_was_published_handled_failed_and_parked);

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
