//! A business module. Nothing in it knows which engine it runs on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use eventbus::{Broker, Metadata, State, consumer, event};
use serde::{Deserialize, Serialize};

#[event(name = "parcel.scanned.v1", key = parcel)]
#[derive(Serialize, Deserialize)]
struct ParcelScanned {
    parcel: u32,
    step: String,
}

#[event(name = "parcel.delivered.v1", key = parcel)]
#[derive(Serialize, Deserialize)]
struct ParcelDelivered {
    parcel: u32,
}

pub async fn work_a_day(broker: &Broker) -> Result<()> {
    let days_work = [("picked up", &[1, 2, 3][..]), ("sorted", &[2, 1]), ("delivered", &[3, 1])];
    for (step, parcels) in days_work {
        let scan = |&parcel| ParcelScanned { parcel, step: step.to_owned() };
        broker.publish_all(parcels.iter().map(scan)).await?;
    }
    Ok(())
}

/// Parcels are tracked side by side, and each one's steps in order.
#[consumer(keyed, id = "parcels.track")]
async fn track(scan: &ParcelScanned, records: State<Records>, broker: Broker) -> Result<()> {
    records.steps.lock().unwrap().entry(scan.parcel).or_default().push(scan.step.clone());
    if scan.step == "delivered" {
        broker.publish(ParcelDelivered { parcel: scan.parcel }).await?;
    }
    Ok(())
}

#[consumer(unordered, id = "parcels.mail", retry_delay = "50ms")]
async fn mail(event: &ParcelDelivered, metadata: &Metadata, records: State<Records>) -> Result<()> {
    ensure!(metadata.attempt() > 1, "the mail server is busy");
    records.mails.lock().unwrap().insert(event.parcel, metadata.attempt());
    Ok(())
}

#[derive(Clone, Default)]
pub struct Records {
    steps: Arc<Mutex<BTreeMap<u32, Vec<String>>>>,
    mails: Arc<Mutex<BTreeMap<u32, u32>>>,
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (parcel, steps) in self.steps.lock().unwrap().iter() {
            writeln!(f, "parcel {parcel}: {}", steps.join(", "))?;
        }
        for (parcel, attempt) in self.mails.lock().unwrap().iter() {
            writeln!(f, "mailed about parcel {parcel}, at attempt {attempt}")?;
        }
        Ok(())
    }
}
