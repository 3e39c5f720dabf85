//! Reading some records of a topic on the side, with no effect on any consumer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Offset};

use super::FORWARDER;
use super::client::{Context, Detached, create, off_thread};
use super::cluster::{Client, Cluster, SharedClient, list_of};
use super::history::Fingerprint;
use super::settings::Role;
use crate::error::Result;
use crate::scheduler::partition::PartitionId;

/// Wanted offsets that are no further apart are read in one go.
const NEAR: i64 = 64;

/// By the numbers of one topic's partitions.
pub(super) type ByPartition<T> = BTreeMap<u32, T>;

pub(super) struct Probe {
    pub client: SharedClient,
}

impl Probe {
    /// With `committed`, it reads what consumers do. Otherwise it sees every record.
    pub fn new(cluster: &Cluster, committed: bool) -> Result<Self> {
        let settings = &cluster.clients.settings;
        let mut config = settings.client(Role::Consumer);
        // librdkafka reads only under a group's name, though it never uses this group.
        config.set("group.id", settings.group(FORWARDER)).set("fetch.wait.max.ms", "10");
        config
            .set("isolation.level", if committed { "read_committed" } else { "read_uncommitted" });
        let client = create(&config, Context(cluster.clients.clone()))?;
        Ok(Self { client: Arc::new(Detached::new(client)) })
    }

    /// What `take` makes of the records in each range, as far as the partition goes.
    pub async fn read<T: Send + 'static>(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        ranges: ByPartition<Range<i64>>,
        take: impl FnMut(&BorrowedMessage<'_>) -> Option<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let (client, timeout) = (self.client.clone(), cluster.clients.timeout);
        let name: Arc<str> = topic.into();
        let partitions: Vec<_> =
            ranges.keys().map(|&number| PartitionId { topic: name.clone(), number }).collect();
        let read = off_thread(move || {
            let found = read(&client, &name, ranges, timeout, take);
            client.unassign().and(found)
        });
        let found = cluster.unless_deleted(&partitions, read).await?;
        found.map_err(|error| cluster.error(&format!("read topic {topic:?}"), "Read", &error))
    }

    /// Those of the records at these offsets that exist. The highest are read first, so an older
    /// one that is still the same vouches for them.
    pub async fn fingerprints(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        mut wanted: ByPartition<BTreeSet<i64>>,
    ) -> Result<BTreeMap<(u32, i64), Fingerprint>> {
        let mut found = BTreeMap::new();
        loop {
            let ranges =
                wanted.iter_mut().filter_map(|(number, it)| Some((*number, last_run(it)?)));
            let ranges: ByPartition<_> = ranges.collect();
            if ranges.is_empty() {
                return Ok(found);
            }
            let take = |it: &BorrowedMessage<'_>| {
                Some(((it.partition().cast_unsigned(), it.offset()), Fingerprint::of(it)))
            };
            found.extend(self.read(cluster, topic, ranges, take).await?);
        }
    }
}

/// Takes the highest offsets that are near each other.
fn last_run(offsets: &mut BTreeSet<i64>) -> Option<Range<i64>> {
    let last = offsets.pop_last()?;
    let mut first = last;
    while offsets.last().is_some_and(|next| first - next <= NEAR) {
        first = offsets.pop_last()?;
    }
    Some(first..last + 1)
}

fn read<T>(
    client: &Client,
    topic: &Arc<str>,
    mut ranges: ByPartition<Range<i64>>,
    timeout: Duration,
    mut take: impl FnMut(&BorrowedMessage<'_>) -> Option<T>,
) -> KafkaResult<Vec<T>> {
    use RDKafkaErrorCode::{AutoOffsetReset, OperationTimedOut, TopicAuthorizationFailed};
    let id = |number: &u32| PartitionId { topic: topic.clone(), number: *number };
    let starts: Vec<_> = ranges.iter().map(|(it, range)| (id(it), range.start)).collect();
    client.assign(&list_of(starts.iter().map(|(id, start)| (id, Offset::Offset(*start))))?)?;
    let (mut found, mut deadline) = (Vec::new(), Instant::now() + timeout);
    while !ranges.is_empty() {
        match client.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => {
                let number = message.partition().cast_unsigned();
                let Some(end) = ranges.get(&number).map(|it| it.end) else { continue };
                found.extend((message.offset() < end).then(|| take(&message)).flatten());
                if message.offset() + 1 >= end {
                    ranges.remove(&number);
                }
                deadline = Instant::now() + timeout;
            }
            Some(Err(KafkaError::PartitionEOF(number))) => {
                ranges.remove(&number.cast_unsigned());
            }
            Some(Err(
                error @ KafkaError::MessageConsumption(AutoOffsetReset | TopicAuthorizationFailed),
            )) => {
                return Err(error);
            }
            _ if Instant::now() > deadline => {
                return Err(KafkaError::MessageConsumption(OperationTimedOut));
            }
            _ => {}
        }
    }
    Ok(found)
}
