//! An operator's questions.

use std::borrow::Cow;
use std::time::SystemTime;

use async_trait::async_trait;
use wildmatch::WildMatch;

use super::connection::{Row, only_row};
use super::statement::{Query, Value};
use super::{SqlStore, codec};
use crate::engine::inspect::{
    Direction, Heading, Inspect, Overview, RowCounts, Scanned, Span, Tally,
};
use crate::engine::roster::ConsumerKey;
use crate::vocabulary::dead_letter::{DeadLetterFilter, Rank};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry, StoredEvent};
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;
use crate::vocabulary::time;

/// A query that can select from `chosen`, a table that the first file defines for several.
macro_rules! query_with {
    ($chosen:literal, $path:literal) => {
        $crate::engine::sql::statement::Query::new(concat!(
            include_str!(concat!($chosen, ".sql")),
            include_str!(concat!($path, ".sql"))
        ))
    };
}
pub(super) use query_with;

#[async_trait]
impl Inspect for SqlStore {
    async fn overview(&self) -> Result<Overview> {
        let mut session = self.reader().await?;
        let rows = each(session.fetch(query!("statements/count_rows")).await?, row_counts)?;
        let overview = if self.dialect.has_one_writer() {
            query_with!("statements/choose_no_unrelayed", "statements/read_overview")
        } else {
            query_with!("statements/choose_unrelayed", "statements/read_overview")
        };
        let mut found = session.fetch(overview).await?;
        session.commit().await?;
        let unrelayed = found.iter_mut().map(optional_tally).filter_map(Result::transpose);
        let unrelayed = unrelayed.collect::<Result<_>>()?;
        let mut row = only_row(found)?;
        let (now, started_at) = (row.time()?, row.time()?);
        Ok(Overview {
            now,
            started_at,
            log: span(&mut row)?,
            delayed: row.count()?,
            unrelayed,
            rows,
        })
    }

    async fn extent(&self) -> Result<Span> {
        span(&mut only_row(self.read_rows(query!("statements/read_extent")).await?)?)
    }

    async fn tally(&self, spans: &[Span]) -> Result<Vec<Vec<Tally>>> {
        let mut tallies = Vec::new();
        // A session each, so that a long count does not keep a connection from the consumers.
        for span in spans {
            let rows =
                self.read_rows(query!("statements/tally_log").bind(span.after).bind(span.through));
            tallies.push(each(rows.await?, optional_tally)?.into_iter().flatten().collect());
        }
        Ok(tallies)
    }

    async fn headings(&self, spans: &[Span]) -> Result<Vec<Heading>> {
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
        each(self.read_rows(query).await?, |row| Ok((row.int()?, row.time()?)))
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
        let query = query
            .bind(span.after)
            .bind(span.through)
            .bind(sought(filter.name.as_ref().map(like).as_deref()))
            .bind(sought(filter.id.as_deref()))
            .bind(sought(filter.key.as_deref()))
            .bind(sought(filter.tenant.as_deref()))
            .bind(sought(filter.correlation_id.as_deref()))
            .bind(sought(filter.text.as_deref()))
            .bind(filter.since.map(time::clamped))
            .bind(filter.until.map(time::clamped))
            .bind(limit);
        let decode = |mut row| codec::record(&mut row).map(|it| (it.clone(), it.weight()));
        let (records, heavy) = self.reader().await?.finish_with_events(query, decode).await?;
        Ok(Scanned { cut: heavy || records.len() == limit, records })
    }

    async fn correlated(&self, id: &str, after: Position, limit: usize) -> Result<Vec<Heading>> {
        let query =
            query!("statements/list_correlated").bind(sought(Some(id))).bind(after).bind(limit);
        each(self.read_rows(query).await?, heading)
    }

    async fn retries(
        &self,
        consumer: ConsumerKey,
        (position, lane): (Position, LaneId),
        limit: usize,
    ) -> Result<Vec<Retry>> {
        let query = query!("statements/list_retries").bind(consumer).bind(position).bind(lane);
        Ok(self.reader().await?.finish_with_events(query.bind(limit), retry).await?.0)
    }

