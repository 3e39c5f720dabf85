//! One test's store and topics, and the events that it sends through them.

use std::cell::OnceCell;
use std::collections::BTreeMap;

pub use std::time::Duration;

use eventbus::{Admin, Builder, ConsumerStatus, Engine, Error, Metadata, Status, event};
pub use eventbus::{Broker, Config, Delivery, Failure, Kafka, Registration, RetryDelay};
pub use eventbus_tests::support::{
    Gate, Logs, Recorder, TEST_TIMEOUT, assert_mentions, eventually, within,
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

pub const FORWARDER: &str = "eventbus.kafka-forwarder";

/// Where a test's events are, in a form that a child process can be given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub brokers: String,
    pub prefix: String,
    pub url: String,
}

impl Address {
    pub fn kafka(&self) -> Kafka {
        Kafka::new(&self.brokers, &self.url)
            .topic_prefix(&self.prefix)
            .request_timeout(TEST_TIMEOUT)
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

    /// As the command line finds it: with only the database.
    pub async fn status(&self) -> Status {
        let admin = Admin::connect(&self.url).await.unwrap();
        let status = admin.status().await.unwrap();
        admin.close().await;
        status
    }

    pub async fn consumer(&self, id: &str) -> ConsumerStatus {
        self.status().await.consumers.into_iter().find(|it| it.id == id).unwrap()
    }

    pub async fn await_backlog(&self, id: &str, backlog: u64) {
        eventually("the backlog", async || self.consumer(id).await.backlog == backlog).await;
    }

    /// Waits until a problem of `status` says all of these.
    pub async fn await_problem(&self, words: &[&str]) -> eventbus::Problem {
        let found = OnceCell::new();
        let is_there = async || {
            let mut problems = self.status().await.problems.into_iter();
            let problem = problems.find(|it| words.iter().all(|word| it.summary.contains(word)));
            problem.is_some_and(|it| found.set(it).is_ok())
        };
        eventually(&format!("a problem with {words:?}"), is_there).await;
        found.into_inner().unwrap()
    }

    pub async fn await_health(&self, broker: &Broker) {
        let is_well =
            async || broker.health().await.is_ok() && self.status().await.problems.is_empty();
        eventually("all to be well", is_well).await;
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

/// Each `settled` begins with a look at Kafka, so the second stores all that the first has read.
pub async fn settle_and_look(broker: &Broker) {
    settle(broker).await;
    settle(broker).await;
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
