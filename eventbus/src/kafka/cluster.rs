//! Asking Kafka about topics and offsets, and creating topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::MetadataTopic;
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::Instant;

use super::client::{ClientFactory, Context, Detached, create, describe, is_refusal, off_thread};
use super::settings::Role;
use super::topics::{TopicSelection, Topics};
use crate::error::{Error, Result};
use crate::scheduler::partition::PartitionId;
use crate::time;

/// How often a request that has no answer makes sure that its partitions exist.
const EXISTENCE_EVERY: Duration = Duration::from_secs(1);
/// So many misses in a row mean a deletion. Fewer may come from a broker that has yet to hear of a
/// new topic.
const MISSES_FOR_DELETED: u32 = 4;

pub(super) type Client = BaseConsumer<Context>;
pub(super) type SharedClient = Arc<Detached<Client>>;
pub(super) type Offsets = BTreeMap<PartitionId, i64>;

/// The topics that exist, of those asked for.
#[derive(Default)]
pub(super) struct Layout {
    /// How many partitions each has.
    pub topics: BTreeMap<String, u32>,
    /// Those that were missing until now.
    pub created: BTreeSet<String>,
    /// Those that Kafka would not describe or create, each with the reason.
    pub refused: BTreeMap<String, Error>,
}

impl Layout {
    pub fn partitions(&self, reach: &TopicSelection) -> Vec<PartitionId> {
        let of = |(topic, count): (&String, &u32)| {
            let topic: Arc<str> = topic.as_str().into();
            (0..*count).map(move |number| PartitionId { topic: topic.clone(), number })
        };
        self.topics.iter().filter(|(topic, _)| reach.includes(topic)).flat_map(of).collect()
    }
}

pub(super) struct Cluster {
    pub clients: Arc<ClientFactory>,
    pub topics: Topics,
    pub(super) client: Mutex<SharedClient>,
}

impl Cluster {
    pub fn new(clients: Arc<ClientFactory>, topics: Topics) -> Result<Self> {
        let client: Client =
            create(&clients.settings.client(Role::Consumer), Context(clients.clone()))?;
        Ok(Self { clients, topics, client: Arc::new(Detached::new(client)).into() })
    }

    pub fn client(&self) -> SharedClient {
        self.client.lock().clone()
    }

    /// A client that asks this broker first.
    pub fn client_of(&self, broker: &str, isolation: &str) -> Result<SharedClient> {
        let mut config = self.clients.settings.client(Role::Consumer);
        config.set("bootstrap.servers", broker).set("isolation.level", isolation);
        Ok(Arc::new(Detached::new(create(&config, Context(self.clients.clone()))?)))
    }