    async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<u64> {
        let query = query_with!("statements/choose_dead_letters", "statements/count_dead_letters");
        only_row(self.read_rows(choosing(query, filter)).await?)?.count()
    }

    async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>> {
        let query = query_with!("statements/choose_dead_letters", "statements/group_dead_letters");
        each(self.read_rows(choosing(query, filter).bind(limit).bind(skip)).await?, |row| {
            let (consumer, cause) = (row.text()?.to_owned(), row.text()?.to_owned());
            let (count, oldest, newest) = (row.count()?, row.time()?, row.time()?);
            Ok(DeadLetterGroup { consumer, cause, count, oldest, newest })
        })
    }

    async fn dead_references(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<(Rank, String)>> {
        let query =
            query_with!("statements/choose_dead_letters", "statements/list_dead_references");
        each(self.read_rows(choosing(query, filter).bind(limit)).await?, |row| {
            let published_micros = time::to_micros(row.time()?);
            let rank = Rank { published_micros, position: row.int()?, lane: row.int()? };
            Ok((rank, row.text()?.to_owned()))
        })
    }

    async fn parked(&self, events: &[&EventId]) -> Result<Vec<(EventId, ParkedAt)>> {
        let ids = events.iter().map(|id| id.as_str());
        each(
            self.read_rows(query!("statements/find_parked").given_list("wanted", ids)).await?,
            |row| {
                let id = row.text()?.into();
                Ok((
                    id,
                    ParkedAt {
                        consumer: row.text()?.to_owned(),
                        reference: row.text()?.to_owned(),
                    },
                ))
            },
        )
    }
}

/// Binds what `choose_dead_letters` takes.
pub(super) fn choosing<'a>(query: Query<'a>, filter: &DeadLetterFilter) -> Query<'a> {
    let before_all = Rank { published_micros: time::EARLIEST_MICROS, position: -1, lane: 0 };
    let after = filter.after.unwrap_or(before_all);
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
}

/// Text to look for. No stored text has a NUL, and PostgreSQL would refuse to compare one.
pub(super) fn sought(text: Option<&str>) -> Value<'static> {
    Value::Text(text.map(|text| Cow::Owned(text.replace('\0', "\u{FFFD}"))))
}

/// A `like` pattern that fits at least the names that `pattern` does.
fn like(pattern: &WildMatch) -> String {
    pattern.pattern().replace('*', "%").replace(['?', '\\'], "_")
}

fn each<T>(rows: Vec<Row>, decode: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|mut row| decode(&mut row)).collect()
}

fn span(row: &mut Row) -> Result<Span> {
    let after = row.int()?;
    Ok(Span { after, through: row.optional_int()?.unwrap_or(after) })
}

fn optional_tally(row: &mut Row) -> Result<Option<Tally>> {
    let name = row.optional_text()?.map(str::to_owned);
    let (events, oldest) = (row.count()?, row.optional_time()?);
    Ok(name.zip(oldest).map(|(name, oldest)| Tally { name, events, oldest }))
}

fn row_counts(row: &mut Row) -> Result<RowCounts> {
    Ok(RowCounts {
        consumer: row.int()?,
        holds: row.flag()?,
        dead: row.count()?,
        live: row.count()?,
        retrying: row.count()?,
        oldest_live: row.optional_time()?,
    })
}

fn heading(row: &mut Row) -> Result<Heading> {
    Ok(Heading::of(&*codec::record(row)?))
}

fn retry(mut row: Row) -> Result<(Retry, usize)> {
    let (lane, running, due_at) = (row.int()?, row.flag()?, row.time()?);
    let (history, record) = (codec::history(&mut row)?, codec::record(&mut row)?);
    let (weight, event) = (record.weight(), StoredEvent::new(record));
    Ok((
        Retry { event, attempts: history.attempts, errors: history.errors, running, due_at, lane },
        weight,
    ))
}
