//! What an operator's questions ask of an engine.
//!
//! The log has no index that every event would pay for. Its positions are gapless instead, so a
//! caller bounds the cost of each question by the [`Span`] that it asks about.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

use super::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry};
use crate::consumer::dead_letter::{Bookmark, DeadLetterFilter};
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::envelope::{Envelope, EventId};
use crate::event::record::{Position, Record};
use crate::health::SourceProblem;
use crate::scheduler::membership::ConsumerKey;
use crate::scheduler::partition::PartitionId;
use crate::scheduler::retention::Retention;

/// The positions `after + 1 ..= through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub after: Position,
    pub through: Position,
}

impl Span {
    pub fn len(self) -> u64 {
        u64::try_from(self.through.saturating_sub(self.after)).unwrap_or(0)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn within(self, outer: Self) -> Self {
        Self { after: self.after.max(outer.after), through: self.through.min(outer.through) }
    }

    pub fn first(self, most: Position) -> Self {
        Self { through: self.through.min(self.after.saturating_add(most)), ..self }
    }

    pub fn last(self, most: Position) -> Self {
        Self { after: self.after.max(self.through.saturating_sub(most)), ..self }
    }
}

/// Some events of one name.
#[derive(Clone, Debug)]
pub(crate) struct NameCount {
    pub name: String,
    pub events: u64,
    pub oldest: SystemTime,
}

/// The store at one moment.
#[derive(Debug)]
pub(crate) struct Overview {
    pub now: SystemTime,
    /// Changes when the server may have lost the end of its log, as in a failover.
    pub started_at: SystemTime,
    pub log: Span,
    pub delayed: u64,
    pub unrelayed: Vec<NameCount>,
    pub rows: Vec<RowCounts>,
    pub unreadable: Vec<UnreadableCount>,
    /// The scopes of the limits that hold work back.
    pub limiting: Vec<String>,
    pub retention: Retention,
    pub source: SourceOverview,
}

/// What the store knows of a source other than its log.
#[derive(Debug, Default)]
pub(crate) struct SourceOverview {
    pub partitions: BTreeMap<PartitionId, Arrivals>,
    /// By name, the position beyond which events have been set aside on their way to it.
    pub unforwarded: BTreeMap<String, Position>,
    pub skipped: Vec<SkippedCount>,
    /// Those of the live nodes.
    pub problems: Vec<SourceProblem>,
}

/// Ends that a partition has had, rising, each with when it was first seen, in microseconds.
pub(crate) type Arrivals = Vec<(i64, i64)>;

#[derive(Debug)]
pub(crate) struct SkippedCount {
    pub consumer: ConsumerKey,
    pub topic: String,
    pub reason: String,
    pub records: u64,
}

/// One consumer's rows of one name that wait for a release that can read them.
#[derive(Clone, Debug)]
pub(crate) struct UnreadableCount {
    pub consumer: ConsumerKey,
    pub name: String,
    pub live: u64,
    pub dead: u64,
}

/// One consumer's rows. The live ones are those that a pending seek would keep.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowCounts {
    pub consumer: ConsumerKey,
    pub dead: u64,
    pub live: u64,
    /// The live ones that have spent an attempt.
    pub retrying: u64,
    pub oldest_live: Option<SystemTime>,
    pub snoozed: u64,
    pub oldest_snoozed: Option<SystemTime>,
    /// Of those that are first in their group, and neither snoozed nor of a paused tenant.
    pub oldest_unexplained: Option<SystemTime>,
}

/// An event without its payload.
#[derive(Clone, Debug)]
pub(crate) struct EventSummary {
    pub position: Position,
    pub published_at: SystemTime,
    pub envelope: Envelope,
}

impl EventSummary {
    pub fn of(record: &Record) -> Self {
        let Record { position, published_at, envelope, .. } = record;
        Self { position: *position, published_at: *published_at, envelope: envelope.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    OldestFirst,
    NewestFirst,
}

#[derive(Debug)]
pub(crate) struct Scanned {
    /// They include all that the filter accepts, and may include others.
    pub records: Vec<Arc<Record>>,
    /// The limit or their weight ended the scan at the last of them.
    pub cut: bool,
}

pub(crate) struct RowOfEvent {
    pub event: EventId,
    pub consumer: ConsumerKey,
    pub dead: bool,
}

#[derive(Default)]
pub(crate) struct Placements {
    /// By name, the position beyond which events have been set aside.
    pub set_aside: BTreeMap<String, Position>,
    pub placed: Vec<Placement>,
}

pub(crate) struct Placement {
    pub position: Position,
    pub partition: PartitionId,
    /// `None` while it may be one of a newer log than the lanes read.
    pub offset: Option<i64>,
}

/// None of these writes or locks anything.
#[async_trait]
pub(crate) trait Inspect {
    async fn overview(&self) -> Result<Overview>;

    /// The positions that the log holds.
    async fn extent(&self) -> Result<Span>;

    /// For each span, its events by name.
    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<NameCount>>>;

    async fn headings(&self, spans: &[Span]) -> Result<Vec<EventSummary>>;

    /// The publication times of those of the positions that the log holds.
    async fn times(&self, positions: &[Position]) -> Result<Vec<(Position, SystemTime)>>;

    async fn scan(
        &self,
        filter: &EventFilter,
        span: Span,
        direction: Direction,
        limit: usize,
    ) -> Result<Scanned>;

    /// In log order, the events that were given this correlation ID. One that only has it as its
    /// own ID is not among them.
    async fn correlated(
        &self,
        id: &str,
        after: Position,
        limit: usize,
    ) -> Result<Vec<EventSummary>>;

    /// In log order, the rows that are running, have spent an attempt or were resubmitted. They
    /// include all that the filter accepts.
    async fn retries(
        &self,
        consumer: ConsumerKey,
        filter: &EventFilter,
        after: (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>>;

    /// Soonest first, including all that the filter accepts. Each has its due time as that of its
    /// publication, and its turn among those due at once as its position.
    async fn delayed(
        &self,
        filter: &EventFilter,
        after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Vec<Arc<Record>>>;

    async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<u64>;

    /// Largest first.
    async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>>;

    /// Oldest first, and all of them up to `limit`.
    async fn dead_references(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<(Bookmark, String)>>;

    /// The names of those of the events that are delayed, or committed and not yet in the log.
    async fn unlogged(&self, events: &[&EventId]) -> Result<Vec<(EventId, String)>>;

    /// Those of the events that the span has.
    async fn locate(&self, events: &[&EventId], span: Span) -> Result<Vec<EventSummary>>;

    async fn rows_of(&self, events: &[&EventId]) -> Result<Vec<RowOfEvent>>;

    /// Where in another source the forwarder has put those of the events that some lane has yet to
    /// pass there.
    async fn placements(&self, _positions: &[Position]) -> Result<Placements> {
        Ok(Placements::default())
    }

    /// The dead letters of these events.
    async fn parked(&self, events: &[&EventId]) -> Result<Vec<(EventId, ParkedAt)>>;
}
