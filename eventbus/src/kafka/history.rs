//! What is remembered of a partition's log, to tell when Kafka has another in its place, and what a
//! lane has then lost. There is no I/O here.

use std::collections::BTreeMap;
use std::ops::Range;

use rdkafka::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::consumer::progress::LaneId;
use crate::event::record::Position;
use crate::store::inspect::Arrivals;

/// How many of a partition's last records are all remembered. Older ones get ever sparser.
pub(super) const TAIL: i64 = 16;

/// A record's digest, and its timestamp. It is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint(pub u32, pub i64);

impl Fingerprint {
    pub fn of(message: &impl Message) -> Self {
        let digest = digest(message.key(), message.payload());
        Self(digest, message.timestamp().to_millis().unwrap_or(0))
    }
}

pub(super) fn digest(key: Option<&[u8]>, value: Option<&[u8]>) -> u32 {
    xxh3_64_with_seed(value.unwrap_or_default(), xxh3_64(key.unwrap_or_default())) as u32
}

/// A partition when its log was last found to be the same as before. It is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    pub start: i64,
    pub end: i64,
    /// By offset, rising.
    pub fingerprints: Vec<(i64, Fingerprint)>,
    /// Each lane's base and next offset, just before. What it had read by then was of this log.
    pub lanes: BTreeMap<LaneId, (Position, i64)>,
    /// No consumer needs the records below this offset.
    pub passed: i64,
}

/// One of our own events in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Placement {
    pub offset: i64,
    pub position: Position,
    /// It is known to be in the log that the history describes.
    pub verified: bool,
}

/// A partition whose log is no longer the one that was known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Divergence {
    /// Both logs have the same records below this offset.
    pub parted_at: i64,
    /// Where the new one ends.
    pub end: i64,
}

impl Divergence {
    /// With the events that the forwarder has added since Kafka was asked.
    pub fn with(mut self, ledger: &[Placement]) -> Self {
        for placed in ledger.iter().filter(|it| !it.verified) {
            self.end += i64::from(placed.offset == self.end);
        }
        self
    }
}

/// What a lane cannot get from Kafka any more.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Loss<'a> {
    /// Our own events that it takes from the log instead, in order.
    pub rescued: Vec<&'a Placement>,
    /// The offsets of the lost records, whoever wrote them.
    pub offsets: Range<i64>,
    /// Those of `rescued` that were surely in the old log.
    pub own: Vec<&'a Placement>,
    /// Where it goes on.
    pub resume_at: i64,
}

impl<'a> Loss<'a> {
    /// Retention has deleted the records from `next` to `start`.
    pub fn by_retention(ledger: &'a [Placement], next: i64, start: i64) -> Self {
        let rescued: Vec<_> =
            ledger.iter().filter(|it| (next..start).contains(&it.offset)).collect();
        Self { own: rescued.clone(), rescued, offsets: next..start, resume_at: start }
    }
}

impl History {
    /// `ledger` is in the order of writing, so the old log's events come before the new one's. The
    /// lane takes all from the first that it has not surely read, which keeps them in order.
    pub fn loss<'a>(
        &self,
        divergence: Divergence,
        (lane, base, next): (LaneId, Position, i64),
        ledger: &'a [Placement],
    ) -> Loss<'a> {
        let Divergence { parted_at, end } = divergence;
        // Since it was last checked, it may have gone on in the new log, if that is long enough.
        let checked = self.lanes.get(&lane).filter(|it| it.0 == base).map(|it| it.1.max(parted_at));
        let unread = checked.filter(|it| *it < end).map_or(next, |it| it.min(next));
        let is_unread = |at: &usize| {
            let it = ledger[*at];
            it.offset >= unread
                || at.checked_sub(1).is_some_and(|before| ledger[before].offset >= it.offset)
                || !it.verified && (parted_at..self.end).contains(&it.offset)
        };
        let first = (0..ledger.len()).find(is_unread).unwrap_or(ledger.len());
        let offsets = unread.max(parted_at)..self.end;
        let own = ledger[first..].iter().filter(|it| it.verified || it.offset >= end).collect();
        Loss {
            rescued: ledger[first..].iter().collect(),
            own,
            offsets,
            resume_at: next.min(parted_at),
        }
    }

    /// What is left of it in the new log.
    pub fn until(&self, parted_at: i64) -> Self {
        let fingerprints =
            self.fingerprints.iter().filter(|it| it.0 < parted_at).copied().collect();
        Self { start: self.start.min(parted_at), end: parted_at, fingerprints, ..Self::default() }
    }

    pub fn remember(&mut self, newer: impl IntoIterator<Item = (i64, Fingerprint)>) {
        let last = self.fingerprints.last().map_or(-1, |it| it.0);
        self.fingerprints.extend(newer.into_iter().filter(|it| it.0 > last));
        thin(&mut self.fingerprints, TAIL);
    }
}

