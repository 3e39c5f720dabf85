//! Input that is refused at once, with nothing written.

use eventbus::{EventId, Limits, event};

use crate::fixture::*;

const FIELDS: [&str; 5] = ["key", "tenant", "correlation ID", "causation ID", "idempotency key"];

#[event(name = "test.uploaded.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct Upload(String);

impl Upload {
    /// Its JSON, quotes included, has so many bytes.
    fn of(bytes: usize) -> Self {
        Self("x".repeat(bytes - 2))
    }
}

fn measuring(sizes: &Recorder<usize>) -> Registration {
    let sizes = sizes.clone();
    Registration::new("measuring", Config::fifo(), move |upload: Delivery<Upload>| {
        sizes.record(upload.0.len() + 2);
        async {}
    })
}

/// Publishes tick `n` with `text` in one field.
fn with_field<'a, P: Into<Publishing<'a, EventId>>>(
    publish: impl FnOnce(Tick) -> P,
    n: u32,
    field: &str,
    text: &str,
) -> Publishing<'a, EventId> {
    let publish = publish(keyed(if field == "key" { text } else { "" }, n)).into();
    match field {
        "tenant" => publish.tenant(text),
        "correlation ID" => publish.correlation_id(text),
        "causation ID" => publish.causation_id(text),
        "idempotency key" => publish.idempotency_key(text),
        _ => publish,
    }
}

#[track_caller]
fn assert_over(refusal: &Error, found: usize, allowed: usize) {
    let Error::LimitExceeded { size, limit, .. } = refusal else { panic!("{refusal:?}") };
    assert_eq!((*size, *limit), (found, allowed));
}

#[apply(sql)]
async fn a_payload_may_have_eight_mebibytes_and_no_more(harness: &Harness) {
    const MOST: usize = 8 << 20;
    let sizes = Recorder::new();
    let broker = harness.start([measuring(&sizes)]).await;
    let refusal = broker.publish_all([Upload::of(10), Upload::of(MOST + 1)]).await.unwrap_err();
    assert_over(&refusal, MOST + 1, MOST);
    assert_mentions(refusal, &["test.uploaded.v1", "Limits::payload_bytes"]);
    broker.publish_all([11, MOST, 12].map(Upload::of)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(sizes.all(), [11, MOST, 12]);
}

#[apply(durable)]
async fn the_payload_limit_can_be_set(harness: &Harness) {
    let sizes = Recorder::new();
    let limits = Limits::default().payload_bytes(100);
    let broker = harness.run(harness.builder([measuring(&sizes)]).limits(limits)).await;
    assert_over(&broker.publish(Upload::of(101)).await.unwrap_err(), 101, 100);
    broker.publish(Upload::of(100)).await.unwrap();
    assert_eq!(sizes.wait_for(1).await, [100]);
}

#[apply(any_engine)]
async fn a_field_may_have_a_kibibyte_or_what_is_set_and_no_more(harness: &Harness) {
    for (limits, most) in [(Limits::default(), 1024), (Limits::default().field_bytes(9000), 9000)] {
        let spy = Spy::failing(0..5);
        let consumer = spy.on_ticks("spy", Config::keyed().attempts(1));
        let broker = harness.run(harness.builder([consumer]).limits(limits)).await;
        // Random, since an index would compress anything else.
        let mut random = fastrand::Rng::with_seed(1);
        let text: String =
            std::iter::repeat_with(|| random.alphanumeric()).take(most + 1).collect();
        for (n, field) in (0..).zip(FIELDS) {
            let refusal = with_field(|it| broker.publish(it), 9, field, &text).await.unwrap_err();
            assert_over(&refusal, most + 1, most);
            assert_mentions(refusal, &[field, "Limits::field_bytes"]);
            with_field(|it| broker.publish(it), n, field, &text[1..]).await.unwrap();
        }
        broker.settled().await.unwrap();
        assert_eq!(sorted(spy.calls()), numbers(0..5));
        broker.stop().await.unwrap();
    }
}

#[apply(any_engine)]
async fn nul_in_a_field_and_impossible_times_are_refused(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    for field in FIELDS {
        let refusal = with_field(|it| broker.publish(it), 0, field, "a\0b").await.unwrap_err();
        assert_mentions(refusal, &[field, "NUL"]);
    }
    let too_late = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_800);
    let refusal = broker.publish(tick(0)).occurred_at(too_late).await.unwrap_err();
    assert_mentions(refusal, &["occurrence time", "9999"]);
    assert_mentions(broker.publish(tick(0)).at(too_late).await.unwrap_err(), &["due time"]);
    assert_mentions(broker.publish(tick(0)).idempotency_key("").await.unwrap_err(), &["empty"]);
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
}

#[apply(publishers)]
async fn a_refusal_leaves_the_callers_transaction_usable(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    let mut transaction = harness.database().begin().await;
    let mut sql = transaction.sql();
    sql.publish(&broker, tick(1)).await.unwrap();
    for field in FIELDS {
        for text in ["a\0b".to_owned(), "x".repeat(1025)] {
            let refusal = with_field(|it| sql.publish(&broker, it), 0, field, &text).await;
            assert_mentions(refusal.unwrap_err(), &[field]);
        }
    }
    assert!(!sql.cancel(&broker, &"a\0b".into()).await.unwrap());
    sql.publish(&broker, tick(2)).await.unwrap();
    transaction.commit().await;
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 2]);
}

#[apply(memory_only)]
async fn memory_refuses_a_backlog_over_its_limit_until_consumers_catch_up(harness: &Harness) {
    let spy = Spy::new();
    let gate = spy.block(0);
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.run(builder.limits(Limits::default().memory_backlog(10))).await;
    broker.publish_all(ticks(0..9)).await.unwrap();
    let refusal = broker.publish_all(ticks([98, 99])).await.unwrap_err();
    assert_over(&refusal, 11, 10);
    assert_mentions(refusal, &["Limits::memory_backlog"]);
    gate.open();
    broker.settled().await.unwrap();
    broker.publish_all(ticks(9..19)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), numbers(0..19));
}

#[apply(any_engine)]
async fn a_long_error_is_cut_between_characters(harness: &Harness) {
    for (limits, most) in [(Limits::default(), 8192), (Limits::default().error_bytes(50), 50)] {
        let handler = async |_: Delivery<Tick>| Err::<(), _>("🦀".repeat(100_000));
        let wordy = Registration::new("wordy", Config::fifo().attempts(1), handler);
        let broker = harness.run(harness.builder([wordy]).limits(limits)).await;
        broker.publish(tick(1)).await.unwrap();
        broker.settled().await.unwrap();
        let letter = broker.find_exhausted(9).await.unwrap().pop().unwrap();
        assert_eq!(letter.last_error, "🦀".repeat((most - "…".len()) / 4) + "…");
        broker.stop().await.unwrap();
    }
}
