//! Publishing without a Rust type.

use crate::fixture::*;

#[apply(any_engine)]
async fn a_raw_event_reaches_typed_consumers_with_its_options(harness: &Harness) {
    let (spy, seen) = (Spy::new(), Recorder::new());
    let broker = harness.start([spy.on_ticks("spy", Config::keyed()), watching(&seen)]).await;
    let publish = || broker.publish_raw("test.ticked.v1", r#"{"key": "k", "n": 1}"#).key("k");
    let id = publish().tenant("acme").header("actor", "u-7").idempotency_key("once").await.unwrap();
    assert_eq!(publish().tenant("acme").idempotency_key("once").await.unwrap(), id);
    let value = serde_json::json!({ "key": "k", "n": 2 });
    broker.publish_raw("test.ticked.v1", &value).key("k").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1, 2]);
    let first = &seen.all()[0];
    assert_eq!(
        [first.key(), first.tenant(), first.header("actor")],
        ["k", "acme", "u-7"].map(Some)
    );
}

#[apply(any_engine)]
async fn a_wrong_name_or_payload_is_refused_and_a_misfit_is_parked(harness: &Harness) {
    let broker = harness.start([Spy::new().on_ticks("spy", Config::fifo())]).await;
    assert_mentions(broker.publish_raw("test.ticked", "{}").await.unwrap_err(), &["in a version"]);
    assert_mentions(
        broker.publish_raw("test.ticked.v1", "{n: 1}").await.unwrap_err(),
        &["not JSON"],
    );
    broker.publish_raw("test.ticked.v1", "[]").await.unwrap();
    broker.settled().await.unwrap();
    let letters = broker.find_exhausted(9).await.unwrap();
    assert_eq!(letters.iter().map(|it| it.payload()).collect::<Vec<_>>(), [Some("[]".to_owned())]);
}

#[apply(publishers)]
async fn a_raw_event_commits_with_its_transaction(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    for n in [0, 1] {
        let mut transaction = harness.database().begin().await;
        let json = serde_json::json!({ "key": "k", "n": n });
        transaction.sql().publish_raw(&broker, "test.ticked.v1", json).await.unwrap();
        if n == 0 { transaction.roll_back().await } else { transaction.commit().await }
    }
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [1]);
}
