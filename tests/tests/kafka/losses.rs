//! Topics that lose records, or are made anew.

use eventbus::{OnExhausted, Start};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer as _};
use rdkafka::{Offset, TopicPartitionList};

use crate::fixture::*;

const LOGGED: &str = "select count(*) from eventbus.log";

#[tokio::test]
async fn our_own_events_outlast_the_topics_retention_and_leave_the_log_once_handled() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let reader = || [noting("reader", Config::fifo(), &seen)];
    start(site.kafka(), reader()).await.stop().await.unwrap();
    let forwarding = builder([]).retention(Duration::ZERO).run(site.kafka()).await.unwrap();
    // An event that nobody reads shows when pruning has come as far as it may.
    forwarding.publish(Invoiced { n: 0 }).await.unwrap();
    publish_and_settle(&forwarding, orders(0..5000)).await;
    eventually("pruning", async || site.numbers(LOGGED).await == [5000]).await;
    site.topic("order").delete_before(4500).await;
    site.await_backlog("reader", 5000).await;

    let broker = start(site.kafka(), reader()).await;
    settle(&broker).await;
    assert_eq!(seen.all(), Vec::from_iter(0..5000));
    site.await_health(&broker).await;
    eventually("the log to empty", async || site.numbers(LOGGED).await == [0]).await;
    broker.stop().await.unwrap();
    forwarding.stop().await.unwrap();
}

#[tokio::test]
async fn others_lost_records_become_one_dead_letter_that_holds_the_partition() {
    let site = Site::new().await;
    let topic = site.topic("order");
    let seen: [_; 3] = std::array::from_fn(|_| Recorder::new());
    let holding = |config: Config| config.on_exhausted(OnExhausted::Hold);
    let readers = || {
        [
            noting("carrying-on", Config::unordered(), &seen[0]),
            noting("fifo", holding(Config::fifo()), &seen[1]),
            noting("keyed", holding(Config::keyed()), &seen[2]),
        ]
    };
    start(site.kafka(), readers()).await.stop().await.unwrap();
    let forwarding = start(site.kafka(), []).await;
    publish_and_settle(&forwarding, orders([0])).await;
    topic.write_orders(1..6).await;
    topic.delete_before(4).await;

    let broker = start(site.kafka(), readers()).await;
    settle(&broker).await;
    let sorted =
        |seen: &Recorder<u32>| Vec::from_iter(std::collections::BTreeSet::from_iter(seen.all()));
    assert_eq!(seen.each_ref().map(sorted), [vec![0, 4, 5], vec![0], vec![0]]);
    let letters = broker.find_exhausted(10).await.unwrap();
    assert_eq!(letters.len(), 3);
    assert_eq!(
        (site.consumer("keyed").await.held, site.consumer("keyed").await.backlog),
        (true, 2)
    );
    for letter in letters {
        assert_mentions(
            &letter.last_error,
            &["offsets 1 to 3", &topic.name, "3 records", "retention"],
        );
        assert!(broker.admin().discard(&letter.reference).await.unwrap());
    }
    settle(&broker).await;
    assert_eq!(seen.each_ref().map(sorted), [[0, 4, 5]; 3]);
    broker.stop().await.unwrap();
    forwarding.stop().await.unwrap();
}

#[tokio::test]
async fn a_topic_that_is_deleted_under_a_running_consumer_is_read_from_its_new_start() {
    let (site, seen, logs) = (Site::new().await, Recorder::new(), Logs::capture());
    let broker = start(site.kafka(), [noting("reader", Config::fifo(), &seen)]).await;
    publish_and_settle(&broker, orders(0..3)).await;
    site.topic("order").delete().await;
    logs.wait_for_line("was made anew").await;
    publish_and_settle(&broker, orders(3..8)).await;
    assert_eq!(seen.all(), Vec::from_iter(0..8));
    site.await_health(&broker).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_new_topic_is_told_from_the_old_one_even_if_it_is_longer() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (node, topic) =
        (|| start(site.kafka(), [noting("reader", Config::fifo(), &seen)]), site.topic("order"));
    let broker = node().await;
    topic.write_orders(0..100).await;
    settle_and_look(&broker).await;
    broker.stop().await.unwrap();
    assert_eq!(seen.take().len(), 100);

    // The very same records come first, so that only their timestamps differ.
    topic.delete().await;
    topic.create(1, &[]).await;
    topic.write_orders(0..150).await;
    let broker = node().await;
    settle(&broker).await;
    assert_eq!(seen.all(), Vec::from_iter(0..150));
    site.await_health(&broker).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn unread_events_of_a_deleted_topic_come_before_those_of_the_new_one() {
    let with = unread_events_come_first_in_a_new_topic_of;
    tokio::join!(with(1), with(3), with(5));
}

async fn unread_events_come_first_in_a_new_topic_of(partitions: i32) {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (reader, topic) = (|| [noting("reader", Config::keyed(), &seen)], site.topic("order"));
    let broker = start(site.kafka().partitions(3), reader()).await;
    publish_and_settle(&broker, orders(0..70)).await;
    broker.admin().pause("reader").await.unwrap();
    publish_and_settle(&broker, orders(70..140)).await;
    broker.stop().await.unwrap();

    topic.delete().await;
    topic.create(partitions, &[]).await;
    let forwarding = start(site.kafka(), []).await;
    publish_and_settle(&forwarding, orders(140..700)).await;
    let broker = start(site.kafka(), reader()).await;
    broker.admin().resume("reader").await.unwrap();
    publish_and_settle(&broker, orders(700..770)).await;
    assert_eq!(seen.all().len(), 770);
    assert_all_in_key_order(&seen.all(), 770);
    site.await_health(&broker).await;
    broker.stop().await.unwrap();
    forwarding.stop().await.unwrap();
}

#[tokio::test]
async fn a_topic_that_stays_deleted_stops_no_node_and_a_paused_consumer_keeps_its_order() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (reader, topic) = (|| [noting("reader", Config::keyed(), &seen)], site.topic("order"));
    let node = || start(site.kafka().create_topics(false), reader());
    topic.create(3, &[]).await;
    let broker = node().await;
    broker.admin().pause("reader").await.unwrap();
    publish_and_settle(&broker, orders(0..3500)).await;
    topic.delete().await;
    site.await_problem(&[&topic.name, "create it"]).await;
    broker.stop().await.unwrap();

    let broker = node().await;
    topic.create(5, &[]).await;
    broker.publish_all(orders(3500..3570)).await.unwrap();
    settle(&broker).await;
    broker.admin().resume("reader").await.unwrap();
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 3570);
    site.await_health(&broker).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn an_event_that_is_resubmitted_after_its_neighbours_were_rescued_is_delivered() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (reader, topic) = (|| [noting("reader", Config::fifo(), &seen)], site.topic("order"));
    let broker = start(site.kafka(), reader()).await;
    broker.admin().pause("reader").await.unwrap();
    let large = Placed { padding: "x".repeat(2_000_000), ..placed("k", 1) };
    publish_and_settle(&broker, vec![placed("k", 0), large, placed("k", 2)]).await;
    broker.stop().await.unwrap();

    topic.delete().await;
    topic.create(1, &[("max.message.bytes", "4000000")]).await;
    let broker = start(site.kafka().set("message.max.bytes", "4000000"), reader()).await;
    broker.admin().resume("reader").await.unwrap();
    assert!(broker.resubmit(&broker.find_exhausted(1).await.unwrap()[0].reference).await.unwrap());
    assert_eq!(seen.wait_for(3).await, [0, 2, 1]);
    broker.stop().await.unwrap();
}

