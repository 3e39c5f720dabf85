//! Topics that appear, grow, lose records or vanish under a consumer.

use eventbus::{RawEvent, Start};

use crate::fixture::*;

#[tokio::test]
async fn a_pattern_finds_new_topics_and_new_partitions() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (config, names) = (Config::unordered().pattern("*"), seen.clone());
    let audit = Registration::new("audit", config, move |event: Delivery<RawEvent>| {
        names.record(event.envelope().name().to_owned());
        std::future::ready(())
    });
    let broker = start(site.kafka(), [audit]).await;
    settle(&broker).await;
    broker.publish(Invoiced { n: 1 }).await.unwrap();
    settle(&broker).await;
    assert_eq!(seen.take(), ["invoice.sent.v1"]);

    let topic = site.topic("invoice");
    topic.grow_to(8).await;
    let headers = ["ce_specversion=1.0", "ce_source=/far", "ce_id=1", "ce_type=invoice.paid.v1"];
    let lines: String = (0..20).map(|key| format!("{key}\t{{}}\n")).collect();
    eventually("a record in a new partition", async || {
        topic.write(&headers, &lines).await;
        topic.read().await.iter().any(|record| record.partition > 0)
    })
    .await;
    settle(&broker).await;
    assert_eq!(seen.all().len(), topic.read().await.len() - 1);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_new_consumer_begins_at_the_end_unless_it_asks_for_the_earliest() {
    let (site, latest, earliest) = (Site::new().await, Recorder::new(), Recorder::new());
    let topic = site.topic("order");
    topic.create(1, &[]).await;
    topic.write_order("/far", "1", 1).await;
    let all = noting("all", Config::fifo().start(Start::Earliest), &earliest);
    let broker = start(site.kafka(), [noting("new", Config::fifo(), &latest), all]).await;
    publish_and_settle(&broker, orders([2])).await;
    assert_eq!((latest.all(), earliest.all()), (vec![2], vec![1, 2]));
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn records_that_kafka_deleted_unread_are_reported_and_the_consumer_goes_on() {
    let (site, seen, logs) = (Site::new().await, Recorder::new(), Logs::of_other_threads());
    let reader = || [noting("reader", Config::fifo(), &seen)];
    start(site.kafka(), reader()).await.stop().await.unwrap();
    let forwarding = start(site.kafka(), []).await;
    publish_and_settle(&forwarding, orders(0..5)).await;
    site.topic("order").delete_before(5).await;

    let broker = start(site.kafka(), reader()).await;
    settle(&broker).await;
    let report = logs.wait_for_line("Kafka deleted offsets 0 to 4").await;
    assert_mentions(report, &["ERROR", &site.prefix]);
    publish_and_settle(&broker, orders([5])).await;
    assert_eq!(seen.all(), [5]);
    broker.stop().await.unwrap();
    forwarding.stop().await.unwrap();
}

#[tokio::test]
async fn a_topic_that_is_made_anew_is_read_from_its_start() {
    let (site, seen, logs) = (Site::new().await, Recorder::new(), Logs::capture());
    let broker = start(site.kafka(), [noting("reader", Config::fifo(), &seen)]).await;
    publish_and_settle(&broker, orders(0..3)).await;
    site.topic("order").delete().await;
    logs.wait_for_line("was made anew").await;
    publish_and_settle(&broker, orders(3..8)).await;
    assert_eq!(seen.all(), Vec::from_iter(0..8));
    broker.stop().await.unwrap();
}
