//! Reads the events that wait outside the log, a page at a time, and with no transaction open
//! between pages.

use std::sync::Arc;

use super::statement::Query;
use super::{SqlStore, codec};
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::Record;
use crate::scheduler::membership::ConsumerKey;
use crate::store::row::Row;

const PAGE: usize = 1000;

/// What a row says besides its event.
pub(crate) struct RowHeading {
    pub consumer: ConsumerKey,
    lane: LaneId,
    pub dead: bool,
    pub last_error: Option<String>,
}

impl SqlStore {
    /// These events have no position yet, and the records' positions mean nothing.
    pub async fn each_delayed(&self, visit: impl FnMut(&Record)) -> Result<()> {
        let page = |last: Option<&Record>| {
            let after = last.map(|last| last.envelope.id.to_string()).unwrap_or_default();
            query!("statements/page_delayed").bind(after)
        };
        self.each_event(page, visit).await
    }

    /// These have none either.
    pub async fn each_unrelayed(&self, visit: impl FnMut(&Record)) -> Result<()> {
        let page = |last: Option<&Record>| {
            query!("statements/page_outbox").bind(last.map_or(0, |last| last.position))
        };
        self.each_event(page, visit).await
    }

    /// Retries, the events that queue behind them, and dead letters.
    pub async fn each_row(&self, visit: impl FnMut(&RowHeading, &Record)) -> Result<()> {
        let page = |last: Option<&(RowHeading, Arc<Record>)>| {
            let (lane, position) = last.map_or((-1, -1), |(row, event)| (row.lane, event.position));
            query!("statements/page_rows").bind(lane).bind(position)
        };
        let heading = |row: &Row| {
            Ok(RowHeading {
                consumer: row.get("consumer")?,
                lane: row.get("lane")?,
                dead: row.get("dead")?,
                last_error: row.get("last_error")?,
            })
        };
        self.each(page, heading, visit).await
    }

    async fn each_event(
        &self,
        page: impl Fn(Option<&Record>) -> Query<'static>,
        mut visit: impl FnMut(&Record),
    ) -> Result<()> {
        self.each(|last| page(last.map(|last| &*last.1)), |_| Ok(()), |(), it| visit(it)).await
    }

    /// `page` asks for the rows after the last one read, each with its own columns and an event.
    async fn each<T: Send>(
        &self,
        page: impl Fn(Option<&(T, Arc<Record>)>) -> Query<'static>,
        own_columns: fn(&Row) -> Result<T>,
        mut visit: impl FnMut(&T, &Record),
    ) -> Result<()> {
        let decode = |row: &Row| {
            let (own, record) = (own_columns(row)?, codec::record(row)?);
            let weight = record.weight();
            Ok(((own, record), weight))
        };
        let mut query = page(None);
        loop {
            let reader = self.reader().await?;
            let (rows, cut) = reader.finish_with_events(query.bind(PAGE), decode).await?;
            rows.iter().for_each(|(own, record)| visit(own, record));
            if rows.len() < PAGE && !cut {
                return Ok(());
            }
            query = page(rows.last());
        }
    }
}
