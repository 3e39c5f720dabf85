//! Awkward payloads and error texts.

use std::sync::Arc;

use eventbus::event;
use serde::{Deserialize, Serialize};

use crate::fixture::*;

const AWKWARD: &str = "nul \0 'single' \"double\" \\u0000 \\ 🦀 \u{FFFF} \u{1e} \r\n $1";

#[event(name = "test.sampled.v1")]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sample {
    text: String,
    naturals: Vec<u64>,
    wide: (u128, i128),
    floats: Vec<f64>,
    optional: Option<f32>,
    nested: serde_json::Value,
}

/// Fails each event once, so that it is also read back from its retry.
fn sampling(seen: &Recorder<Sample>) -> Registration {
    let seen = seen.clone();
    Registration::new("sampling", hasty(Config::fifo()), move |sample: Delivery<Sample>| {
        seen.record(sample.clone());
        async move { if sample.metadata().attempt() == 1 { Err("again") } else { Ok(()) } }
    })
}

fn nested(levels: usize) -> Sample {
    let nested = (0..levels).fold(serde_json::json!(1), |inner, _| vec![inner].into());
    Sample { nested, ..Sample::default() }
}

#[apply(any_engine)]
async fn awkward_text_and_numbers_arrive_unchanged(harness: &Harness) {
    let seen = Recorder::new();
    let broker = harness.start([sampling(&seen)]).await;
    let sample = Sample {
        text: AWKWARD.to_owned(),
        naturals: vec![u64::MAX, (1 << 53) + 1],
        wide: (u128::MAX, i128::MIN),
        floats: vec![0.1 + 0.2, 1.0715660391465826e-75, f64::MAX, 5e-324, -0.0],
        optional: Some(1.0 / 3.0),
        ..nested(100)
    };
    broker.publish(sample.clone()).await.unwrap();
    // As text, since `==` takes -0.0 for 0.0.
    assert_eq!(format!("{:?}", seen.wait_for(2).await), format!("{:?}", [&sample; 2]));
}

#[apply(any_engine)]
async fn awkward_errors_and_panics_are_parked_with_their_payload(harness: &Harness) {
    let handler = async |sample: Delivery<Sample>| match sample.optional {
        None => Err::<(), _>(sample.text.clone()),
        Some(_) => panic!("{}", sample.text),
    };
    let broker =
        harness.start([Registration::new("fails", Config::fifo().attempts(1), handler)]).await;
    let samples = [None, Some(1.0)].map(|optional| Sample {
        text: AWKWARD.to_owned(),
        optional,
        ..Sample::default()
    });
    broker.publish_all(samples.clone()).await.unwrap();
    broker.settled().await.unwrap();
    let letters = broker.find_exhausted(10).await.unwrap();
    assert_eq!(letters.iter().flat_map(|it| it.event()).collect::<Vec<Sample>>(), samples);
    for letter in letters {
        assert!(letter.last_error.ends_with(&AWKWARD.replace('\0', "\u{FFFD}")), "{letter:?}");
    }
}

#[apply(durable)]
async fn an_event_that_would_not_decode_again_is_refused_with_its_whole_call(harness: &Harness) {
    let seen = Recorder::new();
    let broker = harness.start([sampling(&seen)]).await;
    for unreadable in [
        Sample { floats: vec![f64::NAN], ..Sample::default() },
        Sample { optional: Some(f32::INFINITY), ..Sample::default() },
        nested(200),
    ] {
        let refusal = broker.publish_all([Sample::default(), unreadable]).await.unwrap_err();
        assert!(matches!(refusal, Error::InvalidEvent { .. }), "{refusal:?}");
        assert_mentions(refusal, &["test.sampled.v1"]);
    }
    broker.settled().await.unwrap();
    assert_eq!(seen.all(), []);
}

#[apply(sql)]
async fn an_undecodable_event_is_parked_at_once_between_two_good_ones(harness: &Harness) {
    let (spies, database) = ([Spy::new(), Spy::new(), Spy::new()], harness.database());
    let consumers = || spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let publisher = harness.run(harness.builder(consumers()).publish_only()).await;
    publisher.publish_all(ticks(0..4)).await.unwrap();
    let table = database.table(if database.is_sqlite() { "log" } else { "outbox" });
    let payloads = [r#"{"n": "one"}"#, "not JSON"];
    for (key, payload) in (1..).zip(payloads) {
        let spoil = format!("update {table} set payload = '{payload}' where key = '{key}'");
        database.execute(&spoil).await;
    }

    let broker = harness.start(consumers()).await;
    broker.settled().await.unwrap();
    assert_eq!(spies.each_ref().map(|spy| sorted(spy.calls())), [[0, 3]; 3]);
    let letters = broker.find_exhausted(10).await.unwrap();
    let stored: Vec<_> = letters.iter().map(|letter| letter.payload().unwrap()).collect();
    assert_eq!(stored, payloads.map(|payload| [payload; 3]).concat());
    for letter in letters {
        assert_eq!((letter.attempts, letter.event::<Tick>()), (1, None));
        assert_mentions(letter.last_error, &["cannot decode `test.ticked.v1`"]);
    }
}

/// Neither `Clone` nor faithful through JSON.
#[event(name = "test.lent.v1")]
#[derive(Serialize, Deserialize)]
struct Lent {
    float: f64,
    #[serde(skip)]
    shared: Arc<()>,
}

#[apply(memory_only)]
async fn memory_hands_over_the_value_itself_and_drops_it_on_stop(harness: &Harness) {
    let (seen, shared) = (Recorder::new(), Arc::new(()));
    let recorder = seen.clone();
    let handler = move |lent: Delivery<Lent>| {
        recorder.record((lent.float.is_nan(), Arc::as_ptr(&lent.shared).addr()));
        async {}
    };
    let broker = harness.start([Registration::new("borrower", Config::fifo(), handler)]).await;
    broker.publish(Lent { float: f64::NAN, shared: shared.clone() }).await.unwrap();
    assert_eq!(seen.wait_for(1).await, [(true, Arc::as_ptr(&shared).addr())]);
    broker.stop().await.unwrap();
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Plain { cents: u32 },
    Foreign { cents: u32, currency: String },
}

#[event(name = "test.priced.v1")]
#[derive(Serialize, Deserialize)]
struct Priced {
    amount: Amount,
    tags: std::collections::HashSet<u32>,
    notes: std::collections::HashMap<u32, u32>,
}

#[event(name = "test.announced.v1", one_way)]
#[derive(Serialize, Deserialize)]
struct Announced {
    amount: Amount,
}

#[apply(durable)]
async fn an_event_that_would_read_back_as_another_is_refused_unless_it_is_one_way(
    harness: &Harness,
) {
    let broker = harness.publisher().await;
    let foreign = || Amount::Foreign { cents: 5, currency: "JPY".to_owned() };
    let priced =
        |amount| Priced { amount, tags: (0..50).collect(), notes: (0..50).zip(0..).collect() };
    let refusal = broker.publish(priced(foreign())).await.unwrap_err();
    assert!(matches!(refusal, Error::InvalidEvent { .. }) && !refusal.to_string().contains("JPY"));
    assert_mentions(refusal, &["/amount/currency", "one_way"]);
    broker.publish(priced(Amount::Plain { cents: 5 })).await.unwrap();
    broker.publish(Announced { amount: foreign() }).await.unwrap();
}
