//! Where a seek puts a consumer, when it does so, and which retries and dead letters it costs.

use std::time::SystemTime;

use super::membership::ConsumerState;
use crate::error::{Error, Result};
use crate::event::record::Position;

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

/// A log that has the positions `pruned + 1 ..= head`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LogBounds {
    pub pruned: Position,
    pub head: Position,
}

/// What the log knows about the time of a [`Seek::Time`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AroundTime {
    /// The first event since then.
    pub first_since: Option<Position>,
    /// No event that was pruned is younger.
    pub pruned_until: Option<SystemTime>,
}

/// What a seek comes to in one lane, or in all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub cursor: Position,
    /// It moves the consumer forward, and so skips retries too.
    pub skips: bool,
}

impl Target {
    /// Whether a row outlasts the seek. Those beyond the cursor come again from the log.
    /// `resubmitted` is since the seek was asked for.
    pub fn keeps(self, position: Position, dead: bool, resubmitted: bool) -> bool {
        position <= self.cursor && (dead || resubmitted || !self.skips)
    }
}

/// Whether a seek skips retries, given each lane's cursor before and after it.
pub(crate) fn skips(
    to_earliest: bool,
    mut moves: impl Iterator<Item = (Position, Position)>,
) -> bool {
    !to_earliest && moves.all(|(from, to)| to >= from)
}

impl Seek {
    /// The nearest cursor that the log allows.
    pub(crate) fn cursor(self, log: LogBounds, time: AroundTime) -> Position {
        let cursor = match self {
            Self::Earliest => log.pruned,
            Self::Latest => log.head,
            Self::Position(position) => Position::try_from(position).map_or(log.head, |at| at - 1),
            Self::Time(_) => time.first_since.map_or(log.head, |at| at - 1),
        };
        cursor.min(log.head).max(log.pruned)
    }

    /// It is measured from the cursors, and not from an earlier seek that is still pending.
    pub(crate) fn target(
        self,
        consumer: &ConsumerState,
        log: LogBounds,
        time: AroundTime,
    ) -> Result<Target> {
        let is_gone = match self {
            Self::Position(position) => position <= log.pruned.unsigned_abs(),
            Self::Time(since) => time.pruned_until.is_some_and(|until| since <= until),
            Self::Earliest | Self::Latest => false,
        };
        if is_gone && log.pruned > 0 {
            return Err(beyond_retention(log));
        }
        let cursor = self.cursor(log, time);
        let moves = consumer.lanes.iter().map(|lane| (lane.cursor, cursor));
        Ok(Target { cursor, skips: skips(self == Self::Earliest, moves) })
    }
}

fn beyond_retention(LogBounds { pruned, head }: LogBounds) -> Error {
    let left = match head - pruned {
        0 => "none is left".to_owned(),
        count => format!("{count} are left, at positions {} to {head}", pruned + 1),
    };
    Error::Refused(format!(
        "retention has deleted the events up to position {pruned}, and {left}; nothing was \
         changed, so seek to a later place, or to the earliest"
    ))
}

impl ConsumerState {
    /// A seek waits while the consumer is paused or stopped, so that a later one can take it back.
    /// A broadcast consumer has no place to keep between its nodes, and a node of format 1 would
    /// not see a seek that waits.
    pub fn may_seek_now(&self) -> bool {
        !self.paused && (self.is_running() || self.broadcast) || self.has_older_node()
    }

    /// Takes note that the log beyond `cursor` will be read again.
    #[cfg_attr(not(any(sql, test)), allow(dead_code))]
    pub fn replay_after(&mut self, cursor: Position) {
        for after in self.taken_after.values_mut() {
            (after.surely, after.possibly) = (after.surely.min(cursor), after.possibly.min(cursor));
        }
    }
}
