//! The arguments for flow control take effect. Time is paused, so waits are exact and free.

use std::time::Duration;

use eventbus::{Envelope, Metadata, State, consumer, event};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{Notes, run};

#[event(name = "sensor.read.v1", key = (site, sensor))]
#[derive(Serialize, Deserialize)]
struct Reading {
    site: String,
    sensor: String,
}

fn reading(site: impl ToString, sensor: impl ToString) -> Reading {
    Reading { site: site.to_string(), sensor: sensor.to_string() }
}

#[consumer]
async fn notes_keys(_: &Reading, metadata: &Metadata, notes: State<Notes>) {
    notes.add(metadata.key().unwrap());
}

#[tokio::test]
async fn different_fields_never_make_the_same_key() {
    let (broker, notes) = run(&["notes_keys"]).await;
    let readings = [reading("a", 7), reading("a:b", "c"), reading("a", "b:c"), reading("a\\", ":")];
    broker.publish_all(readings).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), ["a:7", r"a\:b:c", r"a:b\:c", r"a\\:\:"]);
}

fn site_of(reading: &Reading, _: &Envelope) -> impl std::fmt::Display + use<> {
    reading.site.clone()
}

const SLOWLY: &str = "1/2m";

macro_rules! takes_a_minute {
    ($($function:ident($($argument:tt)*)),*) => {$(
        #[consumer($($argument)*)]
        async fn $function(_: &Reading, metadata: &Metadata, notes: State<Notes>) {
            notes.add(metadata.tenant().unwrap());
            sleep(Duration::from_secs(60)).await;
        }
    )*};
}

takes_a_minute!(
    unlimited(keyed),
    by_site(keyed, key = site_of),
    at_a_rate(keyed, rate = "30/h"),
    sharing_a_rate(keyed, rate = SLOWLY, rate_group = "api"),
    sharing_it_too(rate = SLOWLY, rate_group = "api"),
    at_a_rate_each(keyed, rate_per_tenant = SLOWLY),
    three_at_once(keyed, concurrency = 3),
    one_of_each(keyed, concurrency_per_tenant = 1),
    in_turns(unordered, fair, workers = 1)
);

#[tokio::test(start_paused = true)]
async fn limits_decide_how_long_two_tenants_with_four_events_take() {
    for (functions, minutes) in [
        (&["unlimited"][..], 1),
        (&["by_site"], 4),
        (&["at_a_rate"], 15),
        (&["sharing_a_rate", "sharing_it_too"], 31),
        (&["at_a_rate_each"], 7),
        (&["three_at_once"], 3),
        (&["one_of_each"], 4),
        (&["in_turns"], 8),
    ] {
        let ((broker, notes), began) = (run(functions).await, Instant::now());
        for tenant in ["a", "b"] {
            broker.publish_all((0..4).map(|it| reading(tenant, it))).tenant(tenant).await.unwrap();
        }
        broker.settled().await.unwrap();
        assert_eq!(began.elapsed().as_secs() / 60, minutes, "{functions:?}");
        if functions == ["in_turns"] {
            assert_eq!(notes.take().concat(), "abababab");
        }
        broker.stop().await.unwrap();
    }
}

#[consumer(retry_for = "1h", retry_delay = "7m")]
async fn tries_for_an_hour(_: &Reading) -> Result<(), &'static str> {
    Err("no luck")
}

#[consumer(unordered, pause_after = 2)]
async fn pauses(_: &Reading) -> Result<(), &'static str> {
    Err("no luck")
}

#[tokio::test(start_paused = true)]
async fn retry_for_and_pause_after_decide_what_becomes_of_failures() {
    let (broker, _) = run(&["tries_for_an_hour", "pauses"]).await;
    broker.publish_all([reading("a", 1), reading("a", 2)]).await.unwrap();
    sleep(Duration::from_secs(90 * 60)).await;
    let parked = broker.find_exhausted(9).await.unwrap();
    let parked = Vec::from_iter(parked.iter().map(|it| (&*it.consumer, it.attempts)));
    assert_eq!(parked, [("macros.tries_for_an_hour", 10)]);
}
