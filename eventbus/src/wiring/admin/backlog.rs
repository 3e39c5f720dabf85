//! What each consumer has yet to reach.

use crate::engine::inspect::{Heading, Overview, Span};
use crate::engine::roster::{ConsumerState, LaneState};
use crate::engine::store::Store;
use crate::policy::routing::{lane_number, strand_hash};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::Position;

use super::counts::{Counter, Counts, Waiting};

/// Where a consumer's lanes are at different places, the events between them are sorted into
/// lanes one by one. Past this many for all consumers together, they are taken to spread evenly.
const MOST_SORTED: u64 = 16_384;

/// For each consumer, the events that it takes and its cursors have not passed.
pub(super) async fn unreached(
    store: &dyn Store,
    counter: &mut Counter,
    survey: &[ConsumerState],
    overview: &Overview,
) -> Result<Vec<Waiting>> {
    let mut budget = MOST_SORTED;
    let readers = survey.iter().map(|consumer| Reader::of(consumer, &mut budget));
    let readers: Vec<_> = readers.collect();
    let cuts = readers.iter().flat_map(Reader::cuts).collect();
    let counts = counter.count(store, overview, cuts).await?;
    let mut found = Vec::new();
    for reader in readers {
        found.push(reader.unreached(store, &counts, overview).await?);
    }
    Ok(found)
}

/// A consumer, as a reader of the log.
struct Reader<'a> {
    consumer: &'a ConsumerState,
    /// By lane number. A broadcast consumer that no node runs has none, and is owed nothing.
    cursors: Vec<Position>,
    /// From its slowest cursor to its fastest.
    spread: Span,
    sorts: bool,
}

impl<'a> Reader<'a> {
    fn of(consumer: &'a ConsumerState, budget: &mut u64) -> Self {
        let cursors = lanes_in_use(consumer).map(|lane| lane.cursor);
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
        Self { consumer, cursors, spread, sorts }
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
        let (takes, lanes) = (&self.consumer.takes, self.cursors.len() as u64);
        let Some(first_cut) = self.cuts().min() else { return Ok(Waiting::default()) };
        let mut parts = vec![Waiting::among(&overview.unrelayed, takes)];
        parts.extend(counts.beyond(first_cut, takes).map(|(span, found)| {
            let behind = self.cursors.iter().filter(|cursor| **cursor <= span.after).count() as u64;
            if behind == lanes || found.events == 0 { found } else { found.share(behind, lanes) }
        }));
        if self.sorts && !self.spread.is_empty() {
            let between = store.headings(&[self.spread]).await?;
            let waiting = between.iter().filter(|event| self.has_yet_to_reach(event));
            parts.extend(waiting.map(|event| Waiting::exactly(1, Some(event.published_at))));
        }
        Ok(parts.into_iter().sum())
    }

    fn has_yet_to_reach(&self, Heading { position, envelope, .. }: &Heading) -> bool {
        let hash = strand_hash(self.consumer.ordering, *position, envelope.key());
        let lane = lane_number(hash, self.cursors.len() as u32) as usize;
        self.consumer.takes.takes(envelope.name()) && *position > self.cursors[lane]
    }
}

/// A broadcast consumer's lanes count only while their nodes live.
fn lanes_in_use(consumer: &ConsumerState) -> impl Iterator<Item = &LaneState> {
    consumer.lanes.iter().filter(|lane| match &lane.private_to {
        Some(node) => consumer.members.iter().any(|it| it.node == *node && !it.expired),
        None => !consumer.broadcast,
    })
}
