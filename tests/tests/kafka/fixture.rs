//! One test's store and topics, and the events that it sends through them.

use std::collections::BTreeMap;

pub use std::time::Duration;

pub use eventbus::{Broker, Config, Delivery, Failure, Kafka, Registration, RetryDelay};
use eventbus::{Builder, Engine, Error, Metadata, event};
pub use eventbus_tests::support::{
    Gate, Logs, PATIENCE, Recorder, assert_mentions, eventually, within,
};
use eventbus_tests::support::{PostgresDatabase, server_variable};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use tokio::net::TcpSocket;

pub use crate::tools::Topic;

#[event(name = "order.placed.v1", key = key)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placed {
    pub key: String,
    pub n: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub padding: String,
}

#[event(name = "invoice.sent.v1")]
#[derive(Debug, Serialize, Deserialize)]
pub struct Invoiced {
    pub n: u32,
}

pub fn placed(key: impl ToString, n: u32) -> Placed {
    Placed { key: key.to_string(), n, padding: String::new() }
}

/// Orders that take turns among seven keys.
pub fn orders(numbers: impl IntoIterator<Item = u32>) -> Vec<Placed> {
    numbers.into_iter().map(|n| placed(n % 7, n)).collect()
}

/// The first appearance of each number of [`orders`] is in its key's order, and none is missing.
#[track_caller]
pub fn assert_all_in_key_order(seen: &[u32], count: u32) {
    let mut next: BTreeMap<_, _> = (0..7).map(|key| (key, key)).collect();
    for n in seen {
        let next = next.get_mut(&(n % 7)).unwrap();
        assert!(n <= next, "{n} overtook {next}");
        *next += if n == next { 7 } else { 0 };
    }
    assert!(next.values().all(|next| *next >= count), "some are missing: {next:?}");
}

/// Where a test's events are, in a form that a child process can be given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub brokers: String,
    pub prefix: String,
    pub url: String,
}

impl Address {
    pub fn kafka(&self) -> Kafka {
        Kafka::new(&self.brokers, &self.url).topic_prefix(&self.prefix).request_timeout(PATIENCE)
    }

    pub fn topic(&self, name: &str) -> Topic {
        Topic { brokers: self.brokers.clone(), name: format!("{}{name}", self.prefix) }
    }
}

pub struct Site {
    pub address: Address,
    pub pool: PgPool,
    _database: PostgresDatabase,
}

impl std::ops::Deref for Site {
    type Target = Address;

    fn deref(&self) -> &Address {
        &self.address
    }
}

impl Site {
    /// On the broker that all tests share.
    pub async fn new() -> Self {
        Self::on(&server_variable("EVENTBUS_TEST_KAFKA")).await
    }

    pub async fn on(brokers: &str) -> Self {
        let database = PostgresDatabase::new().await;
        let (brokers, prefix) = (brokers.to_owned(), format!("{:016x}.", fastrand::u64(..)));
        let address = Address { brokers, prefix, url: database.url() };
        Self { address, pool: database.pool().await, _database: database }
    }

    pub async fn numbers(&self, query: &'static str) -> Vec<i64> {
        sqlx::query_scalar(query).fetch_all(&self.pool).await.unwrap()
    }
}

/// An address that refuses connections for as long as the socket is kept.
pub fn dead_address() -> (String, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (socket.local_addr().unwrap().to_string(), socket)
}

pub fn builder(consumers: impl IntoIterator<Item = Registration>) -> Builder {
    consumers.into_iter().fold(eventbus::builder().only([""; 0]), Builder::subscribe)
}

pub async fn start(
    engine: impl Engine,
    consumers: impl IntoIterator<Item = Registration>,
) -> Broker {
    builder(consumers).run(engine).await.unwrap()
}

/// The mistakes for which `run` refuses to start.
pub async fn refusal(engine: Kafka, consumers: impl IntoIterator<Item = Registration>) -> String {
    let error = builder(consumers).run(engine).await.unwrap_err();
    assert!(matches!(error, Error::Setup { .. }), "{error}");
    error.to_string()
}

pub async fn settle(broker: &Broker) {
    within("the broker to settle", broker.settled()).await.unwrap();
}

pub async fn publish_and_settle(broker: &Broker, events: Vec<Placed>) {
    broker.publish_all(events).await.unwrap();
    settle(broker).await;
}

/// A consumer that notes the number of each order.
pub fn noting(id: &str, config: Config, seen: &Recorder<u32>) -> Registration {
    let seen = seen.clone();
    Registration::new(id, config, move |order: Delivery<Placed>| {
        seen.record(order.n);
        std::future::ready(())
    })
}

/// A FIFO consumer that notes all that it can learn of each order.
pub fn witness(seen: &Recorder<(u32, Metadata)>) -> Registration {
    let seen = seen.clone();
    Registration::new("witness", Config::fifo(), move |order: Delivery<Placed>| {
        seen.record((order.n, order.metadata().clone()));
        std::future::ready(())
    })
}