/// A node with a paused reader, whose topic was deleted while 1,200 events were on their way.
async fn lose_topic_in_a_batch(site: &Site, kafka: Kafka, seen: &Recorder<u32>) -> Broker {
    // Each record has a request of its own, so that a batch takes long. No request may be left to
    // time out.
    let kafka = kafka.set("batch.num.messages", "1").set("max.in.flight", "1");
    let kafka = kafka.request_timeout(TEST_TIMEOUT * 5);
    let (broker, topic) =
        (start(kafka, [noting("reader", Config::keyed(), seen)]).await, site.topic("order"));
    broker.admin().pause("reader").await.unwrap();
    broker.publish_all(orders(0..1200)).await.unwrap();
    eventually("the batch to begin", async || topic.end() > 10).await;
    topic.delete().await;
    broker
}

#[tokio::test]
async fn a_topic_that_goes_for_good_in_the_middle_of_a_batch_holds_up_no_other() {
    let (site, seen, _logs) = (Site::new().await, Recorder::new(), Logs::capture());
    let (orders, invoices) = (site.topic("order"), site.topic("invoice"));
    orders.create(1, &[]).await;
    invoices.create(1, &[]).await;
    let broker = lose_topic_in_a_batch(&site, site.kafka().create_topics(false), &seen).await;
    broker.publish(Invoiced { n: 0 }).await.unwrap();
    eventually("the other topic's event", async || invoices.end() > 0).await;
    site.await_problem(&[&orders.name, "create it"]).await;

    orders.create(1, &[]).await;
    settle(&broker).await;
    broker.admin().resume("reader").await.unwrap();
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 1200);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_topic_that_is_deleted_in_the_middle_of_a_batch_loses_and_reorders_nothing() {
    let (site, seen, _logs) = (Site::new().await, Recorder::new(), Logs::capture());
    let broker = lose_topic_in_a_batch(&site, site.kafka(), &seen).await;
    settle(&broker).await;
    broker.admin().resume("reader").await.unwrap();
    settle(&broker).await;
    assert_all_in_key_order(&seen.all(), 1200);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_groups_offset_inside_an_open_transaction_replays_nothing() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (topic, id) = (site.topic("order"), format!("{}reader", site.prefix));
    topic.create(1, &[]).await;
    topic.write_orders(0..500).await;
    let producer: FutureProducer =
        topic.client_config().set("transactional.id", &id).create().unwrap();
    producer.init_transactions(TEST_TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    producer
        .send(FutureRecord::<str, _>::to(&topic.name).payload("open"), TEST_TIMEOUT)
        .await
        .unwrap();
    let group: BaseConsumer = topic.client_config().set("group.id", &id).create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&topic.name, 0, Offset::Offset(501)).unwrap();
    eventually("the group's coordinator", async || {
        group.commit(&offsets, CommitMode::Sync).is_ok()
    })
    .await;

    let broker =
        start(site.kafka(), [noting(&id, Config::fifo().start(Start::Earliest), &seen)]).await;
    settle(&broker).await;
    producer.commit_transaction(TEST_TIMEOUT).unwrap();
    topic.write_orders([500]).await;
    seen.wait_for(1).await;
    settle(&broker).await;
    assert_eq!(seen.all(), [500]);
    broker.stop().await.unwrap();
}
