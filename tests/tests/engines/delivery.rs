//! Who gets an event, and that nobody waits for anybody else.

use std::any::Any;

use eventbus::{Event, Metadata, Start, State, consumer};

use crate::fixture::*;

#[apply(any_engine)]
async fn every_matching_consumer_gets_each_event_once(harness: &Harness) {
    let (spies, of_echoes) = ([Spy::new(), Spy::new(), Spy::new()], Spy::new());
    let of_ticks = spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let broker =
        harness.start(of_ticks.chain([of_echoes.on_echoes("echoes", Config::fifo())])).await;
    broker.publish(tick(0)).await.unwrap();
    broker.publish(Echo::of(1000)).await.unwrap();
    broker.publish_all(ticks(1..100)).await.unwrap();
    broker.settled().await.unwrap();
    for spy in spies {
        assert_eq!(sorted(spy.calls()), numbers(0..100));
    }
    assert_eq!(of_echoes.calls(), [1000]);
}

#[apply(any_engine)]
async fn a_backlog_of_many_pages_arrives_whole(harness: &Harness) {
    let spies = [Spy::new(), Spy::new(), Spy::new()];
    let consumers = spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let broker = harness.start(consumers).await;
    broker.publish_all(ticks(0..10_000)).await.unwrap();
    broker.settled().await.unwrap();
    assert!(spies[0].calls() == numbers(0..10_000));
    for spy in spies {
        assert!(sorted(spy.calls()) == numbers(0..10_000));
    }
}

#[apply(any_engine)]
async fn an_idle_broker_notices_each_event_by_itself(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    for n in 0..5 {
        broker.publish(tick(n)).await.unwrap();
        assert_eq!(spy.handled.wait_for(n as usize + 1).await, numbers(0..=n));
    }
}

#[apply(any_engine)]
async fn a_stuck_or_failing_consumer_delays_neither_others_nor_publishers(harness: &Harness) {
    let (stuck, failing, sound) = (Spy::new(), Spy::failing([0]), Spy::new());
    let gate = stuck.block(0);
    let broker = harness
        .start([
            stuck.on_ticks("stuck", Config::fifo()),
            failing.on_ticks("failing", tireless(Config::fifo())),
            sound.on_ticks("sound", Config::fifo()),
        ])
        .await;
    broker.publish(tick(0)).await.unwrap();
    stuck.begun.wait_for(1).await;
    failing.begun.wait_for(2).await;
    broker.publish_all(ticks(1..6000)).await.unwrap();
    assert!(sound.handled.wait_for(6000).await == numbers(0..6000));
    assert_eq!((stuck.handled.all(), failing.handled.all()), (vec![], vec![]));

    gate.open();
    failing.mend(0);
    broker.settled().await.unwrap();
    for spy in [stuck, failing, sound] {
        assert!(spy.handled.all() == numbers(0..6000));
    }
}

#[consumer(id = "linked", filter = is_even, attempts = 2, retry_delay = "1ms")]
async fn linked(tick: &Tick, spy: State<Spy>, about: &Metadata) -> Result<(), Failure> {
    Spy::clone(&spy).handle(tick.n, about.attempt()).await
}

fn is_even(tick: &Tick) -> bool {
    tick.n.is_multiple_of(2)
}

#[apply(any_engine)]
async fn an_annotated_function_runs_with_its_state_filter_and_budget(harness: &Harness) {
    let spy = Spy::failing([2]);
    let broker = harness.run(harness.builder([]).only(["linked"]).state(spy.clone())).await;
    broker.publish_all(ticks(0..6)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.begun.all(), [(0, 1), (2, 1), (2, 2), (4, 1)]);
    assert_eq!(parked(&broker).await, [2]);
}

#[apply(any_engine)]
async fn a_consumer_added_later_begins_with_the_next_event_or_the_earliest(harness: &Harness) {
    let (latest, earliest) = (Recorder::new(), Spy::new());
    let broker = harness.start([]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    let seen = latest.clone();
    let record = move |tick: Delivery<Tick>| {
        seen.record(tick.n);
        std::future::ready(())
    };
    broker.consume("latest", Config::fifo(), record).await.unwrap();
    let from_the_start = Config::fifo().start(Start::Earliest);
    broker.subscribe(earliest.on_ticks("earliest", from_the_start)).await.unwrap();
    broker.publish(tick(3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(latest.all(), [3]);
    assert_eq!(earliest.calls(), [0, 1, 2, 3]);
}

#[apply(any_engine)]
async fn an_untyped_registration_gets_what_its_predicate_accepts(harness: &Harness) {
    type Unknown = dyn Any + Send + Sync;
    let (spy, number) = (Spy::new(), |event: &Unknown| event.downcast_ref::<Tick>().unwrap().n);
    let handler = spy.clone();
    let broker = harness.start([]).await;
    let untyped = Registration::untyped(
        "untyped",
        Tick::probe(),
        move |event| number(event) >= 2,
        Config::fifo(),
        move |event: Delivery<Unknown>| handler.clone().handle(number(&*event), 1),
    );
    broker.subscribe(untyped).await.unwrap();
    broker.publish(Echo::of(7)).await.unwrap();
    broker.publish_all(ticks(0..4)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [2, 3]);
}

#[apply(any_engine)]
async fn a_second_consumer_with_one_id_is_refused_and_the_first_goes_on(harness: &Harness) {
    let (first, second) = (Spy::new(), Spy::new());
    let broker = harness.start([first.on_ticks("twin", Config::fifo())]).await;
    let refusal = broker.subscribe(second.on_ticks("twin", Config::fifo())).await.unwrap_err();
    assert_mentions(refusal, &["\"twin\"", "another consumer has this ID"]);
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((first.calls(), second.calls()), (vec![1], vec![]));
}

#[apply(any_engine)]
async fn all_mistakes_in_the_set_up_come_back_in_one_error(harness: &Harness) {
    let spy = Spy::new();
    let consumers = [
        spy.on_ticks("twin", Config::fifo()),
        spy.on_ticks("twin", Config::fifo()),
        spy.on_ticks("hopeless", Config::fifo().attempts(0)),
        spy.on_ticks("eventbus.own", Config::fifo()),
    ];
    let builder = harness.builder(consumers).only(["linked", "missing"]).lease(Duration::ZERO);
    let refusal = harness.try_run(builder).await.unwrap_err();
    assert!(matches!(&refusal, Error::Setup { problems, .. } if problems.len() == 6), "{refusal}");
    assert_mentions(&refusal, &["\"eventbus.own\"", "the library's"]);
    assert_mentions(refusal, &["\"twin\"", "`attempts`", "State<", "\"missing\"", "`lease`"]);
}

#[apply(any_engine)]
async fn a_broadcast_consumer_on_one_node_is_like_any_other(harness: &Harness) {
    let spy = Spy::new();
    spy.fail(1, 1);
    let broker = harness.start([spy.on_ticks("cache", hasty(Config::fifo()).broadcast())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 1, 2]);
}

#[apply(any_engine)]
async fn publishing_no_events_yields_no_ids(harness: &Harness) {
    let broker = harness.start([]).await;
    assert_eq!(broker.publish_all(ticks([])).await.unwrap(), []);
}

#[apply(own_log)]
async fn the_engine_can_be_named_by_its_url(harness: &Harness) {
    let spy = Spy::new();
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = builder.run(harness.site.url.as_str()).await.unwrap();
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    assert_eq!(spy.calls(), [1]);
}
