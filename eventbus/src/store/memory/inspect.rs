use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;

use super::{Consumer, MemoryStore, State};
use crate::consumer::cause::cause_of;
use crate::consumer::dead_letter::{Bookmark, DeadLetterFilter};
use crate::consumer::flow::tenant_of;
use crate::consumer::progress::{DeliveryState, LaneId, PendingDelivery};
use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::record::{Position, Record};
use crate::scheduler::membership::ConsumerKey;
use crate::store::Log;
use crate::store::flow::STILL_LIMITING;
use crate::store::inspect::{
    Direction, EventSummary, Inspect, NameCount, Overview, RowCounts, RowOfEvent, Scanned, Span,
    UnreadableCount,
};
use crate::store::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry, StoredEvent};
use crate::time;

pub(super) struct Parked<'a> {
    pub bookmark: Bookmark,
    pub consumer: &'a str,
    pub reference: &'a str,
    pub row: &'a PendingDelivery,
    pub resubmitted_at: Option<SystemTime>,
}

impl Parked<'_> {
    fn error(&self) -> &str {
        self.row.history.last_error().unwrap_or_default()
    }

    fn passes(&self, filter: &DeadLetterFilter) -> bool {
        let is =
            |wanted: &Option<String>, actual: &str| wanted.as_ref().is_none_or(|it| it == actual);
        let record = &self.row.record;
        filter.after < Some(self.bookmark)
            && is(&filter.consumer, self.consumer)
            && is(&filter.reference, self.reference)
            && is(&filter.event_name, record.envelope.name())
            && is(&filter.event_id, record.envelope.id.as_str())
            && (filter.tenant.is_none() || filter.tenant.as_deref() == record.envelope.tenant())
            && (filter.key.is_none() || filter.key.as_deref() == record.envelope.key())
            && filter.search.as_ref().is_none_or(|it| it.is_in(self.error()))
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
                let bookmark = Bookmark::of(lane, &row.record);
                Parked {
                    bookmark,
                    consumer: &consumer.stored.id,
                    reference,
                    row,
                    resubmitted_at: consumer.rows.resubmitted_at(row),
                }
            })
        });
        let mut found: Vec<_> = all.filter(|parked| parked.passes(filter)).collect();
        found.sort_unstable_by_key(|parked| parked.bookmark);
        found
    }

    fn extent(&self) -> Span {
        Span { after: self.log.pruned, through: self.log.head() }
    }
}

fn count_rows((&key, consumer): (&ConsumerKey, &Consumer)) -> RowCounts {
    let live = || consumer.rows.outlasting(consumer.stored.seek);
    let is_snoozed = |row: &&PendingDelivery| matches!(row.state, DeliveryState::Snoozed(_));
    let paused = &consumer.stored.flow.paused_tenants;
    let is_explained = |row: &&PendingDelivery| {
        is_snoozed(row) || paused.contains(tenant_of(&row.record.envelope))
    };
    let waiting: HashSet<_> = live().filter(is_explained).map(|row| row.group).collect();
    let since = |row: &PendingDelivery| {
        consumer.rows.resubmitted_at(row).unwrap_or(row.record.published_at)
    };
    RowCounts {
        oldest_unexplained: live().filter(|row| !waiting.contains(&row.group)).map(since).min(),
        snoozed: live().filter(is_snoozed).count() as u64,
        oldest_snoozed: live().filter(is_snoozed).map(since).min(),
        consumer: key,
        dead: consumer.rows.dead().count() as u64,
        live: live().count() as u64,
        retrying: live().filter(|row| row.history.attempts > 0 && !is_snoozed(row)).count() as u64,
        oldest_live: live().map(since).min(),
    }
}

fn count_unreadable(consumer: &Consumer) -> impl Iterator<Item = UnreadableCount> {
    consumer.unreadable.iter().map(|(name, _)| {
        let is_one = |row: &&PendingDelivery| row.unreadable && row.record.envelope.name() == name;
        UnreadableCount {
            consumer: consumer.stored.key,
            name: name.clone(),
            live: consumer.rows.outlasting(None).filter(is_one).count() as u64,
            dead: consumer.rows.dead().map(|(.., row)| row).filter(is_one).count() as u64,
        }
    })
}

#[async_trait]
impl Inspect for MemoryStore {
    async fn overview(&self) -> Result<Overview> {
        let state = self.state.lock();
        let now = self.node_config.clock.time();
        let limiting = state.permits.iter().filter(|(_, it)| {
            it.wanted > it.held
                && (!it.node.is_empty() || time::from_micros(it.micros) + STILL_LIMITING > now)
        });
        Ok(Overview {
            now,
            limiting: limiting.map(|((scope, _), _)| scope.to_string()).collect(),
            started_at: UNIX_EPOCH,
            log: state.extent(),
            delayed: state.log.delayed_count() as u64,
            unrelayed: Vec::new(),
            rows: state.consumers.iter().map(count_rows).collect(),
            unreadable: state.consumers.values().flat_map(count_unreadable).collect(),
            retention: state.retention.clone(),
            source: Default::default(),
        })
    }

