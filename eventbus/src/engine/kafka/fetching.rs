//! The thread that turns a consumer's partitions into chunks of events.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset};
use tokio::sync::{Notify, mpsc};

use super::client::{Context, Detached};
use super::cluster::{Client, group_client, list_of, offsets_in};
use super::reader::{Chunk, Course};
use super::store::KafkaStore;
use super::wire::{Decoder, Place, Unwanted};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::Position;

const CHUNK_RECORDS: usize = 512;
const CHUNK_BYTES: usize = 512 << 10;
/// Records and free room wake the thread. The rest, such as a stream's end, can wait this long.
const IDLE: Duration = Duration::from_millis(250);

/// The thread's end of a stream.
pub(super) struct Tap {
    course: Course,
    /// The offset to go on from.
    next: i64,
    chunks: mpsc::Sender<Chunk>,
    /// It has met the partition's end since it last asked where that was.
    at_end: bool,
    /// Its partition was made anew, so it waits to be replaced.
    rewound: bool,
    held_up: bool,
    told_of_stranger: bool,
}

/// A client, and a queue for each tap. It serves one set of taps for life, so that nothing fetched
/// for an earlier place in a partition can turn up at a later one.
struct Connection {
    // The queues are dropped first, since closing the client waits for them.
    queues: Vec<PartitionQueue<Context>>,
    client: Detached<Arc<Client>>,
}

pub(super) struct Fetcher {
    store: Arc<KafkaStore>,
    group: String,
    decoder: Decoder,
    arrived: Arc<Notify>,
}

impl Tap {
    pub fn new(course: Course, after: Position, chunks: mpsc::Sender<Chunk>) -> Self {
        let next = course.partition.offset_after(after);
        let (at_end, rewound, held_up, told_of_stranger) = Default::default();
        Self { course, next, chunks, at_end, rewound, held_up, told_of_stranger }
    }

    /// Moves on to `offset`, past offsets that have no record, if the stream has room for the news.
    fn pass_to(&mut self, offset: i64) -> bool {
        let chunk = Chunk { through: self.course.partition.base + offset, ..Chunk::default() };
        let passed = offset <= self.next || self.chunks.try_send(chunk).is_ok();
        if passed {
            self.next = self.next.max(offset);
        }
        passed
    }
}

impl Fetcher {
    pub fn new(store: Arc<KafkaStore>, group: &str, arrived: Arc<Notify>) -> Result<Self> {
        let decoder = Decoder::new(store.identity()?);
        Ok(Self { store, group: group.to_owned(), decoder, arrived })
    }

