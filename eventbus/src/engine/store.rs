//! What the runtime asks of an engine.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::clock::Clock;
use super::inspect::Inspect;
use super::roster::{ConsumerKey, ConsumerState, Declaration};
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::Result;
use crate::vocabulary::limits::Limits;
use crate::vocabulary::progress::{ClaimedLane, LaneId, Lease, LoadedRow, Progress, StrandId};
use crate::vocabulary::record::{Original, Position, Publication, Record};

/// A reading of events stops once it has this many bytes.
pub(crate) const READ_BYTES: usize = 4 << 20;

/// What the builder's settings mean to a store.
#[derive(Clone, Debug)]
pub(crate) struct Tenancy {
    /// This broker's ID, new at every start.
    pub(crate) node: Arc<str>,
    pub(crate) lease: Duration,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
}

impl Tenancy {
    pub fn fresh() -> Self {
        let node = uuid::Uuid::now_v7().simple().to_string().into();
        Self {
            node,
            lease: Duration::from_secs(15),
            limits: Limits::default(),
            clock: Clock::default(),
        }
    }
}

/// An engine, opened for one node.
#[async_trait]
pub(crate) trait Store:
    Log + Roster + Deliveries + Control + Inspect + Send + Sync + 'static
{
    fn traits(&self) -> Traits;

    /// Makes sure that the store is in a format that this binary can use. Only with `may_migrate`
    /// does it change anything.
    async fn prepare(&self, may_migrate: bool) -> Result<()>;

    /// Notified when polling is likely to find something. It is only a hint.
    fn wake(&self) -> &Notify;

    /// Passes other nodes' hints on to [`Self::wake`], until it fails.
    async fn listen(&self) -> Result<()>;

    /// Frees its connections or memory.
    async fn close(&self);

    #[cfg(sql)]
    fn sql(&self) -> Option<&super::sql::SqlStore> {
        None
    }

    #[cfg(kafka)]
    fn kafka(self: Arc<Self>) -> Option<Arc<super::kafka::KafkaStore>> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    pub name: &'static str,
    /// Whether it outlives the process, and so can be shared with others.
    pub durable: bool,
    /// The longest wait between two polls.
    pub idle_poll: Duration,
}

/// What one poll found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pulse {
    /// The last position of the log.
    pub head: Position,
    /// Committed events are still waiting to enter the log.
    pub behind: bool,
    pub next_delayed: Option<Duration>,
    /// Raised by every change to consumers, their nodes or their lanes' holders.
    pub revision: i64,
    pub nodes_expired: bool,
    /// Changes when the server may have lost what it had committed, as in a failover.
    pub incarnation: String,
    /// The last few events of the log, if the store could bring them along at little cost.
    pub news: Vec<Arc<Record>>,
}

/// The one order of all events.
#[async_trait]
pub(crate) trait Log {
    /// Stores all of the events, unless an earlier publication holds their idempotency key.
    async fn append(&self, publication: Publication) -> Result<Option<Original>>;

    /// Deletes a delayed event that has not yet fallen due.
    async fn cancel(&self, id: &EventId) -> Result<bool>;

    /// Moves a bounded number of committed and due events into the log.
    async fn poll(&self) -> Result<Pulse>;

    /// The first events in `after + 1 ..= through`: all of them, or at least one.
    async fn read(&self, after: Position, through: Position) -> Result<Vec<Arc<Record>>>;

    /// The greatest depth of any event beyond `after`, or the greatest possible if some are gone.
    async fn deepest(&self, after: Position) -> Result<u32>;

    /// Deletes a bounded number of handled events and expired idempotency keys, and says whether
    /// there may be more.
    async fn prune(&self, retention: Duration) -> Result<bool>;
}

/// Which consumers exist, which nodes run them, and who holds each lane.
#[async_trait]
pub(crate) trait Roster {
    /// Registers all of the consumers or none. With `join`, this node becomes a member of each.
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()>;

    /// Keeps this node alive for another lease. One that is `leaving` is due no lanes.
    async fn renew(&self, leaving: bool) -> Result<()>;

    /// Removes this node.
    async fn depart(&self) -> Result<()>;

    /// Removes the nodes whose leases have run out, which frees their lanes.
    async fn bury_expired(&self) -> Result<()>;

