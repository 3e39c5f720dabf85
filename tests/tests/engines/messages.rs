//! Consumers of several event types: enums, raw events, and older versions.

use eventbus::{Message, RawEvent, event, events};
use serde::{Deserialize, Serialize};

use crate::fixture::*;

#[events]
enum Either {
    Tick(Tick),
    Echo(Echo),
}

#[event(name = "test.order.paid.v1", key = order)]
#[derive(Serialize, Deserialize)]
struct PaidV1 {
    order: u32,
    euros: u64,
}

#[event(name = "test.order.paid.v2", key = order, upcasts = PaidV1)]
#[derive(Serialize, Deserialize)]
struct PaidV2 {
    order: u32,
    cents: u64,
}

#[event(name = "test.order.paid.v3", key = order, upcasts = PaidV2)]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Paid {
    order: u32,
    amount: String,
}

impl From<PaidV1> for PaidV2 {
    fn from(PaidV1 { order, euros }: PaidV1) -> Self {
        Self { order, cents: euros.checked_mul(100).expect("too many euros") }
    }
}

impl From<PaidV2> for Paid {
    fn from(PaidV2 { order, cents }: PaidV2) -> Self {
        Self { order, amount: format!("{cents}c") }
    }
}

#[events]
enum OldOrNew {
    New(Paid),
    Old(PaidV1),
}

/// A consumer, and what `describe` makes of each of its events.
fn describing<M: Message>(
    id: &str,
    config: Config,
    describe: fn(&Delivery<M>) -> String,
) -> (Registration, Recorder<String>) {
    let seen = Recorder::new();
    let recorder = seen.clone();
    let handler = move |event: Delivery<M>| {
        recorder.record(describe(&event));
        async {}
    };
    (Registration::new(id, config, handler), seen)
}

async fn publish_each_version(broker: &Broker) {
    broker.publish(PaidV2 { order: 7, cents: 1 }).await.unwrap();
    broker.publish(PaidV1 { order: 7, euros: 2 }).await.unwrap();
    broker.publish(Paid { order: 7, amount: "3c".to_owned() }).await.unwrap();
    broker.publish(PaidV1 { order: 7, euros: 4 }).await.unwrap();
    broker.settled().await.unwrap();
}

#[apply(any_engine)]
async fn an_enum_consumer_sees_its_types_in_one_order(harness: &Harness) {
    let spies = [Spy::new(), Spy::new()];
    let consumers = spies.iter().zip(orderings()).map(|(spy, (id, config))| {
        spy.fail(0, 2);
        let spy = spy.clone();
        Registration::new(id, hasty(config), move |either: Delivery<Either>| match &*either {
            Either::Tick(tick) => spy.clone().handle(tick.n, 0),
            Either::Echo(echo) => spy.clone().handle(100 + echo.n, 0),
        })
    });
    let broker = harness.start(consumers).await;
    for n in 0..3 {
        broker.publish(keyed("same", n)).await.unwrap();
        broker.publish(PaidV1 { order: n, euros: 1 }).await.unwrap();
        broker.publish(Echo { key: "same".to_owned(), n }).await.unwrap();
    }
    broker.settled().await.unwrap();
    assert_eq!(spies.each_ref().map(Spy::calls), [[0, 0, 0, 100, 1, 101, 2, 102]; 2]);
}

#[apply(any_engine)]
async fn a_raw_consumer_gets_the_json_of_the_names_that_fit(harness: &Harness) {
    let raw = |pattern: &str| {
        describing::<RawEvent>(pattern, Config::fifo().pattern(pattern), |event| {
            format!("{} {}", event.envelope().name(), event.json())
        })
    };
    let (consumers, seen): (Vec<_>, Vec<_>) =
        ["test.*", "test.order.*", "test.ticked.v?", "test.tick_d.%"].map(raw).into_iter().unzip();
    let broker = harness.start(consumers).await;
    broker.publish(PaidV1 { order: 1, euros: 2 }).await.unwrap();
    broker.publish(tick(3)).await.unwrap();
    broker.settled().await.unwrap();
    let paid = r#"test.order.paid.v1 {"order":1,"euros":2}"#;
    let ticked = r#"test.ticked.v1 {"key":"3","n":3}"#;
    let seen: Vec<_> = seen.iter().map(Recorder::all).collect();
    assert_eq!(seen, [vec![paid, ticked], vec![paid], vec![ticked], vec![]]);
}

