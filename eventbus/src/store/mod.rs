//! What the runtime asks of an engine.

pub(crate) mod clock;
pub(crate) mod connection;
pub(crate) mod erasure;
pub(crate) mod errors;
pub(crate) mod flow;
pub(crate) mod inspect;
pub(crate) mod inspection;
pub(crate) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod row;
pub(crate) mod sagas;
pub(crate) mod schedules;
#[cfg(sql)]
pub(crate) mod sql;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
pub(crate) mod transactions;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::consumer::progress::{ClaimedLane, GroupId, LaneId, Lease, LoadedDelivery, Progress};
use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::limits::Limits;
use crate::event::record::{Position, Publication, PublishedIds, Record};
use crate::health::{HealthRegistry, SourceProblem};
use crate::scheduler::membership::{ConsumerKey, ConsumerState, SlowCall};
use crate::scheduler::registration::Declaration;
use crate::scheduler::retention::ByName;
use crate::scheduler::seeking::Seek;
use crate::store::clock::Clock;
use crate::store::erasure::Erase;
use crate::store::flow::FlowStore;
use crate::store::inspect::Inspect;
use crate::store::sagas::SagaStore;
use crate::store::schedules::ScheduleStore;
use crate::store::transactions::Transactions;

/// A reading of events stops once it has this many bytes.
pub(crate) const READ_BYTES: usize = 4 << 20;

/// A step that moves or deletes events stops once it has this many bytes.
#[cfg(sql)]
pub(crate) const STEP_BYTES: usize = 8 << 20;

/// How long a [`Presence`] holds unless it is announced again.
pub(crate) const PRESENCE_LASTS: Duration = Duration::from_secs(3 * 60);

/// What the builder's settings mean to a store.
#[derive(Clone, Debug)]
pub(crate) struct NodeConfig {
    /// This broker's ID, new at every start.
    pub(crate) node: Arc<str>,
    pub(crate) lease: Duration,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
    pub(crate) health: Arc<HealthRegistry>,
}

impl NodeConfig {
    pub fn fresh() -> Self {
        let node = uuid::Uuid::now_v7().simple().to_string().into();
        Self {
            node,
            lease: Duration::from_secs(15),
            limits: Limits::default(),
            clock: Clock::default(),
            health: Arc::default(),
        }
    }
}

/// An engine, opened for one node.
#[async_trait]
pub(crate) trait Store:
    Log
    + Membership
    + Deliveries
    + Control
    + Erase
    + FlowStore
    + SagaStore
    + ScheduleStore
    + Inspect
    + Transactions
    + Send
    + Sync
    + 'static
{
    fn capabilities(&self) -> Capabilities;

    /// Makes sure that the store is in a format that this binary can use. Only with `may_migrate`
    /// does it change anything.
    async fn prepare(&self, may_migrate: bool) -> Result<()>;

    /// Fails unless the store can be reached, and takes writes.
    async fn check_health(&self) -> Result<()>;

    /// Fails unless a fresh connection can be had, with one try.
    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    /// Notified when polling is likely to find something. It is only a hint.
    fn wake(&self) -> &Notify;

    /// Passes other nodes' hints on to [`Self::wake`], until it fails.
    async fn listen(&self) -> Result<()>;

    /// Frees its connections or memory.
    async fn close(&self);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    pub name: &'static str,
    /// Whether it outlives the process, and so can be shared with others.
    pub durable: bool,
    /// Whether a transaction that writes keeps out all other writers.
    pub one_writer: bool,
    /// The longest wait between two polls.
    pub idle_poll: Duration,
}

/// What one poll found.
#[derive(Clone, Debug, Default)]
pub(crate) struct PollResult {
    /// The last position of the log.
    pub head: Position,
    /// Committed events are still waiting to enter the log.
    pub behind: bool,
    pub next_delayed: Option<Duration>,
    /// Raised by every change to consumers, their nodes or their lanes' holders.
    pub revision: i64,
    pub nodes_expired: bool,
    /// Changes when the server may have lost what it had committed, as in a failover.
    pub server_epoch: String,
    /// The last few events of the log, if the store could bring them along at little cost.
    pub inline_events: Vec<Arc<Record>>,
}

/// The one order of all events.
#[async_trait]
pub(crate) trait Log {
    /// Stores all of the events, unless an earlier publication holds their idempotency key.
    async fn append(&self, publication: Publication) -> Result<Option<PublishedIds>>;

    /// Deletes a delayed event that has not yet fallen due.
    async fn cancel(&self, id: &EventId) -> Result<bool>;

    /// Moves a bounded number of committed and due events into the log.
    async fn poll(&self) -> Result<PollResult>;

    /// The first events in `after + 1 ..= through`: all of them, or at least one.
    async fn read(&self, after: Position, through: Position) -> Result<Vec<Arc<Record>>>;

    /// The greatest depth of any event beyond `after`, or the greatest possible if some are gone.
    async fn deepest(&self, after: Position) -> Result<u32>;

