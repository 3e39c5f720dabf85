//! Keeps a table of active devices from two event types, then rebuilds it by replaying the log.
//!
//! `cargo run --example projection`

use anyhow::Result;
use eventbus::{Seek, consumer, event, events};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{SqliteConnection, SqlitePool};

#[event(name = "device-record.registered.v1")]
#[derive(Serialize, Deserialize)]
struct DeviceRegistered {
    device_id: i64,
}

#[event(name = "device-record.retired.v1")]
#[derive(Serialize, Deserialize)]
struct DeviceRetired {
    device_id: i64,
}

/// One consumer of both types sees a device's registration before its retirement.
#[events]
enum DeviceEvent {
    Registered(DeviceRegistered),
    Retired(DeviceRetired),
}

#[consumer(id = "active-devices", start = earliest)]
async fn project(event: &DeviceEvent, connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let (change, device_id) = match event {
        DeviceEvent::Registered(device) => ("insert into active values (?)", device.device_id),
        DeviceEvent::Retired(device) => ("delete from active where id = ?", device.device_id),
    };
    sqlx::query(change).bind(device_id).execute(connection).await?;
    Ok(())
}

async fn active(pool: &SqlitePool) -> sqlx::Result<Vec<i64>> {
    sqlx::query_scalar("select id from active order by id").fetch_all(pool).await
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = SqliteConnectOptions::new().filename(folder.path().join("fleet.db"));
    let pool = SqlitePool::connect_with(file.create_if_missing(true)).await?;
    sqlx::query("create table active (id integer primary key)").execute(&pool).await?;
    let broker = eventbus::run(pool.clone()).await?;

    broker.publish_all([1, 2, 3].map(|device_id| DeviceRegistered { device_id })).await?;
    broker.publish(DeviceRetired { device_id: 2 }).await?;
    broker.settled().await?;
    println!("Active:   {:?}", active(&pool).await?);

    sqlx::query("delete from active").execute(&pool).await?;
    println!("Emptied:  {:?}", active(&pool).await?);

    broker.admin().seek("active-devices", Seek::Earliest).await?;
    broker.settled().await?;
    println!("Replayed: {:?}", active(&pool).await?);
    Ok(broker.stop().await?)
}
