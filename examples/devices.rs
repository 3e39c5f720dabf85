//! Retires devices in SQLite transactions, and prints what becomes of each event: fan-out, a
//! rollback, a retry, a dead letter and its resubmission.
//!
//! `cargo run --example devices`

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use eventbus::{Broker, Event, Metadata, State, consumer, event};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Sqlite, SqlitePool, Transaction};

#[event(name = "device-record.retired.v1", key = device_id)]
#[derive(Serialize, Deserialize)]
struct DeviceRetired {
    device_id: i64,
    reason: String,
}

#[consumer]
async fn write_audit_log(event: &DeviceRetired, metadata: &Metadata) {
    report("write_audit_log", event, metadata, &format!("logged {:?}", event.reason));
}

#[consumer(unordered, retry_delay = "100ms")]
async fn revoke_certificate(event: &DeviceRetired, metadata: &Metadata) -> Result<()> {
    if event.device_id == 3 && metadata.attempt() == 1 {
        report("revoke_certificate", event, metadata, "failed: timed out; will retry");
        bail!("the certificate authority timed out");
    }
    report("revoke_certificate", event, metadata, "revoked");
    Ok(())
}

#[derive(Clone, Default)]
struct Mailer {
    is_down: Arc<AtomicBool>,
}

#[consumer(attempts = 3, retry_delay = "50ms..1s")]
async fn notify_owner(
    event: &DeviceRetired,
    metadata: &Metadata,
    mailer: State<Mailer>,
) -> Result<()> {
    if mailer.is_down.load(Ordering::SeqCst) {
        report("notify_owner", event, metadata, "failed: the mail server is down");
        bail!("the mail server is down");
    }
    report("notify_owner", event, metadata, "mailed");
    Ok(())
}

fn report(consumer: &str, event: &DeviceRetired, metadata: &Metadata, outcome: &str) {
    let (name, id, attempt) = (metadata.name(), event.device_id, metadata.attempt());
    println!("  {name} device_id={id} -> {consumer:<18} attempt {attempt}: {outcome}");
}

/// The change and its event, in one transaction that the caller commits or rolls back.
async fn retire(
    pool: &SqlitePool,
    broker: &Broker,
    device_id: i64,
) -> Result<Transaction<'static, Sqlite>> {
    let mut tx = pool.begin().await?;
    sqlx::query("update device set retired = true where id = ?")
        .bind(device_id)
        .execute(&mut *tx)
        .await?;
    broker.publish_in(&mut tx, DeviceRetired { device_id, reason: "end of life".into() }).await?;
    Ok(tx)
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = SqliteConnectOptions::new().filename(folder.path().join("devices.db"));
    let pool = SqlitePool::connect_with(file.create_if_missing(true)).await?;
    sqlx::raw_sql(
        "create table device (id integer primary key, retired boolean not null default false);
         insert into device (id) values (1), (2), (3), (4)",
    )
    .execute(&pool)
    .await?;

    let mailer = Mailer::default();
    let broker = eventbus::builder().state(mailer.clone()).run(pool.clone()).await?;

    println!("Fan-out: a committed event reaches every consumer");
    retire(&pool, &broker, 1).await?.commit().await?;
    broker.settled().await?;

    println!("\nRollback: the event goes with its transaction");
    retire(&pool, &broker, 2).await?.rollback().await?;
    broker.settled().await?;
    println!("  {} for the second device was rolled back, and never arrives", DeviceRetired::NAME);

    println!("\nRetry: one consumer fails once, and the others do not run again");
    retire(&pool, &broker, 3).await?.commit().await?;
    broker.settled().await?;

    println!("\nDead letter: a consumer runs out of attempts");
    mailer.is_down.store(true, Ordering::SeqCst);
    retire(&pool, &broker, 4).await?.commit().await?;
    broker.settled().await?;
    let parked = broker.find_exhausted(10).await?;
    for letter in &parked {
        let (name, consumer) = (letter.envelope.name(), &letter.consumer);
        println!(
            "  {name} parked by {consumer} after {} attempts: {}",
            letter.attempts, letter.last_error
        );
    }

    println!("\nResubmission: the mail server is back");
    mailer.is_down.store(false, Ordering::SeqCst);
    for letter in &parked {
        broker.resubmit(&letter.reference).await?;
    }
    broker.settled().await?;

    let retired: Vec<i64> =
        sqlx::query_scalar("select id from device where retired").fetch_all(&pool).await?;
    let left = broker.find_exhausted(10).await?.len();
    println!("\nRetired devices: {retired:?}. Dead letters left: {left}.");
    Ok(broker.stop().await?)
}
