//! The copy of each consumer's cursors in the Kafka group named by its ID.
//!
//! The store's cursors are the ones that count. The group's let Kafka's tools show the lag, and let
//! the consumer resume if it moves to another store.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use tokio::time::Instant;

use super::client::{Activity, ClientFactory, Detached, off_thread};
use super::cluster::{Offsets, SharedClient, group_client, list_of, serve_events};
use super::source::KafkaSource;
use super::topics::TopicSelection;
use super::{FORWARDER, moving};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::ConsumerState;

/// Kafka deletes offsets that are not committed again, after a minute at the soonest.
const COMMIT_AGAIN_AFTER: Duration = Duration::from_secs(20);

/// By consumer ID.
#[derive(Default)]
pub(super) struct Groups(Mutex<HashMap<String, Group>>);

struct Group {
    client: SharedClient,
    activity: Activity,
    /// The cursors that this node last copied, and when.
    copied: Option<(Vec<Position>, Instant)>,
}

impl Groups {
    /// The group's client, unless these cursors have been copied lately.
    fn due(
        &self,
        clients: &Arc<ClientFactory>,
        id: &str,
        cursors: &[Position],
    ) -> Result<Option<SharedClient>> {
        let mut groups = self.0.lock();
        if !groups.contains_key(id) {
            let client = Arc::new(Detached::new(group_client(clients, id)?));
            let activity = clients
                .upkeep(format!("copying offsets to Kafka group {:?}", clients.settings.group(id)));
            groups.insert(id.to_owned(), Group { client, activity, copied: None });
        }
        let is_fresh = |(copied, at): &(Vec<_>, Instant)| {
            copied == cursors && at.elapsed() < COMMIT_AGAIN_AFTER
        };
        Ok(groups
            .get(id)
            .filter(|it| !it.copied.as_ref().is_some_and(is_fresh))
            .map(|it| it.client.clone()))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

impl KafkaSource {
    /// Commits the cursors of this node's shared consumers, but for lanes that another node holds.
    pub(super) async fn mirror(&self, snapshot: &[ConsumerState]) {
        let (declared, on_log) =
            (self.declared.lock().clone(), self.mirrored_from_log.lock().clone());
        let shared = snapshot.iter().filter(|it| !it.broadcast && it.id != FORWARDER);
        let of_kafka = shared.clone().filter_map(|consumer| {
            Some(self.mirror_lanes(
                &declared.get(&consumer.key).filter(|it| it.join)?.declaration.id,
                consumer,
            ))
        });
        let forwarded = ConsumerState::find(snapshot, FORWARDER).and_then(moving::log_cursor);
        let of_log =
            shared.filter(|it| on_log.contains(&it.id)).map(|it| self.mirror_log(it, forwarded));
        tokio::join!(join_all(of_kafka), join_all(of_log));
    }

    async fn mirror_lanes(&self, id: &str, consumer: &ConsumerState) {
        let node = &*self.sql.node_config.node;
        let own = consumer.partitions();
        let own =
            own.filter(|(lane, it)| !it.gone && lane.holder.as_deref().is_none_or(|it| it == node));
        let (cursors, offsets): (Vec<_>, Offsets) = own
            .map(|(lane, it)| (lane.cursor, (it.id.clone(), it.offset_after(lane.cursor))))
            .unzip();
        if !cursors.is_empty() {
            self.commit(id, cursors, async { Ok(offsets) }).await;
        }
    }

    /// A consumer of the log gets the offsets from which Kafka has all that it has not handled.
    async fn mirror_log(&self, consumer: &ConsumerState, forwarded: Option<Position>) {
        let Some((cursor, forwarded)) = moving::log_cursor(consumer).zip(forwarded) else { return };
        let topics = &self.cluster.topics;
        let (taken, written) =
            (topics.reach(&consumer.subscription.takes), topics.reach(&self.forwarded()));
        let named = taken
            .named
            .union(&written.named)
            .filter(|it| taken.includes(it) && written.includes(it));
        let named: BTreeSet<_> = named.cloned().collect();
        if named.is_empty() {
            return;
        }
        let offsets = async {
            let layout = self.cluster.layout(&TopicSelection::default(), named).await?;
            self.offsets_to_move_to(cursor, self.cluster.ends(&layout.partitions(&taken)).await?)
                .await
        };
        self.commit(&consumer.id, vec![cursor, forwarded], offsets).await;
    }

    async fn commit(
        &self,
        id: &str,
        cursors: Vec<Position>,
        offsets: impl Future<Output = Result<Offsets>>,
    ) {
        let Ok(Some(client)) = self.groups.due(&self.cluster.clients, id, &cursors) else { return };
        let outcome = async {
            let (offsets, mark) = (offsets.await?, self.identity()?);
            if offsets.is_empty() {
                return Ok(());
            }
            let commit = move || -> KafkaResult<()> {
                let list =
                    list_of(offsets.iter().map(|(it, offset)| (it, Offset::Offset(*offset))))?;
                list.elements().iter_mut().for_each(|item| item.set_metadata(&mark));
                // This also gives it its OAuth token.
                serve_events(&client);
                let committed = client.commit(&list, CommitMode::Sync);
                let denial = serve_events(&client);
                committed.map_err(|error| denial.unwrap_or(error))
            };
            off_thread(commit).await?.map_err(|error| self.cluster.error("commit", "Read", &error))
        };
        let outcome = outcome.await;
        if let Some(group) = self.groups.0.lock().get_mut(id) {
            group.activity.report(&outcome);
            group.copied = outcome.ok().map(|()| (cursors, Instant::now()));
        }
    }
}
