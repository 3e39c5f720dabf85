//! The copy of each consumer's cursors in the Kafka group named by its ID.
//!
//! The store's cursors are the ones that count. The group's let Kafka's tools show the lag, and let
//! the consumer resume if it moves to another store.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;

use super::client::{Detached, Link, off_thread};
use super::cluster::{Client, Offsets, group_client, list_of, serve_events};
use super::lanes::partitions_of;
use super::store::KafkaStore;
use crate::engine::roster::ConsumerState;
use crate::vocabulary::error::Result;

type SharedClient = Arc<Detached<Client>>;

#[derive(Default)]
pub(super) struct Groups(Mutex<HashMap<String, Group>>);

#[derive(Default)]
struct Group {
    client: Option<SharedClient>,
    /// What this node last committed.
    committed: Offsets,
}

impl Groups {
    fn client(&self, link: &Arc<Link>, group: &str) -> Result<SharedClient> {
        let mut groups = self.0.lock();
        let client = &mut groups.entry(group.to_owned()).or_default().client;
        if let Some(client) = client {
            return Ok(client.clone());
        }
        Ok(client.insert(Arc::new(Detached::new(group_client(link, group)?))).clone())
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl KafkaStore {
    /// Commits the cursors of this node's consumers, but for lanes that another node holds.
    pub(super) async fn mirror(&self, survey: &[ConsumerState]) {
        let declared = self.declared.lock().clone();
        let mirrored = survey.iter().filter_map(|consumer| {
            let declared =
                declared.get(&consumer.key).filter(|it| it.join && !consumer.broadcast)?;
            Some(self.mirror_one(&declared.declaration.id, consumer))
        });
        join_all(mirrored).await;
    }

    async fn mirror_one(&self, group: &str, consumer: &ConsumerState) {
        let node = &*self.sql.tenancy.node;
        let own = partitions_of(consumer)
            .filter(|(lane, _)| lane.holder.as_deref().is_none_or(|it| it == node));
        let offsets: Offsets =
            own.map(|(lane, it)| (it.id.clone(), it.offset_after(lane.cursor))).collect();
        if offsets.is_empty()
            || self.groups.0.lock().get(group).is_some_and(|it| it.committed == offsets)
        {
            return;
        }
        let outcome = self.commit(group, offsets.clone()).await;
        let activity = format!("copying offsets to Kafka group {group:?}");
        self.cluster.link.report(&activity, outcome.as_ref().err().map(|error| error as _));
        if outcome.is_ok() {
            self.groups.0.lock().entry(group.to_owned()).or_default().committed = offsets;
        }
    }

    async fn commit(&self, group: &str, offsets: Offsets) -> Result<()> {
        let link = &self.cluster.link;
        let (client, mark) = (self.groups.client(link, group)?, self.identity()?);
        let commit = move || -> KafkaResult<()> {
            let list = list_of(offsets.iter().map(|(it, offset)| (it, Offset::Offset(*offset))))?;
            list.elements().iter_mut().for_each(|item| item.set_metadata(&mark));
            let committed = client.commit(&list, CommitMode::Sync);
            serve_events(&client);
            committed
        };
        off_thread(commit).await?.map_err(|error| link.failure(error))
    }
}
