//! What an operator's questions ask of an engine.
//!
//! The log has no index that every event would pay for. Its positions are gapless instead, so a
//! caller bounds the cost of each question by the [`Span`] that it asks about.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

use super::roster::ConsumerKey;
use crate::vocabulary::dead_letter::{DeadLetterFilter, Rank};
use crate::vocabulary::envelope::{Envelope, EventId};
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry};
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::{Position, Record};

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
pub(crate) struct Tally {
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
    pub unrelayed: Vec<Tally>,
    pub rows: Vec<RowCounts>,
}

/// One consumer's rows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowCounts {
    pub consumer: ConsumerKey,
    pub holds: bool,
    pub dead: u64,
    pub live: u64,
    /// The live ones that have spent an attempt.
    pub retrying: u64,
    pub oldest_live: Option<SystemTime>,
}

/// An event without its payload.
#[derive(Clone, Debug)]
pub(crate) struct Heading {
    pub position: Position,
    pub published_at: SystemTime,
    pub envelope: Envelope,
}

impl Heading {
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

/// None of these writes or locks anything.
#[async_trait]
pub(crate) trait Inspect {
    async fn overview(&self) -> Result<Overview>;

    /// The positions that the log holds.
    async fn extent(&self) -> Result<Span>;

    /// For each span, its events by name.
    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<Tally>>>;

    async fn headings(&self, spans: &[Span]) -> Result<Vec<Heading>>;

    /// The publication times of those of the positions that the log holds.
    #[cfg_attr(not(feature = "dashboard"), allow(dead_code))]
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
    async fn correlated(&self, id: &str, after: Position, limit: usize) -> Result<Vec<Heading>>;

    /// In log order, the rows that are running or have spent an attempt.
    async fn retries(
        &self,
        consumer: ConsumerKey,
        after: (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>>;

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
    ) -> Result<Vec<(Rank, String)>>;

    /// The dead letters of these events.
    async fn parked(&self, events: &[&EventId]) -> Result<Vec<(EventId, ParkedAt)>>;
}