/// Notes a new end, and forgets those that every lane has `passed`.
pub(super) fn note_arrival(arrivals: &mut Arrivals, end: i64, micros: i64, passed: i64) {
    if arrivals.last().map_or(0, |it| it.0) < end {
        arrivals.push((end, micros));
    }
    arrivals.retain(|it| it.0 > passed || it.0 >= end);
    // Two that are merged keep the earlier time, so that no age is too low.
    const MOST: usize = 64;
    if arrivals.len() > MOST {
        let spans = (1..arrivals.len() - 1).map(|at| (arrivals[at + 1].1 - arrivals[at - 1].1, at));
        if let Some((_, at)) = spans.min() {
            arrivals[at - 1].0 = arrivals.remove(at).0;
        }
    }
}

/// Keeps the last `tail`, and before those the oldest within each power of two from the end.
fn thin<T>(samples: &mut Vec<(i64, T)>, tail: i64) {
    let Some(last) = samples.last().map(|it| it.0) else { return };
    let mut kept = None;
    samples.retain(|(offset, _)| {
        let band = Some((last - offset).max(1).ilog2());
        last - offset < tail || std::mem::replace(&mut kept, band) != band
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(offsets: &[(i64, bool)]) -> Vec<Placement> {
        let place = |(&(offset, verified), position)| Placement { offset, position, verified };
        offsets.iter().zip(1..).map(place).collect()
    }

    /// The rescued positions, the lost offsets, and where it resumes.
    fn loss(
        checked: i64,
        next: i64,
        divergence: (i64, i64),
        ledger: &[(i64, bool)],
    ) -> (Vec<i64>, Range<i64>, i64) {
        let history = History { end: 10, lanes: [(7, (0, checked))].into(), ..History::default() };
        let (divergence, ledger) =
            (Divergence { parted_at: divergence.0, end: divergence.1 }, placed(ledger));
        let loss = history.loss(divergence, (7, 0, next), &ledger);
        (loss.rescued.iter().map(|it| it.position).collect(), loss.offsets, loss.resume_at)
    }

    #[test]
    fn a_lane_that_had_read_everything_loses_nothing() {
        assert_eq!(loss(4, 10, (0, 0), &[(8, true), (9, true)]), (vec![], 10..10, 0));
        assert_eq!(loss(10, 10, (7, 7), &[(8, true), (9, true)]), (vec![], 10..10, 7));
    }

    #[test]
    fn the_new_logs_events_follow_the_unread_ones_of_the_old() {
        let ledger = [(7, true), (8, true), (9, true), (0, false), (1, false)];
        assert_eq!(loss(8, 8, (0, 2), &ledger), (vec![2, 3, 4, 5], 8..10, 0));
        // Even if none of the old one's is left to tell them by.
        assert_eq!(loss(10, 10, (0, 12), &[(9, false), (10, false), (11, false)]).0, [1, 2, 3]);
    }

    #[test]
    fn a_cursor_that_may_have_moved_in_the_new_log_is_not_believed() {
        let ledger = [(5, true), (6, true), (9, true)];
        assert_eq!(loss(6, 20, (0, 20), &ledger), (vec![2, 3], 6..10, 0));
    }

    #[test]
    fn an_event_beyond_the_new_logs_end_was_in_the_old_one() {
        let history = History { end: 10, ..History::default() };
        let ledger = placed(&[(8, false), (9, false), (0, false)]);
        let loss = history.loss(Divergence { parted_at: 0, end: 1 }, (7, 0, 8), &ledger);
        assert_eq!(loss.own, [&ledger[0], &ledger[1]]);
    }

    #[test]
    fn a_lane_short_of_the_cut_goes_on_where_it_stood() {
        assert_eq!(loss(2, 3, (7, 9), &[(2, true), (4, true), (8, true)]), (vec![2, 3], 7..10, 3));
    }

    #[test]
    fn a_history_stays_small_and_keeps_its_ends() {
        let (mut history, mut arrivals) = (History::default(), Arrivals::new());
        for look in 0..10_000 {
            history.remember((0..5).map(|at| (look * 5 + at, Fingerprint(0, 0))));
            note_arrival(&mut arrivals, look * 5 + 5, look, 0);
        }
        let offsets: Vec<_> = history.fingerprints.iter().map(|it| it.0).collect();
        assert!(offsets.len() < 40 && offsets[0] == 0, "{offsets:?}");
        assert!(offsets.ends_with(&Vec::from_iter(50_000 - TAIL..50_000)));
        assert_eq!((arrivals.len(), arrivals[0].1, arrivals[63].0), (64, 0, 50_000));
    }
}
