//! What a store keeps about a consumer that reads a source's partitions instead of the log.
//!
//! Every SQL store understands it, so that a tool needs only the database to inspect and steer
//! such a consumer.

#![cfg_attr(not(kafka), allow(dead_code))]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::routing::{group_hash, lane_number};
use crate::consumer::config::Ordering;
use crate::event::message::Selection;
use crate::event::record::{GAP, Position};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionId {
    pub topic: Arc<str>,
    pub number: u32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {:?}", self.number, self.topic)
    }
}

/// The partition that a lane stands for.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub id: PartitionId,
    /// The record at offset `n` has position `base + n + 1`. It is 0 unless lower positions are
    /// taken: by rows from the log, or by an earlier topic of the same name.
    pub base: Position,
    /// The offset after its last record, when a node last looked.
    pub end: i64,
    /// The offset from which the lane has read it. Format 1 did not record it.
    pub began_at: Option<i64>,
    /// The lane's own, or else its consumer's.
    pub floor: LogFloor,
    /// Record headers that must not be read, each as its record's position and its index there.
    pub bad_headers: Vec<(Position, usize)>,
    /// The source no longer has it.
    pub gone: bool,
    /// The lane is a keyed one, and has a row that stands for lost records.
    pub has_gap: bool,
}

/// The group of such rows.
pub(crate) fn gap_group() -> i64 {
    group_hash(Ordering::Keyed, 0, Some(GAP))
}

impl Partition {
    /// Lost records may have had any key, so a gap holds the whole partition.
    pub fn is_held(&self, consumer_holds: bool) -> bool {
        self.has_gap && consumer_holds
    }

    /// The last position that it is known to have.
    pub fn head(&self) -> Position {
        self.base + self.end
    }

    /// The offset of the first record beyond the cursor.
    pub fn offset_after(&self, cursor: Position) -> i64 {
        (cursor - self.base).max(0)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Partitioned {
    /// Nothing of the consumer runs until a node has carried it out.
    pub seek: Option<SeekRequest>,
    pub floor: LogFloor,
    /// For each name or pattern that was registered without asking the source.
    pub taken_since: BTreeMap<String, TakenSince>,
}

/// Where a consumer begins in partitions that it has no lane for. It is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TakenSince {
    /// For the store's own events.
    pub head: Position,
    /// For others' records.
    pub micros: i64,
}

/// The part of the store's own log that a consumer does not want, however late it reaches the source.
/// An offset cannot say that: the forwarder may be behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogFloor {
    /// A position, or one for each lane that the consumer had on the log.
    cursors: Vec<Position>,
    /// Whether keys chose among those lanes.
    keyed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    done: Vec<Done>,
    /// Positions that the lane got from the log when its partition had lost records, each with the
    /// end that the partition then had. An event that is resubmitted later lies beyond that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rescued: Vec<(RangeInclusive<Position>, i64)>,
}

/// What a consumer finished in a partition before it took over its former self's lane there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Done {
    pub offsets: Range<i64>,
    pub unfinished: BTreeSet<i64>,
    pub names: Selection,
    pub floor: LogFloor,
}

impl LogFloor {
    pub fn at(position: Position) -> Self {
        Self { cursors: vec![position], ..Self::default() }
    }

    pub fn of_lanes(ordering: Ordering, cursors: Vec<Position>) -> Self {
        Self { cursors, keyed: ordering == Ordering::Keyed, ..Self::default() }
    }

    pub fn with(mut self, done: Done) -> Self {
        self.done.push(done);
        self
    }

    /// For a partition whose offsets mean other records from `parted_at` on.
    pub fn after_loss(
        mut self,
        parted_at: i64,
        rescued: Option<(RangeInclusive<Position>, i64)>,
    ) -> Self {
        self.done.iter_mut().for_each(|it| it.offsets.end = it.offsets.end.min(parted_at));
        self.rescued.iter_mut().for_each(|(_, end)| *end = parted_at.min(*end));
        self.rescued.extend(rescued);
        self.rescued.retain(|(_, end)| *end > 0);
        self
    }

    /// Whether a record is skipped. `logged` is its position, if it comes from the store's own log.
    pub fn hides(
        &self,
        offset: i64,
        logged: Option<Position>,
        name: &str,
        key: Option<&str>,
    ) -> bool {
        let has_it = |done: &Done| {
            done.offsets.contains(&offset)
                && !done.unfinished.contains(&offset)
                && done.names.takes(name)
                && !logged.is_some_and(|at| done.floor.covers(at, key))
        };
        let is_rescued =
            |at| self.rescued.iter().any(|(it, end)| it.contains(&at) && offset < *end);
        logged.is_some_and(|at| self.covers(at, key) || is_rescued(at))
            || self.done.iter().any(has_it)
    }

    fn covers(&self, position: Position, key: Option<&str>) -> bool {
        if position <= self.lowest() {
            return true;
        }
        let ordering = if self.keyed { Ordering::Keyed } else { Ordering::Unordered };
        let lane = || lane_number(group_hash(ordering, position, key), self.cursors.len() as u32);
        self.cursors.iter().any(|cursor| position <= *cursor)
            && position <= self.cursors[lane() as usize]
    }

    /// All of the log up to here is covered.
    pub fn lowest(&self) -> Position {
        self.cursors.iter().copied().min().unwrap_or(0)
    }
}

/// A seek, waiting for a node that can ask the source for the offsets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SeekRequest {
    Earliest,
    Latest { asked_at_micros: i64 },
    Position(Position),
    Time { micros: i64 },
}