    /// Makes a request, again and again while it fails in a way that passes, as it does while a
    /// new topic has no leader.
    pub async fn ask<T: Send + 'static>(
        &self,
        client: &SharedClient,
        what: &str,
        request: impl Fn(&Client, Duration) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.ask_within(self.clients.timeout, client, what, request).await
    }

    pub async fn ask_within<T: Send + 'static>(
        &self,
        timeout: Duration,
        client: &SharedClient,
        what: &str,
        request: impl Fn(&Client, Duration) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> Result<T> {
        const PAUSE: Duration = Duration::from_millis(100);
        let (deadline, needs_token) =
            (Instant::now() + timeout, self.clients.settings.token.is_some());
        // A request for a group that is denied only times out, so the first tries are short.
        let mut patience = Duration::from_secs(1);
        loop {
            let (client, request) = (client.clone(), request.clone());
            let left = deadline.saturating_duration_since(Instant::now()).clamp(PAUSE, patience);
            patience = (patience * 2).min(timeout.max(PAUSE));
            let answer = off_thread(move || {
                if needs_token {
                    serve_events(&client);
                }
                let answer = request(&client, left);
                let denial = serve_events(&client);
                answer.map_err(|error| denial.unwrap_or(error))
            });
            match answer.await? {
                Ok(answer) => {
                    self.clients.answered();
                    return Ok(answer);
                }
                Err(error) if is_denial(&error) || Instant::now() + PAUSE >= deadline => {
                    return Err(self.error(what, "Describe", &error));
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// `operation` is the ACL that `what` takes on a topic.
    pub fn error(&self, what: &str, operation: &str, error: &KafkaError) -> Error {
        let cause = error.rdkafka_error_code().map(|code| describe(code, operation));
        let text = format!("cannot {what}: {}", cause.unwrap_or_else(|| error.to_string()));
        if is_denial(error) { self.clients.refusal(text) } else { self.clients.failure(text) }
    }

    /// Finds the topics within reach and the `others`, and creates the named ones that are missing
    /// if it may.
    pub async fn layout(&self, reach: &TopicSelection, others: BTreeSet<String>) -> Result<Layout> {
        let mut layout = Layout::default();
        if !reach.prefixes.is_empty() {
            layout.topics = self.describe(None, false).await?;
            layout.topics.retain(|topic, _| reach.includes(topic));
        }
        for topic in reach.named.union(&others) {
            if layout.topics.contains_key(topic) {
                continue;
            }
            let found = async {
                let found = self.describe(Some(topic), false).await?;
                if !found.is_empty() || !self.may_create() || !reach.named.contains(topic) {
                    return Ok(found);
                }
                layout.created.extend(self.create(topic).await?.then(|| topic.clone()));
                self.describe(Some(topic), true).await
            };
            match found.await {
                Ok(found) => layout.topics.extend(found),
                Err(error) if is_refusal(&error) => {
                    drop(layout.refused.insert(topic.clone(), error))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(layout)
    }

    /// rdkafka's admin client never asks for a token.
    fn may_create(&self) -> bool {
        self.topics.create && self.clients.settings.token.is_none()
    }

    /// How many partitions the topic has, if it exists.
    pub async fn partitions_of(&self, topic: &str) -> Result<Option<u32>> {
        Ok(self.describe(Some(topic), false).await?.remove(topic))
    }

    /// Resolves once one of the partitions no longer exists. librdkafka would wait for it to come
    /// back, so whatever is asked of a partition has to race with this.
    pub async fn deletion_among<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a PartitionId>,
    ) -> &'a PartitionId {
        // Most requests have their answer by then.
        tokio::time::sleep(EXISTENCE_EVERY).await;
        let mut highest = BTreeMap::new();
        for partition in partitions {
            let (known, _) = highest.entry(&partition.topic).or_insert((partition, 0));
            *known = partition.max(known);
        }
        loop {
            for (partition, misses) in highest.values_mut() {
                let count = self.partitions_of(&partition.topic).await;
                let is_missing = count.is_ok_and(|it| it.unwrap_or(0) <= partition.number);
                *misses = if is_missing { *misses + 1 } else { 0 };
                if *misses == MISSES_FOR_DELETED {
                    return partition;
                }
            }
            tokio::time::sleep(EXISTENCE_EVERY).await;
        }
    }

    /// The request's outcome, or a refusal once one of its partitions no longer exists.
    pub async fn unless_deleted<T>(
        &self,
        partitions: &[PartitionId],
        request: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            outcome = request => outcome,
            deleted = self.deletion_among(partitions) => {
                Err(self.clients.refusal(format_args!("{deleted} has been deleted")))
            }
        }
    }

    /// One topic or all. Without `expected`, a missing topic is left out.
    async fn describe(&self, topic: Option<&str>, expected: bool) -> Result<BTreeMap<String, u32>> {
        let what = topic.map_or("list the topics".to_owned(), |it| format!("look up topic {it:?}"));
        let topic = topic.map(str::to_owned);
        let request = move |client: &Client, timeout| {
            let metadata = client.fetch_metadata(topic.as_deref(), timeout)?;
            let count = |found: &MetadataTopic| match found.error().map(RDKafkaErrorCode::from) {
                None => Some(Ok((found.name().to_owned(), found.partitions().len() as u32))),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) if !expected => None,
                Some(code) => topic.is_some().then_some(Err(KafkaError::MetadataFetch(code))),
            };
            metadata.topics().iter().filter_map(count).collect()
        };
        self.ask(&self.client(), &what, request).await
    }

    /// Says whether this call is the one that created it.
    async fn create(&self, topic: &str) -> Result<bool> {
        let Topics { partitions, replicas, .. } = self.topics;
        let replicas = TopicReplication::Fixed(replicas.map_or(-1, i32::from));
        let new = NewTopic::new(topic, partitions.cast_signed(), replicas);
        let config = self.clients.settings.client(Role::Consumer);
        let admin: Detached<AdminClient<_>> =
            Detached::new(create(&config, Context(self.clients.clone()))?);
        let options = AdminOptions::new().request_timeout(Some(self.clients.timeout));
        let outcome = admin.create_topics([&new], &options).await;
        let refusal = match outcome.map(|mut outcomes| outcomes.pop()) {
            Ok(Some(Ok(_))) => {
                tracing::info!(topic, partitions, "created a Kafka topic");
                return Ok(true);
            }
            Ok(None | Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists)))) => return Ok(false),
            Ok(Some(Err((_, code)))) => describe(code, "Create"),
            Err(error) => {
                return Err(self.error(&format!("create topic {topic:?}"), "Create", &error));
            }
        };
        Err(self.clients.refusal(format_args!("cannot create topic {topic:?}: {refusal}")))
    }

    pub fn missing(&self, topic: &str) -> Error {
        let or = if self.topics.create { "" } else { ", or remove `create_topics(false)`" };
        self.clients.refusal(format_args!("there is no topic {topic:?}; create it{or}"))
    }

    /// The offset of the oldest record that each partition still has.
    pub async fn starts(&self, partitions: &[PartitionId]) -> Result<Offsets> {
        self.offsets(partitions, Offset::Beginning).await
    }

    /// The offset after the last committed record of each partition.
    pub async fn ends(&self, partitions: &[PartitionId]) -> Result<Offsets> {
        self.offsets(partitions, Offset::End).await
    }

    /// The offset of each partition's first record at or after `time`, or else its end.
    pub async fn since(&self, partitions: &[PartitionId], time: SystemTime) -> Result<Offsets> {
        // In this order, a record that arrives between the two requests is not passed.
        let mut offsets = self.ends(partitions).await?;
        let millis = Offset::Offset(time::to_micros(time).max(0) / 1000);
        offsets.extend(self.offsets(partitions, millis).await?);
        Ok(offsets)
    }

    async fn offsets(&self, partitions: &[PartitionId], at: Offset) -> Result<Offsets> {
        self.offsets_by(&self.client(), partitions, at).await
    }

    pub async fn offsets_by(
        &self,
        client: &SharedClient,
        partitions: &[PartitionId],
        at: Offset,
    ) -> Result<Offsets> {
        let Some(first) = partitions.first() else { return Ok(Offsets::new()) };
        let what = format!("look up offsets in topic {:?}", first.topic);
        let asked = partitions.to_vec();
        let request = move |client: &Client, timeout| {
            let list = list_of(asked.iter().map(|partition| (partition, at)))?;
            offsets_in(&client.offsets_for_times(list, timeout)?, |_| true)
        };
        self.unless_deleted(partitions, self.ask(client, &what, request)).await
    }

    /// The offsets that the consumer's group has committed, except those that carry `mark`.
    pub async fn committed(
        &self,
        consumer: &str,
        partitions: &[PartitionId],
        mark: &str,
    ) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let client = Arc::new(Detached::new(group_client(&self.clients, consumer)?));
        let group = self.clients.settings.group(consumer);
        let (partitions, mark) = (partitions.to_vec(), mark.to_owned());
        let request = move |client: &Client, timeout| {
            let list = list_of(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
            offsets_in(&client.committed_offsets(list, timeout)?, |metadata| metadata != mark)
        };
        self.ask(&client, &format!("read the offsets of group {group:?}"), request).await
    }
}

