//! `stop` and `until_signal`.

use crate::fixture::*;

async fn stopping(broker: &Broker) -> tokio::task::JoinHandle<Result<(), Error>> {
    let stopped = broker.clone();
    let stop = tokio::spawn(async move { stopped.stop().await });
    eventually("it to begin", async || matches!(broker.health().await, Err(Error::Stopped))).await;
    stop
}

#[apply(any_engine)]
async fn stop_waits_for_the_handler_in_flight_and_starts_no_other(harness: &Harness) {
    let spy = Spy::new();
    let gate = spy.block(1);
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    spy.begun.wait_for(2).await;
    let stop = stopping(&broker).await;
    assert!(!stop.is_finished());
    gate.open();
    stop.await.unwrap().unwrap();
    assert_eq!((spy.calls(), spy.handled.all()), (vec![0, 1], vec![0, 1]));
}

#[apply(any_engine)]
async fn after_stop_every_call_fails_as_stopped(harness: &Harness) {
    let broker = harness.start([Spy::new().on_ticks("spy", Config::fifo())]).await;
    broker.health().await.unwrap();
    broker.stop().await.unwrap();
    let answers = [
        broker.publish(tick(1)).await.map(drop),
        broker.publish_all(ticks([])).await.map(drop),
        broker.cancel(&"id".into()).await.map(drop),
        broker.subscribe(Spy::new().on_ticks("late", Config::fifo())).await,
        broker.find_exhausted(1).await.map(drop),
        broker.resubmit("reference").await.map(drop),
        broker.admin().pause("spy").await,
        broker.settled().await,
        broker.health().await,
    ];
    assert!(answers.iter().all(|answer| matches!(answer, Err(Error::Stopped))), "{answers:?}");
    broker.stop().await.unwrap();
    broker.until_signal().await.unwrap();
}

#[apply(any_engine)]
async fn a_handler_in_flight_can_still_publish(harness: &Harness) {
    let (spy, published) = (Spy::new(), Recorder::new());
    let (gate, shared) = (spy.block(0), (spy.clone(), published.clone()));
    let finishing = Registration::new("finishing", Config::fifo(), move |it: Delivery<Tick>| {
        let (spy, published) = shared.clone();
        async move {
            spy.handle(it.n, 1).await.unwrap();
            published.record(it.broker().publish(Echo::of(0)).await.is_ok());
        }
    });
    let broker = harness.start([finishing]).await;
    broker.publish(tick(0)).await.unwrap();
    spy.begun.wait_for(1).await;
    let stop = stopping(&broker).await;
    gate.open();
    stop.await.unwrap().unwrap();
    assert_eq!(published.all(), [true]);
}

#[apply(any_engine)]
async fn a_handler_can_stop_its_own_broker(harness: &Harness) {
    let handler = async |tick: Delivery<Tick>| tick.broker().stop().await;
    let broker = harness.start([Registration::new("stopper", Config::fifo(), handler)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.until_signal().await.unwrap();
    assert!(matches!(broker.publish(tick(1)).await, Err(Error::Stopped)));
}

#[apply(any_engine)]
async fn stop_ends_the_wait_of_settled_and_cancels_a_handler_past_its_timeout(harness: &Harness) {
    let spy = Spy::new();
    spy.block(0);
    let builder = harness.builder([spy.on_ticks("spy", Config::fifo())]);
    let broker = harness.run(builder.stop_timeout(Duration::from_millis(20))).await;
    let id = broker.publish(tick(0)).await.unwrap();
    spy.begun.wait_for(1).await;
    let (settled, stopped) = tokio::join!(broker.settled(), broker.stop());
    assert!(matches!((settled, stopped), (Err(Error::Stopped), Ok(()))));
    let line = harness.logs.wait_for_line("is cancelled").await;
    assert_mentions(line, &["spy", "test.ticked.v1", id.as_str()]);
}

#[apply(durable)]
async fn an_attempt_that_stop_cuts_short_is_not_spent(harness: &Harness) {
    let (deaf, hearing) = (Spy::new(), Recorder::new());
    deaf.block(0);
    let (recorder, once) = (hearing.clone(), Config::fifo().attempts(1));
    let winding_up = Registration::new("hearing", once.clone(), move |tick: Delivery<Tick>| {
        recorder.record(tick.n);
        async move {
            tick.metadata().shutdown().await;
            Err::<(), _>("shutting down")
        }
    });
    let builder = harness.builder([deaf.on_ticks("deaf", once.clone()), winding_up]);
    let broker = harness.run(builder.stop_timeout(Duration::from_millis(200))).await;
    broker.publish(tick(0)).await.unwrap();
    tokio::join!(deaf.begun.wait_for(1), hearing.wait_for(1));
    broker.stop().await.unwrap();

    let spy = Spy::new();
    let broker = harness.start(["deaf", "hearing"].map(|id| spy.on_ticks(id, once.clone()))).await;
    broker.settled().await.unwrap();
    assert_eq!(spy.begun.all(), [(0, 1), (0, 1)]);
}

#[apply(any_engine)]
async fn sigterm_and_ctrl_c_stop_a_process_once_its_handler_is_done(harness: &Harness) {
    if harness.role.is_some() {
        let handler = async |tick: Delivery<Tick>| {
            println!("begun");
            tick.metadata().shutdown().await;
            println!("wound up");
        };
        let broker = harness.start([Registration::new("long", Config::fifo(), handler)]).await;
        let (stopped, _) = tokio::join!(biased; broker.until_signal(), broker.publish(tick(0)));
        return stopped.unwrap();
    }
    for name in ["TERM", "INT"] {
        let mut child = harness.spawn("server");
        child.stdout.wait_for_line("begun").await;
        child.signal(name).await;
        assert!(child.wait().await.success());
        assert_eq!(child.stdout.containing("wound up").len(), 1);
    }
}
