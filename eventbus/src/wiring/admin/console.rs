//! What only the command line and the dashboard ask of a store.

use std::ops::Deref;

use super::Admin;
use crate::engine::roster::ConsumerState;
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::Retry;
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;

/// An [`Admin`] that can also search, trace and publish JSON. These answers are shaped for a
/// screen, so they are no part of the public API.
#[derive(Clone, Debug)]
pub struct Console(pub Admin);

impl Deref for Console {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.0
    }
}

impl Console {
    /// Up to `limit` of the events that a consumer is retrying, in log order, from beyond `after`.
    /// Large payloads make a page shorter; only an empty one is the end.
    pub async fn retries(
        &self,
        consumer: &str,
        after: Option<&Retry>,
        limit: usize,
    ) -> Result<Vec<Retry>> {
        self.retries_beyond(consumer, after.map(Retry::place).unwrap_or_default(), limit).await
    }

    /// Whether the consumer's positions are those of Kafka's partitions, and not the log's.
    pub async fn reads_kafka(&self, consumer: &str) -> Result<bool> {
        Ok(ConsumerState::require(&self.store()?.survey().await?, consumer)?.kafka.is_some())
    }

    pub(crate) async fn retries_beyond(
        &self,
        consumer: &str,
        place: (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let store = self.store()?;
        let key = ConsumerState::require(&store.survey().await?, consumer)?.key;
        store.retries(key, place, limit).await
    }
}
