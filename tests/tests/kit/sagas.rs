//! Sagas, in virtual time.

use std::time::Duration;

use eventbus::{DeadLetterFilter, Outcome, RawEvent, Saga, SagaPhase, event, saga, testing};
use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize};

use crate::fixture::*;

const HOUR: Duration = Duration::from_secs(60 * 60);

#[event(name = "order.extended.v1")]
#[derive(Serialize, Deserialize)]
struct Extended {
    order: u32,
    timer: String,
}

#[event(name = "order.refunded.v1")]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Refunded(u32);

#[derive(Serialize, Deserialize)]
struct Dunning {
    order: u32,
}

#[saga(id = "dunning", start_within = "2h")]
impl Dunning {
    #[start(key = order)]
    fn placed(placed: &Placed, saga: &mut Saga) -> anyhow::Result<Self> {
        saga.set_timer("deadline", DAY);
        Ok(Self { order: placed.order })
    }

    #[on(key = order)]
    fn extended(&mut self, extended: &Extended, saga: &mut Saga) {
        saga.set_timer(&extended.timer, DAY);
    }

    #[on(key = order)]
    fn paid(&mut self, _: &Paid, saga: &mut Saga) {
        saga.complete();
    }

    #[late(key = order)]
    fn paid_too_late(&self, _: &Paid, saga: &mut Saga) {
        saga.publish(Refunded(self.order));
    }

    #[timer]
    fn deadline(&mut self, saga: &mut Saga) {
        saga.publish(ReminderDue { order: self.order });
        saga.complete();
    }
}

fn dunning() -> eventbus::Builder {
    eventbus::builder().only(["dunning"])
}

fn reminders(broker: &testing::TestBroker) -> Vec<(u32, Duration)> {
    broker.published::<ReminderDue>().iter().map(|it| (it.order, it.elapsed())).collect()
}

#[apply(on_each_engine)]
async fn a_timer_fires_once_at_its_last_time_and_never_for_a_later_instance(engine: Engine) {
    let everything = eventbus::Registration::new(
        "all",
        eventbus::Config::fifo().pattern("*"),
        async |_: eventbus::Delivery<RawEvent>| {},
    );
    let broker = engine.start(dunning().subscribe(everything)).await;
    broker.publish_all([1, 2, 3].map(placed)).await.unwrap();
    broker.advance(HOUR).await;
    broker.publish(Extended { order: 2, timer: "deadline".into() }).await.unwrap();
    broker.publish(Paid { order: 3 }).await.unwrap();
    broker.advance(HOUR).await;
    broker.publish(placed(3)).await.unwrap();
    broker.settle().await;
    assert_eq!(reminders(&broker), [(1, DAY), (2, DAY + HOUR), (3, DAY + 2 * HOUR)]);
    broker.publish(Paid { order: 1 }).await.unwrap();
    broker.settle().await;
    broker.published::<Refunded>().assert_eq([Refunded(1)]);
    broker
        .handled::<RawEvent>("all")
        .matching(|it| it.envelope().name().starts_with("eventbus."))
        .assert_none();
    broker.assert_nothing_parked();
}

#[apply(on_each_engine)]
async fn a_timer_that_is_due_already_is_still_cancelled(engine: Engine) {
    let broker = engine.start(dunning()).await;
    broker.publish(placed(1)).await.unwrap();
    broker.advance(HOUR).await;
    broker.admin().pause("dunning").await.unwrap();
    broker.publish(Paid { order: 1 }).await.unwrap();
    broker.publish(placed(1)).await.unwrap();
    broker.advance(DAY).await;
    broker.admin().resume("dunning").await.unwrap();
    broker.settle().await;
    assert_eq!(reminders(&broker), [(1, 2 * DAY + HOUR)]);
}

#[apply(on_each_engine)]
async fn an_event_whose_start_never_comes_is_parked_as_itself_and_holds_nothing(engine: Engine) {
    let broker = engine.start(dunning()).await;
    let id = broker.publish(Paid { order: 1 }).tenant("acme").await.unwrap();
    broker.settle().await;
    let parked = broker.parked::<Paid>("dunning").assert_one();
    assert_eq!(
        (parked.elapsed(), parked.envelope().id(), parked.envelope().tenant()),
        (2 * HOUR, &id, Some("acme"))
    );
    assert_mentions(parked.last_error().unwrap(), &["\"1\"", "within 2h"]);

    let phase =
        async || broker.admin().saga_instance("dunning", "1", None).await.unwrap().unwrap().phase;
    let start = broker.publish(placed(1)).tenant("acme").await.unwrap();
    assert_eq!(
        (broker.wait_for(&start, "dunning").await.unwrap(), phase().await),
        (Outcome::Handled, SagaPhase::Open)
    );
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.settle().await;
    assert_eq!((phase().await, reminders(&broker)), (SagaPhase::Completed, vec![]));
}

#[apply(on_each_engine)]
async fn a_start_that_was_published_in_time_finds_its_early_events_however_late_it_runs(
    engine: Engine,
) {
    let broker = engine.start(dunning()).await;
    broker.publish_all([1, 2].map(|order| Paid { order })).await.unwrap();
    broker.advance(HOUR).await;
    broker.publish(Paid { order: 2 }).await.unwrap();
    broker.advance(HOUR / 2).await;
    broker.admin().pause("dunning").await.unwrap();
    broker.publish(placed(1)).await.unwrap();
    broker.publish(Extended { order: 1, timer: "runs-only-if-it-overtakes".into() }).await.unwrap();
    broker.advance(HOUR).await;
    broker.admin().resume("dunning").await.unwrap();
    broker.settle().await;
    let parked =
        Vec::from_iter(broker.parked::<Paid>("dunning").iter().map(|it| (it.order, it.elapsed())));
    assert_eq!((parked, reminders(&broker)), (vec![(2, HOUR * 5 / 2), (2, 3 * HOUR)], vec![]));
    broker.parked::<Extended>("dunning").assert_none();
}

#[tokio::test]
async fn a_misspelt_timer_fails_its_step() {
    let broker = Engine::Memory.start(dunning()).await;
    broker.publish(placed(1)).await.unwrap();
    broker.publish(Extended { order: 1, timer: "dedline".into() }).await.unwrap();
    broker.advance(HOUR).await;
    let parked = broker.parked::<Extended>("dunning").assert_one();
    assert_mentions(parked.last_error().unwrap(), &["\"dedline\"", "\"deadline\""]);
}

#[tokio::test]
async fn duplicates_and_interruptions_repeat_no_step() {
    for engine in [Engine::Memory, Engine::Sqlite] {
        testing::hostile(0..12, async || {
            let broker = engine.start(dunning()).await;
            broker.publish(Paid { order: 0 }).await.unwrap();
            broker.publish_all((0..4).map(placed)).await.unwrap();
            broker.publish_all([Paid { order: 1 }, Paid { order: 1 }]).await.unwrap();
            broker.settle().await;
            let mut reminded = reminders(&broker);
            reminded.sort();
            assert_eq!(reminded, [(2, DAY), (3, DAY)]);
            broker.published::<Refunded>().assert_eq([Refunded(1)]);
        })
        .await;
    }
}
