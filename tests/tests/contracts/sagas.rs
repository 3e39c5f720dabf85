//! A saga's stored state in the gate and the deploy check, and sagas and schedules in the catalogue.

use std::time::Duration;

use eventbus::contracts::{Catalogue, Verdict};
use eventbus::{Saga, event, saga, schedule};
use eventbus_tests::support::{SqliteFile, assert_mentions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[event(name = "trip.booked.v1")]
#[derive(Serialize, Deserialize, JsonSchema)]
struct Booked {
    trip: u32,
}

#[event(name = "trip.ended.v1")]
#[derive(Serialize, Deserialize, JsonSchema)]
struct Ended {
    trip: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Trip {
    nights: u32,
}

#[saga(id = "trips")]
impl Trip {
    #[start(key = trip)]
    fn booked(_: &Booked, saga: &mut Saga) -> Self {
        saga.set_timer("night", Duration::from_secs(86_400));
        Self { nights: 0 }
    }

    #[on(key = trip)]
    fn ended(&mut self, _: &Ended, saga: &mut Saga) {
        saga.complete();
    }

    #[timer]
    fn night(&mut self) {
        self.nights += 1;
    }
}

#[schedule(every = "1d", id = "excursion")]
fn excursion(_: eventbus::Tick) -> Booked {
    Booked { trip: 0 }
}

fn trips() -> Catalogue {
    Catalogue::linked().retain(|name| name.starts_with("trip."))
}

#[test]
fn the_gate_refuses_a_state_that_stored_instances_would_not_fit() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("events.lock");
    trips().accept(&lock, []).unwrap();
    std::fs::write(&lock, std::fs::read_to_string(&lock).unwrap().replace("nights", "days"))
        .unwrap();
    let error = trips().verify(&lock).unwrap_err();
    assert!(
        error
            .changes()
            .iter()
            .any(|it| it.event == "saga:trips" && it.verdict == Verdict::Breaking),
        "{error}"
    );
    assert_mentions(error, &["#[serde(default)]", "EVENTBUS_ACCEPT=saga:trips"]);
    trips().accept(&lock, ["saga:trips"]).unwrap();
    trips().verify(&lock).unwrap();
}

#[test]
fn the_catalogue_shows_starts_timers_and_schedules() {
    let lines = [
        "[[\"trips\"]]",
        "event0 == starts ==> consumer",
        "event1 --> consumer",
        "((\"night\")) --> consumer",
        "schedule0[/\"excursion\"/] -- \"every#32;1day\" --> event0",
    ];
    assert_mentions(trips().mermaid(), &lines);
    let document: serde_json::Value =
        serde_json::from_str(&trips().asyncapi("Trips", "1")).unwrap();
    assert_eq!(document["operations"]["trips"]["x-saga"]["starts"][0], "trip.booked.v1");
    assert_eq!(document["operations"]["schedule-excursion"]["action"], "send");
}

#[tokio::test]
async fn the_deploy_check_decodes_the_open_states_and_knows_their_timers() {
    let (file, binary) = (SqliteFile::new(), || eventbus::builder().only(["trips"]));
    let broker = binary().run(file.url()).await.unwrap();
    broker.publish_all((1..=3).map(|trip| Booked { trip })).await.unwrap();
    broker.publish(Ended { trip: 3 }).await.unwrap();
    broker.settled().await.unwrap();
    broker.stop().await.unwrap();
    let check = async |change: &'static str| {
        sqlx::raw_sql(change).execute(&file.pool().await).await.unwrap();
        binary().check_deploy(file.url()).await.unwrap()
    };
    assert!(
        check("update eventbus_saga_instance set state = '{}' where key = '3'").await.is_safe()
    );
    let report = check("update eventbus_saga_instance set state = '{}' where key = '2'").await;
    assert_mentions(report, &["not safe", "state of 1 instance", "\"2\"", "nights"]);
    let dropped = "update eventbus_delayed set name = replace(name, 'night', 'dawn');
        update eventbus_consumer set takes = replace(takes, 'night', 'dawn')";
    assert_mentions(check(dropped).await, &["ignores = \"eventbus.saga.trips.timer.dawn.v1\""]);
    let report = check("update eventbus_consumer set id = 'journeys'").await;
    assert_mentions(report, &["\"journeys\" is not in this binary", "2 open instances"]);
}
