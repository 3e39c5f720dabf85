use std::collections::HashMap;
use std::time::Duration;

use eventbus::{Batch, Broker, Config, Delivery, Memory, Registration};
use eventbus_tests::support::Recorder;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Instrument as _;
use tracing_opentelemetry::OpenTelemetrySpanExt as _;

use super::collector::Collector;
use crate::shop::{
    OrderBilled, OrderPlaced, billing, fussy, order, recording, settle, shop, two_attempts,
};
use crate::stores::Store;

const PRODUCER: u8 = 4;
const CONSUMER: u8 = 5;
const TRACE: &str = "7b1e0c55a3d94f02b6c8e19d40aa3f71";

on_each_store!(one_trace_runs_from_the_request_through_the_store_to_each_handler);

async fn one_trace_runs_from_the_request_through_the_store_to_each_handler(store: Store) {
    follow_a_request(shop(three_consumers()).run(store.url()).await.unwrap()).await;
}

#[tokio::test]
async fn one_trace_runs_from_the_request_through_memory_to_each_handler() {
    follow_a_request(shop(three_consumers()).run(Memory).await.unwrap()).await;
}

fn three_consumers() -> [Registration; 3] {
    let mailer = Registration::new("mailer", Config::fifo(), |_: Delivery<OrderBilled>| {
        async {}.instrument(tracing::info_span!("smtp"))
    });
    [billing(), recording("stock", &Recorder::new()), mailer]
}

async fn follow_a_request(broker: Broker) {
    let collector = Collector::install();
    let headers = HashMap::from([
        ("traceparent".to_owned(), format!("00-{TRACE}-5d2c9e01f4b7a863-01")),
        ("tracestate".to_owned(), "shop=eu".to_owned()),
    ]);
    let request = tracing::info_span!("request");
    request.set_parent(TraceContextPropagator::new().extract(&headers)).unwrap();
    let publish = broker.publish(order(1)).correlation_id("basket-9").into_future();
    let id = publish.instrument(request).await.unwrap();
    collector.spans.wait_for(7).await;
    broker.stop().await.unwrap();

    let sent = collector.only("send order.placed.v1");
    assert!(sent.is_child_of(&collector.only("request")));
    assert_eq!(sent.0["kind"], PRODUCER);
    assert_eq!(sent.attribute("messaging.operation.type"), Some("send"));
    let mut handlers = collector.named("process order.placed.v1");
    handlers.sort_by_key(|span| span.attribute("messaging.consumer.group.name") != Some("billing"));
    for (span, consumer) in handlers.iter().zip(["billing", "stock"]) {
        assert!(span.is_child_of(&sent));
        assert_eq!(span.0["kind"], CONSUMER);
        assert_eq!(span.attribute("messaging.consumer.group.name"), Some(consumer));
        assert_eq!(span.attribute("messaging.operation.type"), Some("process"));
        assert_eq!(span.error(), None);
    }
    for span in [&sent, &handlers[0], &handlers[1]] {
        assert_eq!(span.attribute("messaging.system"), Some("eventbus"));
        assert_eq!(span.attribute("messaging.destination.name"), Some("order.placed.v1"));
        assert_eq!(span.attribute("messaging.message.id"), Some(id.as_str()));
        assert_eq!(span.attribute("messaging.message.conversation_id"), Some("basket-9"));
    }
    let (billed, mailed) =
        (collector.only("send order.billed.v1"), collector.only("process order.billed.v1"));
    assert!(billed.is_child_of(&handlers[0]) && mailed.is_child_of(&billed));
    let last = collector.only("smtp");
    assert!(last.is_child_of(&mailed));
    assert_eq!(last.0["traceId"], TRACE);
    assert_eq!(last.0["traceState"], "shop=eu");
}

