//! An operator's questions.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use wildmatch::WildMatch;

use super::source_overview::partition_id;
use super::statement::Query;
use super::{SqlStore, codec};
use crate::consumer::dead_letter::{Bookmark, DeadLetterFilter};
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::record::{Position, Record};
use crate::scheduler::membership::ConsumerKey;
use crate::store::connection::Value;
use crate::store::flow::STILL_LIMITING;
use crate::store::inspect::{
    Direction, EventSummary, Inspect, NameCount, Overview, Placement, Placements, RowCounts,
    RowOfEvent, Scanned, Span, UnreadableCount,
};
use crate::store::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry, StoredEvent};
use crate::store::row::{Row, only_row};
use crate::time;

/// A query from two files, of which several queries share the first.
macro_rules! query_with {
    ($chosen:literal, $path:literal) => {
        $crate::store::sql::statement::Query::new(
            $path,
            concat!(include_str!(concat!($chosen, ".sql")), include_str!(concat!($path, ".sql"))),
        )
    };
}
pub(super) use query_with;

#[async_trait]
impl Inspect for SqlStore {
    async fn overview(&self) -> Result<Overview> {
        let mut session = self.reader().await?;
        let rows = each(session.fetch(query!("statements/count_rows")).await?, row_counts)?;
        let unreadable =
            each(session.fetch(query!("statements/count_unreadable")).await?, |row| {
                Ok(UnreadableCount {
                    consumer: row.get("consumer")?,
                    name: row.get("name")?,
                    live: row.get("live")?,
                    dead: row.get("dead")?,
                })
            })?;
        let retention = super::presence::retention(&mut session).await?;
        let source = super::source_overview::read(&mut session).await?;
        let limiting =
            session.fetch(query!("statements/list_limiting").bind(STILL_LIMITING)).await?;
        let found = session.fetch(query!("statements/read_overview")).await?;
        session.commit().await?;
        let unrelayed = found.iter().map(name_count).filter_map(Result::transpose);
        let unrelayed = unrelayed.collect::<Result<_>>()?;
        let row = only_row(found)?;
        Ok(Overview {
            now: row.get("now")?,
            started_at: row.get("started_at")?,
            log: span(&row)?,
            delayed: row.get("delayed")?,
            unrelayed,
            rows,
            unreadable,
            limiting: each(limiting, |row| row.value())?,
            retention,
            source,
        })
    }

    async fn extent(&self) -> Result<Span> {
        span(&only_row(self.read_rows(query!("statements/read_extent")).await?)?)
    }

    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<NameCount>>> {
        let mut tallies = Vec::new();
        // A session each, so that a long count does not keep a connection from the consumers.
        for span in spans {
            let rows =
                self.read_rows(query!("statements/tally_log").bind(span.after).bind(span.through));
            tallies.push(each(rows.await?, name_count)?.into_iter().flatten().collect());
        }
        Ok(tallies)
    }

    async fn headings(&self, spans: &[Span]) -> Result<Vec<EventSummary>> {
        let mut session = self.reader().await?;
        let mut headings = Vec::new();
        for span in spans {
            let query = query!("statements/list_headings").bind(span.after).bind(span.through);
            headings.extend(each(session.fetch(query).await?, heading)?);
        }
        session.commit().await.map(|()| headings)
    }

    async fn times(&self, positions: &[Position]) -> Result<Vec<(Position, SystemTime)>> {
        let query = query!("statements/find_times").given_list("wanted", positions.iter().copied());
        each(self.read_rows(query).await?, |row| {
            Ok((row.get("position")?, row.get("published_at")?))
        })
    }

    async fn scan(
        &self,
        filter: &EventFilter,
        span: Span,
        direction: Direction,
        limit: usize,
    ) -> Result<Scanned> {
        let query = match direction {
            Direction::OldestFirst => {
                query_with!("statements/choose_events", "statements/scan_forward")
            }
            Direction::NewestFirst => {
                query_with!("statements/choose_events", "statements/scan_backward")
            }
        };
        let query = narrowed(query.bind(span.after).bind(span.through), filter)
            .bind(sought(filter.correlation_id.as_deref()))
            .bind(sought(filter.text.as_deref()))
            .bind(filter.since.map(time::clamped))
            .bind(filter.until.map(time::clamped))
            .bind(limit);
        let (records, heavy) =
            self.reader().await?.finish_with_events(query, codec::weighed_record).await?;
        Ok(Scanned { cut: heavy || records.len() == limit, records })
    }

