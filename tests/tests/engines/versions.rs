//! Events of a version that the running release cannot read.

use eventbus::{Health, OnExhausted, ProblemKind, event};
use serde::{Deserialize, Serialize};

use crate::fixture::*;

const V2: &str = "test.counted.v2";

#[event(name = "test.counted.v1", key = key)]
#[derive(Serialize, Deserialize)]
struct Old {
    key: u32,
    n: u32,
}

#[event(name = "test.counted.v2", key = key, upcasts = Old)]
#[derive(Serialize, Deserialize)]
struct New {
    key: u32,
    n: u32,
}

impl From<Old> for New {
    fn from(Old { key, n }: Old) -> Self {
        Self { key, n }
    }
}

fn old(spy: &Spy, config: Config) -> [Registration; 1] {
    let spy = spy.clone();
    [Registration::new("counter", config, move |it: Delivery<Old>| {
        spy.clone().handle(it.n, it.metadata().attempt())
    })]
}

fn new(spy: &Spy, config: Config) -> [Registration; 1] {
    let spy = spy.clone();
    [Registration::new("counter", config, move |it: Delivery<New>| {
        spy.clone().handle(it.n, it.metadata().attempt())
    })]
}

/// Events 1 and 3 are of the new version. All but 4 have one key.
async fn publish_both_versions(broker: &Broker) {
    for n in 0..5 {
        let key = u32::from(n == 4);
        let published = if n % 2 == 1 {
            broker.publish(New { key, n })
        } else {
            broker.publish(Old { key, n })
        };
        published.await.unwrap();
    }
}

/// The name, and how many wait and are parked.
async fn unreadable(broker: &Broker) -> Vec<(String, u64, u64)> {
    let events = status_of(broker, "counter").await.unreadable.into_iter();
    events.map(|it| (it.name, it.waiting, it.parked)).collect()
}

#[apply(any_engine)]
async fn another_version_holds_its_key_and_status_says_what_it_waits_for(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start(old(&spy, Config::keyed())).await;
    publish_both_versions(&broker).await;
    broker.settled().await.unwrap();
    assert_eq!(sorted(spy.calls()), [0, 4]);
    assert_eq!(unreadable(&broker).await, [(V2.to_owned(), 1, 0)]);
    let status = broker.admin().status().await.unwrap();
    let [problem] = &status.problems[..] else { panic!("{status:?}") };
    assert_eq!((problem.kind, status.health), (ProblemKind::Unreadable, Health::Failing));
    assert_mentions(format!("{} {}", problem.summary, problem.advice), &[V2, "`ignores`"]);
    let consumer = status_of(&broker, "counter").await;
    assert_eq!((consumer.backlog, consumer.retries, consumer.dead_letters), (3, 0, 0));
    assert_mentions(harness.logs.wait_for_line("waits for another binary").await, &["counter", V2]);
    // A readiness probe that failed would stop the deploy that mends it.
    broker.health().await.unwrap();
}

#[apply(any_engine)]
async fn a_version_that_is_ignored_is_skipped(harness: &Harness) {
    for (pattern, id) in [(V2, "by name"), ("test.counted.*", "by pattern")] {
        let spy = Spy::new();
        let broker = harness.start(old(&spy, Config::fifo().ignores(pattern))).await;
        publish_both_versions(&broker).await;
        broker.settled().await.unwrap();
        assert_eq!(spy.calls(), [0, 2, 4], "{id}");
        assert_eq!(status_of(&broker, "counter").await.health, Health::Healthy);
        broker.stop().await.unwrap();
    }
}

#[apply(any_engine)]
async fn ignoring_what_is_taken_or_what_cannot_be_a_name_is_a_mistake(harness: &Harness) {
    for (pattern, cause) in
        [("test.counted.v1", "both takes"), ("a.v1, b.v1", "give a list"), ("", "no event")]
    {
        let builder = harness.builder(old(&Spy::new(), Config::fifo().ignores(pattern)));
        assert_mentions(harness.try_run(builder).await.unwrap_err(), &["`ignores`", cause]);
    }
}

