//! What travels with an event, and what a handler's own events inherit.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use crate::fixture::*;

#[apply(any_engine)]
async fn each_event_has_its_own_id_which_is_its_correlation_id(harness: &Harness) {
    let seen = Recorder::new();
    let broker = harness.start([watching(&seen)]).await;
    let before = SystemTime::now() - Duration::from_micros(1);
    let mut ids = broker.publish_all(ticks(0..3)).await.unwrap();
    ids.push(broker.publish(tick(3)).await.unwrap());
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 4);
    for ((about, id), n) in seen.wait_for(4).await.iter().zip(&ids).zip(0..) {
        let shape: Vec<_> = id.as_str().split('-').map(str::len).collect();
        assert_eq!((shape, &id.as_str()[14..15]), (vec![8, 4, 4, 4, 12], "7"), "a UUIDv7");
        assert_eq!((about.id(), about.correlation_id()), (id, id.as_str()));
        assert_eq!((about.name(), about.version(), about.attempt()), ("test.ticked.v1", 1, 1));
        assert_eq!(about.key(), Some(n.to_string().as_str()));
        assert_eq!((about.tenant(), about.causation_id()), (None, None));
        assert!((before..=SystemTime::now()).contains(&about.occurred_at()));
    }
}

#[apply(any_engine)]
async fn options_arrive_as_they_were_given(harness: &Harness) {
    let seen = Recorder::new();
    let broker = harness.start([watching(&seen)]).await;
    let seconds = Duration::from_secs;
    let cases = [
        ("plain", UNIX_EPOCH + Duration::from_micros(1_700_000_000_123_457)),
        ("", UNIX_EPOCH),
        ("'; \"q\" \\ $1 {schema} eventbus.log %_ \r\n\t🦀", UNIX_EPOCH - Duration::from_micros(1)),
        ("NULL", UNIX_EPOCH - seconds(62_135_596_800)),
        ("007", UNIX_EPOCH + seconds(253_402_300_800) - Duration::from_micros(1)),
    ];
    for (text, time) in cases {
        let publish = broker.publish(keyed(text, 0)).tenant(text).occurred_at(time);
        publish.correlation_id(text).causation_id(text).await.unwrap();
    }
    for (about, (text, time)) in seen.wait_for(cases.len()).await.iter().zip(cases) {
        let texts = [about.key(), about.tenant(), about.causation_id()];
        assert_eq!((texts, about.correlation_id()), ([Some(text); 3], text));
        assert_eq!(about.occurred_at(), time);
    }
}

#[apply(any_engine)]
async fn a_handlers_events_inherit_its_tenant_and_correlation_and_name_their_cause(
    harness: &Harness,
) {
    let seen = Recorder::new();
    let chain = Registration::new("chain", Config::fifo(), async |it: Delivery<Tick>| {
        match it.n {
            0 => it.broker().publish(tick(1)).await,
            _ => it.broker().publish(Echo::of(2)).tenant("other").await,
        }
        .map(drop)
    });
    let broker = harness.start([chain, watching(&seen)]).await;
    let first = broker.publish(tick(0)).tenant("acme").await.unwrap();
    let seen = seen.wait_for(3).await;
    assert!(seen.iter().all(|about| about.correlation_id() == first.as_str()));
    let found: Vec<_> = seen.iter().map(|it| (it.tenant().unwrap(), it.causation_id())).collect();
    let cause = |at: usize| Some(seen[at].id().as_str());
    assert_eq!(found, [("acme", None), ("acme", cause(0)), ("other", cause(1))]);
}

#[apply(any_engine)]
async fn a_retry_sees_the_same_envelope(harness: &Harness) {
    let seen = Recorder::new();
    let recorder = seen.clone();
    let failing =
        Registration::new("failing", hasty(Config::keyed()), move |it: Delivery<Tick>| {
            recorder.record(eventbus::Envelope::clone(it.metadata()));
            async { Err::<(), _>("no") }
        });
    let broker = harness.start([failing]).await;
    broker.publish(tick(1)).tenant("t").correlation_id("co").causation_id("ca").await.unwrap();
    broker.settled().await.unwrap();
    let letter = broker.find_exhausted(1).await.unwrap().remove(0);
    assert_eq!(seen.all(), vec![letter.envelope; 5]);
}
