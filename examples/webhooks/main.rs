//! Sends webhooks for many tenants to a local server that throttles and fails. One tenant imports far
//! more than the others, and nothing is parked.
//!
//! `cargo run --example webhooks`

mod receiver;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use eventbus::{Failure, Metadata, State, consumer, event};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

#[event(name = "invoice.paid.v1")]
#[derive(Serialize, Deserialize)]
struct InvoicePaid {
    invoice: u32,
}

struct Endpoint {
    client: reqwest::Client,
    url: String,
}

#[consumer(
    unordered,
    fair,
    rate = "200/s",
    concurrency_per_tenant = 2,
    retry_for = "24h",
    timeout = "10s"
)]
async fn send_webhook(
    paid: &InvoicePaid,
    metadata: &Metadata,
    endpoint: State<Endpoint>,
) -> Result<(), Failure> {
    let url = format!("{}/{}", endpoint.url, metadata.tenant().unwrap_or_default());
    let request = endpoint.client.post(url).body(paid.invoice.to_string());
    match request.send().await.map_err(Failure::unavailable)?.status() {
        status if status.is_success() => Ok(()),
        StatusCode::TOO_MANY_REQUESTS => Err(Failure::snooze(Duration::from_millis(500))),
        status @ StatusCode::SERVICE_UNAVAILABLE => Err(Failure::unavailable(status.to_string())),
        status => Err(status.to_string().into()),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (url, received) = receiver::start().await?;
    let endpoint = Endpoint { client: reqwest::Client::builder().no_proxy().build()?, url };
    let broker = eventbus::builder().state(endpoint).run(eventbus::Memory).await?;

    let began = Instant::now();
    let invoices = |count| (0..count).map(|invoice| InvoicePaid { invoice });
    broker.publish_all(invoices(300)).tenant("importer").await?;
    for shop in 0..20 {
        broker.publish_all(invoices(3)).tenant(format!("shop-{shop}")).await?;
    }
    while tokio::time::timeout(Duration::from_millis(700), broker.settled()).await.is_err() {
        let consumer = broker.admin().status().await?.consumers.remove(0);
        let outage =
            consumer.flow.unavailable.map(|it| format!(", unavailable: {}", it.last_error));
        println!(
            "{} waiting, {} snoozed{}",
            consumer.backlog,
            consumer.flow.snoozed,
            outage.unwrap_or_default()
        );
    }

    let received = received.lock().expect("the receiver does not panic").accepted.clone();
    for tenant in ["shop-19", "importer"] {
        let last = received.iter().rfind(|it| it.0 == tenant).map(|it| it.1 - began);
        println!("{tenant} had all its webhooks after {:.1?}", last.unwrap_or_default());
    }
    ensure!(received.len() == 360 && broker.find_exhausted(1).await?.is_empty());
    Ok(broker.stop().await?)
}
