//! `on_exhausted = hold`.

use eventbus::{DeadLetterFilter, OnExhausted};

use crate::fixture::*;

fn holding(spy: &Spy, config: Config) -> Registration {
    spy.on_ticks("holding", config.attempts(1).on_exhausted(OnExhausted::Hold))
}

async fn resubmit_one(broker: &Broker) {
    assert_eq!(broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap(), 1);
    broker.settled().await.unwrap();
}

#[apply(any_engine)]
async fn a_dead_letter_holds_a_fifo_queue_until_it_succeeds(harness: &Harness) {
    let spy = Spy::failing([1]);
    let broker = harness.start([holding(&spy, Config::fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    broker.publish_all(ticks(3..5000)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.begun.take(), [(0, 1), (1, 1)]);

    resubmit_one(&broker).await;
    assert_eq!(spy.begun.take(), [(1, 1)]);
    spy.mend(1);
    resubmit_one(&broker).await;
    assert!(spy.calls() == numbers(1..5000));
}

#[apply(any_engine)]
async fn a_dead_letter_holds_its_own_key_only(harness: &Harness) {
    let spy = Spy::failing([0]);
    let broker = harness.start([holding(&spy, Config::keyed())]).await;
    for first in [0, 100] {
        broker.publish_all((first..first + 100).map(|n| keyed(n % 50, n))).await.unwrap();
        broker.settled().await.unwrap();
    }
    assert_eq!(sorted(spy.handled.take()), numbers((0..200).filter(|n| n % 50 != 0)));
    spy.mend(0);
    resubmit_one(&broker).await;
    assert_eq!(spy.handled.all(), [0, 50, 100, 150]);
}

#[apply(any_engine)]
async fn discarding_lets_what_waited_run_up_to_the_next_dead_letter(harness: &Harness) {
    let spies = [Spy::failing([0, 3]), Spy::failing([0, 3])];
    let hold = |config: Config| config.attempts(1).on_exhausted(OnExhausted::Hold);
    let broker = harness
        .start([
            spies[0].on_ticks("fifo", hold(Config::fifo())),
            spies[1].on_ticks("keyed", hold(Config::keyed())),
        ])
        .await;
    broker.publish_all((0..6).map(|n| keyed("same", n))).await.unwrap();
    for (last_call, dead_letters) in [(0, 2), (3, 2), (5, 0)] {
        broker.settled().await.unwrap();
        assert_eq!(spies.each_ref().map(Spy::calls), [0, 1].map(|_| numbers(0..=last_call)));
        let discarded = broker.admin().discard_all(&DeadLetterFilter::all()).await.unwrap();
        assert_eq!(discarded, dead_letters);
    }
}

/// The report of progress is the one way to act in the middle of the call.
#[apply(any_engine)]
async fn discarding_all_spares_an_event_that_it_frees_and_that_is_then_parked(harness: &Harness) {
    use eventbus::DeadLetterChange::Discard;
    use tokio::{runtime::Handle, task::block_in_place};

    let broker = harness.start([holding(&Spy::failing(0..3), Config::fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    let (admin, all) = (broker.admin(), DeadLetterFilter::all());
    let settle = |_| block_in_place(|| Handle::current().block_on(broker.settled())).unwrap();
    let discarded = admin
        .change_dead_letters(&admin.select_dead_letters(&all).await.unwrap(), Discard, settle)
        .await
        .unwrap();
    assert_eq!((discarded, parked(&broker).await), (1, vec![1]));
}

#[apply(durable)]
async fn a_hold_outlasts_a_restart(harness: &Harness) {
    let spy = Spy::failing([0]);
    let mut broker = harness.start([holding(&spy, Config::keyed())]).await;
    for n in 0..3 {
        broker.publish(keyed("same", n)).await.unwrap();
        broker.settled().await.unwrap();
        broker.stop().await.unwrap();
        broker = harness.start([holding(&spy, Config::keyed())]).await;
    }
    spy.mend(0);
    resubmit_one(&broker).await;
    assert_eq!(spy.calls(), [0, 0, 1, 2]);
}

#[apply(durable)]
async fn a_binary_that_no_longer_holds_runs_what_waited(harness: &Harness) {
    let spy = Spy::failing([0]);
    let broker = harness.start([holding(&spy, Config::keyed())]).await;
    broker.publish_all((0..3).map(|n| keyed("same", n))).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    let broker = harness.start([spy.on_ticks("holding", Config::keyed())]).await;
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), parked(&broker).await), (vec![0, 1, 2], vec![0]));
}

#[apply(any_engine)]
async fn holding_without_an_order_is_refused(harness: &Harness) {
    let builder = harness.builder([holding(&Spy::new(), Config::unordered())]);
    assert_mentions(harness.try_run(builder).await.unwrap_err(), &["hold", "`fifo` or `keyed`"]);
}
