//! What `settled` waits for, and what it does not.

use eventbus::{EventId, Publish};

use crate::fixture::*;

type Timing = fn(Publish<'_, EventId>) -> Publish<'_, EventId>;

const AT_ONCE: Timing = |publish| publish;

/// Answers tick `n` with tick `n - 1`, down to 0.
fn counting_down(spy: &Spy, outer: Recorder<Broker>, timing: Timing) -> Registration {
    let spy = spy.clone();
    Registration::new("countdown", hasty(Config::unordered()), move |it: Delivery<Tick>| {
        let (spy, outer) = (spy.clone(), outer.all().pop());
        async move {
            spy.handle(it.n, it.metadata().attempt()).await?;
            if it.n > 0 {
                let broker = outer.unwrap_or_else(|| it.broker());
                timing(broker.publish(tick(it.n - 1))).await?;
            }
            Ok::<_, Failure>(())
        }
    })
}

#[apply(any_engine)]
async fn settled_follows_a_cascade_through_retries_whichever_broker_it_uses(harness: &Harness) {
    let (spy, outer) = (Spy::new(), Recorder::new());
    let broker = harness.start([counting_down(&spy, outer.clone(), AT_ONCE)]).await;
    for _ in ["the handler's own", "the application's"] {
        spy.fail(3, 2);
        broker.publish(tick(8)).await.unwrap();
        broker.settled().await.unwrap();
        assert_eq!(spy.handled.take(), numbers((0..=8).rev()));
        outer.record(broker.clone());
    }
}

#[apply(any_engine)]
async fn settled_follows_events_that_are_due_when_a_handler_publishes_them(harness: &Harness) {
    let spy = Spy::new();
    let overdue = counting_down(&spy, Recorder::new(), |it| it.at(SystemTime::UNIX_EPOCH));
    let broker = harness.start([overdue]).await;
    spy.fail(3, 2);
    broker.publish(tick(8)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.handled.take(), numbers((0..=8).rev()));
}

#[apply(any_engine)]
async fn settled_returns_although_an_event_keeps_scheduling_itself(harness: &Harness) {
    let spy = Spy::new();
    let timer = counting_down(&spy, Recorder::new(), |it| it.delay(Duration::from_micros(1)));
    let broker = harness.start([timer]).await;
    broker.publish(tick(u32::MAX)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.handled.all()[0], u32::MAX);
}

#[apply(any_engine)]
async fn settled_returns_although_others_keep_publishing(harness: &Harness) {
    let spy = Spy::new();
    let broker = harness.start([counting_down(&spy, Recorder::new(), AT_ONCE)]).await;
    broker.publish(tick(4)).await.unwrap();
    let traffic = async {
        loop {
            broker.publish(tick(1)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        settled = broker.settled() => settled.unwrap(),
        () = traffic => {}
    }
    assert!(spy.handled.all().contains(&2));
}

#[apply(any_engine)]
async fn settled_refuses_to_wait_for_the_handler_that_calls_it(harness: &Harness) {
    let handler = async |tick: Delivery<Tick>| tick.broker().settled().await;
    let broker =
        harness.start([Registration::new("vain", Config::fifo().attempts(1), handler)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["from outside"]);
}

#[apply(durable)]
async fn settled_ignores_consumers_that_this_node_does_not_run(harness: &Harness) {
    let (absent, present) = (Spy::new(), Spy::new());
    let publisher =
        harness.run(harness.builder([absent.on_ticks("absent", Config::fifo())]).publish_only());
    let publisher = publisher.await;
    let broker = harness.start([present.on_ticks("present", Config::fifo())]).await;
    publisher.publish(tick(1)).await.unwrap();
    publisher.settled().await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((absent.calls(), present.calls()), (vec![], vec![1]));
}