/// A client that commits under the name of the consumer's group. It never joins the group: lanes are leased.
pub(super) fn group_client(clients: &Arc<ClientFactory>, consumer: &str) -> Result<Client> {
    let group = clients.settings.group(consumer);
    create(clients.settings.client(Role::Consumer).set("group.id", group), Context(clients.clone()))
}

/// Hands a client's log lines and errors to its context, and returns any denial among them.
pub(super) fn serve_events(client: &Client) -> Option<KafkaError> {
    // A poll that served a log line looks like one that found nothing, unless it may wait.
    let events = std::iter::from_fn(|| client.poll(Duration::from_millis(1)));
    events.filter_map(Result::err).filter(is_denial).last()
}

pub(super) fn list_of<'a>(
    offsets: impl IntoIterator<Item = (&'a PartitionId, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition(&partition.topic, partition.number.cast_signed()).set_offset(offset)?;
    }
    Ok(list)
}

pub(super) fn offsets_in(
    list: &TopicPartitionList,
    keep: impl Fn(&str) -> bool,
) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for item in list.elements() {
        item.error()?;
        if let Offset::Offset(offset) = item.offset()
            && keep(item.metadata())
        {
            let number = item.partition().cast_unsigned();
            offsets.insert(PartitionId { topic: item.topic().into(), number }, offset);
        }
    }
    Ok(offsets)
}

pub(super) fn is_denial(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{GroupAuthorizationFailed, InvalidTopic, TopicAuthorizationFailed};
    matches!(
        error.rdkafka_error_code(),
        Some(GroupAuthorizationFailed | TopicAuthorizationFailed | InvalidTopic)
    )
}
