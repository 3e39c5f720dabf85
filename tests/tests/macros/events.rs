//! `#[event]` and `#[events]`: names, keys, upcasts, and several types in one order.

use eventbus::{Event, Metadata, RawEvent, State, consumer, event, events};
use serde::{Deserialize, Serialize};

use crate::{Notes, run};

#[event(name = "meter.read.v1", key = 0)]
#[derive(Debug, Serialize, Deserialize)]
struct ReadV1(u32);

#[event(name = "meter.read.v2", key = meter, upcasts = ReadV1)]
#[derive(Debug, Serialize, Deserialize)]
struct ReadV2 {
    meter: u32,
}

#[event(name = "meter.read.v10", key = meter, upcasts = self::ReadV2)]
#[derive(Debug, Serialize, Deserialize)]
struct Read {
    meter: String,
}

impl From<ReadV1> for ReadV2 {
    fn from(ReadV1(meter): ReadV1) -> Self {
        Self { meter }
    }
}

impl From<ReadV2> for Read {
    fn from(old: ReadV2) -> Self {
        Self { meter: format!("#{}", old.meter) }
    }
}

#[event(name = "meter.Taken_out-2.v0", key = meter)]
#[derive(Debug, Serialize, Deserialize)]
enum Removed {
    Broken { meter: u32 },
    Stolen { report: String, meter: String },
}

#[test]
fn the_probe_has_the_name_the_version_and_a_decoder() {
    assert_eq!((Read::NAME, Read::VERSION), ("meter.read.v10", 10));
    assert_eq!((Removed::probe().name(), Removed::probe().version()), ("meter.Taken_out-2.v0", 0));
    assert_eq!(ReadV1::probe().decode("7").unwrap().downcast::<ReadV1>().unwrap().0, 7);
    assert!(ReadV1::probe().decode("-7").is_err());
}

#[consumer(pattern = "meter.*")]
async fn note_keys(event: &RawEvent, notes: State<Notes>) {
    notes.add(event.envelope().key().unwrap());
}

#[tokio::test]
async fn a_key_is_the_text_of_a_field_of_a_struct_a_tuple_or_each_variant() {
    let (broker, notes) = run(&["note_keys"]).await;
    broker.publish(ReadV1(1)).await.unwrap();
    broker.publish(ReadV2 { meter: 2 }).await.unwrap();
    broker.publish(Removed::Broken { meter: 3 }).await.unwrap();
    broker.publish(Removed::Stolen { report: "r".into(), meter: "four".into() }).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), ["1", "2", "3", "four"]);
}

#[consumer]
async fn newest(read: &Read, metadata: &Metadata, notes: State<Notes>) {
    notes.add(format!("{} from v{}", read.meter, metadata.version()));
}

#[consumer(ignores = "meter.read.*")]
async fn oldest(read: &ReadV1, notes: State<Notes>) {
    notes.add(read.0);
}

#[events]
#[derive(Debug)]
#[expect(dead_code, reason = "the fields are only read by `Debug`")]
enum MeterEvent {
    Read(Read),
    #[cfg(false)]
    NotBuilt(NoSuchType),
    Legacy(ReadV1),
    Removed(Removed),
}

#[consumer(keyed, workers = 1)]
async fn projection(event: &MeterEvent, notes: State<Notes>) {
    notes.add(format!("{event:?}"));
}

async fn notes_on_a_meters_life(function: &str) -> Vec<String> {
    let (broker, notes) = run(&[function]).await;
    broker.publish(ReadV2 { meter: 7 }).await.unwrap();
    broker.publish(Removed::Broken { meter: 7 }).await.unwrap();
    broker.publish(ReadV1(7)).await.unwrap();
    broker.publish(Read { meter: "7".into() }).await.unwrap();
    broker.settled().await.unwrap();
    notes.take()
}

#[tokio::test]
async fn older_versions_arrive_converted_and_in_their_place() {
    assert_eq!(notes_on_a_meters_life("newest").await, ["#7 from v2", "#7 from v1", "7 from v10"]);
}

#[tokio::test]
async fn a_consumer_of_an_older_version_that_ignores_the_others_gets_only_that() {
    assert_eq!(notes_on_a_meters_life("oldest").await, ["7"]);
}

#[tokio::test]
async fn an_enum_takes_its_events_in_one_order_each_in_the_nearest_variant() {
    assert_eq!(
        notes_on_a_meters_life("projection").await,
        [
            r##"Read(Read { meter: "#7" })"##,
            "Removed(Broken { meter: 7 })",
            "Legacy(ReadV1(7))",
            r#"Read(Read { meter: "7" })"#,
        ]
    );
}

#[event(name = "secret.shared.v1")]
#[derive(Clone, Serialize, Deserialize)]
struct Shared {
    #[serde(skip)]
    secret: u32,
}

#[consumer(batch = 10)]
async fn needs_its_own_copies(events: &[Shared], notes: State<Notes>) {
    notes.add(events[0].secret);
}

#[tokio::test]
async fn the_memory_engine_copies_an_event_that_is_clone_without_serde() {
    let (broker, notes) = run(&["needs_its_own_copies"]).await;
    broker.publish(Shared { secret: 42 }).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), ["42"]);
}
