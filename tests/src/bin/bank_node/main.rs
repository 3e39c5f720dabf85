//! A process of the seeded fault test: a bank's front end, or one of its workers.

mod publisher;
mod transfer;
mod worker;

use std::time::Duration;

use eventbus::{Builder, event};
use eventbus_tests::bank::{Assignment, Journal, LEASE, Release, Role, Serial};
use eventbus_tests::libraries::Pool;
use eventbus_tests::node::{orders, report_health};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tracing_subscriber::EnvFilter;

/// Something that a customer asked of an account. With `cents`, it is a transfer to `payee`.
#[event(name = "bank.order-placed.v1", key = account)]
#[derive(Clone, Copy, Serialize, Deserialize)]
struct OrderPlaced {
    serial: Serial,
    account: i32,
    payee: i32,
    cents: i64,
}

#[event(name = "bank.order-placed.v2", key = payer, upcasts = OrderPlaced)]
#[derive(Clone, Copy, Serialize, Deserialize)]
struct OrderPlacedV2 {
    payer: i32,
    order: OrderPlaced,
}

impl From<OrderPlaced> for OrderPlacedV2 {
    fn from(order: OrderPlaced) -> Self {
        Self { payer: order.account, order }
    }
}

impl From<OrderPlacedV2> for OrderPlaced {
    fn from(newer: OrderPlacedV2) -> Self {
        newer.order
    }
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "error".into());
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    let mut orders = orders();
    let Assignment { node, role, release, library, seed, site } =
        serde_json::from_str(&std::env::args().nth(1).unwrap_or_default())?;

    let pool = PgPool::connect(&site.database_url).await?;
    let application = Pool::new(library, &site.database_url, 6);
    let journal = Journal::open(&site.journal(), node);
    // A publisher only registers the consumers, and its library may have no handlers.
    let own = Pool::Postgres(pool.clone());
    let lending = if role == Role::Worker { &application } else { &own };
    let consumers = match release {
        Release::First => worker::consumers::<OrderPlaced>(release, node, &site, lending),
        _ => worker::consumers::<OrderPlacedV2>(release, node, &site, lending),
    };
    let builder = consumers.into_iter().fold(eventbus::builder().lease(LEASE), Builder::subscribe);
    let builder = lending.lend(builder);
    // With no retention, pruning runs right behind the cursors.
    let builder = if site.operated { builder } else { builder.retention(Duration::ZERO) };
    let builder = if role == Role::Publisher { builder.publish_only() } else { builder };
    let broker = match &site.kafka {
        None => builder.run(pool.clone()).await?,
        #[cfg(feature = "kafka")]
        Some(brokers) => {
            let kafka = eventbus::Kafka::new(brokers, pool.clone());
            builder.run(kafka.topic("bank.payer-*", "debits")).await?
        }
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
            publisher::Publisher::new(node, release, seed, broker, application, journal)
                .run(&site)
                .await
        }
        Role::Worker => {
            let (stopped, ()) =
                tokio::join!(biased; broker.until_signal(), async { println!("running") });
            Ok(stopped?)
        }
    }
}