#[apply(any_engine)]
async fn after_the_wait_such_events_are_parked_with_no_attempt_spent(harness: &Harness) {
    let spy = Spy::new();
    let builder = harness.builder(old(&spy, Config::fifo()));
    let broker = harness.run(builder.unreadable_wait(Duration::from_millis(200))).await;
    publish_both_versions(&broker).await;
    assert_eq!(spy.handled.wait_for(3).await, [0, 2, 4]);
    broker.settled().await.unwrap();
    assert_eq!(unreadable(&broker).await, [(V2.to_owned(), 0, 2)]);
    assert_eq!(status_of(&broker, "counter").await.health, Health::Warning);
    for letter in broker.find_exhausted(9).await.unwrap() {
        assert_eq!(letter.attempts, 0);
        assert_mentions(letter.last_error, &["no running release", V2]);
    }
}

#[apply(durable)]
async fn parked_events_go_back_by_themselves_and_hold_keeps_their_order(harness: &Harness) {
    let (spy, holding) = (Spy::new(), Config::keyed().on_exhausted(OnExhausted::Hold));
    let first = harness
        .run(harness.builder(old(&spy, holding.clone())).unreadable_wait(Duration::ZERO))
        .await;
    publish_both_versions(&first).await;
    first.settled().await.unwrap();
    assert_eq!(unreadable(&first).await, [(V2.to_owned(), 0, 1)]);
    assert_eq!(sorted(spy.begun.take()), [(0, 1), (4, 1)]);

    let second = harness.start(new(&spy, holding)).await;
    second.settled().await.unwrap();
    assert_eq!(spy.begun.all(), [(1, 1), (2, 1), (3, 1)]);
    assert_eq!(status_of(&second, "counter").await.health, Health::Healthy);
}

#[apply(durable)]
async fn a_rollback_leaves_the_new_version_for_the_next_deploy(harness: &Harness) {
    let (spy, publisher) = (Spy::new(), harness.publisher().await);
    harness.drain(new(&spy, Config::fifo())).await;
    publish_both_versions(&publisher).await;
    let rolled_back =
        harness.run(harness.builder(old(&spy, Config::fifo())).retention(Duration::ZERO)).await;
    rolled_back.settled().await.unwrap();
    rolled_back.stop().await.unwrap();
    assert_eq!(spy.calls(), [0]);
    harness.drain(new(&spy, Config::fifo())).await;
    assert_eq!(spy.begun.all(), [(0, 1), (1, 1), (2, 1), (3, 1), (4, 1)]);
}

#[apply(durable)]
async fn old_nodes_that_start_while_an_event_waits_do_not_skip_it(harness: &Harness) {
    let spy = Spy::new();
    let first = harness.start(old(&spy, Config::fifo())).await;
    publish_both_versions(&first).await;
    first.settled().await.unwrap();
    first.stop().await.unwrap();
    harness.run(harness.builder(old(&spy, Config::fifo())).publish_only()).await;
    harness.start(old(&spy, Config::fifo())).await.settled().await.unwrap();
    assert_eq!(spy.calls(), [0]);

    harness.start(new(&spy, Config::fifo())).await.settled().await.unwrap();
    assert_eq!(spy.calls(), numbers(0..5));
}

#[apply(durable)]
async fn a_release_that_ignores_a_version_clears_what_was_parked_for_it(harness: &Harness) {
    let spy = Spy::new();
    let first = harness
        .run(harness.builder(old(&spy, Config::fifo())).unreadable_wait(Duration::ZERO))
        .await;
    publish_both_versions(&first).await;
    first.settled().await.unwrap();
    let second = harness.start(old(&spy, Config::fifo().ignores(V2))).await;
    second.settled().await.unwrap();
    assert_eq!((spy.calls(), second.find_exhausted(9).await.unwrap().len()), (vec![0, 2, 4], 0));
}

#[apply(durable)]
async fn a_broadcast_node_that_cannot_read_an_event_holds_up_no_other(harness: &Harness) {
    let (behind, ahead, config) = (Spy::new(), Spy::new(), Config::fifo().broadcast());
    let first = harness.start(old(&behind, config.clone())).await;
    let second = harness.start(new(&ahead, config)).await;
    publish_both_versions(&first).await;
    first.settled().await.unwrap();
    second.settled().await.unwrap();
    assert_eq!((behind.calls(), ahead.calls()), (vec![0], numbers(0..5)));
    assert_eq!(unreadable(&second).await, [(V2.to_owned(), 1, 0)]);
    first.stop().await.unwrap();
    assert_eq!(unreadable(&second).await, []);
}