    /// Runs until no more taps can come.
    pub fn run(mut self, orders: &Receiver<Vec<Tap>>) {
        let link = self.store.cluster.link.clone();
        let activity = format!("fetching from Kafka for {:?}", self.group);
        let (mut taps, mut connection) = (Vec::<Tap>::new(), None);
        loop {
            let before = taps.len();
            taps.retain(|tap| !tap.chunks.is_closed());
            connection.take_if(|_| taps.len() < before);
            match orders.try_recv() {
                Ok(new) => {
                    taps.extend(new);
                    connection = None;
                    continue;
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return,
            }
            let busy = match &connection {
                None if taps.is_empty() => Ok(false),
                None => self.connect(&taps).map(|new| connection = Some(new)).map(|()| true),
                Some(open) => self.serve(open, &mut taps).inspect(|_| link.report(&activity, None)),
            };
            match busy {
                Ok(true) => {}
                Ok(false) => std::thread::park_timeout(IDLE),
                Err(error) => {
                    link.report(&activity, Some(&error));
                    connection = None;
                    std::thread::sleep(IDLE);
                }
            }
        }
    }

    fn connect(&self, taps: &[Tap]) -> Result<Connection> {
        let link = &self.store.cluster.link;
        let client = Detached::new(Arc::new(group_client(link, &self.group)?));
        let mut connection = Connection { queues: Vec::new(), client };
        // A queue that is split off before its partition is assigned stays so.
        for id in taps.iter().map(|tap| &tap.course.partition.id) {
            let queue = connection.client.split_partition_queue(&id.topic, id.number.cast_signed());
            let mut queue = queue.ok_or_else(|| link.failure(format_args!("cannot open {id}")))?;
            let thread = std::thread::current();
            queue.set_nonempty_callback(move || thread.unpark());
            connection.queues.push(queue);
        }
        let read = taps.iter().filter(|tap| !tap.rewound);
        let places = list_of(read.map(|it| (&it.course.partition.id, Offset::Offset(it.next))));
        let assigned = places.and_then(|places| connection.client.assign(&places));
        assigned.map(|()| connection).map_err(|error| link.failure(error))
    }

    /// Gives each tap one chunk, and says whether any had one. After an error, the connection is
    /// of no more use.
    fn serve(&mut self, connection: &Connection, taps: &mut [Tap]) -> Result<bool> {
        let link = self.store.cluster.link.clone();
        let mut busy = false;
        for (tap, queue) in taps.iter_mut().zip(&connection.queues) {
            let before = tap.next;
            let outcome = self.fill(tap, queue);
            let moved = tap.next > before;
            let activity = || format!("reading {} for {:?}", tap.course.partition.id, self.group);
            match outcome {
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset)) => {
                    return self.find_place(&connection.client, tap);
                }
                Err(error) => {
                    link.report(&activity(), Some(&link.explain(error)));
                    tap.held_up = true;
                }
                Ok(()) if tap.held_up && (moved || tap.at_end) => {
                    link.report(&activity(), None);
                    tap.held_up = false;
                }
                Ok(()) => {}
            }
            busy |= moved;
        }
        // Other errors have been to the client's context, and librdkafka recovers from them.
        while let Some(event) = connection.client.poll(Duration::ZERO) {
            match event {
                Ok(_) => return Err(link.failure("a record came outside its partition's queue")),
                Err(fatal @ KafkaError::MessageConsumptionFatal(_)) => {
                    return Err(link.failure(fatal));
                }
                Err(_) => {}
            }
        }
        if !busy && taps.iter().any(|tap| tap.at_end) {
            self.pass_markers(&connection.client, taps).map_err(|error| link.failure(error))?;
        }
        Ok(busy)
    }

    /// Decodes what has been fetched, as far as one chunk goes.
    fn fill(&mut self, tap: &mut Tap, queue: &PartitionQueue<Context>) -> KafkaResult<()> {
        let Ok(room) = tap.chunks.try_reserve() else { return Ok(()) };
        let Course { partition, wanted, .. } = &tap.course;
        let (mut chunk, mut bytes, mut outcome) = (Chunk::default(), 0, Ok(()));
        for _ in 0..CHUNK_RECORDS {
            let message = match queue.poll(Duration::ZERO) {
                None => break,
                Some(Ok(message)) if message.offset() < tap.next => continue,
                Some(Ok(message)) => message,
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    tap.at_end = true;
                    continue;
                }
                Some(Err(error)) => {
                    outcome = Err(error);
                    break;
                }
            };
            tap.next = message.offset() + 1;
            chunk.through = partition.base + tap.next;
            let place = Place { position: chunk.through, floor: &partition.floor };
            match self.decoder.decode(&message, place, wanted) {
                Ok(record) => {
                    bytes += record.weight();
                    chunk.records.push(Arc::new(record));
                }
                Err(Unwanted::OtherType { logged }) => {
                    chunk.last_skipped = chunk.last_skipped.max(logged.unwrap_or(0));
                }
                Err(Unwanted::NoCloudEvent) if !tap.told_of_stranger => {
                    tap.told_of_stranger = true;
                    tracing::warn!(
                        consumer = self.group,
                        offset = message.offset(),
                        "skipping the records in {} that are not CloudEvents; this is the first",
                        partition.id
                    );
                }
                Err(Unwanted::NoCloudEvent | Unwanted::BelowFloor) => {}
            }
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        if chunk.through > 0 {
            room.send(chunk);
            self.arrived.notify_one();
        }
        outcome
    }

    /// A partition may end in the markers of transactions, which only the client's position shows.
    fn pass_markers(&self, client: &Client, taps: &mut [Tap]) -> KafkaResult<()> {
        let positions = offsets_in(&client.position()?, |_| true)?;
        for tap in taps.iter_mut().filter(|tap| tap.at_end) {
            let ahead = positions.get(&tap.course.partition.id).filter(|at| **at > tap.next);
            tap.at_end = ahead.is_some_and(|offset| !tap.pass_to(*offset));
            if ahead.is_some() {
                self.arrived.notify_one();
            }
        }
        Ok(())
    }

    /// The partition has no such offset as the tap's. It always fails, so that fetching starts anew.
    fn find_place(&self, client: &Client, tap: &mut Tap) -> Result<bool> {
        let (link, next) = (&self.store.cluster.link, tap.next);
        let (id, base) = (tap.course.partition.id.clone(), tap.course.partition.base);
        let bounds = client.fetch_watermarks(&id.topic, id.number.cast_signed(), link.timeout);
        let (start, _) = bounds.map_err(|error| link.failure(error))?;
        if next >= start {
            tap.rewound = true;
            self.store.rewound.lock().insert((tap.course.lane, base));
            self.store.nudge.notify_one();
        } else if tap.pass_to(start) {
            self.arrived.notify_one();
            tracing::error!(
                consumer = self.group,
                "Kafka deleted offsets {next} to {} of {id} before they were read; raise the \
                 topic's retention",
                start - 1
            );
        }
        Err(link.failure(format_args!("{id} has no offset {next}")))
    }
}
