//! The thread that turns a consumer's partitions into chunks of events.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};

use super::bad_headers::ReadLane;
use super::client::{Activity, Context, Detached};
use super::cluster::{Client, group_client, list_of, offsets_in};
use super::inspecting::Stuck;
use super::reader::{Chunk, PartitionSpec};
use super::source::KafkaSource;
use super::wire::{Decoder, RecordLocation, Unwanted};
use crate::consumer::definition::Definition;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::WINDOW;

const CHUNK_RECORDS: usize = 512;
const CHUNK_BYTES: usize = 512 << 10;
/// Records and free room wake the thread. The rest, such as a stream's end, can wait this long.
const IDLE: Duration = Duration::from_millis(250);

/// The thread's end of a stream.
pub(super) struct PartitionSender {
    spec: PartitionSpec,
    /// The offset to go on from.
    next: i64,
    chunks: mpsc::Sender<Chunk>,
    /// It has met the partition's end since it last asked where that was.
    at_end: bool,
    /// It has met an error. It goes on once its place is confirmed, or is replaced after a repair.
    stuck: Option<Arc<Stuck>>,
    /// From an error until it has read again.
    trouble: Option<Activity>,
    told_of_stranger: bool,
}

/// A client, and a queue for each sender. It serves one set of senders for life, so that nothing
/// fetched for an earlier place in a partition can turn up at a later one.
struct Connection {
    // The queues are dropped first, since closing the client waits for them.
    queues: Vec<PartitionQueue<Context>>,
    client: Detached<Arc<Client>>,
}

pub(super) struct Fetcher {
    store: Arc<KafkaSource>,
    group: String,
    decoder: Decoder,
    arrived: Arc<Notify>,
    runtime: Handle,
}

impl PartitionSender {
    pub fn new(spec: PartitionSpec, after: Position, chunks: mpsc::Sender<Chunk>) -> Self {
        let next = spec.partition.offset_after(after);
        let (at_end, stuck, trouble, told_of_stranger) = Default::default();
        Self { spec, next, chunks, at_end, stuck, trouble, told_of_stranger }
    }

    /// Moves on to `offset`, past offsets that have no record, if the stream has room for the news.
    fn pass_to(&mut self, offset: i64) -> bool {
        let chunk = Chunk { through: self.spec.partition.base + offset, ..Chunk::default() };
        let passed = offset <= self.next || self.chunks.try_send(chunk).is_ok();
        if passed {
            self.next = self.next.max(offset);
        }
        passed
    }
}

impl Fetcher {
    pub fn new(
        store: Arc<KafkaSource>,
        consumer: &Definition,
        arrived: Arc<Notify>,
    ) -> Result<Self> {
        let decoder = store.decoder(consumer.probes.clone())?;
        Ok(Self { store, group: consumer.id.clone(), decoder, arrived, runtime: Handle::current() })
    }

