//! One consumer's partitions as streams of events. A thread fetches and decodes them ahead of use,
//! so that neither waits for the store.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc as blocking};
use std::thread::Thread;

use tokio::sync::{Notify, mpsc};

use super::client::spawn;
use super::fetching::{Fetcher, PartitionSender};
use super::source::KafkaSource;
use crate::consumer::definition::Definition;
use crate::consumer::progress::LaneId;
use crate::error::{Error, Result};
use crate::event::record::{Position, Record};
use crate::scheduler::interest::Interest;
use crate::scheduler::membership::ConsumerKey;
use crate::scheduler::partition::Partition;

/// Per partition. Once they are waiting, librdkafka's own queue fills, and it stops fetching.
const CHUNKS_AHEAD: usize = 4;

/// What is read for a lane.
#[derive(Clone)]
pub(crate) struct PartitionSpec {
    pub consumer: ConsumerKey,
    pub lane: LaneId,
    pub partition: Partition,
    pub wanted: Interest,
}

impl PartitionSpec {
    pub fn is_like(&self, partition: &Partition, wanted: &Interest) -> bool {
        let own = &self.partition;
        (own.base, &own.floor, &self.wanted) == (partition.base, &partition.floor, wanted)
    }
}

/// The wanted events of a partition, from the end of the chunk before up to `through`.
#[derive(Default)]
pub(super) struct Chunk {
    pub records: Vec<Arc<Record>>,
    pub through: Position,
    /// The last position in our own log among the events that were passed over for their type.
    pub last_skipped: Position,
}

/// Its thread ends when it is dropped.
pub(crate) struct Fetching {
    senders: blocking::Sender<Vec<PartitionSender>>,
    thread: Thread,
    arrived: Arc<Notify>,
}

impl Fetching {
    /// `arrived` is notified whenever a stream has more.
    pub fn start(
        store: &Arc<KafkaSource>,
        consumer: &Definition,
        arrived: Arc<Notify>,
    ) -> Result<Self> {
        let (senders, orders) = blocking::channel();
        let fetcher = Fetcher::new(store.clone(), consumer, arrived.clone())?;
        let thread = spawn(move || fetcher.run(&orders))?;
        Ok(Self { senders, thread, arrived })
    }

    /// Begins to read each partition beyond its position. Dropping a stream ends it.
    pub fn open(&self, specs: Vec<(PartitionSpec, Position)>) -> Result<Vec<Stream>> {
        let open = |(spec, after): (PartitionSpec, Position)| {
            let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
            let stream = Stream {
                spec: spec.clone(),
                taken: after,
                // No record has a position at or below the base.
                pulled: after.max(spec.partition.base),
                records: VecDeque::new(),
                chunks,
                thread: self.thread.clone(),
            };
            (PartitionSender::new(spec, after, sender), stream)
        };
        let (senders, streams) = specs.into_iter().map(open).unzip();
        self.senders.send(senders).map_err(|_| ended())?;
        self.thread.unpark();
        self.arrived.notify_one();
        Ok(streams)
    }
}

pub(crate) struct Stream {
    pub spec: PartitionSpec,
    /// All up to here has been handed out.
    pub taken: Position,
    /// All from there up to here is in `records`.
    pulled: Position,
    records: VecDeque<Arc<Record>>,
    chunks: mpsc::Receiver<Chunk>,
    thread: Thread,
}

impl Stream {
    /// Takes in what has been fetched, and returns the last position in our own log of any event
    /// that was passed over for its type.
    pub fn pull(&mut self) -> Result<Position> {
        let mut last_skipped = 0;
        if !self.records.is_empty() {
            return Ok(last_skipped);
        }
        for _ in 0..CHUNKS_AHEAD {
            match self.chunks.try_recv() {
                Ok(chunk) => {
                    self.records.extend(chunk.records);
                    self.pulled = chunk.through;
                    last_skipped = last_skipped.max(chunk.last_skipped);
                    self.thread.unpark();
                }
                Err(mpsc::error::TryRecvError::Empty) => break,
                Err(mpsc::error::TryRecvError::Disconnected) => return Err(ended()),
            }
        }
        Ok(last_skipped)
    }

    /// The events that have been pulled and not taken, in order.
    pub fn waiting(&self) -> &VecDeque<Arc<Record>> {
        &self.records
    }

    /// Hands out the first so many, which moves [`Self::taken`] to just before the next.
    pub fn take(&mut self, count: usize) -> impl Iterator<Item = Arc<Record>> {
        self.taken = self.records.get(count).map_or(self.pulled, |next| next.position - 1);
        self.records.drain(..count)
    }
}

fn ended() -> Error {
    Error::Storage("the thread that reads Kafka has ended".into())
}
