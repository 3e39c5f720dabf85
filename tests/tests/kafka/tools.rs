//! A topic as programs other than the library see it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Stdio;

use eventbus_tests::support::{TEST_TIMEOUT, eventually, server_variable, within};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub struct Topic {
    pub brokers: String,
    pub name: String,
}

/// A record, as `kcat -J` prints it.
#[derive(Debug, serde::Deserialize)]
pub struct Printed {
    pub partition: u32,
    pub key: Option<String>,
    pub payload: Option<String>,
    /// Names and values in turn.
    #[serde(default)]
    headers: Vec<String>,
}

impl Printed {
    pub fn headers(&self) -> BTreeMap<&str, &str> {
        self.headers.chunks(2).map(|pair| (&*pair[0], &*pair[1])).collect()
    }

    pub fn number(&self) -> u32 {
        let payload: serde_json::Value =
            serde_json::from_str(self.payload.as_ref().unwrap()).unwrap();
        payload["n"].as_u64().unwrap().try_into().unwrap()
    }
}

impl Topic {
    fn kcat(&self, mode: &str) -> Command {
        let mut command = Command::new("kcat");
        command.args([mode, "-q", "-m", "60", "-b", &self.brokers, "-t", &self.name]);
        command
    }

    pub async fn read(&self) -> Vec<Printed> {
        let printed = converse(self.kcat("-C").args(["-e", "-J"]), "").await;
        printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub async fn numbers(&self) -> Vec<u32> {
        self.read().await.iter().map(Printed::number).collect()
    }

    /// Writes each line as a record: its key, a tab, and its value, of which none is a tombstone.
    pub async fn write(&self, headers: &[&str], lines: &str) {
        self.write_with(&headers.iter().map(OsStr::new).collect::<Vec<_>>(), lines).await;
    }

    pub async fn write_with(&self, headers: &[&OsStr], lines: &str) {
        let headers = headers.iter().flat_map(|header| [OsStr::new("-H"), header]);
        converse(self.kcat("-P").args(["-Z", "-K", "\t"]).args(headers), lines).await;
    }

    /// Writes an order as another service would, in binary mode.
    pub async fn write_order(&self, source: &str, id: &str, n: u32) {
        let (source, id) = (format!("ce_source={source}"), format!("ce_id={id}"));
        let headers = ["ce_specversion=1.0", "ce_type=order.placed.v1", &source, &id];
        self.write(&headers, &format!("k\t{{\"key\":\"k\",\"n\":{n}}}")).await;
    }

    /// Writes orders that take turns among seven keys, as another service would.
    pub async fn write_orders(&self, numbers: impl IntoIterator<Item = u32>) {
        let line = |n: u32| {
            let event = serde_json::json!({
                "specversion": "1.0", "id": n.to_string(), "source": "/far", "type": "order.placed.v1",
                "data": { "key": (n % 7).to_string(), "n": n },
            });
            format!("{}\t{event}\n", n % 7)
        };
        self.write(&[], &numbers.into_iter().map(line).collect::<String>()).await;
    }

    /// Runs one of Kafka's own tools, by its class in `org.apache.kafka.tools`.
    pub async fn java(&self, class: &str, arguments: &[&str], input: &str) -> String {
        let mut java = Command::new("java");
        java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
        java.arg(server_variable("EVENTBUS_TEST_KAFKA_CLASSPATH"));
        java.arg(format!("org.apache.kafka.tools.{class}"));
        converse(java.args(["--bootstrap-server", &self.brokers]).args(arguments), input).await
    }

    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers).set("allow.auto.create.topics", "false");
        config
    }

    fn admin(&self) -> (AdminClient<DefaultClientContext>, AdminOptions) {
        let options = AdminOptions::new().request_timeout(Some(TEST_TIMEOUT));
        (self.client_config().create().unwrap(), options.operation_timeout(Some(TEST_TIMEOUT / 2)))
    }

    pub async fn create(&self, partitions: i32, settings: &[(&str, &str)]) {
        self.create_as(partitions, TopicReplication::Fixed(1), settings).await;
    }

    pub async fn create_as(
        &self,
        partitions: i32,
        replicas: TopicReplication<'_>,
        settings: &[(&str, &str)],
    ) {
        let new = NewTopic::new(&self.name, partitions, replicas);
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        let (admin, options) = self.admin();
        admin.create_topics([&new], &options).await.unwrap().remove(0).unwrap();
        self.await_partitions(partitions as usize).await;
    }

    async fn await_partitions(&self, count: usize) {
        let is_there = async || self.leaders().iter().filter(|it| **it >= 0).count() == count;
        eventually("the broker to learn of a change", is_there).await;
    }

    /// That of the first partition.
    pub fn end(&self) -> i64 {
        self.admin().0.inner().fetch_watermarks(&self.name, 0, TEST_TIMEOUT).unwrap().1
    }

    /// The broker that leads each partition, or -1.
    pub fn leaders(&self) -> Vec<i32> {
        let metadata =
            self.admin().0.inner().fetch_metadata(Some(&self.name), TEST_TIMEOUT).unwrap();
        metadata.topics()[0].partitions().iter().map(|it| it.leader()).collect()
    }

    pub async fn grow_to(&self, partitions: usize) {
        let ((admin, options), more) = (self.admin(), NewPartitions::new(&self.name, partitions));
        admin.create_partitions([&more], &options).await.unwrap().remove(0).unwrap();
        self.await_partitions(partitions).await;
    }

    pub async fn delete(&self) {
        let (admin, options) = self.admin();
        admin.delete_topics(&[&self.name], &options).await.unwrap().remove(0).unwrap();
    }

    /// Does to the first partition what retention would.
    pub async fn delete_before(&self, offset: i64) {
        let ((admin, options), mut places) = (self.admin(), TopicPartitionList::new());
        places.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        admin.delete_records(&places, &options).await.unwrap().elements()[0].error().unwrap();
    }
}

/// Gives a program that must succeed its input, and returns what it prints.
async fn converse(command: &mut Command, input: &str) -> String {
    let described = format!("{:?}", command.as_std());
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.stderr(Stdio::piped()).spawn().expect(&described);
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = within(&described, child.wait_with_output()).await.unwrap();
    assert!(output.status.success(), "{described}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
