//! Both directions, with clients that share none of the library's code.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use eventbus::RawEvent;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

use crate::fixture::*;

const ORDER: [&str; 3] = ["ce_specversion=1.0", "ce_source=//shop", "ce_type=order.placed.v1"];

#[tokio::test]
async fn kcat_reads_an_event_as_a_cloud_event_in_binary_mode() {
    let site = Site::new().await;
    let broker = start(site.kafka().source("/shop"), []).await;
    let publish = broker.publish(placed("kéy", 1)).tenant("acme").correlation_id("work");
    let publish = publish.header("X-Actor", "zoë");
    let occurred_at = UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_456);
    let id = publish.causation_id("click").occurred_at(occurred_at).await.unwrap();
    settle(&broker).await;

    let [record] = &site.topic("order").read().await[..] else { panic!("not one record") };
    assert_eq!(record.key.as_deref(), Some("kéy"));
    assert_eq!(record.payload.as_deref(), Some(r#"{"key":"kéy","n":1}"#));
    let mut headers = record.headers();
    assert!(headers.remove("ce_eventbuslog").unwrap().ends_with("/1"));
    let expected = [
        ("ce_specversion", "1.0"),
        ("ce_id", id.as_str()),
        ("ce_source", "/shop"),
        ("ce_type", "order.placed.v1"),
        ("ce_time", "2023-11-14T22:13:20.123456Z"),
        ("content-type", "application/json"),
        ("ce_tenantid", "acme"),
        ("ce_correlationid", "work"),
        ("ce_causationid", "click"),
        ("ce_partitionkey", "kéy"),
        ("X-Actor", "zoë"),
    ];
    assert_eq!(headers, BTreeMap::from(expected));
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn what_kcat_writes_in_either_mode_is_handled() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (broker, topic) = (start(site.kafka(), [witness(&seen)]).await, site.topic("order"));
    let unusual = [
        "ce_id=order #1",
        "ce_time=2023-11-15T03:43:20+05:30",
        "content-type=application/json; charset=utf-8",
        "ce_tenantid=acme",
        "ce_unheardof=1",
        "actor=zoë",
    ];
    topic.write(&[&ORDER[..], &unusual].concat(), "a\t{\"key\":\"a\",\"n\":1,\"extra\":[]}").await;
    let structured = |name: &str| {
        let event = serde_json::json!({
            "specversion": "1.0", "id": "2", "source": "//shop", "type": name,
            "correlationid": "work", "data": { "key": "b", "n": 2 },
        });
        format!("b\t{event}\n")
    };
    let lines = structured("order.cancelled.v1") + &structured("order.placed.v1");
    topic.write(&["content-type=application/cloudevents+json; charset=UTF-8"], &lines).await;
    settle(&broker).await;

    let [(1, binary), (2, structured)] = &seen.all()[..] else { panic!("{seen:?}") };
    assert_eq!((binary.id().as_str(), binary.key()), ("order #1", Some("a")));
    assert_eq!(binary.occurred_at(), UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    assert_eq!((binary.tenant(), binary.correlation_id()), (Some("acme"), "order #1"));
    assert_eq!(binary.header("actor"), Some("zoë"));
    assert_eq!((structured.correlation_id(), structured.key()), ("work", Some("b")));
    assert_eq!(structured.occurred_at(), structured.published_at());
    assert!(broker.find_exhausted(10).await.unwrap().is_empty());
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn tombstones_and_other_records_are_skipped_or_parked_and_the_partition_goes_on() {
    let (site, seen, logs) = (Site::new().await, Recorder::new(), Logs::of_other_threads());
    let raw = Registration::new(
        "raw",
        Config::fifo().pattern("order.*"),
        async |_: Delivery<RawEvent>| (),
    );
    let broker = start(site.kafka(), [noting("typed", Config::fifo(), &seen), raw]).await;
    let topic = site.topic("order");
    topic.write_order("//shop", "1", 1).await;
    topic.write(&[], "gone\t\nk\tplain text\nk\t{\"type\":\"order.placed.v1\"}\n").await;
    topic.write(&[&ORDER[..], &["ce_id=2", "content-type=text/xml"]].concat(), "k\t<n/>").await;
    topic.write(&[&ORDER[..], &["ce_id=3"]].concat(), "k\t{\"key\":\"k\",\"n\":\"three\"}").await;
    topic.write_order("//shop", "4", 4).await;
    settle(&broker).await;

    assert_eq!(seen.all(), [1, 4]);
    let parked = broker.find_exhausted(10).await.unwrap();
    let mut parked: Vec<_> =
        parked.iter().map(|it| (&*it.consumer, it.payload().unwrap(), it)).collect();
    parked.sort_by_key(|(consumer, ..)| *consumer);
    let [("raw", _, raw), ("typed", xml, flawed), ("typed", _, mistyped)] = &parked[..] else {
        panic!("{parked:?}")
    };
    assert_eq!(xml, "<n/>");
    assert_mentions(&flawed.last_error, &["not a CloudEvent with JSON data", "text/xml"]);
    assert_mentions(&mistyped.last_error, &["cannot decode", "three"]);
    let warnings = logs.containing("that are not CloudEvents");
    let warnings = warnings.iter().filter(|line| line.contains(&site.prefix));
    assert_eq!(warnings.count(), 2, "once for each consumer");

    // Its flaw is stored with it, so no handler gets it the second time either.
    assert!(broker.resubmit(&raw.reference).await.unwrap());
    settle(&broker).await;
    assert_eq!(broker.find_exhausted(10).await.unwrap().len(), 3);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn the_java_tools_and_the_library_read_each_other_and_agree_on_partitions() {
    const KEYS: [&str; 2] =
        ["354afe16-939a-4ea8-8e17-8bb0840b6886", "f562ac3b-2224-4e25-a0ab-56094e10c239"];
    let (site, seen) = (Site::new().await, Recorder::new());
    let group = format!("{}reader", site.prefix);
    let broker = start(site.kafka().partitions(10), [noting(&group, Config::keyed(), &seen)]).await;
    let topic = site.topic("order");
    publish_and_settle(&broker, vec![placed(KEYS[0], 0), placed(KEYS[1], 1)]).await;

    let headers = ORDER.join(",").replace('=', ":");
    let line = |key, n| format!("{headers},ce_id:{n}\t{key}\t{{\"key\":\"{key}\",\"n\":{n}}}\n");
    let parse = ["--reader-property", "parse.headers=true", "--reader-property", "parse.key=true"];
    let arguments = [&["--topic", &topic.name][..], &parse].concat();
    topic.java("ConsoleProducer", &arguments, &(line(KEYS[0], 2) + &line(KEYS[1], 3))).await;
    settle(&broker).await;
    let mut seen = seen.all();
    seen.sort_unstable();
    assert_eq!(seen, [0, 1, 2, 3]);
    let places: BTreeMap<_, _> =
        topic.read().await.iter().map(|it| (it.number(), it.partition)).collect();
    assert_eq!(places, [(0, 4), (1, 5), (2, 4), (3, 5)].into());

    let place =
        ["--topic", &topic.name, "--partition", "4", "--offset", "0", "--max-messages", "1"];
    let print = ["--formatter-property", "print.headers=true"];
    let printed = topic.java("consumer.ConsoleConsumer", &[&place[..], &print].concat(), "").await;
    assert_mentions(printed, &["ce_specversion:1.0", "ce_type:order.placed.v1", r#""n":0}"#]);

    // The consumer's ID is its group, whose offsets show no lag.
    eventually("the group's offsets", async || {
        let describe = ["--describe", "--group", &group, "--timeout", "60000"];
        let table = topic.java("consumer.group.ConsumerGroupCommand", &describe, "").await;
        let rows =
            table.lines().map(|row| row.split_whitespace().skip(2).take(4).collect::<Vec<_>>());
        rows.filter(|row| matches!(row[..], ["4" | "5", "2", "2", "0"])).count() == 2
    })
    .await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn of_another_producers_transactions_only_the_committed_are_handled() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let broker = start(site.kafka(), [noting("reader", Config::fifo(), &seen)]).await;
    let topic = site.topic("order");
    let producer: FutureProducer =
        topic.client_config().set("transactional.id", &topic.name).create().unwrap();
    producer.init_transactions(TEST_TIMEOUT).unwrap();
    for (n, commits) in [(1, false), (2, true), (3, false)] {
        let header = |all: OwnedHeaders, header: &&str| {
            let (key, value) = header.split_once('=').unwrap();
            all.insert(Header { key, value: Some(value) })
        };
        let headers = ORDER.iter().chain(&["ce_id=1"]).fold(OwnedHeaders::new(), header);
        let payload = serde_json::to_string(&placed("k", n)).unwrap();
        let record = FutureRecord::<str, _>::to(&topic.name).payload(&payload).headers(headers);
        producer.begin_transaction().unwrap();
        producer.send(record, TEST_TIMEOUT).await.unwrap();
        if commits {
            producer.commit_transaction(TEST_TIMEOUT)
        } else {
            producer.abort_transaction(TEST_TIMEOUT)
        }
        .unwrap();
    }
    // Three records and three markers, of which the last two are no event.
    let cursor = "select cursor from eventbus.lane where topic is not null";
    eventually("the cursor to pass them all", async || site.numbers(cursor).await == [6]).await;
    settle(&broker).await;
    assert_eq!(seen.all(), [2]);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn trace_context_comes_in_with_a_record_and_goes_out_with_what_its_handler_publishes() {
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let site = Site::new().await;
    let invoice = Registration::new("invoice", Config::fifo(), async |order: Delivery<Placed>| {
        order.broker().publish(Invoiced { n: order.n }).await.map(drop)
    });
    let broker = start(site.kafka(), [invoice]).await;
    let trace = ["ce_id=1", &format!("traceparent={PARENT}"), "tracestate=shop=7"];
    site.topic("order").write(&[&ORDER[..], &trace].concat(), "k\t{\"key\":\"k\",\"n\":1}").await;
    settle(&broker).await;

    let records = site.topic("invoice").read().await;
    let headers = records[0].headers();
    assert_eq!([headers["traceparent"], headers["ce_traceparent"]], [PARENT; 2]);
    assert_eq!([headers["tracestate"], headers["ce_causationid"]], ["shop=7", "1"]);
    broker.stop().await.unwrap();
}
