//! What each consumer has yet to reach in the log.

use std::collections::BTreeMap;

use crate::consumer::config::Ordering;
use crate::consumer::definition::is_internal;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::routing::{group_hash, lane_number};
use crate::store::Store;
use crate::store::inspect::{EventSummary, Overview, Span};

use super::counts::{Counter, Counts, Waiting};

/// Where a consumer's lanes are at different places, the events between them are sorted into
/// lanes one by one. Past this many for all consumers together, they are taken to spread evenly.
const MOST_SORTED: u64 = 16_384;

/// For each consumer, the events that it takes and its cursors have not passed. For one that reads
/// another source, they are those that the forwarder has yet to bring there.
pub(super) async fn unreached(
    store: &dyn Store,
    counter: &mut Counter,
    consumers: &[&ConsumerState],
    overview: &Overview,
) -> Result<Vec<Waiting>> {
    let mut budget = MOST_SORTED;
    let forwarder = consumers.iter().find(|it| is_internal(&it.id)).copied();
    let readers = consumers.iter().map(|it| Cursors::of(it, forwarder, overview, &mut budget));
    let readers: Vec<_> = readers.collect();
    let cuts =
        readers.iter().flat_map(|it| it.cuts().chain(it.set_aside.values().copied())).collect();
    let counts = counter.count(store, overview, cuts).await?;
    let mut found = Vec::new();
    for reader in readers {
        found.push(reader.unreached(store, &counts, overview).await?);
    }
    Ok(found)
}

/// A consumer, as a reader of the log.
struct Cursors<'a> {
    consumer: &'a ConsumerState,
    /// By lane number. A broadcast consumer that no node runs has none, and is owed nothing.
    cursors: Vec<Position>,
    /// From its slowest cursor to its fastest.
    spread: Span,
    sorts: bool,
    /// Names that were set aside on their way to the source, each with its own cursor.
    set_aside: BTreeMap<&'a str, Position>,
}

impl<'a> Cursors<'a> {
    fn of(
        consumer: &'a ConsumerState,
        forwarder: Option<&'a ConsumerState>,
        overview: &'a Overview,
        budget: &mut u64,
    ) -> Self {
        let (reader, floor) = match &consumer.partitioned {
            Some(_) if consumer.broadcast && !consumer.is_running() => (None, 0),
            Some(partitioned) => (forwarder, partitioned.floor.lowest()),
            None => (Some(consumer), 0),
        };
        let cursors = reader.into_iter().flat_map(|reader| {
            lanes_in_use(reader)
                .map(move |it| reader.seek.map_or(it.cursor, |to| to.cursor).max(floor))
        });
        let is_forwarded = reader.is_some_and(|it| is_internal(&it.id));
        let set_aside = overview.source.unforwarded.iter().filter(|_| is_forwarded);
        let set_aside = set_aside.map(|(name, after)| (&**name, floor.max(*after))).collect();
        // Each node of a broadcast consumer reads everything, and the slowest stands for them all.
        let cursors: Vec<_> = if consumer.broadcast {
            cursors.min().into_iter().collect()
        } else {
            cursors.collect()
        };
        let ends = cursors.iter().min().zip(cursors.iter().max());
        let (after, through) = ends.map_or((0, 0), |(slowest, fastest)| (*slowest, *fastest));
        let spread = Span { after, through };
        let sorts = budget.checked_sub(spread.len()).map(|left| *budget = left).is_some();
        Self { consumer, cursors, spread, sorts, set_aside }
    }

    fn cuts(&self) -> impl Iterator<Item = Position> {
        self.cursors.iter().copied().filter(|cursor| !self.sorts || *cursor == self.spread.through)
    }

    async fn unreached(
        &self,
        store: &dyn Store,
        counts: &Counts,
        overview: &Overview,
    ) -> Result<Waiting> {
        let (takes, lanes) = (&self.consumer.wanted(), self.cursors.len() as u64);
        let Some(first_cut) = self.cuts().min() else { return Ok(Waiting::default()) };
        let mut parts = vec![Waiting::among(&overview.unrelayed, takes)];
        parts.extend(counts.beyond(first_cut, takes).map(|(span, found)| {
            let behind = self.cursors.iter().filter(|cursor| **cursor <= span.after).count() as u64;
            if behind == lanes || found.events == 0 { found } else { found.share(behind, lanes) }
        }));
        for (name, after) in self.set_aside.iter().filter(|(name, _)| takes(name)) {
            let is_it = |it: &str| it == *name;
            let passed = counts.beyond(*after, &is_it).filter(|(span, _)| span.after < first_cut);
            parts.extend(passed.map(|(_, found)| found));
        }
        if self.sorts && !self.spread.is_empty() {
            let between = store.headings(&[self.spread]).await?;
            let groups = Groups::of(store, self.consumer, self.spread).await?;
            let has_yet_to_reach = |event: &&EventSummary| {
                groups
                    .lane_number(event, self.cursors.len())
                    .is_none_or(|lane| event.position > self.cursors[lane])
            };
            let waiting = between
                .iter()
                .filter(|event| takes(event.envelope.name()))
                .filter(has_yet_to_reach);
            parts.extend(waiting.map(|event| Waiting::exactly(1, Some(event.published_at))));
        }
        Ok(parts.into_iter().sum())
    }
}

/// The groups of a consumer's events in some span of the log.
pub(in crate::runtime) enum Groups {
    By(Ordering),
    Agreed(Vec<(Position, i64)>),
}

impl Groups {
    pub async fn of(store: &dyn Store, consumer: &ConsumerState, span: Span) -> Result<Self> {
        match consumer.flow.is_saga && !span.is_empty() {
            true => store.agreed_groups(consumer.key, span).await.map(Self::Agreed),
            false => Ok(Self::By(consumer.ordering)),
        }
    }

    /// `None` if no lane has read the event yet.
    pub fn lane_number(&self, event: &EventSummary, lanes: usize) -> Option<usize> {
        let hash = match self {
            Self::By(ordering) => group_hash(*ordering, event.position, event.envelope.key()),
            Self::Agreed(all) => all[all.binary_search_by_key(&event.position, |it| it.0).ok()?].1,
        };
        Some(lane_number(hash, lanes as u32) as usize)
    }
}

/// A broadcast consumer's lanes count only while their nodes live.
pub(in crate::runtime) fn lanes_in_use(
    consumer: &ConsumerState,
) -> impl Iterator<Item = &LaneState> {
    consumer.lanes.iter().filter(|lane| match &lane.private_to {
        Some(node) => consumer.members.iter().any(|it| it.node == *node && !it.expired),
        None => !consumer.broadcast,
    })
}