    /// Deletes a bounded number of handled events, expired idempotency keys and old saga instances.
    /// `None` means that the store is busy with a change that has to come first.
    async fn prune(&self) -> Result<Option<Pruned>>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pruned {
    /// There may be more to delete.
    pub more: bool,
    /// The one that is in force.
    pub retention: Duration,
}

/// What a node has to say besides its consumers, even if it only publishes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Presence {
    /// Only if it was set. The longest among the live nodes is stored, and stays when they go.
    pub retention: Option<Duration>,
    pub retention_by_name: ByName,
    /// The names of the events that it has published.
    pub publishes: BTreeSet<String>,
    pub problems: Vec<SourceProblem>,
}

/// Which consumers exist, which nodes run them, and who holds each lane.
#[async_trait]
pub(crate) trait Membership {
    /// Registers all of the consumers or none. With `join`, this node becomes a member of each.
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()>;

    /// Keeps this node alive for another lease. One that is `leaving` is due no lanes.
    async fn renew(&self, leaving: bool) -> Result<()>;

    /// Removes this node.
    async fn depart(&self) -> Result<()>;

    /// Removes the nodes whose leases have run out, which frees their lanes. Their broadcast lanes
    /// are set aside, and come back if they register again.
    async fn reap_expired_nodes(&self) -> Result<()>;

    /// Replaces this node's presence, or withdraws it.
    async fn announce(&self, presence: Option<&Presence>) -> Result<()>;

    /// Replaces this node's list of the consumer's slow calls.
    async fn report_slow(&self, consumer: ConsumerKey, calls: &[SlowCall]) -> Result<()>;

    /// Takes one bounded step of a pending seek or [`Regrouping`](crate::scheduler::regrouping::Regrouping)
    /// of the consumer, and says whether there was any that could be taken.
    async fn reorganise(&self, consumer: ConsumerKey) -> Result<bool>;

    async fn snapshot(&self) -> Result<Vec<ConsumerState>>;

    /// Takes those of the lanes that are still as they were `seen`, and that no other live node
    /// holds. In one whose holder died, events up to `window` beyond the cursor, but not beyond
    /// the head or the end of its partition, become suspect.
    ///
    /// It takes none on another `server_epoch` than the one `polled` before they were seen, since
    /// all that the node knows of the log may then be gone.
    async fn claim(
        &self,
        seen: &[Lease],
        window: Position,
        polled: &PollResult,
    ) -> Result<Vec<ClaimedLane>>;
}

/// Some lanes of one consumer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes<'a> {
    pub consumer: ConsumerKey,
    pub ids: &'a [LaneId],
    /// Whether a dead letter stands in the way of the rest of its group.
    pub holds: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Heads {
    /// Rows that are due and first in their group, longest due first.
    pub rows: Vec<LoadedDelivery>,
    /// The limit or [`READ_BYTES`] cut `rows` short.
    pub more: bool,
    pub next_due: Option<Duration>,
    /// Some row, due or not, blocks the later events of its group.
    pub any_blocking: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Outstanding {
    /// A row will run without an operator's help or another release.
    pub runnable: bool,
    /// A row waits for a release that can read it.
    pub unreadable: bool,
    /// A dead letter holds its group.
    pub held: bool,
}

/// Cursors, and the rows of events that they have passed.
#[async_trait]
pub(crate) trait Deliveries {
    /// Writes the progress of each lane whose lease is good, atomically, and returns the others.
    /// With `acknowledged`, it also clears what transactional handlers recorded on the way.
    /// Each of the `notices` is published with the progress of its lane.
    async fn save(
        &self,
        progress: &Progress,
        acknowledged: bool,
        notices: Vec<(LaneId, Publication)>,
    ) -> Result<Vec<LaneId>>;

    async fn heads(&self, lanes: Lanes<'_>, limit: usize) -> Result<Heads>;

    /// The rows of the group that follow `after`, in order. Dead ones count only with `holds`.
    async fn followers(
        &self,
        group: GroupId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedDelivery>>;

    /// Those of the groups that have a row in their way, or whose lane's token is not among the
    /// `leases`: a seek that removed a row must not release what it was meant to skip.
    async fn blocked(
        &self,
        groups: &[GroupId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<GroupId>>;

    /// What is left to do among the rows up to `through`. With a tenant, only its rows are runnable.
    async fn outstanding(
        &self,
        lanes: Lanes<'_>,
        through: Position,
        tenant: Option<&str>,
    ) -> Result<Outstanding>;

    /// Makes a bounded number of the rows due that were set aside as unreadable under this name, in
    /// these lanes or in none, and says whether there were any. With the consumer's last, the name
    /// is forgotten.
    async fn recall(&self, consumer: ConsumerKey, name: &str, leases: &[Lease]) -> Result<bool>;

    /// Gives a broadcast lane the resubmitted dead letters of nodes that are gone.
    async fn adopt_strays(&self, lane: Lease) -> Result<()>;
}

/// An operator's commands. Each raises the revision, so that running nodes notice.
#[async_trait]
pub(crate) trait Control {
    /// Resuming carries out a pending seek.
    async fn set_paused(&self, consumer: &str, paused: bool) -> Result<()>;

    /// Replaces any pending seek. Carrying it out sets every cursor and voids the leases.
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
