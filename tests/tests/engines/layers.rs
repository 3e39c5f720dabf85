//! Code around every attempt.

use eventbus::{Attempt, Batch, Layer, Next};

use crate::fixture::*;

/// Notes when it is entered and left.
struct Noting(&'static str, Recorder<String>);

impl Layer for Noting {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let Self(name, notes) = self;
        let (consumer, events) = (attempt.consumer(), attempt.events());
        notes.record(format!("{name}: {consumer} {}x{}", events.len(), events[0].attempt()));
        let result = next.run(attempt).await;
        notes.record(format!("{name}: {}", if result.is_ok() { "ok" } else { "failed" }));
        result
    }
}

#[apply(any_engine)]
async fn layers_run_around_each_attempt_with_the_first_outermost(harness: &Harness) {
    let (spy, notes) = (Spy::new(), Recorder::new());
    spy.fail(1, 1);
    let config = hasty(Config::fifo().filter(|tick: &Tick| tick.n > 0));
    let builder = harness.builder([spy.on_ticks("spy", config)]);
    let builder = builder.layer(Noting("a", notes.clone())).layer(Noting("b", notes.clone()));
    let broker = harness.run(builder).await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    broker.settled().await.unwrap();
    let first = ["a: spy 1x1", "b: spy 1x1", "b: failed", "a: failed"];
    assert_eq!(notes.all(), [first, ["a: spy 1x2", "b: spy 1x2", "b: ok", "a: ok"]].concat());
}

#[apply(own_log)]
async fn a_layer_sees_a_whole_batch_and_a_consumer_that_joins_later(harness: &Harness) {
    let notes = Recorder::new();
    let broker = harness.run(harness.builder([]).layer(Noting("a", notes.clone()))).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    let config = Config::fifo().batch(10).start(eventbus::Start::Earliest);
    broker
        .subscribe(Registration::batched("bulk", config, async |_: Batch<Tick>| {}))
        .await
        .unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.all(), ["a: bulk 3x1", "a: ok"]);
}

/// Each key stands for one way of not calling the handler.
struct Obstructive;

impl Layer for Obstructive {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        match attempt.events()[0].key().unwrap() {
            "0" => Ok(()),
            "1" => Err(Failure::permanent("not allowed")),
            "2" => panic!("oh no"),
            "3" => std::future::pending().await,
            _ => next.run(attempt).await,
        }
    }
}

#[apply(any_engine)]
async fn a_layers_answer_panic_or_hang_counts_as_the_handlers(harness: &Harness) {
    let spy = Spy::new();
    let config = hasty(Config::fifo().attempts(2).timeout(Duration::from_millis(500)));
    let broker =
        harness.run(harness.builder([spy.on_ticks("spy", config)]).layer(Obstructive)).await;
    broker.publish_all(ticks(0..5)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [4]);
    let letters = broker.find_exhausted(9).await.unwrap();
    let found: Vec<_> = letters.iter().map(|it| (it.attempts, it.last_error.as_str())).collect();
    let timed_out = "the handler timed out after 500ms";
    assert_eq!(found, [(1, "not allowed"), (2, "the layer panicked: oh no"), (2, timed_out)]);
}

/// Books 100 before the handler and 200 after it, in its transaction.
struct Booking;

impl Layer for Booking {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let Some(mut before) = Sql::of_attempt(attempt) else { return next.run(attempt).await };
        Ledger::book(&mut before, 100).await?;
        next.run(attempt).await?;
        Ok(Ledger::book(&mut Sql::of_attempt(attempt).ok_or("the connection is gone")?, 200)
            .await?)
    }
}

#[apply(handlers)]
async fn a_layers_writes_commit_and_roll_back_with_the_handlers(harness: &Harness) {
    let (ledger, spy, plain) = (Ledger::create(harness.database()).await, Spy::new(), Spy::new());
    spy.fail(1, 2);
    let consumers = [
        ledger.booking("books", hasty(Config::fifo()), &spy),
        plain.on_ticks("plain", Config::fifo()),
    ];
    let broker = harness.run(harness.builder(consumers).layer(Booking)).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((ledger.take().await, plain.calls()), (vec![100, 1, 200], vec![1]));
}

/// Drops the handler once it has begun, and says that all is well.
struct Impatient(Spy);

impl Layer for Impatient {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        tokio::select! {
            result = next.run(attempt) => result,
            _ = self.0.begun.wait_for(1) => Ok(()),
        }
    }
}

#[apply(handlers)]
async fn half_of_a_handlers_work_never_commits(harness: &Harness) {
    let (ledger, spy) = (Ledger::create(harness.database()).await, Spy::new());
    spy.block(None);
    let consumer = ledger.booking("books", Config::fifo().attempts(1), &spy);
    let broker = harness.run(harness.builder([consumer]).layer(Impatient(spy))).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(ledger.take().await, [0; 0]);
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_mentions(letter.last_error, &["a layer dropped the handler"]);
}