    async fn correlated(
        &self,
        id: &str,
        after: Position,
        limit: usize,
    ) -> Result<Vec<EventSummary>> {
        let query =
            query!("statements/list_correlated").bind(sought(Some(id))).bind(after).bind(limit);
        each(self.read_rows(query).await?, heading)
    }

    async fn retries(
        &self,
        consumer: ConsumerKey,
        filter: &EventFilter,
        (position, lane): (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let query = query!("statements/list_retries").bind(consumer).bind(position).bind(lane);
        Ok(self
            .reader()
            .await?
            .finish_with_events(narrowed(query.bind(limit), filter), retry)
            .await?
            .0)
    }

    async fn delayed(
        &self,
        filter: &EventFilter,
        after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Vec<Arc<Record>>> {
        let after = after.unwrap_or(BEFORE_ALL);
        let query =
            query!("statements/list_delayed").bind(Value::Time(Some(after.published_micros)));
        let query = narrowed(query.bind(after.position).bind(limit), filter);
        Ok(self.reader().await?.finish_with_events(query, codec::weighed_record).await?.0)
    }

    async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<u64> {
        let query = query_with!("statements/choose_dead_letters", "statements/count_dead_letters");
        only_row(self.read_rows(self.choosing(query, filter)).await?)?.value()
    }

    async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>> {
        let query = query_with!("statements/choose_dead_letters", "statements/group_dead_letters");
        each(self.read_rows(self.choosing(query, filter).bind(limit).bind(skip)).await?, |row| {
            Ok(DeadLetterGroup {
                consumer: row.get("consumer_id")?,
                cause: row.get("shown_cause")?,
                count: row.get("letters")?,
                oldest: row.get("oldest")?,
                newest: row.get("newest")?,
            })
        })
    }

    async fn dead_references(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<(Bookmark, String)>> {
        let query =
            query_with!("statements/choose_dead_letters", "statements/list_dead_references");
        each(self.read_rows(self.choosing(query, filter).bind(limit)).await?, |row| {
            let published_micros = time::to_micros(row.get("published_at")?);
            let bookmark = Bookmark {
                published_micros,
                position: row.get("position")?,
                lane: row.get("lane")?,
            };
            Ok((bookmark, row.get("reference")?))
        })
    }

    async fn unlogged(&self, events: &[&EventId]) -> Result<Vec<(EventId, String)>> {
        let mut session = self.reader().await?;
        // Events move in this order, so one that moves meanwhile is not missed.
        let mut rows = session.fetch(given_ids(query!("statements/find_delayed"), events)).await?;
        rows.extend(session.fetch(given_ids(query!("statements/find_unrelayed"), events)).await?);
        session.commit().await?;
        each(rows, |row| Ok((row.get::<&str>("id")?.into(), row.get("name")?)))
    }

    async fn locate(&self, events: &[&EventId], span: Span) -> Result<Vec<EventSummary>> {
        let query = query!("statements/find_logged").bind(span.after).bind(span.through);
        each(self.read_rows(given_ids(query, events)).await?, heading)
    }

    async fn rows_of(&self, events: &[&EventId]) -> Result<Vec<RowOfEvent>> {
        each(self.read_rows(given_ids(query!("statements/find_rows"), events)).await?, |row| {
            let event = row.get::<&str>("id")?.into();
            Ok(RowOfEvent { event, consumer: row.get("consumer")?, dead: row.get("dead")? })
        })
    }

    async fn placements(&self, positions: &[Position]) -> Result<Placements> {
        // An event that was set aside is placed before its range is shortened.
        let set_aside =
            self.unforwarded().await?.into_iter().map(|it| (it.name, it.after)).collect();
        let query =
            query!("statements/find_placements").given_list("wanted", positions.iter().copied());
        let (wanted, mut placed) = (BTreeSet::from_iter(positions), Vec::new());
        for row in self.read_rows(query).await? {
            let (partition, is_known): (_, bool) = (partition_id(&row)?, row.get("is_known")?);
            let places = row.json::<Vec<(i64, Position)>>("places")?.into_iter();
            placed.extend(places.filter(|(_, at)| wanted.contains(at)).map(
                |(offset, position)| Placement {
                    position,
                    partition: partition.clone(),
                    offset: is_known.then_some(offset),
                },
            ));
        }
        Ok(Placements { set_aside, placed })
    }

    async fn parked(&self, events: &[&EventId]) -> Result<Vec<(EventId, ParkedAt)>> {
        let query = given_ids(query!("statements/find_parked"), events);
        each(self.read_rows(query).await?, |row| {
            let (consumer, reference) = (row.get("consumer_id")?, row.get("reference")?);
            Ok((row.get::<&str>("id")?.into(), ParkedAt { consumer, reference }))
        })
    }
}

pub(super) fn given_ids<'a>(query: Query<'a>, events: &[&EventId]) -> Query<'a> {
    query.given_list("wanted", events.iter().map(|id| sought(Some(id.as_str()))))
}

const BEFORE_ALL: Bookmark =
    Bookmark { published_micros: time::EARLIEST_MICROS, position: -1, lane: 0 };

/// Binds the name, the ID, the key and the tenant.
fn narrowed<'a>(query: Query<'a>, filter: &EventFilter) -> Query<'a> {
    query
        .bind(sought(filter.name.as_ref().map(like).as_deref()))
        .bind(sought(filter.id.as_deref()))
        .bind(sought(filter.key.as_deref()))
        .bind(sought(filter.tenant.as_deref()))
}

