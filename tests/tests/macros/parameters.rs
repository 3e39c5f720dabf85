//! What a handler may take and return.

use std::error::Error;
use std::time::Duration;

use eventbus::{Broker, Failure, Metadata, State, consumer, event};
use eventbus_tests::support::SqliteFile;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;

use crate::{Notes, run};

#[event(name = "parcel.sent.v1")]
#[derive(Clone, Serialize, Deserialize)]
struct Sent(String);

#[event(name = "parcel.billed.v1")]
#[derive(Serialize, Deserialize)]
struct Billed;

#[consumer]
async fn by_value(Sent(mut address): Sent, notes: State<Notes>) {
    address.push('!');
    notes.add(address);
}

#[consumer]
async fn by_reference(Sent(address): &Sent, notes: State<Notes>) {
    notes.add(address);
}

#[tokio::test]
async fn a_handler_that_takes_the_event_by_value_gets_its_own_copy() {
    let (broker, notes) = run(&["by_value", "by_reference"]).await;
    broker.publish(Sent("Oslo".into())).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take_sorted(), ["Oslo", "Oslo!"]);
}

#[consumer]
async fn bill(_: &Sent, broker: Broker) -> Result<(), eventbus::Error> {
    broker.publish(Billed).await.map(drop)
}

struct NotClone(&'static str);

#[consumer]
async fn with_everything(
    _: &Billed,
    notes: State<Notes>,
    metadata: &Metadata,
    label: State<NotClone>,
) {
    let NotClone(label) = *label;
    let (tenant, cause) = (metadata.tenant().unwrap(), metadata.causation_id().unwrap());
    notes.add(format!("{label} {tenant} {cause} {}", metadata.attempt()));
}

#[tokio::test]
async fn state_metadata_and_a_broker_come_in_any_order() {
    let notes = Notes::default();
    let builder = eventbus::builder().only(["macros.bill", "macros.with_everything"]);
    let broker =
        builder.state(NotClone("bill")).state(notes.clone()).run(eventbus::Memory).await.unwrap();
    let id = broker.publish(Sent("Oslo".into())).tenant("north").await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), [format!("bill north {id} 1")]);
}

#[consumer(retry_delay = "1ms")]
async fn in_a_transaction(
    Sent(address): &Sent,
    connection: &mut SqliteConnection,
    metadata: &Metadata,
) -> anyhow::Result<()> {
    sqlx::query("insert into parcel values (?)").bind(address).execute(connection).await?;
    anyhow::ensure!(metadata.attempt() > 1, "the first attempt fails after its write");
    Ok(())
}

#[tokio::test]
async fn a_connection_is_a_transaction_that_only_success_commits() {
    let file = SqliteFile::new();
    let pool = file.pool().await;
    sqlx::query("create table parcel (address text)").execute(&pool).await.unwrap();
    let broker =
        eventbus::builder().only(["macros.in_a_transaction"]).run(pool.clone()).await.unwrap();
    broker.publish(Sent("Oslo".into())).await.unwrap();
    broker.settled().await.unwrap();

    let rows: Vec<String> =
        sqlx::query_scalar("select address from parcel").fetch_all(&pool).await.unwrap();
    assert_eq!(rows, ["Oslo"]);
}

macro_rules! fails_with {
    ($($function:ident: $error:ty = $value:expr;)*) => {$(
        #[consumer(attempts = 2)]
        async fn $function(_: &Billed) -> Result<(), $error> {
            Err($value)
        }
    )*};
}

fails_with! {
    any_error: anyhow::Error = anyhow::anyhow!("inner").context("outer");
    boxed_error: Box<dyn Error + Send + Sync> = "boxed".into();
    local_boxed_error: Box<dyn Error> = "not Send".into();
    own_error: std::io::Error = std::io::Error::other("own");
    permanent_failure: Failure = Failure::permanent("for good");
    postponed_failure: Failure = Failure::retry_after(Duration::from_secs(1), "later");
    text_error: String = "text".into();
}

#[consumer(attempts = 2)]
async fn with_a_panic(_: &Billed) {
    panic!("oh no");
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_error_is_a_failed_attempt() {
    for (function, attempts, error) in [
        ("any_error", 2, "outer: inner"),
        ("boxed_error", 2, "boxed"),
        ("local_boxed_error", 2, "not Send"),
        ("own_error", 2, "own"),
        ("permanent_failure", 1, "for good"),
        ("postponed_failure", 2, "later"),
        ("text_error", 2, "text"),
        ("with_a_panic", 2, "oh no"),
    ] {
        let (broker, _) = run(&[function]).await;
        broker.publish(Billed).await.unwrap();
        broker.settled().await.unwrap();
        let parked = broker.find_exhausted(1).await.unwrap().remove(0);
        assert_eq!(parked.attempts, attempts, "{function}");
        assert!(parked.last_error.ends_with(error), "{function}: {}", parked.last_error);
        broker.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_handler_stays_callable_as_written() {
    assert_eq!(text_error(&Billed).await, Err("text".to_owned()));
}
