//! Pausing, seeking and deleting consumers while they run.

use eventbus::{Metadata, Seek};

use crate::fixture::*;

#[apply(any_engine)]
async fn a_paused_consumer_finishes_its_handler_and_starts_no_other(rig: &Rig) {
    let (paused, other) = (Spy::new(), Spy::new());
    let gate = paused.block(0);
    let fifo = Config::fifo;
    let broker =
        rig.start([paused.on_ticks("paused", fifo()), other.on_ticks("other", fifo())]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    paused.begun.wait_for(1).await;
    broker.admin().pause("paused").await.unwrap();
    gate.open();
    paused.handled.wait_for(1).await;
    broker.publish(tick(3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((paused.calls(), other.calls()), (vec![0], numbers(0..4)));

    broker.admin().resume("paused").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(paused.calls(), numbers(0..4));
}

#[apply(durable)]
async fn a_pause_outlasts_a_restart_and_can_be_lifted_from_another_node(rig: &Rig) {
    let (spy, operator) = (Spy::new(), rig.run(rig.builder([]).publish_only()).await.admin());
    rig.start([spy.on_ticks("spy", Config::keyed())]).await.stop().await.unwrap();
    operator.pause("spy").await.unwrap();
    let broker = rig.start([spy.on_ticks("spy", Config::keyed())]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.settled().await.unwrap();
    assert!(spy.calls().is_empty());
    operator.resume("spy").await.unwrap();
    assert_eq!(spy.handled.wait_for(1).await, [1]);
}

#[apply(any_engine)]
async fn seeking_replays_from_the_earliest_a_position_or_a_time(rig: &Rig) {
    let (spies, seen) = ([Spy::new(), Spy::new(), Spy::new()], Recorder::<Metadata>::new());
    let recorder = seen.clone();
    let noting = Registration::new("noting", Config::fifo(), move |tick: Delivery<Tick>| {
        recorder.record(tick.metadata().clone());
        async {}
    });
    let consumers = spies.iter().zip(orderings()).map(|(spy, (id, it))| spy.on_ticks(id, it));
    let broker = rig.start(consumers.chain([noting])).await;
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
async fn seeking_to_the_latest_skips_the_backlog_and_its_retries_but_keeps_dead_letters(rig: &Rig) {
    let handler = |spy: Spy| {
        move |tick: Delivery<Tick>| {
            let handled = spy.clone().handle(tick.n, 0);
            async move { if tick.n == 0 { Err(Failure::permanent("no")) } else { handled.await } }
        }
    };
    let spy = Spy::failing([1]);
    let config = Config::fifo().retry_delay(RetryDelay::fixed(FOREVER));
    let broker = rig.start([Registration::new("spy", config, handler(spy.clone()))]).await;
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
async fn seeking_back_delivers_dead_letters_anew(rig: &Rig) {
    let spy = Spy::failing([1, 2]);
    let broker = rig.start([spy.on_ticks("spy", Config::keyed().attempts(1))]).await;
    broker.publish_all(ticks(0..3)).await.unwrap();
    broker.settled().await.unwrap();
    spy.mend(1);
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((sorted(spy.handled.all()), parked(&broker).await), (vec![0, 0, 1], vec![2]));
}

#[apply(any_engine)]
async fn a_handler_in_flight_neither_undoes_a_seek_nor_runs_beside_the_replay(rig: &Rig) {
    let spy = Spy::new();
    let gate = spy.block(2);
    let broker = rig.start([spy.on_ticks("spy", Config::fifo())]).await;
    broker.publish_all(ticks(0..4)).await.unwrap();
    spy.begun.wait_for(3).await;
    broker.admin().seek("spy", Seek::Earliest).await.unwrap();
    gate.open();
    broker.settled().await.unwrap();
    assert_eq!(spy.calls(), [0, 1, 2, 0, 1, 2, 3]);
    assert_eq!(spy.most_running(), 1);
}

#[apply(any_engine)]
async fn commands_name_an_unknown_consumer_and_spare_a_running_one(rig: &Rig) {
    let admin = rig.start([Spy::new().on_ticks("spy", Config::fifo())]).await.admin();
    for id in ["typo", "nul\0"] {
        let answers = [
            admin.pause(id).await,
            admin.resume(id).await,
            admin.seek(id, Seek::Latest).await,
            admin.delete_consumer(id).await,
        ];
        let names_it = |answer: &_| matches!(answer, Err(Error::UnknownConsumer(it)) if it == id);
        assert!(answers.iter().all(names_it), "{answers:?}");
    }
    assert_mentions(admin.delete_consumer("spy").await.unwrap_err(), &["\"spy\" is running"]);
}

#[apply(durable)]
async fn deleting_an_orphan_takes_its_backlog_and_dead_letters_and_nobody_elses(rig: &Rig) {
    let (spy, once) = (Spy::failing([0]), Config::keyed().attempts(1));
    let old = rig.start(["orphan", "kept"].map(|id| spy.on_ticks(id, once.clone()))).await;
    old.publish(tick(0)).await.unwrap();
    old.settled().await.unwrap();
    old.stop().await.unwrap();

    let broker = rig.start([spy.on_ticks("kept", once.clone())]).await;
    broker.publish(tick(1)).await.unwrap();
    broker.admin().delete_consumer("orphan").await.unwrap();
    let letters = broker.find_exhausted(9).await.unwrap();
    assert_eq!(letters.iter().map(|it| &it.consumer).collect::<Vec<_>>(), ["kept"]);
    let reborn = Spy::new();
    broker.subscribe(reborn.on_ticks("orphan", Config::fifo())).await.unwrap();
    broker.publish(tick(2)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(reborn.calls(), [2]);
}
