//! The runtime's side of Kafka: the consumer that forwards the log, and the source of those that
//! read partitions.

mod forwarding;
mod source;

use std::sync::Arc;

pub(super) use self::source::KafkaSource;
use super::consumer::Consumer;
use super::definition::Definition;
use super::node::Node;
use crate::engine::kafka::KafkaStore;
use crate::engine::partition::FORWARDER;
use crate::vocabulary::error::Result;

impl Node {
    pub(super) fn with_forwarder(&self, mut consumers: Vec<Definition>) -> Result<Vec<Definition>> {
        if let Some(kafka) = &self.kafka {
            consumers.push(forwarding::forwarder(kafka, !self.settings.publish_only)?);
        }
        Ok(consumers)
    }

    /// Set if consumers read Kafka.
    pub(super) fn kafka_engine(&self) -> Option<&Arc<KafkaStore>> {
        self.kafka.as_ref().filter(|kafka| kafka.is_engine())
    }

    /// Set if this consumer does.
    pub(super) fn kafka_for(&self, consumer: &Consumer) -> Option<&Arc<KafkaStore>> {
        self.kafka_engine().filter(|_| consumer.definition.id != FORWARDER)
    }
}

pub(super) async fn watch(node: Arc<Node>) {
    if let Some(kafka) = node.kafka_engine() {
        kafka.watch().await;
    }
}
