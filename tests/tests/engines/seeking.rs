//! Moving a consumer back or forward.

use eventbus::{DeadLetterFilter, Metadata, OnExhausted, Seek};

use crate::fixture::*;

#[apply(any_engine)]
async fn seeking_replays_from_the_earliest_a_position_or_a_time(harness: &Harness) {
    let (spies, seen) = ([Spy::new(), Spy::new(), Spy::new()], Recorder::<Metadata>::new());
    let recorder = seen.clone();
    let noting = Registration::new("noting", Config::fifo(), move |tick: Delivery<Tick>| {
        recorder.record(tick.metadata().clone());
        async {}
    });
    let consumers = spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let broker = harness.start(consumers.chain([noting])).await;
    broker.publish_all(ticks(0..5)).await.unwrap();
    // The store's clock may tick only once a millisecond.
    tokio::time::sleep(Duration::from_millis(2)).await;
    broker.publish_all(ticks(5..8)).await.unwrap();
    broker.settled().await.unwrap();

    let seen = seen.all();
    for (to, first) in [
        (Seek::Earliest, 0),
        (Seek::Position(seen[3].position()), 3),
        (Seek::Time(seen[5].published_at()), 5),
        (Seek::Time(SystemTime::UNIX_EPOCH), 0),
        (Seek::Time(SystemTime::now() + FOREVER), 8),
        (Seek::Position(0), 0),
        (Seek::Position(u64::MAX), 8),
    ] {
        for (spy, (id, _)) in spies.iter().zip(orderings()) {
            spy.begun.take();
            broker.admin().seek(id, to).await.unwrap();
        }
        broker.settled().await.unwrap();
        assert_eq!(spies[0].calls(), numbers(first..8), "{to:?}");
        assert!(spies.iter().all(|spy| sorted(spy.calls()) == numbers(first..8)), "{to:?}");
    }
}

#[apply(any_engine)]
async fn seeking_to_the_latest_skips_the_backlog_and_its_retries_but_keeps_dead_letters(
    harness: &Harness,
) {
    let handler = |spy: Spy| {
        move |tick: Delivery<Tick>| {
            let handled = spy.clone().handle(tick.n, 0);
            async move { if tick.n == 0 { Err(Failure::permanent("no")) } else { handled.await } }
        }
    };
    let spy = Spy::failing([1]);
    let config = Config::fifo().retry_delay(RetryDelay::fixed(FOREVER));
    let broker = harness.start([Registration::new("spy", config, handler(spy.clone()))]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    spy.begun.wait_for(1).await;
    eventually("the first to be parked", async || parked(&broker).await == [0]).await;
    broker.publish(tick(4)).await.unwrap();
    broker.admin().seek("spy", Seek::Latest).await.unwrap();
    broker.publish(tick(5)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), parked(&broker).await), (vec![1, 5], vec![0]));
}

#[apply(any_engine)]
async fn seeking_back_delivers_dead_letters_anew(harness: &Harness) {
    let spy = Spy::failing([1, 2]);
    let broker = harness.start([spy.on_ticks("spy", Config::keyed().attempts(1))]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    spy.mend(1);
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((sorted(spy.handled.all()), parked(&broker).await), (vec![0, 0, 1], vec![2]));
}

#[apply(any_engine)]
async fn a_handler_in_flight_neither_undoes_a_seek_nor_runs_beside_the_replay(harness: &Harness) {
    let spy = Spy::new();
    let gate = spy.block(2);
    let broker = harness.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    spy.begun.wait_for(3).await;
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    gate.open();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2, 0, 1, 2, 3]);
    assert_eq!(spy.most_running(), 1);
}

/// Leaves a paused consumer with tick 0 parked, 1 held behind it, and 2 and 3 handled.
async fn paused_with_a_held_key(harness: &Harness, spy: &Spy) -> Broker {
    spy.fail(0, 1);
    let holding = Config::keyed().attempts(1).on_exhausted(OnExhausted::Hold);
    let broker = harness.start([spy.on_ticks("spy", holding)]).await;
    broker.publish_all([keyed("a", 0), keyed("a", 1), tick(2), tick(3)]).await.unwrap();
    broker.settled().await.unwrap();
    broker.admin().pause("spy").await.unwrap();
    spy.begun.take();
    broker
}

