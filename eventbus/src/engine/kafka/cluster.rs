//! Asking Kafka about topics and offsets, and creating topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::MetadataTopic;
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::Instant;

use super::client::{Context, Detached, Link, create, off_thread};
use super::settings::Role;
use super::topics::{Reach, Topics};
use crate::engine::partition::PartitionId;
use crate::vocabulary::error::Result;
use crate::vocabulary::time;

pub(super) type Client = BaseConsumer<Context>;
pub(super) type Offsets = BTreeMap<PartitionId, i64>;

/// The topics that exist, of those asked for.
#[derive(Default)]
pub(super) struct Layout {
    /// How many partitions each has.
    pub topics: BTreeMap<String, u32>,
    /// Those that were missing until now.
    pub created: BTreeSet<String>,
}

impl Layout {
    pub fn partitions(&self, reach: &Reach) -> Vec<PartitionId> {
        let mut partitions = self.all_partitions();
        partitions.retain(|partition| reach.includes(&partition.topic));
        partitions
    }

    pub fn all_partitions(&self) -> Vec<PartitionId> {
        let of = |(topic, count): (&String, &u32)| {
            let topic: Arc<str> = topic.as_str().into();
            (0..*count).map(move |number| PartitionId { topic: topic.clone(), number })
        };
        self.topics.iter().flat_map(of).collect()
    }
}

pub(super) struct Cluster {
    pub link: Arc<Link>,
    pub topics: Topics,
    client: Arc<Detached<Client>>,
}

impl Cluster {
    pub fn new(link: Arc<Link>, topics: Topics) -> Result<Self> {
        let client = create(&link.settings.client(Role::Consumer), Context(link.clone()))?;
        Ok(Self { link, topics, client: Arc::new(Detached::new(client)) })
    }

    /// Makes a request, again and again while it fails in a way that passes, as it does while a
    /// new topic has no leader.
    async fn ask<T: Send + 'static>(
        &self,
        client: &Arc<Detached<Client>>,
        what: &str,
        request: impl Fn(&Client, Duration) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> Result<T> {
        const PAUSE: Duration = Duration::from_millis(100);
        let deadline = Instant::now() + self.link.timeout;
        loop {
            let (client, request) = (client.clone(), request.clone());
            let left = deadline.saturating_duration_since(Instant::now()).max(PAUSE);
            let answer = off_thread(move || {
                let answer = request(&client, left);
                serve_events(&client);
                answer
            });
            match answer.await? {
                Ok(answer) => {
                    self.link.answered();
                    return Ok(answer);
                }
                Err(error) if is_denial(&error) || Instant::now() + PAUSE >= deadline => {
                    let error =
                        error.rdkafka_error_code().map_or(error.to_string(), |it| it.to_string());
                    return Err(self.link.failure(format_args!("cannot {what}: {error}")));
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    /// Finds the topics within reach, and creates the named ones that are missing if it may.
    pub async fn layout(&self, reach: &Reach) -> Result<Layout> {
        let mut layout = Layout::default();
        if !reach.prefixes.is_empty() {
            layout.topics = self.describe(None, false).await?;
            layout.topics.retain(|topic, _| reach.includes(topic));
        }
        for topic in &reach.named {
            if !layout.topics.contains_key(topic) {
                layout.topics.extend(self.describe(Some(topic), false).await?);
            }
            if !layout.topics.contains_key(topic) && self.topics.create {
                layout.created.extend(self.create(topic).await?.then(|| topic.clone()));
                layout.topics.extend(self.describe(Some(topic), true).await?);
            }
        }
        Ok(layout)
    }

    /// How many partitions the topic has, if it exists.
    pub async fn partitions_of(&self, topic: &str) -> Result<Option<u32>> {
        Ok(self.describe(Some(topic), false).await?.remove(topic))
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
        self.ask(&self.client, &what, request).await
    }

    /// Says whether this call is the one that created it.
    async fn create(&self, topic: &str) -> Result<bool> {
        let Topics { partitions, replicas, .. } = self.topics;
        let replicas = TopicReplication::Fixed(replicas.map_or(-1, i32::from));
        let new = NewTopic::new(topic, partitions.cast_signed(), replicas);
        let config = self.link.settings.client(Role::Consumer);
        let admin: Detached<AdminClient<_>> =
            Detached::new(create(&config, Context(self.link.clone()))?);
        let options = AdminOptions::new().request_timeout(Some(self.link.timeout));
        let outcome = admin.create_topics([&new], &options).await;
        let refusal = match outcome.map(|mut outcomes| outcomes.pop()) {
            Ok(Some(Ok(_))) => {
                tracing::info!(topic, partitions, "created a Kafka topic");
                return Ok(true);
            }
            Ok(None | Some(Err((_, RDKafkaErrorCode::TopicAlreadyExists)))) => return Ok(false),
            Ok(Some(Err((_, code)))) => code.to_string(),
            Err(error) => error.to_string(),
        };
        Err(self.link.failure(format_args!("cannot create topic {topic:?}: {refusal}")))
    }

    pub fn missing(&self, topic: &str) -> String {
        self.link.explain(format_args!(
            "there is no topic {topic:?}; create it, or remove `create_topics(false)`"
        ))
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
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let partitions = partitions.to_vec();
        let request = move |client: &Client, timeout| {
            let list = list_of(partitions.iter().map(|partition| (partition, at)))?;
            offsets_in(&client.offsets_for_times(list, timeout)?, |_| true)
        };
        self.ask(&self.client, "look up offsets", request).await
    }

    /// The offsets that the group has committed, except those that carry `mark`.
    pub async fn committed(
        &self,
        group: &str,
        partitions: &[PartitionId],
        mark: &str,
    ) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let client = Arc::new(Detached::new(group_client(&self.link, group)?));
        let (partitions, mark) = (partitions.to_vec(), mark.to_owned());
        let request = move |client: &Client, timeout| {
            let list = list_of(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
            offsets_in(&client.committed_offsets(list, timeout)?, |metadata| metadata != mark)
        };
        self.ask(&client, &format!("read the offsets of group {group:?}"), request).await
    }
}

/// A client that commits under the group's name. It never joins the group: lanes are leased.
pub(super) fn group_client(link: &Arc<Link>, group: &str) -> Result<Client> {
    create(link.settings.client(Role::Consumer).set("group.id", group), Context(link.clone()))
}

/// Hands a client's log lines and errors to its context.
pub(super) fn serve_events(client: &Client) {
    // A poll that served a log line looks like one that found nothing, unless it may wait.
    while client.poll(Duration::from_millis(1)).is_some() {}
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

fn is_denial(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{GroupAuthorizationFailed, InvalidTopic, TopicAuthorizationFailed};
    matches!(
        error.rdkafka_error_code(),
        Some(GroupAuthorizationFailed | TopicAuthorizationFailed | InvalidTopic)
    )
}
