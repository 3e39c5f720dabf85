//! One lane's rows, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use tokio::time::Instant;

use crate::vocabulary::progress::{LoadedRow, Row, RowState};
use crate::vocabulary::record::Position;

/// A strand's hash, then a position.
pub(super) type Place = (i64, Position);

#[derive(Default)]
pub(super) struct Rows {
    /// With when each is due. The first of each strand always has a time.
    live: BTreeMap<Place, (Row, Option<Instant>)>,
    dead: BTreeMap<Place, Row>,
    by_due: BTreeSet<(Instant, Position, i64)>,
}

fn strand_up_to(hash: i64, through: Position) -> RangeInclusive<Place> {
    (hash, Position::MIN)..=(hash, through)
}

fn loaded(row: &Row, due: bool) -> LoadedRow {
    let (record, history) = (row.record.clone(), row.history.clone());
    LoadedRow { strand: row.strand, record, history, interrupted: false, due }
}

impl Rows {
    pub fn live_count(&self) -> usize {
        self.live.len()
    }

    /// With when each is due, if it has a time.
    pub fn live(&self) -> impl Iterator<Item = &(Row, Option<Instant>)> {
        self.live.values()
    }

    pub fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    pub fn dead(&self) -> impl Iterator<Item = (Place, &str, &Row)> {
        self.dead.iter().filter_map(|(place, row)| match &row.state {
            RowState::Dead { reference } => Some((*place, reference.as_str(), row)),
            _ => None,
        })
    }

    pub fn put(&mut self, row: Row, now: Instant) {
        let place = (row.strand.hash, row.record.position);
        self.remove(place);
        match row.state {
            RowState::Dead { .. } => drop(self.dead.insert(place, row)),
            RowState::Queued | RowState::Running => drop(self.live.insert(place, (row, None))),
            RowState::RetryAfter(delay) => {
                self.by_due.insert((now + delay, place.1, place.0));
                self.live.insert(place, (row, Some(now + delay)));
            }
        }
    }

    pub fn remove(&mut self, place: Place) -> Option<Row> {
        let Some((row, due)) = self.live.remove(&place) else { return self.dead.remove(&place) };
        if let Some(due) = due {
            self.by_due.remove(&(due, place.1, place.0));
        }
        Some(row)
    }

    /// Removes the rows that `keep` rejects, given their position and whether they are dead.
    pub fn retain(&mut self, keep: impl Fn(Position, bool) -> bool) {
        self.live.retain(|(_, position), _| keep(*position, false));
        self.by_due.retain(|(_, position, _)| keep(*position, false));
        self.dead.retain(|(_, position), _| keep(*position, true));
    }

    /// Makes the strand's first live row due, unless it has a time already.
    pub fn promote(&mut self, hash: i64, now: Instant) {
        let first = self.live.range_mut(strand_up_to(hash, Position::MAX)).next();
        if let Some((place, (_, due @ None))) = first {
            *due = Some(now);
            self.by_due.insert((now, place.1, hash));
        }
    }

    /// Whether a row up to `through` stands in the strand's way.
    pub fn blocks(&self, hash: i64, through: Position, holds: bool) -> bool {
        self.live.range(strand_up_to(hash, through)).next().is_some()
            || holds && self.dead.range(strand_up_to(hash, through)).next().is_some()
    }

    /// The rows that are first in their strands, with when each is due, soonest first.
    pub fn heads(&self, holds: bool) -> impl Iterator<Item = (Instant, LoadedRow)> {
        let first =
            self.by_due.iter().filter(move |(_, at, hash)| !self.blocks(*hash, at - 1, holds));
        first.filter_map(|(due, at, hash)| {
            Some((*due, loaded(&self.live.get(&(*hash, *at))?.0, true)))
        })
    }

    pub fn followers(
        &self,
        (hash, after): Place,
        holds: bool,
        now: Instant,
    ) -> impl Iterator<Item = LoadedRow> {
        let behind = (hash, after + 1)..=(hash, Position::MAX);
        let first_dead = self.dead.range(behind.clone()).next().filter(|_| holds);
        let before_dead = move |place: &Place| first_dead.is_none_or(|(dead, _)| place < dead);
        let live = self.live.range(behind).take_while(move |(place, _)| before_dead(place));
        live.map(move |(_, (row, due))| loaded(row, due.is_none_or(|due| due <= now)))
            .chain(first_dead.map(|(_, row)| loaded(row, false)))
    }
}