    async fn survey(&self) -> Result<Vec<ConsumerState>>;

    /// Takes those of the lanes that are still as they were `seen`, and that no other live node
    /// holds. In one whose holder died, events up to `window` beyond the cursor, but not beyond
    /// the head or the end of its partition, become suspect.
    ///
    /// It takes none on another incarnation than that of the `pulse` before they were seen, since
    /// all that the node knows of the log may then be gone.
    async fn claim(
        &self,
        seen: &[Lease],
        window: Position,
        pulse: &Pulse,
    ) -> Result<Vec<ClaimedLane>>;
}

/// Some lanes of one consumer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes<'a> {
    #[cfg_attr(not(sql), expect(dead_code))]
    pub consumer: ConsumerKey,
    pub ids: &'a [LaneId],
    /// Whether a dead letter stands in the way of the rest of its strand.
    pub holds: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Heads {
    /// Rows that are due and first in their strand, longest due first.
    pub rows: Vec<LoadedRow>,
    /// The limit or [`READ_BYTES`] cut `rows` short.
    pub more: bool,
    pub next_due: Option<Duration>,
    /// Some row, due or not, stands in the way of its strand.
    pub any_in_the_way: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    /// A row will run without an operator's help.
    pub runnable: bool,
    /// A dead letter holds its strand.
    pub held: bool,
}

/// Cursors, and the rows of events that they have passed.
#[async_trait]
pub(crate) trait Deliveries {
    /// Writes the progress of each lane whose lease is good, atomically, and returns the others.
    /// With `acknowledged`, it also clears what transactional handlers recorded on the way.
    async fn save(&self, progress: &Progress, acknowledged: bool) -> Result<Vec<LaneId>>;

    async fn heads(&self, lanes: Lanes<'_>, limit: usize) -> Result<Heads>;

    /// The rows of the strand that follow `after`, in order. Dead ones count only with `holds`.
    async fn followers(
        &self,
        strand: StrandId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedRow>>;

    /// Those of the strands that have a row in their way, or whose lane's token is not among the
    /// `leases`: a seek that removed a row must not release what it was meant to skip.
    async fn blocked(
        &self,
        strands: &[StrandId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<StrandId>>;

    /// What is left to do among the rows up to `through`.
    async fn outstanding(&self, lanes: Lanes<'_>, through: Position) -> Result<Outstanding>;

    /// Gives a broadcast lane the resubmitted dead letters of nodes that are gone.
    async fn adopt_strays(&self, lane: Lease) -> Result<()>;
}

/// Where [`Admin::seek`](crate::Admin::seek) puts a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Seek {
    /// At the oldest event that the store still has.
    Earliest,
    /// Past every event published so far.
    Latest,
    /// At the event with this [`position`](crate::Metadata::position).
    Position(u64),
    /// At the first event published at or after this time.
    Time(SystemTime),
}

impl Seek {
    /// The cursor that it comes to, in a log that has `pruned + 1 ..= head`. For a time,
    /// `first_since` is the first event since then, if any.
    pub(crate) fn cursor(
        self,
        pruned: Position,
        head: Position,
        first_since: Option<Position>,
    ) -> Position {
        let cursor = match self {
            Self::Earliest => pruned,
            Self::Latest => head,
            Self::Position(position) => Position::try_from(position).map_or(head, |at| at - 1),
            Self::Time(_) => first_since.map_or(head, |at| at - 1),
        };
        cursor.min(head).max(pruned)
    }
}

/// An operator's commands. Each raises the revision, so that running nodes notice.
#[async_trait]
pub(crate) trait Control {
    async fn set_paused(&self, consumer: &str, paused: bool) -> Result<()>;

    /// Sets every cursor and voids the leases. Rows beyond the new cursor go, since the log will
    /// bring their events again. Moving forward also drops the retries that it passes.
    async fn seek(&self, consumer: &str, to: Seek) -> Result<()>;

    async fn delete_consumer(&self, consumer: &str) -> Result<()>;

    /// Oldest first: at most `limit`, and fewer, but at least one, past [`READ_BYTES`].
    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<DeadLetter>>;

    /// Makes dead letters due, with no attempt spent, and counts those that it found.
    async fn resubmit(&self, references: &[&str]) -> Result<usize>;

    async fn discard(&self, references: &[&str]) -> Result<usize>;
}
