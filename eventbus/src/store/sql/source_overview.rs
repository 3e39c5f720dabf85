//! Reading what the store knows of a source other than its log.

use std::time::SystemTime;

use super::SqlStore;
use super::session::Session;
use crate::error::Result;
use crate::event::record::Position;
use crate::health::SourceProblem;
use crate::scheduler::partition::PartitionId;
use crate::store::inspect::{Arrivals, SkippedCount, SourceOverview};
use crate::store::row::Row;
use crate::time;

pub(super) async fn read(session: &mut Session<'_>) -> Result<SourceOverview> {
    let mut found = SourceOverview::default();
    if session.run(query!("statements/find_forwarder")).await? == 0 {
        return Ok(found);
    }
    // Events move from the first of these to the second, so none is missed.
    found.unforwarded.extend(unforwarded(session).await?.into_iter().map(|it| (it.name, it.after)));
    for row in session.fetch(query!("statements/list_arrivals")).await? {
        found.partitions.insert(partition_id(&row)?, arrivals(&row)?);
    }
    for row in session.fetch(query!("statements/list_skipped")).await? {
        found.skipped.push(SkippedCount {
            consumer: row.get("consumer")?,
            topic: row.get("topic")?,
            reason: row.get("reason")?,
            records: row.get("records")?,
        });
    }
    for row in session.fetch(query!("statements/list_problems")).await? {
        found.problems.extend(row.json::<Vec<SourceProblem>>("problems")?);
    }
    Ok(found)
}

pub(crate) fn partition_id(row: &Row) -> Result<PartitionId> {
    Ok(PartitionId { topic: row.get::<&str>("topic")?.into(), number: row.get("number")? })
}

fn arrivals(row: &Row) -> Result<Arrivals> {
    let mut arrivals: Arrivals = row.json("arrivals")?;
    // A node of format 1 notes only the end.
    let stored = (row.get::<i64>("end_offset")?, row.get::<SystemTime>("now")?);
    let sent = row.get::<Option<i64>>("last_offset")?.map(|last| last + 1);
    for (end, seen) in [stored].into_iter().chain(sent.zip(row.get("written_at")?)) {
        if arrivals.last().is_none_or(|last| last.0 < end) {
            arrivals.push((end, time::to_micros(seen)));
        }
    }
    Ok(arrivals)
}

/// The events of one name in `after + 1 ..= through`, which the forwarder has set aside.
#[cfg_attr(not(kafka), expect(dead_code))]
pub(crate) struct Unforwarded {
    pub name: String,
    pub after: Position,
    pub through: Position,
}

async fn unforwarded(session: &mut Session<'_>) -> Result<Vec<Unforwarded>> {
    let rows = session.fetch(query!("statements/list_unforwarded")).await?;
    let read = |row: &Row| {
        let (after, through) = (row.get("after_position")?, row.get("through_position")?);
        Ok(Unforwarded { name: row.get("name")?, after, through })
    };
    rows.iter().map(read).collect()
}

impl SqlStore {
    pub async fn unforwarded(&self) -> Result<Vec<Unforwarded>> {
        let mut session = self.quick_reader().await?;
        let found = unforwarded(&mut session).await?;
        session.commit().await.map(|()| found)
    }
}
