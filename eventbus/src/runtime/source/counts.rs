//! How many events of each name a stretch of the log holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use futures_util::future::try_join;

use crate::error::Result;
use crate::event::record::Position;
use crate::store::Store;
use crate::store::inspect::{NameCount, Overview, Span};

/// The log is counted in pieces that end at multiples of this, so that the next count finds most
/// of them done.
const BLOCK: Position = 8192;

/// A count reads about this many pieces at most, and takes the others to be like their neighbours.
const MOST_PIECES: usize = 256;

/// The pieces of the last count. The log never changes in place, so they stay true.
#[derive(Default)]
pub(super) struct Counter {
    /// The server's start and the log's head, which tell when the log has lost its end.
    as_of: Option<(SystemTime, Position)>,
    counted: HashMap<Span, Arc<[NameCount]>>,
}

/// The log from some position to its head.
pub(super) struct Counts(Vec<Piece>);

struct Piece {
    span: Span,
    /// Where `tallies` come from: `span` itself, or a piece before it.
    sample: Span,
    tallies: Arc<[NameCount]>,
}

/// Some events that are waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Waiting {
    pub events: u64,
    pub oldest: Option<SystemTime>,
    pub estimated: bool,
}

impl Waiting {
    pub fn exactly(events: u64, oldest: Option<SystemTime>) -> Self {
        Self { events, oldest, estimated: false }
    }

    pub fn among(tallies: &[NameCount], wanted: &impl Fn(&str) -> bool) -> Self {
        let taken = tallies.iter().filter(|tally| wanted(&tally.name));
        taken.map(|tally| Self::exactly(tally.events, Some(tally.oldest))).sum()
    }

    /// An estimate of `part` in `whole` of them.
    pub fn share(self, part: u64, whole: u64) -> Self {
        let events = self.events.saturating_mul(part).div_ceil(whole.max(1));
        Self { events, estimated: true, ..self }
    }
}

impl std::iter::Sum for Waiting {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            events: sum.events + part.events,
            oldest: sum.oldest.into_iter().chain(part.oldest).min(),
            estimated: sum.estimated || part.estimated,
        })
    }
}

impl Counter {
    /// Counts the log beyond the lowest of `cuts`, in pieces that no cut falls inside.
    pub async fn count(
        &mut self,
        store: &dyn Store,
        overview: &Overview,
        cuts: BTreeSet<Position>,
    ) -> Result<Counts> {
        let Overview { started_at, log, .. } = *overview;
        let before = self.as_of.replace((started_at, log.through));
        if before.is_some_and(|(then, head)| then != started_at || head > log.through) {
            self.counted.clear();
        }
        let cuts: BTreeSet<_> = cuts.into_iter().map(|cut| cut.max(log.after)).collect();
        let spans = pieces(&cuts, log.through);
        let missing: Vec<_> = spans.iter().filter(|it| !self.counted.contains_key(it)).collect();
        let stride = missing.len().div_ceil(MOST_PIECES);
        // The piece after a cut has some consumer's oldest event, so it is never guessed at.
        let chosen = missing.into_iter().enumerate();
        let chosen = chosen.filter(|(at, span)| at % stride == 0 || cuts.contains(&span.after));
        let chosen: Vec<_> = chosen.map(|(_, span)| *span).collect();

        // Two at a time leave one of the engine's connections to the consumers.
        let (older, newer) = chosen.split_at(chosen.len() / 2);
        let (older, newer) = try_join(store.tally(older), store.tally(newer)).await?;
        self.counted.retain(|span, _| spans.binary_search(span).is_ok());
        self.counted.extend(chosen.into_iter().zip(older.into_iter().chain(newer).map(Arc::from)));

        let mut latest = None;
        let pieces = spans.into_iter().filter_map(|span| {
            latest = self.counted.get_key_value(&span).or(latest);
            latest.map(|(sample, tallies)| Piece {
                span,
                sample: *sample,
                tallies: tallies.clone(),
            })
        });
        Ok(Counts(pieces.collect()))
    }
}

fn pieces(cuts: &BTreeSet<Position>, head: Position) -> Vec<Span> {
    let (mut spans, mut after) = (Vec::new(), cuts.first().copied().unwrap_or(head));
    while after < head {
        let next_cut = cuts.range(after + 1..).next().copied().unwrap_or(head);
        let through = (after - after % BLOCK + BLOCK).min(next_cut).min(head);
        spans.push(Span { after, through });
        after = through;
    }
    spans
}

impl Counts {
    /// Each piece beyond a cut, oldest first, with the events in it that are `wanted`.
    pub fn beyond<'a>(
        &'a self,
        cut: Position,
        wanted: &'a impl Fn(&str) -> bool,
    ) -> impl DoubleEndedIterator<Item = (Span, Waiting)> + 'a {
        let first = self.0.partition_point(|piece| piece.span.after < cut);
        self.0[first..].iter().map(|Piece { span, sample, tallies }| {
            let found = Waiting::among(tallies, wanted);
            (*span, if span == sample { found } else { found.share(span.len(), sample.len()) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_end_at_every_cut_and_block_and_leave_no_gap() {
        let head = 2 * BLOCK + 7;
        let spans = pieces(&[5, 9, BLOCK, head + 3].into(), head);
        let ends: Vec<_> = spans.iter().map(|span| (span.after, span.through)).collect();
        assert_eq!(ends, [(5, 9), (9, BLOCK), (BLOCK, 2 * BLOCK), (2 * BLOCK, head)]);
        assert_eq!(pieces(&[head].into(), head), []);
    }
}
