//! A process of the seeded fault test: a bank's front end, or one of its workers.

mod publisher;
mod worker;

use std::time::Duration;

use eventbus::event;
use eventbus_tests::bank::{Assignment, Journal, LEASE, Role, Serial};
use eventbus_tests::node::{orders, report_health};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tracing_subscriber::EnvFilter;

/// Something that a customer asked of an account. With `cents`, it is a transfer to `payee`.
#[event(name = "bank.order-placed.v1", key = account)]
#[derive(Serialize, Deserialize)]
struct OrderPlaced {
    serial: Serial,
    account: i32,
    payee: i32,
    cents: i64,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "error".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    let mut orders = orders();
    let Assignment { node, role, seed, site } =
        serde_json::from_str(&std::env::args().nth(1).unwrap_or_default())?;

    let pool = PgPool::connect(&site.database_url).await?;
    let journal = Journal::open(&site.journal(), node);
    // With no retention, pruning runs right behind the cursors.
    let builder = eventbus::builder().lease(LEASE).retention(Duration::ZERO);
    let builder = match role {
        Role::Publisher => builder.publish_only(),
        Role::Worker => builder.state(Journal::open(&site.journal(), node)),
    };
    let broker = match &site.kafka {
        None => builder.run(pool.clone()).await?,
        #[cfg(feature = "kafka")]
        Some(brokers) => builder.run(eventbus::Kafka::new(brokers, pool.clone())).await?,
        #[cfg(not(feature = "kafka"))]
        Some(_) => anyhow::bail!("this build has no Kafka engine"),
    };
    let patient = broker.clone();
    tokio::spawn(async move {
        while orders.recv().await.is_some() {
            report_health(&patient).await;
        }
    });

    match role {
        Role::Publisher => {
            publisher::Publisher::new(node, seed, broker, pool, journal).run(&site).await
        }
        Role::Worker => {
            let (stopped, ()) =
                tokio::join!(biased; broker.until_signal(), async { println!("running") });
            Ok(stopped?)
        }
    }
}
