//! New events from the Kafka partitions that are a consumer's lanes.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashMap;
use tokio::sync::Notify;

use crate::engine::kafka::KafkaStore;
use crate::engine::kafka::reader::{Course, Reader, Stream};
use crate::engine::partition::Partition;
use crate::policy::routing::strand_hash;
use crate::policy::scheduler::Want;
use crate::runtime::assignment::Assignment;
use crate::runtime::consumer::Consumer;
use crate::runtime::node::Node;
use crate::runtime::reading::{Source, Stretch};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::{Position, Record};

pub(in crate::runtime) struct KafkaSource {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    store: Arc<KafkaStore>,
    reader: Option<Reader>,
    streams: HashMap<LaneId, Stream>,
    /// The one that the streams were last held against.
    assignment: Arc<Assignment>,
    arrived: Arc<Notify>,
}

#[async_trait]
impl Source for KafkaSource {
    async fn read(&mut self, wants: &[Want]) -> Result<Vec<Stretch>> {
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

impl KafkaSource {
    pub fn new(node: &Arc<Node>, consumer: &Arc<Consumer>, store: &Arc<KafkaStore>) -> Self {
        let (node, consumer, store) = (node.clone(), consumer.clone(), store.clone());
        let (reader, streams, assignment, arrived) = Default::default();
        Self { node, consumer, store, reader, streams, assignment, arrived }
    }

    async fn read_streams(&mut self, wants: &[Want]) -> Result<Vec<Stretch>> {
        let mut last_skipped: Position = 0;
        for want in wants {
            if let Some(stream) = self.streams.get_mut(&want.lane) {
                last_skipped = last_skipped.max(stream.pull()?);
            }
        }
        // A newer version of the consumer may have registered for an event before it was published.
        // Kafka can bring the event sooner than the store brings that news.
        if last_skipped > *self.node.watch.head.borrow() {
            self.node.poll_now().await?;
        }
        self.follow(wants)?;

        let (takes, ordering) = (&self.consumer.takes, self.consumer.definition.config.ordering);
        let may_defer = self.assignment.wanted != *takes;
        let (mut stretches, mut deferred) = (Vec::new(), None);
        for want in wants {
            let Some(stream) = self.streams.get_mut(&want.lane) else { continue };
            let waiting = stream.waiting();
            let mut count = waiting.partition_point(|record| record.position <= want.through);
            let defers = |record: &Arc<Record>| !takes.takes(record.envelope.name());
            if may_defer && let Some(at) = waiting.range(..count).position(defers) {
                (count, deferred) = (at, Some(waiting[at].clone()));
            }
            let events = stream.take(count).map(|record| {
                (strand_hash(ordering, record.position, record.envelope.key()), record)
            });
            let events = events.collect();
            if stream.taken > want.after {
                stretches.push(Stretch { lane: want.lane, events, through: stream.taken });
            }
        }
        self.consumer.note_deferral(&self.node, deferred.as_deref());
        Ok(stretches)
    }

    /// Leaves a stream for each wanted lane that goes on from where the lane stands, and none for
    /// lanes that are gone.
    fn follow(&mut self, wants: &[Want]) -> Result<()> {
        let assignment = self.consumer.assignment();
        let is_new = !Arc::ptr_eq(&assignment, &self.assignment);
        let mut leases = self.consumer.scheduler.lock().leases();
        leases.retain(|lease| !assignment.refutes(*lease));
        let partition = |lane: LaneId| -> Option<&Partition> {
            leases.iter().find(|lease| lease.lane == lane)?;
            assignment.lanes.iter().find(|it| it.lease.lane == lane)?.partition.as_ref()
        };
        self.streams.retain(|lane, stream| {
            partition(*lane)
                .is_some_and(|it| !is_new || stream.course.is_like(it, &assignment.wanted))
        });
        let mut courses = Vec::new();
        for &Want { lane, after, .. } in wants {
            if self.streams.get(&lane).is_none_or(|stream| stream.taken != after)
                && let Some(partition) = partition(lane).cloned()
            {
                courses
                    .push((Course { lane, partition, wanted: assignment.wanted.clone() }, after));
            }
        }
        self.assignment = assignment;
        if courses.is_empty() {
            return Ok(());
        }
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => Reader::start(&self.store, &self.consumer.definition.id, self.arrived.clone())?,
        };
        let opened = self.reader.insert(reader).open(courses)?;
        self.streams.extend(opened.into_iter().map(|stream| (stream.course.lane, stream)));
        Ok(())
    }
}
