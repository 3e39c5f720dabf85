//! Telling a partition that has lost records from a leader that is cut off from its cluster, and so
//! answers with an old end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use tokio::time::Instant;

use super::cluster::{Client, Cluster};
use crate::error::Result;
use crate::scheduler::partition::PartitionId;

/// How long the brokers have to answer.
const POLL_TIMEOUT: Duration = Duration::from_secs(5);

/// What one broker says of a partition.
struct View {
    /// Its own ID, unless it was reached by a bootstrap address.
    from: Option<i32>,
    /// `None` if there is no such partition.
    leader: Option<i32>,
    /// Each one's address, by ID.
    brokers: BTreeMap<i32, String>,
}

fn view(client: &Client, partition: &PartitionId, timeout: Duration) -> KafkaResult<View> {
    let metadata = client.fetch_metadata(Some(&partition.topic), timeout)?;
    if let Some(code) =
        metadata.topics().iter().find_map(|it| it.error()).map(RDKafkaErrorCode::from)
        && code != RDKafkaErrorCode::UnknownTopicOrPartition
    {
        return Err(KafkaError::MetadataFetch(code));
    }
    let mut partitions = metadata.topics().iter().flat_map(|it| it.partitions());
    let brokers =
        metadata.brokers().iter().map(|it| (it.id(), format!("{}:{}", it.host(), it.port())));
    Ok(View {
        from: Some(metadata.orig_broker_id()).filter(|id| *id >= 0),
        leader: partitions
            .find(|it| it.id() == partition.number.cast_signed())
            .map(|it| it.leader()),
        brokers: brokers.collect(),
    })
}

impl Cluster {
    /// The offset after the partition's last record, committed or not, or 0 if there is no such
    /// partition. It fails unless most brokers answer, and all of those name the same leader.
    pub async fn confirmed_end(&self, partition: &PartitionId) -> Result<i64> {
        let (what, own) = (format!("find the leader of {partition}"), partition.clone());
        let request = move |client: &Client, timeout| view(client, &own, timeout);
        let brokers = self.ask(&self.client(), &what, request.clone()).await?.brokers;
        let deadline = Instant::now() + POLL_TIMEOUT;
        let ask = async |(id, address): (&i32, &String)| {
            let client = self.client_of(address, "read_uncommitted").ok()?;
            let left = deadline.saturating_duration_since(Instant::now());
            let view = self.ask_within(left, &client, &what, request.clone()).await.ok()?;
            Some((view.from.unwrap_or(*id), (view.leader, client)))
        };
        // A client may pass the request to any broker that it learns of, so this can take rounds.
        let mut answers = BTreeMap::new();
        while answers.len() * 2 <= brokers.len() && Instant::now() < deadline {
            let silent = brokers.iter().filter(|(id, _)| !answers.contains_key(*id));
            let round = join_all(silent.map(ask)).await;
            answers.extend(round.into_iter().flatten());
        }
        // The shared client may have been talking to the stale broker.
        *self.client.lock() = self.client_of(&self.clients.settings.brokers, "read_committed")?;

        let leaders: BTreeSet<_> = answers.values().map(|(leader, _)| leader).collect();
        let is_agreed = leaders.len() == 1 && answers.len() * 2 > brokers.len();
        let Some((leader, client)) = answers.into_values().next().filter(|_| is_agreed) else {
            return Err(self.clients.refusal(format_args!(
                "{partition} seems to have lost records, but the brokers do not agree on its leader; \
                 restart any that is cut off from the controller"
            )));
        };
        if leader.is_none() {
            return Ok(0);
        }
        let ends = self.offsets_by(&client, std::slice::from_ref(partition), Offset::End).await?;
        let no_end = || self.clients.failure(format_args!("{partition} has no end"));
        ends.get(partition).copied().ok_or_else(no_end)
    }
}