#[apply(any_engine)]
async fn older_versions_arrive_converted_in_their_place_and_newer_ones_are_ignored_on_request(
    harness: &Harness,
) {
    let (v1, of_v1) =
        describing::<PaidV1>("v1", Config::fifo().ignores("test.order.paid.*"), |it| {
            it.euros.to_string()
        });
    let (v2, of_v2) =
        describing::<PaidV2>("v2", Config::keyed().ignores("test.order.paid.v3"), |it| {
            it.cents.to_string()
        });
    let (v3, of_v3) = describing::<Paid>("v3", Config::fifo(), |paid| {
        format!("{} from v{}", paid.amount, paid.metadata().version())
    });
    publish_each_version(&harness.start([v1, v2, v3]).await).await;
    assert_eq!(of_v1.all(), ["2", "4"]);
    assert_eq!(of_v2.all(), ["1", "200", "400"]);
    assert_eq!(of_v3.all(), ["1c from v2", "200c from v1", "3c from v3", "400c from v1"]);
}

#[apply(any_engine)]
async fn filters_and_enums_see_the_nearest_version(harness: &Harness) {
    let large = Config::fifo().filter(|paid: &Paid| paid.amount.len() > 2);
    let (filtered, kept) = describing::<Paid>("filtered", large, |paid| paid.amount.clone());
    let (either, variants) = describing("either", Config::fifo(), |it| match &**it {
        OldOrNew::New(paid) => paid.amount.clone(),
        OldOrNew::Old(paid) => format!("old {}", paid.euros),
    });
    publish_each_version(&harness.start([filtered, either]).await).await;
    assert_eq!(kept.all(), ["200c", "400c"]);
    assert_eq!(variants.all(), ["1c", "old 2", "3c", "old 4"]);
}

#[apply(any_engine)]
async fn a_conversion_that_panics_parks_its_event_as_it_was_published(harness: &Harness) {
    let once = Config::fifo().attempts(1);
    let (consumer, seen) = describing::<Paid>("paid", once, |paid| paid.amount.clone());
    let broker = harness.start([consumer]).await;
    broker.publish_all([u64::MAX, 1].map(|euros| PaidV1 { order: 7, euros })).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(seen.all(), ["100c"]);
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_mentions(&letter.last_error, &["too many euros"]);
    assert_eq!(letter.event::<PaidV1>().unwrap().euros, u64::MAX);
}

#[apply(durable)]
async fn a_newer_binary_takes_over_the_backlog_and_dead_letters_of_an_older_version(
    harness: &Harness,
) {
    let fail = async |_: Delivery<PaidV1>| Err::<(), _>(Failure::permanent("an old bug"));
    let old = harness.start([Registration::new("paid", Config::keyed(), fail)]).await;
    old.publish(PaidV1 { order: 7, euros: 1 }).await.unwrap();
    old.settled().await.unwrap();
    old.admin().pause("paid").await.unwrap();
    old.publish(PaidV1 { order: 7, euros: 2 }).await.unwrap();
    old.stop().await.unwrap();

    let (consumer, seen) = describing::<Paid>("paid", Config::keyed(), |it| it.amount.clone());
    let new = harness.start([consumer]).await;
    let letter = new.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!(letter.event(), Some(Paid { order: 7, amount: "100c".to_owned() }));
    assert!(new.resubmit(&letter.reference).await.unwrap());
    new.admin().resume("paid").await.unwrap();
    new.settled().await.unwrap();
    assert_eq!(seen.all(), ["100c", "200c"]);
}
