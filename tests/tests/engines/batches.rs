//! `batch = N`.

use eventbus::Batch;

use crate::fixture::*;

/// Gives each event of a batch to the spy, and records the batches that succeed.
fn batched(id: &str, config: Config, spy: &Spy, whole: &Recorder<Vec<u32>>) -> Registration {
    let shared = (spy.clone(), whole.clone());
    Registration::batched(id, hasty(config), move |batch: Batch<Tick>| {
        let (spy, whole) = shared.clone();
        async move {
            for (tick, about) in batch.iter().zip(batch.metadata()) {
                assert_eq!(about.key(), Some(tick.key.as_str()));
                spy.clone().handle(tick.n, about.attempt()).await?;
            }
            whole.record(batch.iter().map(|tick| tick.n).collect());
            Ok::<_, Failure>(())
        }
    })
}

#[apply(any_engine)]
async fn a_batch_never_waits_to_fill_up_and_never_passes_its_size(harness: &Harness) {
    let (spy, whole) = (Spy::new(), Recorder::new());
    let broker = harness.start([batched("batched", Config::fifo().batch(10), &spy, &whole)]).await;
    broker.publish(tick(0)).await.unwrap();
    assert_eq!(whole.wait_for(1).await, [[0]]);
    broker.publish_all(ticks(1..96)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(whole.all().concat(), numbers(0..96));
    assert_eq!(whole.all().iter().map(Vec::len).max(), Some(10));
}

#[apply(any_engine)]
async fn a_failed_batch_is_narrowed_until_only_the_guilty_spend_attempts(harness: &Harness) {
    const GUILTY: [u32; 3] = [0, 37, 38];
    let cases = orderings().map(|case| (case, Spy::failing(GUILTY), Recorder::new()));
    let consumers = cases.iter().map(|((id, config), spy, whole)| {
        batched(id, config.clone().batch(16).attempts(2), spy, whole)
    });
    let broker = harness.start(consumers).await;
    broker.publish_all((0..100).map(|n| keyed(n % 5, n))).await.unwrap();
    broker.settled().await.unwrap();

    assert_eq!(parked(&broker).await, GUILTY.map(|n| [n; 3]).concat());
    assert!(broker.find_exhausted(9).await.unwrap().iter().all(|letter| letter.attempts == 2));
    for ((id, _), spy, whole) in cases {
        let handled = whole.all().concat();
        assert_eq!(sorted(handled.clone()), numbers((0..100).filter(|n| !GUILTY.contains(n))));
        assert!(spy.begun.all().iter().all(|(n, attempt)| *attempt == 1 || GUILTY.contains(n)));
        let key_is_sorted = |key| handled.iter().filter(|n| *n % 5 == key).is_sorted();
        assert!(id == "unordered" || (0..5).all(key_is_sorted), "{id}: {handled:?}");
        assert!(id != "fifo" || handled.is_sorted(), "{handled:?}");
    }
}

#[apply(any_engine)]
async fn batches_grow_back_after_a_failure(harness: &Harness) {
    let (spy, whole) = (Spy::failing([3]), Recorder::new());
    let config = Config::fifo().batch(20).attempts(1);
    let broker = harness.start([batched("batched", config, &spy, &whole)]).await;
    broker.publish_all(ticks(0..200)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(whole.all().iter().map(Vec::len).max(), Some(20));
}

#[apply(any_engine)]
async fn a_batch_leaves_out_what_the_filter_rejects_and_is_never_empty(harness: &Harness) {
    let (spy, whole) = (Spy::new(), Recorder::new());
    let config = Config::fifo().batch(4).filter(|tick: &Tick| tick.n % 10 == 9);
    let broker = harness.start([batched("batched", config, &spy, &whole)]).await;
    broker.publish_all(ticks(0..30)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(whole.all().concat(), [9, 19, 29]);
    assert!(!whole.all().contains(&vec![]));
}

#[apply(any_engine)]
async fn a_batch_that_asks_to_wait_does_so_whole(harness: &Harness) {
    let sizes = Recorder::new();
    let recorder = sizes.clone();
    let throttled = Registration::batched(
        "batched",
        Config::unordered().workers(1).batch(500),
        move |batch: Batch<Tick>| {
            recorder.record(batch.len());
            async { Err::<(), _>(Failure::retry_after(FOREVER, "too many requests")) }
        },
    );
    let broker = harness.start([throttled]).await;
    broker.publish_all(ticks(0..500)).await.unwrap();
    eventually("all to wait", async || status_of(&broker, "batched").await.retries == 500).await;
    assert_eq!(sizes.all().iter().sum::<usize>(), 500);
}
