//! From the log into Kafka.

use std::collections::BTreeSet;

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use crate::fixture::*;

fn padded(n: u32, bytes: usize) -> Placed {
    Placed { padding: "x".repeat(bytes), ..placed("k", n) }
}

#[tokio::test]
async fn only_chosen_and_committed_events_are_forwarded() {
    let site = Site::new().await;
    let broker =
        start(site.kafka().forward_only(["order.*", "other.*"]).topic("*", "all"), []).await;
    let mut rolled_back = site.pool.begin().await.unwrap();
    broker.publish_in(&mut rolled_back, placed("k", 9_999)).await.unwrap();
    rolled_back.rollback().await.unwrap();
    broker.publish(Invoiced { n: 9_999 }).await.unwrap();
    publish_and_settle(&broker, orders(0..5_000)).await;
    assert_eq!(site.topic("all").numbers().await, Vec::from_iter(0..5_000));
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn while_kafka_is_out_of_reach_consumers_go_on_and_the_backlog_spends_no_attempts() {
    let (site, seen, logs) = (Site::new().await, Recorder::new(), Logs::capture());
    let (nowhere, _socket) = dead_address();
    let cut_off = Kafka::new(&nowhere, &site.url).request_timeout(Duration::from_millis(200));
    let broker = start(cut_off.forward_only(["*"]), [noting("local", Config::fifo(), &seen)]).await;
    broker.publish_all(orders(0..3)).await.unwrap();
    assert_eq!(seen.wait_for(3).await, [0, 1, 2]);
    assert_mentions(
        logs.wait_for_line("forwarding to Kafka is held up").await,
        &["WARN", &nowhere],
    );
    assert_mentions(broker.health().await.unwrap_err(), &["forwarding to Kafka", &nowhere]);
    site.await_problem(&["forwarding to Kafka", &nowhere]).await;
    broker.stop().await.unwrap();
    assert_eq!(site.numbers("select count(*) from eventbus.delivery").await, [0]);

    let broker = start(site.kafka().forward_only(["*"]), []).await;
    settle(&broker).await;
    assert_eq!(site.topic("order").numbers().await, [0, 1, 2]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn with_only_the_database_the_deploy_check_reads_no_backlog_that_is_in_kafka() {
    let consumer = || noting("local", Config::fifo(), &Recorder::new());
    let check = async |site: &Site| {
        eventbus::builder().only([""; 0]).subscribe(consumer()).check_deploy(&site.url).await
    };
    let (forwarding, reading) = (Site::new().await, Site::new().await);
    let broker = start(forwarding.kafka().forward_only(["*"]), [consumer()]).await;
    for id in ["local", FORWARDER] {
        broker.admin().pause(id).await.unwrap();
    }
    broker.publish_all(orders(0..3)).await.unwrap();
    broker.stop().await.unwrap();
    let report = check(&forwarding).await.unwrap();
    assert!(report.is_safe(), "{report}");
    assert_mentions(report, &["3 waiting events"]);

    start(reading.kafka(), [consumer()]).await.stop().await.unwrap();
    assert_mentions(
        check(&reading).await.unwrap_err(),
        &["backlog that is in Kafka", "`Kafka::new"],
    );
}

#[tokio::test]
async fn the_deploy_check_reads_what_waits_in_kafka_and_what_has_yet_to_get_there() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let reader = || [noting("reader", Config::keyed(), &seen)];
    let check = async || builder(reader()).check_deploy(site.kafka()).await.unwrap();
    let broker = start(site.kafka(), reader()).await;
    publish_and_settle(&broker, orders(0..5)).await;
    broker.admin().pause("reader").await.unwrap();
    publish_and_settle(&broker, orders(5..1205)).await;
    broker.admin().pause(FORWARDER).await.unwrap();
    publish_and_settle(&broker, orders(0..30)).await;
    assert_eq!(
        check().await.to_string(),
        "safe to deploy: checked 1,230 waiting events for 1 consumer"
    );

    let headers = ["ce_specversion=1.0", "ce_type=order.placed.v1", "ce_source=/far", "ce_id=odd"];
    site.topic("order").write(&headers, "k\t{\"key\":\"k\",\"n\":\"three\"}").await;
    assert_mentions(check().await, &["not safe", "cannot decode 1 `order.placed.v1`", "odd"]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn only_a_missing_topic_waits_and_its_events_then_arrive_in_order() {
    let site = Site::new().await;
    let (order, invoice) = (site.topic("order"), site.topic("invoice"));
    invoice.create(1, &[]).await;
    let kafka = site.kafka().forward_only(["*"]).create_topics(false);
    let broker = builder([]).retention(Duration::ZERO).run(kafka).await.unwrap();
    for n in 0..3 {
        let events =
            (n * 2000..(n + 1) * 2000).map(|n| padded(n, if n == 7 { 2_000_000 } else { 0 }));
        broker.publish_all(events).await.unwrap();
        broker.publish(Invoiced { n }).await.unwrap();
        eventually("the invoice", async || invoice.numbers().await.contains(&n)).await;
    }
    let problem = site.await_problem(&["forwarding to topic", &order.name, "create it"]).await;
    assert_eq!(problem.health, eventbus::Health::Failing);
    assert_mentions(broker.health().await.unwrap_err(), &[&order.name]);
    site.await_backlog(FORWARDER, 6000).await;

    order.create(1, &[]).await;
    publish_and_settle(&broker, orders(6000..6010)).await;
    assert_eq!(order.numbers().await, Vec::from_iter((0..6010).filter(|n| *n != 7)));
    eventually("the large one to be parked", async || {
        site.consumer(FORWARDER).await.dead_letters == 1
    })
    .await;
    site.await_backlog(FORWARDER, 0).await;
    eventually("health", async || broker.health().await.is_ok()).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn an_event_too_large_for_the_client_is_parked_and_can_be_resubmitted() {
    let site = Site::new().await;
    let (topic, forwarding) = (site.topic("order"), || site.kafka().forward_only(["*"]));
    topic.create(1, &[("max.message.bytes", "4000000")]).await;
    let broker = start(forwarding(), []).await;
    publish_and_settle(&broker, vec![padded(1, 0), padded(2, 2_000_000), padded(3, 0)]).await;
    assert_eq!(topic.numbers().await, [1, 3]);
    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert_eq!((&*letter.consumer, letter.event::<Placed>().unwrap().n), (FORWARDER, 2));
    assert_mentions(&letter.last_error, &[&topic.name, "message.max.bytes"]);
    broker.stop().await.unwrap();

    let broker = start(forwarding().set("message.max.bytes", "4000000"), []).await;
    assert!(broker.resubmit(&letter.reference).await.unwrap());
    settle(&broker).await;
    assert_eq!(topic.numbers().await, [1, 3, 2]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn an_event_too_large_for_its_topic_is_parked_and_those_sent_with_it_arrive_once() {
    let site = Site::new().await;
    let topic = site.topic("order");
    topic.create(1, &[("max.message.bytes", "20000")]).await;
    let broker = start(site.kafka(), []).await;
    let events = (0..9).map(|n| padded(n, if n == 4 { 50_000 } else { 0 }));
    publish_and_settle(&broker, events.collect()).await;
    assert_eq!(topic.numbers().await, [0, 1, 2, 3, 5, 6, 7, 8]);
    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert_eq!(letter.event::<Placed>().unwrap().n, 4);
    assert_mentions(&letter.last_error, &["max.message.bytes"]);
    broker.stop().await.unwrap();
}

/// What a mock broker holds after 60 orders, if it answers the request of the `failing` one with
/// `error`. Each has a request of its own, so that many are under way then.
async fn forwarded_despite(error: RDKafkaRespErr, failing: u32) -> Vec<u32> {
    let mock = MockCluster::new(1).unwrap();
    let site = Site::on(&mock.bootstrap_servers()).await;
    let topic = site.topic("order");
    mock.create_topic(&topic.name, 2, 1).unwrap();
    let broker = start(site.kafka().forward_only(["*"]).set("batch.num.messages", "1"), []).await;
    publish_and_settle(&broker, orders(0..failing)).await;
    mock.request_errors(RDKafkaApiKey::Produce, &[error]);
    publish_and_settle(&broker, orders(failing..60)).await;
    assert!(broker.find_exhausted(10).await.unwrap().is_empty());
    broker.stop().await.unwrap();
    topic.numbers().await
}

/// librdkafka retries after the first by itself, and gives up at the others.
const ERRORS: [RDKafkaRespErr; 3] = [
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
    RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN,
];

#[tokio::test]
async fn no_event_overtakes_one_whose_first_send_failed() {
    for error in ERRORS {
        assert_all_in_key_order(&forwarded_despite(error, 0).await, 60);
    }
}

/// A real broker rejects the requests behind the one that failed, but the mock checks no sequence.
#[tokio::test]
async fn an_event_is_not_lost_even_if_the_broker_lets_later_ones_pass_it() {
    for error in ERRORS {
        let arrived = BTreeSet::from_iter(forwarded_despite(error, 30).await);
        assert_eq!(arrived, BTreeSet::from_iter(0..60), "{error:?}");
    }
}
