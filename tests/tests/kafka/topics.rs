//! Topics that appear or grow under a consumer.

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
async fn partitions_that_are_added_under_a_fifo_consumer_strand_nothing() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (reader, topic) = (|| [noting("reader", Config::fifo(), &seen)], site.topic("order"));
    start(site.kafka(), reader()).await.stop().await.unwrap();
    topic.grow_to(4).await;
    let web = builder(reader()).publish_only().run(site.kafka()).await.unwrap();
    web.publish_all(orders(0..100)).await.unwrap();

    let broker = start(site.kafka(), reader()).await;
    settle(&broker).await;
    assert_eq!(seen.take(), Vec::from_iter(0..100));
    topic.write_orders(0..100).await;
    assert!(topic.read().await.iter().any(|record| record.partition > 0));
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 100);
    site.await_problem(&["4 partitions", "`keyed`"]).await;
    broker.health().await.unwrap();
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn keys_move_to_added_partitions_only_once_their_earlier_events_are_passed() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (node, topic) =
        (|| start(site.kafka(), [noting("reader", Config::keyed(), &seen)]), site.topic("order"));
    let broker = node().await;
    broker.admin().pause("reader").await.unwrap();
    publish_and_settle(&broker, orders(0..5000)).await;
    broker.stop().await.unwrap();
    topic.grow_to(4).await;
    // However slow the machine, the consumer counts as close behind.
    let refresh = "update eventbus.forwarded set written_at = now() + interval '1 hour'";
    sqlx::query(refresh).execute(&site.pool).await.unwrap();

    let broker = node().await;
    broker.publish_all(orders(5000..5070)).await.unwrap();
    eventually("the topic to wait", async || {
        site.numbers("select count(*) from eventbus.unforwarded").await == [1]
    })
    .await;
    site.await_backlog("reader", 5070).await;
    broker.admin().resume("reader").await.unwrap();
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 5070);
    eventually("the added partitions to be used", async || {
        publish_and_settle(&broker, orders(0..7)).await;
        topic.read().await.iter().any(|record| record.partition > 0)
    })
    .await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_publisher_starts_without_kafka_and_its_new_consumer_gets_all_from_then_on() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (reader, topic) = (|| [noting("reader", Config::fifo(), &seen)], site.topic("order"));
    let earlier = start(site.kafka(), []).await;
    publish_and_settle(&earlier, orders([100])).await;
    topic.write_orders([101]).await;

    let (nowhere, _socket) = dead_address();
    let cut_off = Kafka::new(&nowhere, &site.url).request_timeout(Duration::from_secs(300));
    let web = within("the start", builder(reader()).publish_only().run(cut_off)).await.unwrap();
    web.health().await.unwrap();
    web.publish_all(orders([0])).await.unwrap();
    settle(&earlier).await;
    topic.write_orders([1]).await;

    let broker = start(site.kafka(), reader()).await;
    settle(&broker).await;
    assert_eq!(seen.all(), [0, 1]);
    broker.stop().await.unwrap();
}
