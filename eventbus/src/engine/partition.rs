//! What a store keeps about a consumer that reads Kafka instead of the log.
//!
//! Every SQL store understands it, so that a tool needs only the database to inspect and steer
//! such a consumer.

#![cfg_attr(not(kafka), allow(dead_code))]

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::policy::routing::{lane_number, strand_hash};
use crate::vocabulary::config::Ordering;
use crate::vocabulary::record::Position;

/// The start of the IDs of the library's own consumers.
pub(crate) const RESERVED: &str = "eventbus.";

/// The ID of the consumer that sends the log to Kafka.
pub(crate) const FORWARDER: &str = "eventbus.kafka-forwarder";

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
    /// The lane's own, or else its consumer's.
    pub floor: Floor,
}

impl Partition {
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
pub(crate) struct OnKafka {
    /// Nothing of the consumer runs until a node has carried it out.
    pub seek: Option<SeekRequest>,
}

/// The part of the store's own log that a consumer does not want, however late it reaches Kafka.
/// An offset cannot say that: the forwarder may be behind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Floor {
    /// A position, or one for each lane that the consumer had on the log.
    cursors: Vec<Position>,
    /// Whether keys chose among those lanes.
    keyed: bool,
}

impl Floor {
    pub fn at(position: Position) -> Self {
        Self { cursors: vec![position], keyed: false }
    }

    pub fn of_lanes(ordering: Ordering, cursors: Vec<Position>) -> Self {
        Self { cursors, keyed: ordering == Ordering::Keyed }
    }

    pub fn covers(&self, position: Position, key: Option<&str>) -> bool {
        if position <= self.lowest() {
            return true;
        }
        let ordering = if self.keyed { Ordering::Keyed } else { Ordering::Unordered };
        let lane = || lane_number(strand_hash(ordering, position, key), self.cursors.len() as u32);
        self.cursors.iter().any(|cursor| position <= *cursor)
            && position <= self.cursors[lane() as usize]
    }

    /// All of the log up to here is covered.
    pub fn lowest(&self) -> Position {
        self.cursors.iter().copied().min().unwrap_or(0)
    }
}

/// A seek, waiting for a node that can ask Kafka for the offsets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SeekRequest {
    Earliest,
    Latest { asked_at_micros: i64 },
    Position(Position),
    Time { micros: i64 },
}
