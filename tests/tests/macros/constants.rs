//! Options that come from a constant, or from `configure`.

use std::time::Duration;

use eventbus::{Builder, Memory, consumer, event};
use eventbus_tests::support::assert_mentions;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

#[event(name = "kettle.boiled.v1")]
#[derive(Serialize, Deserialize)]
struct Boiled;

const ID: &str = "macros.pour";
const TRIES: usize = 2;
const WORKERS: u8 = 3;
const LIMIT: Duration = Duration::from_secs(7);
const PAUSE: Duration = Duration::from_secs(60);

#[consumer(id = ID, unordered, workers = WORKERS, attempts = TRIES + 1, timeout = LIMIT, retry_delay = PAUSE)]
async fn hangs(_: &Boiled) {
    std::future::pending().await
}

/// The attempts of a dead letter, and the whole seconds until there is one.
async fn parks_after(builder: Builder) -> (u32, u64) {
    let (broker, began) = (builder.only([ID]).run(Memory).await.unwrap(), Instant::now());
    broker.publish(Boiled).await.unwrap();
    broker.settled().await.unwrap();
    (broker.find_exhausted(1).await.unwrap()[0].attempts, began.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn arguments_take_constants() {
    assert_eq!(parks_after(eventbus::builder()).await, (3, 3 * 7 + 2 * 60));
}

#[tokio::test(start_paused = true)]
async fn configure_changes_some_options_and_leaves_the_rest() {
    let builder = eventbus::builder().configure(ID, |config| config.attempts(9));
    // `only` leaves the second consumer out, which is no mistake.
    let builder = builder.configure(ID, |it| it.attempts(2)).configure("macros.bill", |it| it);
    assert_eq!(parks_after(builder).await, (2, 2 * 7 + 60));
}

#[tokio::test]
async fn what_configure_gets_wrong_is_a_mistake_in_the_set_up() {
    let builder = eventbus::builder().only([ID]).configure("macros.poor", |config| config);
    let builder =
        builder.configure(ID, |it| it.attempts(0).batch(5).filter(|_: &eventbus::Parked| true));
    let mistakes = ["\"macros.poor\"", "at least 1", "takes a slice", "its `filter` takes"];
    assert_mentions(builder.run(Memory).await.unwrap_err(), &mistakes);
}
