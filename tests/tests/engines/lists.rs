//! An operator's lists, by tenant and key.

use eventbus::{DeadLetterChange, DeadLetterFilter, DelayedEvent, EventFilter};

use crate::fixture::*;

async fn of_two_tenants(broker: &Broker, delay: impl Fn(u32) -> Duration) {
    for n in 0..4 {
        broker
            .publish(keyed(n / 2, n))
            .tenant(["acme", "globex"][n as usize % 2])
            .delay(delay(n))
            .await
            .unwrap();
    }
}

#[apply(any_engine)]
async fn dead_letters_and_retries_are_filtered_by_tenant_and_key(harness: &Harness) {
    let (spy, patient) =
        (Spy::failing(0..4), Config::unordered().retry_delay(RetryDelay::fixed(FOREVER)));
    let broker = harness
        .start([
            spy.on_ticks("parks", Config::fifo().attempts(1)),
            spy.on_ticks("retries", patient),
        ])
        .await;
    of_two_tenants(&broker, |_| Duration::ZERO).await;
    eventually("the failures", async || {
        parked(&broker).await.len() == 4 && status_of(&broker, "retries").await.retries == 4
    })
    .await;
    let (admin, all) = (broker.admin(), DeadLetterFilter::all);
    for (filter, expected) in [
        (all().tenant("acme"), &[0, 2][..]),
        (all().key("1"), &[2, 3]),
        (all().tenant("globex").key("0"), &[1]),
    ] {
        let found = admin.dead_letters(&filter, 9).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.event::<Tick>().unwrap().n)), expected);
        assert_eq!(
            admin
                .count_dead_letters(&all().event_id(found[0].envelope.id().as_str()))
                .await
                .unwrap(),
            1
        );
    }
    let found = admin
        .retries("retries", &EventFilter::all().tenant("globex").key("1"), None, 9)
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.event.payload().unwrap())),
        [r#"{"key":"1","n":3}"#]
    );
}

#[apply(any_engine)]
async fn an_error_is_found_as_a_page_shows_it(harness: &Harness) {
    const ERROR: &str = "Échec [card*] of ann@example.org:\n(50% ^off?) \\ order 17";
    let fail =
        Registration::new("fail", Config::fifo().attempts(1), async |_: Delivery<Tick>| Err(ERROR));
    let broker = harness.start([fail]).await;
    broker.publish(keyed("Köln", 1)).await.unwrap();
    broker.settled().await.unwrap();
    let (admin, all) = (broker.admin(), DeadLetterFilter::all);
    let cause = admin.dead_letter_groups(&all(), 0, 1).await.unwrap().remove(0).cause;
    assert_eq!(cause, "Échec [card*] of #:");
    for (text, found) in [
        (&*cause, 1),
        (ERROR, 1),
        ("  éCHEC [CARD*] of ann…", 1),
        ("org: (50% ^off?)", 1),
        ("[card.]", 0),
        ("card?]", 0),
        ("order # Échec", 0),
        ("\0", 0),
    ] {
        assert_eq!(admin.count_dead_letters(&all().search(text)).await.unwrap(), found, "{text}");
    }
    for (text, found) in [(" \"key\": \"KÖLN\",\n \"n…", 1), ("\"n\": 2", 0)] {
        assert_eq!(
            admin.search(&EventFilter::all().search(text), None, 9).await.unwrap().events.len(),
            found,
            "{text}"
        );
    }
}

#[apply(any_engine)]
async fn a_selection_is_changed_once_and_a_resubmitted_event_waits_from_then(harness: &Harness) {
    let spy = Spy::failing(0..3);
    let broker = harness
        .start([spy
            .on_ticks("spy", Config::fifo().attempts(1).on_exhausted(eventbus::OnExhausted::Hold))])
        .await;
    broker.publish_all(ticks(0..2)).await.unwrap();
    broker.settled().await.unwrap();
    let admin = broker.admin();
    let selection = admin.select_dead_letters(&DeadLetterFilter::all()).await.unwrap();
    for changed in [1, 0] {
        assert_eq!(
            admin.change_dead_letters(&selection, DeadLetterChange::Discard, |_| {}).await.unwrap(),
            changed
        );
        broker.settled().await.unwrap();
    }
    assert_eq!(parked(&broker).await, [1]);
    assert_ne!(
        admin.select_dead_letters(&DeadLetterFilter::all()).await.unwrap().digest(),
        selection.digest()
    );

    admin.pause("spy").await.unwrap();
    admin.resubmit_all(&DeadLetterFilter::all()).await.unwrap();
    let (status, retry) = (
        admin.status().await.unwrap(),
        admin.retries("spy", &EventFilter::all(), None, 1).await.unwrap().remove(0),
    );
    let waited = status.consumers.iter().find(|it| it.id == "spy").unwrap().oldest_waiting.unwrap();
    assert_eq!(status.at - waited, retry.resubmitted_at.unwrap());
    admin.resume("spy").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(broker.find_exhausted(1).await.unwrap()[0].resubmitted_at, retry.resubmitted_at);
}

#[apply(any_engine)]
async fn delayed_events_are_paged_soonest_first_filtered_and_cancelled(harness: &Harness) {
    let broker = harness.start([]).await;
    of_two_tenants(&broker, |n| FOREVER * (4 - n)).await;
    let admin = broker.admin();
    let listed = async |filter: EventFilter| {
        let mut found = Vec::<DelayedEvent>::new();
        while let Some(next) =
            admin.delayed(&filter, found.last().map(DelayedEvent::bookmark), 1).await.unwrap().pop()
        {
            found.push(next);
        }
        Vec::from_iter(
            found.iter().map(|it| serde_json::from_str::<Tick>(&it.payload().unwrap()).unwrap().n),
        )
    };
    assert_eq!(listed(EventFilter::all()).await, [3, 2, 1, 0]);
    assert_eq!(listed(EventFilter::all().tenant("acme").name("test.*")).await, [2, 0]);
    assert_eq!(listed(EventFilter::all().until(SystemTime::now() + FOREVER * 3 / 2)).await, [3]);
    let id = admin.delayed(&EventFilter::all().key("0"), None, 1).await.unwrap()[0]
        .envelope
        .id()
        .clone();
    assert_eq!([admin.cancel(&id).await.unwrap(), admin.cancel(&id).await.unwrap()], [true, false]);
    assert_eq!(listed(EventFilter::all()).await, [3, 2, 0]);
}

#[apply(any_engine)]
async fn traffic_names_each_event_and_its_cause(harness: &Harness) {
    let broker = harness.start([]).await;
    let cause = broker.publish_all(ticks(0..3)).await.unwrap().remove(0);
    broker.publish(Echo::of(0)).causation_id(cause).await.unwrap();
    broker.settled().await.unwrap();
    let traffic = broker.admin().traffic(Duration::from_secs(1024)).await.unwrap();
    assert_eq!(Vec::from_iter(traffic.per_second.values().map(|it| it * 1024.0)), [1.0, 3.0]);
    assert_eq!(
        Vec::from_iter(traffic.causes),
        [("test.ticked.v1".to_owned(), "test.echoed.v1".to_owned())]
    );
}
