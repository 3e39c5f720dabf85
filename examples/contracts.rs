//! Guards the events of a device registry against changes that would break their consumers, and
//! describes them.
//!
//! | `cargo run --example contracts --` | |
//! | --- | --- |
//! | `check [LOCK]` | Compares the events with `examples/events.lock`. Rename a field, and try again |
//! | `asyncapi` | Prints the AsyncAPI document |
//! | `mermaid` | Prints a diagram of which consumer takes which event |
//! | `deploy URL` | Asks a store whether this binary could take over its backlog |

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use eventbus::contracts::{self, Catalogue};
use eventbus::{RawEvent, consumer, event};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/events.lock");

/// A device has joined the fleet.
#[event(name = "device-record.registered.v1", key = device_id)]
#[derive(Serialize, Deserialize, JsonSchema)]
struct DeviceRegisteredV1 {
    device_id: i64,
    city: String,
}

/// A device has joined the fleet. Version 1 knew only its city.
#[event(name = "device-record.registered.v2", key = device_id, upcasts = DeviceRegisteredV1)]
#[derive(Serialize, Deserialize, JsonSchema)]
struct DeviceRegistered {
    device_id: i64,
    site: Site,
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Site {
    city: String,
    building: Option<String>,
}

impl From<DeviceRegisteredV1> for DeviceRegistered {
    fn from(DeviceRegisteredV1 { device_id, city }: DeviceRegisteredV1) -> Self {
        Self { device_id, site: Site { city, building: None }, labels: Vec::new() }
    }
}

/// A device has left the fleet for good.
#[event(name = "device-record.retired.v1", key = device_id)]
#[derive(Serialize, Deserialize, JsonSchema)]
struct DeviceRetired {
    device_id: i64,
    reason: Reason,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Reason {
    EndOfLife,
    Replaced { by: i64 },
}

#[consumer(id = "inventory.add", keyed)]
async fn add_to_inventory(event: &DeviceRegistered) {
    println!("device {} is in {}", event.device_id, event.site.city);
}

#[consumer(id = "owners.notify")]
async fn notify_owner(event: &DeviceRetired) {
    println!("device {} is retired: {:?}", event.device_id, event.reason);
}

#[consumer(id = "audit.record", pattern = "device-record.*")]
async fn audit(event: &RawEvent) {
    println!("{}: {}", event.envelope().name(), event.json());
}

fn check(lock: &str) -> anyhow::Result<String> {
    let recorded = contracts::check(lock)?;
    let recorded: String = recorded.iter().map(|change| format!("recorded {change}\n")).collect();
    Ok(format!("{recorded}the events keep their contracts\n"))
}

#[tokio::main]
async fn check_deploy(url: &str) -> anyhow::Result<String> {
    let report = eventbus::builder().check_deploy(url).await?;
    ensure!(report.is_safe(), "{report}");
    Ok(format!("{report}\n"))
}

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let output = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["check"] => check(LOCK),
        ["check", lock] => check(lock),
        ["asyncapi"] => Ok(Catalogue::linked().asyncapi("Device registry", "1.0.0")),
        ["mermaid"] => Ok(Catalogue::linked().mermaid()),
        ["deploy", url] => check_deploy(url),
        _ => {
            eprintln!("usage: contracts check [LOCK] | asyncapi | mermaid | deploy URL");
            return Ok(ExitCode::from(2));
        }
    };
    match output {
        Ok(text) => io::stdout().write_all(text.as_bytes()).map(|()| ExitCode::SUCCESS),
        Err(error) => writeln!(io::stderr(), "{error}").map(|()| ExitCode::FAILURE),
    }
}

#[test]
fn the_device_events_keep_their_contracts() {
    contracts::check(LOCK).unwrap();
}
