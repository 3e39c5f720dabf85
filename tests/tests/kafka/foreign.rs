//! Other producers' events, and records that are none.

use eventbus::{ForeignEvent, Metadata, event};
use rdkafka::producer::{FutureProducer, FutureRecord};
use serde::{Deserialize, Serialize};

use crate::fixture::*;

#[event(name = "com.example.order.created", version = 1)]
#[derive(Debug, Serialize, Deserialize)]
struct Created {
    n: u32,
}

#[event(name = "com.example.cache.flushed", version = 1)]
#[derive(Debug, Serialize, Deserialize)]
struct Flushed;

fn created(seen: &Recorder<(u32, Metadata)>) -> Registration {
    let seen = seen.clone();
    Registration::new("created", Config::fifo(), move |event: Delivery<Created>| {
        seen.record((event.n, event.metadata().clone()));
        std::future::ready(())
    })
}

fn of_type(name: &str) -> [&str; 4] {
    ["ce_specversion=1.0", "ce_source=//shop", "ce_id=1", name]
}

#[tokio::test]
async fn a_typed_consumer_takes_a_name_without_a_version_and_sees_every_attribute_in_a_retry() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let (noted, config) =
        (seen.clone(), Config::unordered().retry_delay(RetryDelay::fixed(Duration::ZERO)));
    let flaky = Registration::new("flaky", config, move |event: Delivery<Created>| {
        let is_first = event.metadata().attempt() == 1;
        (!is_first).then(|| noted.record(event.metadata().clone()));
        std::future::ready(if is_first { Err("not yet") } else { Ok(()) })
    });
    let (broker, topic) = (start(site.kafka(), [flaky]).await, site.topic("com"));
    let more = ["ce_subject=7", "ce_region=eu", "ce_time=yesterday", "actor=zoë"];
    topic
        .write(&[&of_type("ce_type=com.example.order.created")[..], &more].concat(), "k\t{\"n\":1}")
        .await;
    let structured = r#"{"specversion":"1.0","source":"//shop","id":"2","type":"com.example.order.created",
        "subject":"7","region":"eu","data":{"n":2}}"#;
    topic.write(&["actor=zoë"], &format!("k\t{}", structured.replace('\n', ""))).await;
    settle(&broker).await;

    assert_eq!(seen.all().len(), 2);
    for it in seen.all() {
        assert_eq!(
            (it.source(), it.subject(), it.extension("region")),
            (Some("//shop"), Some("7"), Some("eu"))
        );
        assert_eq!(Vec::from_iter(it.headers()), [("actor", "zoë")]);
        assert_eq!(it.occurred_at(), it.published_at());
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn what_is_nobodys_event_is_counted_by_topic_and_reason() {
    let (site, seen, flushes) = (Site::new().await, Recorder::new(), Recorder::new());
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let noted = flushes.clone();
    let flushed = Registration::new("flushed", Config::fifo(), move |_: Delivery<Flushed>| {
        noted.record(());
        std::future::ready(())
    });
    let (broker, topic) = (start(site.kafka(), [created(&seen), flushed]).await, site.topic("com"));
    topic.write(&[], "k\tplain\nk\t{}\nk\t[]\ngone\t\n").await;
    topic.write(&of_type("ce_type=com.example.order.created"), "gone\t\n").await;
    topic.write(&of_type("ce_type=com.example.cache.flushed"), "k\t\n").await;
    topic.write(&of_type("ce_type=com.example.unheard"), "k\t{}").await;
    settle_and_look(&broker).await;
    assert_eq!((seen.all().len(), flushes.all().len()), (0, 1));
    broker.stop().await.unwrap();

    let created = site.consumer("created").await;
    let counts: Vec<_> =
        created.skipped.iter().map(|it| (&*it.topic, &*it.reason, it.records)).collect();
    let expected = [("not_cloud_event", 3), ("tombstone", 2), ("unknown_type", 1)];
    assert_eq!(counts, expected.map(|(reason, records)| (&*topic.name, reason, records)));
    assert_eq!(created.dead_letters, 0);
    let labels = format!(r#"consumer="created",topic="{}",reason="tombstone""#, topic.name);
    assert_mentions(
        recorder.handle().render(),
        &[&format!("eventbus_skipped_total{{{labels}}} 2")],
    );
}

#[tokio::test]
async fn a_converter_reads_debeziums_outbox_records() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let kafka = site.kafka().topic("com.example.*", "outbox.event.order").convert(
        "outbox.event.order",
        |record| {
            let Some(name) = record.header("eventType") else { return Ok(None) };
            Ok(Some(
                ForeignEvent::new(name, record.value())
                    .id(record.header("id").ok_or("it has no id")?),
            ))
        },
    );
    let (broker, topic) = (start(kafka, [created(&seen)]).await, site.topic("outbox.event.order"));
    topic.write(&["id=a-1", "eventType=com.example.order.created"], "7\t{\"n\":1}").await;
    topic.write(&[], "7\t{\"n\":2}").await;
    topic.write(&["eventType=com.example.order.created"], "7\t{\"n\":3}").await;
    settle(&broker).await;

    let [(1, it)] = &seen.all()[..] else { panic!("{seen:?}") };
    assert_eq!(
        (it.id().as_str(), it.key(), it.source()),
        ("a-1", Some("7"), Some(&*format!("kafka:{}", topic.name)))
    );
    let [letter] = &broker.find_exhausted(10).await.unwrap()[..] else { panic!("not one") };
    assert_mentions(&letter.last_error, &[&topic.name, "it has no id"]);
    assert_eq!(letter.payload().unwrap(), r#"{"n":3}"#);
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn a_converter_reads_json_behind_a_schema_registrys_prefix_and_may_panic() {
    let (site, seen) = (Site::new().await, Recorder::new());
    let kafka = site.kafka().convert("com", |record| {
        Ok(Some(ForeignEvent::new("com.example.order.created", &record.value()[5..])))
    });
    let (broker, topic) = (start(kafka, [created(&seen)]).await, site.topic("com"));
    let producer: FutureProducer = topic.client_config().create().unwrap();
    for value in [&b"\0\0\0\0\x07{\"n\":1}"[..], b"\0\xff", b"\0\0\0\0\x07{\"n\":2}"] {
        producer
            .send(FutureRecord::<str, _>::to(&topic.name).payload(value), TEST_TIMEOUT)
            .await
            .unwrap();
    }
    settle(&broker).await;

    let [(1, first), (2, second)] = &seen.all()[..] else { panic!("{seen:?}") };
    assert_ne!(first.id(), second.id());
    assert_mentions(
        &broker.find_exhausted(10).await.unwrap()[0].last_error,
        &["converter", "panicked"],
    );
    broker.stop().await.unwrap();
}