#[tokio::test]
async fn each_attempt_has_a_span_that_says_how_it_failed() {
    let collector = Collector::install();
    let config = two_attempts().attempts(4).timeout(Duration::from_millis(1));
    let unlucky = Registration::new("unlucky", config, |order: Delivery<OrderPlaced>| async move {
        match order.metadata().attempt() {
            1 => Err("the card was declined"),
            2 => panic!("a bug"),
            3 => std::future::pending().await,
            _ => Ok(()),
        }
    });
    let broker = shop([unlucky]).run(Memory).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    settle(&broker).await;

    let attempts = collector.named("process order.placed.v1");
    let endings: Vec<_> = attempts
        .iter()
        .map(|it| (it.attribute("eventbus.attempt").unwrap(), it.attribute("error.type")))
        .collect();
    let expected = [("1", Some("failure")), ("2", Some("panic")), ("3", Some("cancelled"))];
    assert_eq!(endings, [&expected[..], &[("4", None)]].concat());
    assert_eq!(attempts[0].error(), Some("the card was declined"));
    assert_eq!(attempts.iter().filter_map(|it| it.error()).count(), 3);
    assert!(attempts.iter().all(|it| it.is_child_of(&collector.only("send order.placed.v1"))));
}

#[tokio::test]
async fn a_batch_is_linked_to_each_call_that_published_its_events() {
    let collector = Collector::install();
    let config = Config::fifo().batch(10);
    let export = Registration::batched("export", config, |_: Batch<OrderPlaced>| async {});
    let broker = shop([export]).run(Memory).await.unwrap();
    broker.admin().pause("export").await.unwrap();
    broker.publish_all([order(1), order(2)]).await.unwrap();
    broker.publish(order(3)).await.unwrap();
    broker.admin().resume("export").await.unwrap();
    settle(&broker).await;

    let (sent, batch) =
        (collector.named("send order.placed.v1"), collector.only("process order.placed.v1"));
    assert_eq!(sent[0].attribute("messaging.batch.message_count"), Some("2"));
    assert_eq!(batch.attribute("messaging.batch.message_count"), Some("3"));
    let links: Vec<_> =
        batch.0["links"].as_array().unwrap().iter().map(|it| &it["spanId"]).collect();
    assert_eq!(links, [&sent[0].0["spanId"], &sent[1].0["spanId"]]);
}

#[tokio::test]
async fn a_task_that_a_handler_spawns_publishes_in_the_same_trace() {
    let collector = Collector::install();
    let detached = |order: Delivery<OrderPlaced>| {
        let publish = async move { order.broker().publish(OrderBilled { number: 1 }).await };
        async { tokio::spawn(publish).await.map(drop) }
    };
    let broker =
        shop([Registration::new("a", Config::fifo(), detached)]).run(Memory).await.unwrap();
    broker.publish(order(1)).await.unwrap();
    settle(&broker).await;
    let cause = collector.only("send order.placed.v1");
    assert!(collector.only("send order.billed.v1").is_child_of(&cause));
}

#[tokio::test]
async fn a_refused_event_marks_its_span() {
    let collector = Collector::install();
    let broker = shop([]).run(Memory).await.unwrap();
    broker.publish(order(1)).tenant("\0").await.unwrap_err();
    let span = collector.only("send order.placed.v1");
    assert_eq!(span.attribute("error.type"), Some("refused"));
    assert!(span.error().is_some());
}

#[tokio::test]
async fn no_payload_reaches_a_span_or_the_log_even_if_it_does_not_decode() {
    const SECRET: &str = "4111-1111";
    let (collector, store) = (Collector::install(), Store::sqlite());
    let broker = shop([fussy("stock", two_attempts())]).run(store.url()).await.unwrap();
    broker.admin().pause("stock").await.unwrap();
    broker.publish(OrderPlaced { number: 1, note: SECRET.to_owned() }).await.unwrap();
    let pool = sqlx::SqlitePool::connect(&store.url()).await.unwrap();
    let spoil =
        "update eventbus_log set payload = replace(payload, '\"number\":1,\"note\"', '\"number\"')";
    assert_eq!(sqlx::query(spoil).execute(&pool).await.unwrap().rows_affected(), 1);
    broker.admin().resume("stock").await.unwrap();
    settle(&broker).await;

    assert!(broker.find_exhausted(1).await.unwrap()[0].last_error.contains(SECRET));
    let parked = collector.log.wait_for_line("parked as a dead letter").await;
    assert!(parked.contains("the payload does not decode"), "{parked}");
    let span = collector.only("process order.placed.v1");
    assert_eq!(span.error(), Some("the payload does not decode"));
    assert!(!format!("{:?} {:?}", collector.spans.all(), collector.log.all()).contains(SECRET));
}
