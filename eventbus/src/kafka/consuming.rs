//! New events from the Kafka partitions that are a consumer's lanes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use tokio::sync::Notify;

use super::reader::{Fetching, PartitionSpec, Stream};
use super::source::KafkaSource;
use crate::consumer::progress::LaneId;
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::runtime::assignment::Assignment;
use crate::runtime::consumer::Consumer;
use crate::runtime::node::Node;
use crate::runtime::source::{LaneEvents, Reader};
use crate::scheduler::dispatch::ReadRequest;
use crate::scheduler::partition::Partition;
use crate::scheduler::routing::admitted;
use crate::store::erasure::ERASURES_KEPT;
use crate::time;

const POLL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct KafkaReader {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    source: Arc<KafkaSource>,
    reader: Option<Fetching>,
    streams: HashMap<LaneId, Stream>,
    /// The one that the streams were last held against.
    assignment: Arc<Assignment>,
    arrived: Arc<Notify>,
}

#[async_trait]
impl Reader for KafkaReader {
    async fn read(&mut self, wants: &[ReadRequest]) -> Result<Vec<LaneEvents>> {
        let outcome = self.read_streams(wants).await;
        if outcome.is_err() {
            (self.reader, self.streams) = Default::default();
        }
        outcome
    }

    async fn changed(&mut self) {
        self.arrived.notified().await;
    }
}

impl KafkaReader {
    pub fn new(node: &Arc<Node>, consumer: &Arc<Consumer>, source: &Arc<KafkaSource>) -> Self {
        let (node, consumer, source) = (node.clone(), consumer.clone(), source.clone());
        let (reader, streams, assignment, arrived) = Default::default();
        Self { node, consumer, source, reader, streams, assignment, arrived }
    }

    async fn read_streams(&mut self, wants: &[ReadRequest]) -> Result<Vec<LaneEvents>> {
        let mut last_skipped: Position = 0;
        for want in wants {
            if let Some(stream) = self.streams.get_mut(&want.lane) {
                last_skipped = last_skipped.max(stream.pull()?);
            }
        }
        // A newer version of the consumer may have registered for an event before it was published.
        // Kafka can bring the event sooner than the store brings that news.
        if last_skipped > *self.node.poller.head.borrow() {
            let silent =
                |_| Error::Storage(format!("no poll ended within {POLL_TIMEOUT:?}").into());
            tokio::time::timeout(POLL_TIMEOUT, self.node.poller.next_poll())
                .await
                .map_err(silent)?;
        }
        self.follow(wants)?;

        let definition = &self.consumer.definition;
        let mut stretches = Vec::new();
        for want in wants {
            let Some(stream) = self.streams.get_mut(&want.lane) else { continue };
            let count = stream.waiting().partition_point(|record| record.position <= want.through);
            let events = stream.take(count).map(|record| admitted(definition, record));
            let events = events.collect();
            if stream.taken > want.after {
                stretches.push(LaneEvents { lane: want.lane, events, through: stream.taken });
            }
        }
        self.skip_erased(&mut stretches).await?;
        Ok(stretches)
    }

    /// Kafka keeps its copy of an event that the store has erased.
    async fn skip_erased(&self, stretches: &mut [LaneEvents]) -> Result<()> {
        if stretches.is_empty()
            || time::from_micros(self.assignment.erased_at) + ERASURES_KEPT < time::now()
        {
            return Ok(());
        }
        let identities =
            stretches.iter().flat_map(|it| &it.events).map(|(_, it)| it.identity()).collect();
        let erased = self.node.store.erased_among(identities).await?;
        for stretch in stretches.iter_mut().filter(|_| !erased.is_empty()) {
            stretch.events.retain(|(_, it)| !erased.contains(&it.identity()));
        }
        Ok(())
    }

    /// Leaves a stream for each wanted lane that goes on from where the lane stands, and none for
    /// lanes that are gone.
    fn follow(&mut self, wants: &[ReadRequest]) -> Result<()> {
        let assignment = self.consumer.assignment();
        let is_new = !Arc::ptr_eq(&assignment, &self.assignment);
        let mut leases = self.consumer.scheduler.lock().leases();
        leases.retain(|lease| !assignment.shows_lost(*lease));
        let holds = self.consumer.definition.config.holds();
        let partition = |lane: LaneId| -> Option<&Partition> {
            leases.iter().find(|lease| lease.lane == lane)?;
            assignment
                .lanes
                .iter()
                .find(|it| it.lease.lane == lane)?
                .partition
                .as_ref()
                .filter(|it| !it.gone && !it.is_held(holds))
        };
        self.streams.retain(|lane, stream| {
            partition(*lane)
                .is_some_and(|it| !is_new || stream.spec.is_like(it, &assignment.interest))
        });
        let mut specs = Vec::new();
        for &ReadRequest { lane, after, .. } in wants {
            if self.streams.get(&lane).is_none_or(|stream| stream.taken != after)
                && let Some(partition) = partition(lane).cloned()
            {
                specs.push((
                    PartitionSpec {
                        consumer: assignment.key,
                        lane,
                        partition,
                        wanted: assignment.interest.clone(),
                    },
                    after,
                ));
            }
        }
        self.assignment = assignment;
        if specs.is_empty() {
            return Ok(());
        }
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => Fetching::start(&self.source, &self.consumer.definition, self.arrived.clone())?,
        };
        let opened = self.reader.insert(reader).open(specs)?;
        self.streams.extend(opened.into_iter().map(|stream| (stream.spec.lane, stream)));
        Ok(())
    }
}