    async fn extent(&self) -> Result<Span> {
        Ok(self.state.lock().extent())
    }

    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<NameCount>>> {
        let mut tallies = Vec::new();
        for span in spans {
            let records = self.read(span.after, span.through).await?;
            let mut by_name = foldhash::HashMap::default();
            for record in &records {
                let (events, oldest) =
                    by_name.entry(record.envelope.name()).or_insert((0, record.published_at));
                (*events, *oldest) = (*events + 1, record.published_at.min(*oldest));
            }
            let tally = |(name, (events, oldest)): (&str, _)| NameCount {
                name: name.into(),
                events,
                oldest,
            };
            tallies.push(by_name.into_iter().map(tally).collect());
        }
        Ok(tallies)
    }

    async fn headings(&self, spans: &[Span]) -> Result<Vec<EventSummary>> {
        let mut headings = Vec::new();
        for span in spans {
            headings.extend(
                self.read(span.after, span.through).await?.iter().map(|it| EventSummary::of(it)),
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

    async fn correlated(
        &self,
        id: &str,
        after: Position,
        limit: usize,
    ) -> Result<Vec<EventSummary>> {
        let records = self.read(after, Position::MAX).await?;
        let given_it =
            records.iter().filter(|it| it.envelope.lineage.correlation_id.as_deref() == Some(id));
        Ok(given_it.take(limit).map(|record| EventSummary::of(record)).collect())
    }

    async fn retries(
        &self,
        consumer: ConsumerKey,
        _: &EventFilter,
        after: (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let (now, clock) = (self.node_config.clock.instant(), self.node_config.clock.time());
        let state = self.state.lock();
        let Some(all) = state.consumers.get(&consumer).map(|it| &it.rows) else {
            return Ok(Vec::new());
        };
        let mut rows: Vec<_> = all
            .live()
            .filter(|(row, _)| {
                row.history.attempts > 0
                    || row.state == DeliveryState::Running
                    || all.resubmitted_at(row).is_some()
            })
            .filter(|(row, _)| (row.record.position, consumer) > after)
            .collect();
        rows.sort_unstable_by_key(|(row, _)| row.record.position);
        let retries = rows.into_iter().take(limit).map(|(row, due)| Retry {
            event: StoredEvent::new(row.record.clone()),
            attempts: row.history.attempts,
            errors: row.history.errors.clone(),
            running: row.state == DeliveryState::Running,
            due_at: clock + due.unwrap_or(now).saturating_duration_since(now),
            resubmitted_at: all.resubmitted_at(row),
            lane: consumer,
        });
        Ok(retries.collect())
    }

    async fn delayed(
        &self,
        _: &EventFilter,
        after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Vec<Arc<Record>>> {
        Ok(self.state.lock().log.delayed_after(after).take(limit).cloned().map(Arc::new).collect())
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
            let group = groups.entry((parked.bookmark.lane, cause_of(parked.error())));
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
    ) -> Result<Vec<(Bookmark, String)>> {
        let state = self.state.lock();
        Ok(state
            .parked(filter)
            .iter()
            .take(limit)
            .map(|it| (it.bookmark, it.reference.into()))
            .collect())
    }

    async fn unlogged(&self, events: &[&EventId]) -> Result<Vec<(EventId, String)>> {
        let state = self.state.lock();
        let found = events.iter().filter_map(|id| state.log.delayed(id));
        Ok(found.map(|it| (it.envelope.id.clone(), it.envelope.name().to_owned())).collect())
    }

    async fn locate(&self, events: &[&EventId], span: Span) -> Result<Vec<EventSummary>> {
        let (events, records) = (
            HashSet::<_>::from_iter(events.iter().copied()),
            self.read(span.after, span.through).await?,
        );
        Ok(records
            .iter()
            .filter(|it| events.contains(&it.envelope.id))
            .map(|it| EventSummary::of(it))
            .collect())
    }

    async fn rows_of(&self, events: &[&EventId]) -> Result<Vec<RowOfEvent>> {
        let (events, state) = (HashSet::<_>::from_iter(events.iter().copied()), self.state.lock());
        let rows =
            state.consumers.iter().flat_map(|(key, it)| it.rows.all().map(move |row| (*key, row)));
        let found = rows.filter(|(_, row)| events.contains(&row.record.envelope.id));
        let describe = |(consumer, row): (_, &PendingDelivery)| RowOfEvent {
            event: row.record.envelope.id.clone(),
            consumer,
            dead: matches!(row.state, DeliveryState::Dead { .. }),
        };
        Ok(found.map(describe).collect())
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
