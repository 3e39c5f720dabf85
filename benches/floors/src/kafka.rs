use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bench_harness::{Contestant, Event, Scenario, Tally};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

/// One partition of CloudEvents in binary mode, read by a member of a consumer group.
pub struct Topic {
    scenario: Scenario,
    producer: OnceLock<FutureProducer>,
    consumer: Arc<StreamConsumer>,
}

fn client(scenario: &Scenario) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &scenario.brokers);
    config
}

fn headers(event: &Event, key: &str) -> OwnedHeaders {
    let id = format!("00000000-0000-7000-8000-{:012x}", event.id);
    let pairs = [
        ("ce_specversion", "1.0"),
        ("ce_id", &id),
        ("ce_source", "bench"),
        ("ce_type", "order.placed.v1"),
        ("ce_time", "2026-01-01T00:00:00.000000Z"),
        ("ce_correlationid", &id),
        ("ce_partitionkey", key),
        ("content-type", "application/json"),
    ];
    pairs.into_iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
        headers.insert(Header { key, value: Some(value) })
    })
}

impl Contestant for Topic {
    async fn install(scenario: &Scenario) -> Result<()> {
        let admin: AdminClient<_> = client(scenario).create()?;
        let topic = NewTopic::new(&scenario.topic, 1, TopicReplication::Fixed(1));
        for outcome in admin.create_topics([&topic], &AdminOptions::new()).await? {
            outcome.map_err(|(_, code)| code)?;
        }
        // A new broker makes its offsets topic when a group first asks, which must not be on the clock.
        let Self { consumer, .. } = Self::open(scenario).await?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition(&scenario.topic, 0);
        consumer.committed_offsets(partitions, Duration::from_secs(30))?;
        Ok(())
    }

    async fn open(scenario: &Scenario) -> Result<Self> {
        let consumer = client(scenario)
            .set("group.id", &scenario.topic)
            .set("auto.offset.reset", "earliest")
            // By default, fetching rests for a whole second each time the local queue fills.
            .set("fetch.queue.backoff.ms", "10")
            .create()?;
        Ok(Self {
            scenario: scenario.clone(),
            producer: OnceLock::new(),
            consumer: Arc::new(consumer),
        })
    }

    async fn publish(&self, _: Event) -> Result<()> {
        bail!("Kafka alone has no business transaction")
    }

    async fn fill(&self, events: Vec<Event>) -> Result<()> {
        let producer = self.producer.get_or_init(|| {
            let mut config = client(&self.scenario);
            config.set("enable.idempotence", "true").create().expect("the settings are valid")
        });
        let mut acknowledgements = Vec::new();
        for event in &events {
            let (key, payload) = (event.customer.to_string(), serde_json::to_vec(event)?);
            let record = FutureRecord::to(&self.scenario.topic).key(&key).payload(&payload);
            let sent = producer.send_result(record.headers(headers(event, &key)));
            acknowledgements.push(sent.map_err(|(error, _)| error)?);
        }
        for acknowledgement in acknowledgements {
            acknowledgement.await?.map_err(|(error, _)| error)?;
        }
        Ok(())
    }

    async fn consume(&self, tally: Arc<Tally>) -> Result<()> {
        let consumer = self.consumer.clone();
        consumer.subscribe(&[&self.scenario.topic])?;
        tally.clone().spawn(async move {
            loop {
                let record = consumer.recv().await?;
                let payload = record.payload().context("a record has no payload")?;
                tally.record(0, &serde_json::from_slice(payload)?);
            }
        });
        Ok(())
    }

    async fn settled(&self) -> Result<bool> {
        let mut end = TopicPartitionList::new();
        let offset = Offset::Offset(self.scenario.events as i64);
        end.add_partition_offset(&self.scenario.topic, 0, offset)?;
        self.consumer.commit(&end, CommitMode::Sync)?;
        Ok(true)
    }
}
