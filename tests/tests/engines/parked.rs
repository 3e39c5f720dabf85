//! The event that tells of a dead letter.

use eventbus::{Metadata, Parked, RawEvent};

use crate::fixture::*;

fn alarm(heard: &Recorder<(Parked, Metadata)>, fails: bool) -> Registration {
    let heard = heard.clone();
    Registration::new("alarm", Config::keyed().attempts(1), move |it: Delivery<Parked>| {
        heard.record((Parked::clone(&it), it.metadata().clone()));
        async move { if fails { Err("the pager is down") } else { Ok(()) } }
    })
}

#[apply(any_engine)]
async fn each_dead_letter_is_told_once_with_its_reference_and_its_events_context(
    harness: &Harness,
) {
    let (spy, heard) = (Spy::failing([1]), Recorder::new());
    spy.fail(0, 1);
    let consumers = [spy.on_ticks("spy", hasty(Config::fifo().attempts(2))), alarm(&heard, false)];
    let broker = harness.run(harness.builder(consumers).inherit_headers(["actor"])).await;
    let ids = broker.publish_all(ticks(0..3)).tenant("acme").header("actor", "u-7").await.unwrap();
    broker.settled().await.unwrap();

    let [(parked, about)] = &heard.all()[..] else { panic!("{:?}", heard.all()) };
    assert_eq!([&parked.consumer, &parked.error], ["spy", "event 1 fails at attempt 2"]);
    assert_eq!([&parked.event_id, &parked.event_name], [ids[1].as_str(), "test.ticked.v1"]);
    let context = [about.key(), about.tenant(), about.causation_id(), about.header("actor")];
    assert_eq!(context, ["spy", "acme", ids[1].as_str(), "u-7"].map(Some));

    assert!(broker.resubmit(&parked.reference).await.unwrap());
    broker.settled().await.unwrap();
    let again = broker.find_exhausted(1).await.unwrap().remove(0).reference;
    let told: Vec<_> = heard.all().into_iter().map(|(it, _)| it.reference).collect();
    assert_eq!(told, [parked.reference.clone(), again]);
}

#[apply(any_engine)]
async fn a_parked_that_is_parked_tells_nobody(harness: &Harness) {
    let heard = Recorder::new();
    let failing = Spy::failing([0]).on_ticks("spy", Config::fifo().attempts(1));
    let broker = harness.start([failing, alarm(&heard, true)]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!((heard.all().len(), broker.find_exhausted(9).await.unwrap().len()), (1, 2));
    assert_eq!(broker.admin().status().await.unwrap().events, 2);
}

#[apply(any_engine)]
async fn it_is_not_written_unless_a_consumer_asks_for_it(harness: &Harness) {
    let all =
        Registration::new("all", Config::keyed().pattern("*"), async |_: Delivery<RawEvent>| {});
    let failing = Spy::failing([0]).on_ticks("spy", Config::fifo().attempts(1));
    let broker = harness.start([failing, all]).await;
    broker.publish(tick(0)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(
        (parked(&broker).await, broker.admin().status().await.unwrap().events),
        (vec![0], 1)
    );
}

#[apply(durable)]
async fn it_waits_for_a_consumer_that_runs_elsewhere_and_later(harness: &Harness) {
    let heard = Recorder::new();
    harness.drain([alarm(&heard, false)]).await;
    let worker =
        harness.start([Spy::failing([0]).on_ticks("spy", Config::fifo().attempts(1))]).await;
    worker.publish(tick(0)).await.unwrap();
    worker.settled().await.unwrap();
    worker.stop().await.unwrap();
    harness.drain([alarm(&heard, false)]).await;
    assert_eq!(heard.all().len(), 1);
}

#[apply(sqlite_only)]
async fn a_dead_letter_does_not_commit_without_it(harness: &Harness) {
    harness.expect_outage();
    let (spy, heard, database) = (Spy::failing([0]), Recorder::new(), harness.database());
    let broker = harness
        .start([spy.on_ticks("spy", Config::fifo().attempts(1)), alarm(&heard, false)])
        .await;
    let refuse =
        "create trigger refuse before insert on eventbus_log when new.name like 'eventbus.%'
                  begin select raise(abort, 'no room'); end";
    database.execute(refuse).await;
    broker.publish(tick(0)).await.unwrap();
    // A failed save refunds the attempt, so the event runs again.
    spy.begun.wait_for(2).await;
    assert_eq!(parked(&broker).await, [0; 0]);
    database.execute("drop trigger refuse").await;
    broker.settled().await.unwrap();
    assert_eq!((parked(&broker).await, heard.all().len()), (vec![0], 1));
}