    /// Runs until no more senders can come.
    pub fn run(mut self, orders: &Receiver<Vec<PartitionSender>>) {
        let clients = self.store.cluster.clients.clone();
        let activity = clients.activity(format!("fetching from Kafka for {:?}", self.group));
        let (mut senders, mut connection) = (Vec::<PartitionSender>::new(), None);
        loop {
            let before = senders.len();
            senders.retain(|sender| !sender.chunks.is_closed());
            let released = senders
                .iter_mut()
                .filter_map(|it| it.stuck.take_if(|it| it.may_go_on.load(Relaxed)));
            let released = released.count();
            connection.take_if(|_| senders.len() < before || released > 0);
            match orders.try_recv() {
                Ok(new) => {
                    senders.extend(new);
                    connection = None;
                    continue;
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return,
            }
            let busy = match &connection {
                None if senders.is_empty() => {
                    activity.works();
                    Ok(false)
                }
                None => self.connect(&senders).map(|new| connection = Some(new)).map(|()| true),
                Some(open) => self.serve(open, &mut senders).inspect(|_| activity.works()),
            };
            match busy {
                Ok(true) => {}
                Ok(false) => std::thread::park_timeout(IDLE),
                Err(error) => {
                    activity.fails(error.cause());
                    connection = None;
                    std::thread::sleep(IDLE);
                }
            }
        }
    }

    fn connect(&self, senders: &[PartitionSender]) -> Result<Connection> {
        let clients = &self.store.cluster.clients;
        let client = Detached::new(Arc::new(group_client(clients, &self.group)?));
        let mut connection = Connection { queues: Vec::new(), client };
        // A queue that is split off before its partition is assigned stays so.
        for id in senders.iter().map(|sender| &sender.spec.partition.id) {
            let queue = connection.client.split_partition_queue(&id.topic, id.number.cast_signed());
            let mut queue =
                queue.ok_or_else(|| clients.failure(format_args!("cannot open {id}")))?;
            let thread = std::thread::current();
            queue.set_nonempty_callback(move || thread.unpark());
            connection.queues.push(queue);
        }
        let read = senders.iter().filter(|sender| sender.stuck.is_none());
        let places = list_of(read.map(|it| (&it.spec.partition.id, Offset::Offset(it.next))));
        let assigned = places.and_then(|places| connection.client.assign(&places));
        assigned.map(|()| connection).map_err(|error| clients.failure(error))
    }

    /// Gives each sender one chunk, and says whether any had one. After an error, the connection is
    /// of no more use.
    fn serve(&mut self, connection: &Connection, senders: &mut [PartitionSender]) -> Result<bool> {
        let clients = self.store.cluster.clients.clone();
        let mut busy = false;
        for (sender, queue) in senders.iter_mut().zip(&connection.queues) {
            if sender.stuck.is_some() {
                continue;
            }
            let before = sender.next;
            let outcome = self.fill(sender, queue);
            let moved = sender.next > before;
            match outcome {
                Err(error) => self.get_stuck(sender, &error),
                Ok(()) if moved || sender.at_end => sender.trouble = None,
                Ok(()) => {}
            }
            busy |= moved;
        }
        // Other errors have been to the client's context, and librdkafka recovers from them.
        while let Some(event) = connection.client.poll(Duration::ZERO) {
            match event {
                Ok(_) => return Err(clients.failure("a record came outside its partition's queue")),
                Err(fatal @ KafkaError::MessageConsumptionFatal(_)) => {
                    return Err(clients.failure(fatal));
                }
                Err(_) => {}
            }
        }
        if !busy && senders.iter().any(|sender| sender.at_end) {
            self.pass_markers(&connection.client, senders)
                .map_err(|error| clients.failure(error))?;
        }
        Ok(busy)
    }

    /// Decodes what has been fetched, as far as one chunk goes.
    fn fill(
        &mut self,
        sender: &mut PartitionSender,
        queue: &PartitionQueue<Context>,
    ) -> KafkaResult<()> {
        let Ok(room) = sender.chunks.try_reserve() else { return Ok(()) };
        let PartitionSpec { consumer, lane, partition, wanted } = &sender.spec;
        let (known, mut skipped) = (self.store.skipped.known(), Vec::new());
        let (mut chunk, mut bytes, mut outcome) = (Chunk::default(), 0, Ok(()));
        // A cursor is never more than a window and the chunks that wait behind what is read.
        let is_near = |it: &&(Position, usize)| it.0 > partition.base + sender.next - 4 * WINDOW;
        let bad = partition.bad_headers.iter().filter(is_near).copied().collect();
        let (runtime, store) = (self.runtime.clone(), self.store.sql.clone());
        ReadLane { runtime, store, id: *lane, known: bad }.enter();
        for _ in 0..CHUNK_RECORDS {
            let message = match queue.poll(Duration::ZERO) {
                None => break,
                Some(Ok(message)) if message.offset() < sender.next => continue,
                Some(Ok(message)) => message,
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    sender.at_end = true;
                    continue;
                }
                Some(Err(error)) => {
                    outcome = Err(error);
                    break;
                }
            };
            sender.next = message.offset() + 1;
            chunk.through = partition.base + sender.next;
            let place = RecordLocation::of(partition, message.offset());
            let decoded = self.decoder.decode(&message, place, wanted);
            let reason = decoded.as_ref().err().and_then(|it| it.reason(&known));
            skipped.extend(reason.map(|reason| (chunk.through, reason)));
            match decoded {
                Ok(record) => {
                    bytes += record.weight();
                    chunk.records.push(Arc::new(record));
                }
                Err(Unwanted::OtherType { logged, .. }) => {
                    chunk.last_skipped = chunk.last_skipped.max(logged.unwrap_or(0));
                }
                Err(Unwanted::NoCloudEvent) if !sender.told_of_stranger => {
                    sender.told_of_stranger = true;
                    tracing::warn!(
                        consumer = self.group,
                        offset = message.offset(),
                        "skipping the records in {} that are not CloudEvents; this is the first",
                        partition.id
                    );
                }
                Err(_) => {}
            }
            if bytes >= CHUNK_BYTES {
                break;
            }
        }
        let counter = |reason| (*consumer, self.group.clone(), partition.id.topic.clone(), reason);
        self.store.skipped.count(*lane, &skipped, counter);
        if chunk.through > 0 {
            room.send(chunk);
            self.arrived.notify_one();
        }
        outcome
    }

    /// A partition may end in the markers of transactions, which only the client's position shows.
    fn pass_markers(&self, client: &Client, senders: &mut [PartitionSender]) -> KafkaResult<()> {
        let positions = offsets_in(&client.position()?, |_| true)?;
        for sender in senders.iter_mut().filter(|sender| sender.at_end) {
            let ahead = positions.get(&sender.spec.partition.id).filter(|at| **at > sender.next);
            sender.at_end = ahead.is_some_and(|offset| !sender.pass_to(*offset));
            if ahead.is_some() {
                self.arrived.notify_one();
            }
        }
        Ok(())
    }

    /// After any error, the offset may mean another record than it did, so the watcher looks first.
    fn get_stuck(&self, sender: &mut PartitionSender, error: &KafkaError) {
        let (store, id, code) =
            (&self.store, &sender.spec.partition.id, error.rdkafka_error_code());
        let stuck = Arc::new(Stuck {
            lane: sender.spec.lane,
            base: sender.spec.partition.base,
            next: sender.next,
            truncated: code == Some(RDKafkaErrorCode::LogTruncation),
            may_go_on: AtomicBool::new(false),
        });
        let mut all = store.stuck.lock();
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&stuck));
        (sender.stuck, sender.at_end) = (Some(stuck), false);
        let is_first = sender.trouble.is_none();
        let activity =
            || store.cluster.clients.activity(format!("reading {id} for {:?}", self.group));
        let trouble = sender.trouble.get_or_insert_with(activity);
        if is_first {
            store.nudge.notify_one();
        }
        // An offset that is out of range calls for a repair, and is no trouble unless it recurs.
        if !is_first || code != Some(RDKafkaErrorCode::AutoOffsetReset) {
            trouble.fails(store.cluster.error("fetch", "Read", error).cause());
        }
    }
}
