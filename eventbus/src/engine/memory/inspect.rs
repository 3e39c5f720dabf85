use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;

use super::{Consumer, MemoryStore, State};
use crate::engine::inspect::{
    Direction, Heading, Inspect, Overview, RowCounts, Scanned, Span, Tally,
};
use crate::engine::roster::ConsumerKey;
use crate::engine::store::Log;
use crate::vocabulary::cause::cause_of;
use crate::vocabulary::dead_letter::{DeadLetterFilter, Rank};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry, StoredEvent};
use crate::vocabulary::progress::{LaneId, Row, RowState};
use crate::vocabulary::record::Position;

pub(super) struct Parked<'a> {
    pub rank: Rank,
    pub consumer: &'a str,
    pub reference: &'a str,
    pub row: &'a Row,
}

impl Parked<'_> {
    fn error(&self) -> &str {
        self.row.history.last_error().unwrap_or_default()
    }

    fn passes(&self, filter: &DeadLetterFilter) -> bool {
        let is =
            |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|it| it == actual);
        let record = &self.row.record;
        filter.after < Some(self.rank)
            && is(&filter.consumer, self.consumer)
            && is(&filter.reference, self.reference)
            && is(&filter.event_name, record.envelope.name())
            && filter.since.is_none_or(|since| record.published_at >= since)
            && filter.until.is_none_or(|until| record.published_at <= until)
            && filter.error.as_ref().is_none_or(|text| self.error().contains(text))
            && filter.cause.as_ref().is_none_or(|cause| *cause == cause_of(self.error()))
    }
}

impl State {
    /// The dead letters that the filter accepts, oldest first.
    pub(super) fn parked(&self, filter: &DeadLetterFilter) -> Vec<Parked<'_>> {
        let all = self.consumers.iter().flat_map(|(&lane, consumer)| {
            consumer.rows.dead().map(move |(_, reference, row)| {
                let rank = Rank::of(lane, &row.record);
                Parked { rank, consumer: &consumer.declared.id, reference, row }
            })
        });
        let mut found: Vec<_> = all.filter(|parked| parked.passes(filter)).collect();
        found.sort_unstable_by_key(|parked| parked.rank);
        found
    }

    fn extent(&self) -> Span {
        Span { after: self.log.pruned, through: self.log.head() }
    }
}

fn count_rows((&key, consumer): (&ConsumerKey, &Consumer)) -> RowCounts {
    let live = || consumer.rows.live().map(|(row, _)| row);
    RowCounts {
        consumer: key,
        holds: consumer.declared.holds,
        dead: consumer.rows.dead().count() as u64,
        live: consumer.rows.live_count() as u64,
        retrying: live().filter(|row| row.history.attempts > 0).count() as u64,
        oldest_live: live().map(|row| row.record.published_at).min(),
    }
}

#[async_trait]
impl Inspect for MemoryStore {
    async fn overview(&self) -> Result<Overview> {
        let state = self.state.lock();
        Ok(Overview {
            now: self.tenancy.clock.time(),
            started_at: UNIX_EPOCH,
            log: state.extent(),
            delayed: state.log.delayed_count() as u64,
            unrelayed: Vec::new(),
            rows: state.consumers.iter().map(count_rows).collect(),
        })
    }

    async fn extent(&self) -> Result<Span> {
        Ok(self.state.lock().extent())
    }

    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<Tally>>> {
        let mut tallies = Vec::new();
        for span in spans {
            let records = self.read(span.after, span.through).await?;
            let mut by_name = foldhash::HashMap::default();
            for record in &records {
                let (events, oldest) =
                    by_name.entry(record.envelope.name()).or_insert((0, record.published_at));
                (*events, *oldest) = (*events + 1, record.published_at.min(*oldest));
            }
            let tally =
                |(name, (events, oldest)): (&str, _)| Tally { name: name.into(), events, oldest };
            tallies.push(by_name.into_iter().map(tally).collect());
        }
        Ok(tallies)
    }