#[apply(any_engine)]
async fn a_seek_that_another_replaces_costs_nothing(harness: &Harness) {
    let spy = Spy::new();
    let broker = paused_with_a_held_key(harness, &spy).await;
    let admin = broker.admin();
    for to in [Seek::Earliest, Seek::Latest, Seek::Position(4)] {
        admin.seek("spy", to).await.unwrap();
    }
    assert!(status_of(&broker, "spy").await.seek_pending);
    admin.resume("spy").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((spy.calls(), parked(&broker).await), (vec![3], vec![0]));
    admin.resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [3, 0, 1]);
}

#[apply(own_log)]
async fn status_shows_the_backlog_that_a_pending_seek_would_leave(harness: &Harness) {
    let broker = paused_with_a_held_key(harness, &Spy::new()).await;
    for (to, backlog) in [(Seek::Earliest, 4), (Seek::Latest, 0), (Seek::Position(4), 2)] {
        broker.admin().seek("spy", to).await.unwrap();
        assert_eq!(status_of(&broker, "spy").await.backlog, backlog, "{to:?}");
    }
}

#[apply(any_engine)]
async fn a_pending_seek_does_not_skip_what_is_resubmitted_after_it(harness: &Harness) {
    let spy = Spy::new();
    let broker = paused_with_a_held_key(harness, &spy).await;
    broker.admin().seek("spy", Seek::Latest).await.unwrap();
    broker.admin().resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    broker.admin().resume("spy").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0]);
}

#[apply(durable)]
async fn the_seek_of_a_stopped_consumer_waits_for_its_start(harness: &Harness) {
    let (spy, publisher) = (Spy::failing([0]), harness.publisher().await);
    let consumer = || [spy.on_ticks("spy", Config::fifo().attempts(1))];
    harness.drain(consumer()).await;
    publisher.publish_all(ticks(0..3)).await.unwrap();
    harness.drain(consumer()).await;
    for to in [Seek::Earliest, Seek::Position(3)] {
        publisher.admin().seek("spy", to).await.unwrap();
    }
    harness.drain(consumer()).await;
    assert_eq!((spy.calls(), parked(&publisher).await), (vec![0, 1, 2, 2], vec![0]));
}

/// Leaves tick 2 waiting for its retry, and the log empty.
async fn pruned_up_to_a_retry(harness: &Harness) -> Broker {
    let config = Config::fifo().retry_delay(RetryDelay::fixed(FOREVER));
    let builder = harness.builder([Spy::failing([2]).on_ticks("spy", config)]);
    let broker = harness.run(builder.retention(Duration::ZERO)).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    let is_pruned = async || {
        let status = broker.admin().status().await.unwrap();
        (status.head, status.events) == (3, 0)
    };
    eventually("pruning", is_pruned).await;
    broker
}

#[apply(own_log)]
async fn seeking_to_the_earliest_keeps_retries_and_says_how_much_is_gone(harness: &Harness) {
    let broker = pruned_up_to_a_retry(harness).await;
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    assert_eq!(status_of(&broker, "spy").await.retries, 1);
    assert_mentions(harness.logs.wait_for_line("retention has deleted").await, &["WARN", "gone=3"]);
}

#[apply(own_log)]
async fn a_place_that_retention_has_passed_is_refused_with_what_is_left(harness: &Harness) {
    let before = SystemTime::now() - Duration::from_secs(1);
    let broker = pruned_up_to_a_retry(harness).await;
    broker.publish_all(ticks(3..5)).await.unwrap();
    for to in [Seek::Position(3), Seek::Position(0), Seek::Time(before)] {
        let refusal = broker.admin().seek("spy", to).await.unwrap_err();
        assert_mentions(refusal, &["up to position 3", "2 are left, at positions 4 to 5"]);
    }
    assert_eq!(status_of(&broker, "spy").await.backlog, 3);
    broker.admin().seek("spy", Seek::Position(4)).await.unwrap();
    broker.settled().await.unwrap();
}

#[apply(sql)]
async fn a_node_of_format_1_that_starts_drops_a_seek_that_it_would_run_past(harness: &Harness) {
    harness.drain([Spy::new().on_ticks("spy", Config::fifo())]).await;
    let (publisher, members) = (harness.publisher().await, harness.database().table("member"));
    publisher.admin().seek("spy", Seek::Latest).await.unwrap();
    assert!(status_of(&publisher, "spy").await.seek_pending);
    harness
        .database()
        .execute(&format!(
            "insert into {members} (consumer, node, takes) values (1, 'older', '[]')"
        ))
        .await;
    assert!(!status_of(&publisher, "spy").await.seek_pending);
}