impl SqlStore {
    /// Binds what `choose_dead_letters` takes.
    pub(super) fn choosing<'a>(&self, query: Query<'a>, filter: &DeadLetterFilter) -> Query<'a> {
        let after = filter.after.unwrap_or(BEFORE_ALL);
        query
            .bind(sought(filter.consumer.as_deref()))
            .bind(sought(filter.cause.as_deref()))
            .bind(sought(filter.error.as_deref()))
            .bind(sought(filter.event_name.as_deref()))
            .bind(filter.since.map(time::clamped))
            .bind(filter.until.map(time::clamped))
            .bind(Value::Time(Some(after.published_micros)))
            .bind(after.position)
            .bind(after.lane)
            .bind(sought(filter.reference.as_deref()))
            .bind(sought(filter.event_id.as_deref()))
            .bind(sought(filter.tenant.as_deref()))
            .bind(sought(filter.key.as_deref()))
            .bind(filter.search.as_ref().map(self.dialect.search_pattern))
    }
}

/// Text to look for. No stored text has a NUL, and PostgreSQL would refuse to compare one.
pub(super) fn sought(text: Option<&str>) -> Value<'static> {
    Value::Text(text.map(|text| Cow::Owned(text.replace('\0', "\u{FFFD}"))))
}

/// A `like` pattern that fits at least the names that `pattern` does.
fn like(pattern: &WildMatch) -> String {
    pattern.pattern().replace('*', "%").replace(['?', '\\'], "_")
}

fn each<T>(rows: Vec<Row>, decode: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    rows.iter().map(decode).collect()
}

fn span(row: &Row) -> Result<Span> {
    let after = row.get("pruned_through")?;
    Ok(Span { after, through: row.get::<Option<Position>>("head")?.unwrap_or(after) })
}

fn name_count(row: &Row) -> Result<Option<NameCount>> {
    let Some(name) = row.get("name")? else { return Ok(None) };
    Ok(Some(NameCount { name, events: row.get("events")?, oldest: row.get("oldest")? }))
}

fn row_counts(row: &Row) -> Result<RowCounts> {
    Ok(RowCounts {
        consumer: row.get("consumer_key")?,
        dead: row.get("dead")?,
        live: row.get("live")?,
        retrying: row.get("retrying")?,
        oldest_live: row.get("oldest_live")?,
        oldest_unexplained: row.get("oldest_unexplained")?,
        snoozed: row.get("snoozed")?,
        oldest_snoozed: row.get("oldest_snoozed")?,
    })
}

fn heading(row: &Row) -> Result<EventSummary> {
    Ok(EventSummary::of(&*codec::record(row)?))
}

fn retry(row: &Row) -> Result<(Retry, usize)> {
    let (history, (record, weight)) = (codec::history(row)?, codec::weighed_record(row)?);
    let retry = Retry {
        event: StoredEvent::new(record),
        attempts: history.attempts,
        errors: history.errors,
        running: row.get("running")?,
        due_at: row.get("due_at")?,
        resubmitted_at: row.get("resubmitted_at")?,
        lane: row.get("lane")?,
    };
    Ok((retry, weight))
}