    async fn headings(&self, spans: &[Span]) -> Result<Vec<Heading>> {
        let mut headings = Vec::new();
        for span in spans {
            headings.extend(
                self.read(span.after, span.through).await?.iter().map(|it| Heading::of(it)),
            );
        }
        Ok(headings)
    }

    async fn times(&self, positions: &[Position]) -> Result<Vec<(Position, SystemTime)>> {
        let spans: Vec<_> =
            positions.iter().map(|&at| Span { after: at - 1, through: at }).collect();
        Ok(self.headings(&spans).await?.iter().map(|it| (it.position, it.published_at)).collect())
    }

    async fn scan(
        &self,
        filter: &EventFilter,
        span: Span,
        direction: Direction,
        limit: usize,
    ) -> Result<Scanned> {
        // The filter may run a user's `Serialize`, so it runs outside the lock.
        let mut records = self.read(span.after, span.through).await?;
        if direction == Direction::NewestFirst {
            records.reverse();
        }
        let records: Vec<_> =
            records.into_iter().filter(|it| filter.accepts(it)).take(limit).collect();
        Ok(Scanned { cut: records.len() == limit, records })
    }

    async fn correlated(&self, id: &str, after: Position, limit: usize) -> Result<Vec<Heading>> {
        let records = self.read(after, Position::MAX).await?;
        let given_it =
            records.iter().filter(|it| it.envelope.lineage.correlation_id.as_deref() == Some(id));
        Ok(given_it.take(limit).map(|record| Heading::of(record)).collect())
    }

    async fn retries(
        &self,
        consumer: ConsumerKey,
        after: (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let (now, clock) = (self.tenancy.clock.instant(), self.tenancy.clock.time());
        let state = self.state.lock();
        let live = state.consumers.get(&consumer).into_iter().flat_map(|it| it.rows.live());
        let mut rows: Vec<_> = live
            .filter(|(row, _)| row.history.attempts > 0 || row.state == RowState::Running)
            .filter(|(row, _)| (row.record.position, consumer) > after)
            .collect();
        rows.sort_unstable_by_key(|(row, _)| row.record.position);
        let retries = rows.into_iter().take(limit).map(|(row, due)| Retry {
            event: StoredEvent::new(row.record.clone()),
            attempts: row.history.attempts,
            errors: row.history.errors.clone(),
            running: row.state == RowState::Running,
            due_at: clock + due.unwrap_or(now).saturating_duration_since(now),
            lane: consumer,
        });
        Ok(retries.collect())
    }

    async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<u64> {
        Ok(self.state.lock().parked(filter).len() as u64)
    }

    async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>> {
        let state = self.state.lock();
        let mut groups = BTreeMap::new();
        for parked in state.parked(filter) {
            let at = parked.row.record.published_at;
            let group = groups.entry((parked.rank.lane, cause_of(parked.error())));
            let group = group.or_insert_with_key(|(_, cause)| DeadLetterGroup {
                consumer: parked.consumer.to_owned(),
                cause: cause.clone(),
                count: 0,
                oldest: at,
                newest: at,
            });
            (group.count, group.newest) = (group.count + 1, at);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        Ok(groups.into_iter().skip(skip).take(limit).collect())
    }

    async fn dead_references(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<(Rank, String)>> {
        let state = self.state.lock();
        Ok(state
            .parked(filter)
            .iter()
            .take(limit)
            .map(|it| (it.rank, it.reference.into()))
            .collect())
    }

    async fn parked(&self, events: &[&EventId]) -> Result<Vec<(EventId, ParkedAt)>> {
        let events: HashSet<_> = events.iter().copied().collect();
        let state = self.state.lock();
        let found = state.parked(&DeadLetterFilter::all()).into_iter().filter_map(|parked| {
            let id = *events.get(&parked.row.record.envelope.id)?;
            let (consumer, reference) = (parked.consumer.into(), parked.reference.into());
            Some((id.clone(), ParkedAt { consumer, reference }))
        });
        Ok(found.collect())
    }
}
