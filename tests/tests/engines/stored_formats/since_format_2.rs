//! What a store holds from format 2 on: headers, sagas, schedules, limits and erasures.

use eventbus::{
    Builder, DeadLetterFilter, EraseFilter, Metadata, OnExhausted, Saga, SagaPhase, event, saga,
    schedule,
};
use serde::{Deserialize, Serialize};

use super::AGES;
use crate::fixture::*;

const SAGA: &str = "sample.tab";
const SCHEDULE: &str = "sample.leap-day";
const LIMITED: &str = "sample.limited";
const ACTOR: &str = "Zoë \"7\"";

#[event(name = "sample.opened.v1", key = tab)]
#[derive(Serialize, Deserialize)]
struct Opened {
    tab: u32,
}

#[event(name = "sample.charged.v1", key = tab)]
#[derive(Serialize, Deserialize)]
struct Charged {
    tab: u32,
    cents: u32,
}

#[event(name = "sample.noted.v1", key = n)]
#[derive(Serialize, Deserialize)]
struct Noted {
    n: u32,
}

#[derive(Serialize, Deserialize)]
struct Tab {
    cents: u32,
}

#[saga(id = "sample.tab", start_within = AGES)]
impl Tab {
    #[start]
    fn opened(_: &Opened, saga: &mut Saga) -> Self {
        saga.set_timer("bill", AGES);
        Self { cents: 0 }
    }

    #[on]
    fn charged(&mut self, event: &Charged) {
        self.cents += event.cents;
    }

    #[timer]
    fn bill(&mut self, saga: &mut Saga) {
        saga.publish(Noted { n: self.cents });
        saga.complete();
    }
}

#[schedule(cron = "0 0 29 2 *", timezone = "Europe/Berlin", id = "sample.leap-day")]
fn leap_day(_: eventbus::Tick) -> Noted {
    Noted { n: 29 }
}

type Seen = Recorder<(u32, Metadata)>;

/// Its consumer parks the note `failing`, and tells of the others.
fn node(harness: &Harness, seen: &Seen, failing: Option<u32>) -> Builder {
    let config = Config::keyed().attempts(1).on_exhausted(OnExhausted::Hold);
    let (config, seen) = (config.rate("1000/s").concurrency_per_tenant(2), seen.clone());
    let limited = Registration::new(LIMITED, config, move |note: Delivery<Noted>| {
        let fails = failing == Some(note.n);
        if !fails {
            seen.record((note.n, note.metadata().clone()));
        }
        std::future::ready(if fails { Err("refused") } else { Ok(()) })
    });
    harness.builder([limited]).only([SAGA, SCHEDULE]).retention(AGES)
}

/// Tab 1 is open with 300 cents, and tab 2 has an early charge of 400. Note 1 is parked, 2 waits for
/// its tenant, 3 is erased, and 4 is debounced.
pub async fn fill(harness: &Harness) {
    let seen = Seen::new();
    let broker = harness.run(node(harness, &seen, Some(1))).await;
    let admin = broker.admin();
    eventually("the schedule", async || !admin.schedules().await.unwrap().is_empty()).await;
    admin.pause_schedule(SCHEDULE).await.unwrap();
    admin.run_schedule(SCHEDULE).await.unwrap();
    seen.wait_for(1).await;
    admin.set_rate(LIMITED, Some("500/s")).await.unwrap();
    admin.pause_tenant(LIMITED, "paused").await.unwrap();

    broker.publish(Opened { tab: 1 }).tenant("acme").await.unwrap();
    broker.publish(Charged { tab: 1, cents: 300 }).tenant("acme").await.unwrap();
    broker.publish(Charged { tab: 2, cents: 400 }).await.unwrap();
    let note = |n| broker.publish(Noted { n }).header("actor", ACTOR);
    note(1).await.unwrap();
    note(2).tenant("paused").await.unwrap();
    note(3).tenant("paused").header("subject", "forgotten").await.unwrap();
    note(4).debounce("sample", AGES).await.unwrap();
    broker.settled().await.unwrap();
    admin.erase(&EraseFilter::new().header("subject", "forgotten")).await.unwrap();
    broker.stop().await.unwrap();
    assert_eq!(numbers_of(&seen.all()), [29]);
}

/// Note 5, which no node has relayed or read.
pub async fn publish_the_last(publisher: &Broker) {
    publisher.publish(Noted { n: 5 }).header("actor", ACTOR).await.unwrap();
}

fn numbers_of(notes: &[(u32, Metadata)]) -> Vec<u32> {
    sorted(notes.iter().map(|it| it.0).collect())
}

/// It leaves no dead letter and no delayed event of its own.
pub async fn drain(harness: &Harness) {
    let (database, seen) = (harness.database(), Seen::new());
    let broker = harness.run(node(harness, &seen, None)).await;
    let admin = broker.admin();
    broker.settled().await.unwrap();
    assert_eq!(numbers_of(&seen.all()), [5]);

    let schedule = admin.schedules().await.unwrap().remove(0);
    assert_eq!(&*schedule.when, "0 0 29 2 * Europe/Berlin");
    assert!(schedule.paused && schedule.last.is_some(), "{schedule:?}");
    let flow = status_of(&broker, LIMITED).await.flow;
    assert_eq!((flow.rate.as_deref(), flow.concurrency_per_tenant), (Some("500/s"), Some(2)));
    assert_eq!(flow.paused_tenants, ["paused"]);
    let tab = async |key, tenant| admin.saga_instance(SAGA, key, tenant).await.unwrap().unwrap();
    let open = tab("1", Some("acme")).await;
    assert_eq!((open.state::<Tab>().unwrap().cents, open.history.len()), (300, 2));
    assert_eq!(tab("2", None).await.phase, SagaPhase::Waiting);

    admin.resume_tenant(LIMITED, "paused").await.unwrap();
    admin.resubmit_all(&DeadLetterFilter::all().consumer(LIMITED)).await.unwrap();
    // It takes the place of note 4.
    let last = broker.publish(Noted { n: 6 }).header("actor", ACTOR);
    last.debounce("sample", Duration::ZERO).await.unwrap();
    broker.publish(Opened { tab: 2 }).await.unwrap();
    seen.wait_for(4).await;
    broker.settled().await.unwrap();
    let notes = seen.take();
    assert_eq!(numbers_of(&notes), [1, 2, 5, 6]);
    assert!(notes.iter().all(|(_, it)| it.header("actor") == Some(ACTOR)), "{notes:?}");

    // Time passes for the timers.
    let (delayed, long_ago) = (database.table("delayed"), super::long_ago(database));
    let timers = "name like 'eventbus.saga.%'";
    database.execute(&format!("update {delayed} set due_at = {long_ago} where {timers}")).await;
    broker.settled().await.unwrap();
    let mut bills = seen.wait_for(2).await;
    bills.sort_by_key(|it| it.0);
    let bills = Vec::from_iter(bills.iter().map(|(cents, it)| (*cents, it.tenant())));
    assert_eq!(bills, [(300, Some("acme")), (400, None)]);
    broker.stop().await.unwrap();
}
