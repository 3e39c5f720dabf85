//! What counts as a failed attempt, and when the next one comes.

use std::time::Instant;

use crate::fixture::*;

#[apply(any_engine)]
async fn an_event_gets_five_attempts_by_default(harness: &Harness) {
    let spies = [Spy::failing([1]), Spy::failing([1]), Spy::failing([1])];
    let consumers =
        spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, hasty(it)));
    let broker = harness.start(consumers).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    for spy in spies {
        assert_eq!(spy.attempts_at(1), [1, 2, 3, 4, 5]);
    }
    assert_eq!(parked(&broker).await, [1, 1, 1]);
}

#[test]
fn the_default_delay_doubles_from_five_seconds_to_five_minutes() {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    let calls = runtime.unwrap().block_on(async {
        let calls = Recorder::new();
        let broker = eventbus::builder().only([""; 0]).run(eventbus::Memory).await.unwrap();
        let recorder = calls.clone();
        let fail = move |_: Delivery<Tick>| {
            recorder.record(tokio::time::Instant::now());
            async { Err::<(), _>("no") }
        };
        broker.consume("failing", Config::default().attempts(9), fail).await.unwrap();
        broker.publish(tick(1)).await.unwrap();
        broker.settled().await.unwrap();
        calls.all()
    });
    let waits: Vec<_> = calls.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
    assert_eq!(waits.len(), 8);
    for (wait, plain) in waits.iter().zip([5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 300.0, 300.0]) {
        assert!((plain..plain * 1.2 + 0.1).contains(wait), "{waits:?}");
    }
}

#[apply(any_engine)]
async fn a_retry_never_comes_before_its_delay(harness: &Harness) {
    const DELAY: Duration = Duration::from_millis(150);
    let (asked, calls) = (Recorder::new(), Recorder::new());
    let (asking, calling) = (asked.clone(), calls.clone());
    let delay = RetryDelay::from_fn(move |spent| {
        asking.record(spent);
        DELAY
    });
    let fail = move |_: Delivery<Tick>| {
        calling.record(Instant::now());
        async { Err::<(), _>("no") }
    };
    let config = Config::fifo().attempts(3).retry_delay(delay);
    let broker = harness.start([Registration::new("failing", config, fail)]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(asked.all(), [1, 2]);
    // The store's clock may tick only once a millisecond.
    let least = DELAY - Duration::from_millis(2);
    assert!(calls.all().windows(2).all(|pair| pair[1] - pair[0] >= least), "{calls:?}");
}

#[apply(any_engine)]
async fn a_handler_can_park_at_once_or_choose_its_delay(harness: &Harness) {
    let handler = |tick: Delivery<Tick>| async move {
        Err::<(), _>(match tick.n {
            0 => Failure::permanent("hopeless"),
            _ => Failure::retry_after(Duration::from_millis(1), "busy"),
        })
    };
    let config = Config::fifo().attempts(3).retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([Registration::new("choosy", config, handler)]).await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    broker.settled().await.unwrap();
    let letters = broker.find_exhausted(10).await.unwrap();
    let found: Vec<_> = letters.iter().map(|it| (it.attempts, it.last_error.as_str())).collect();
    assert_eq!(found, [(1, "hopeless"), (3, "busy")]);
}

#[apply(any_engine)]
async fn a_panic_anywhere_in_users_code_is_a_failed_attempt_and_takes_no_worker(harness: &Harness) {
    let spy = Spy::new();
    let handling = spy.clone();
    let handler = move |tick: Delivery<Tick>| {
        assert!(tick.n != 1, "before the future");
        let spy = handling.clone();
        async move {
            assert!(tick.n != 2, "in the future");
            spy.handle(tick.n, 1).await
        }
    };
    let config = hasty(Config::fifo()).attempts(2).filter(|tick: &Tick| {
        assert!(tick.n != 0, "in the filter");
        true
    });
    let broker = harness.start([Registration::new("panicky", config, handler)]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [3]);
    let letters = broker.find_exhausted(10).await.unwrap();
    let found: Vec<_> = letters.iter().map(|it| (it.attempts, it.last_error.clone())).collect();
    let errors = [
        "the filter panicked: in the filter",
        "the handler panicked: before the future",
        "the handler panicked: in the future",
    ];
    assert_eq!(found, errors.map(|error| (2, error.to_owned())));
}

#[apply(any_engine)]
async fn an_attempt_past_its_timeout_is_cancelled_and_counts(harness: &Harness) {
    let spy = Spy::new();
    spy.block(0);
    let config = hasty(Config::fifo()).attempts(2).timeout(Duration::from_millis(50));
    let broker = harness.start([spy.on_ticks("slow", config)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.attempts_at(0), [1, 2]);
    assert_mentions(&broker.find_exhausted(1).await.unwrap()[0].last_error, &["timed out", "50ms"]);
}

#[apply(any_engine)]
async fn in_a_flood_of_failures_each_event_gets_its_whole_budget(harness: &Harness) {
    let spy = Spy::failing(0..1200);
    let broker = harness.start([spy.on_ticks("spy", hasty(Config::unordered()).attempts(2))]).await;
    broker.publish_all(ticks(0..1200)).await.unwrap();
    broker.settled().await.unwrap();
    let expected: Vec<_> = (0..1200).flat_map(|n| [(n, 1), (n, 2)]).collect();
    assert!(sorted(spy.begun.all()) == expected);
    assert!(parked(&broker).await == numbers(0..1200));
}

#[apply(any_engine)]
async fn a_permanent_failure_inside_anyhow_is_parked_at_once(harness: &Harness) {
    let handler = async |_: Delivery<Tick>| {
        let failure = Failure::permanent(std::io::Error::other("no such card"));
        assert!(failure.source().is_some_and(|it| it.is::<std::io::Error>()));
        Err::<(), _>(anyhow::anyhow!(failure).context("charging"))
    };
    let config = Config::fifo().retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([Registration::new("wrapped", config, handler)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!(letter.attempts, 1);
    assert_mentions(letter.last_error, &["charging", "no such card"]);
}

#[tokio::test(start_paused = true)]
async fn events_that_fail_together_do_not_return_together() {
    let (began, returns) = (tokio::time::Instant::now(), Recorder::new());
    let recorder = returns.clone();
    let fail_once = move |tick: Delivery<Tick>| {
        let again = (tick.metadata().attempt() > 1).then(|| recorder.record(began.elapsed()));
        async move { again.ok_or("not yet") }
    };
    let broker = eventbus::builder().only([""; 0]).run(eventbus::Memory).await.unwrap();
    broker.consume("failing", Config::unordered(), fail_once).await.unwrap();
    broker.publish_all(ticks(0..400)).await.unwrap();
    broker.settled().await.unwrap();
    let tenths = returns
        .all()
        .iter()
        .map(|it| it.as_millis() / 100)
        .collect::<std::collections::BTreeSet<_>>();
    assert!((50..60).all(|tenth| tenths.contains(&tenth)) && tenths.len() <= 11, "{tenths:?}");
}
