//! Saving progress, and loading rows.

use std::time::Duration;

use async_trait::async_trait;

use super::SqlStore;
use super::codec::{self, EVENT_COLUMNS};
use super::connection::{Row, only_row};
use super::session::Session;
use super::statement::{Query, Value};
use crate::engine::store::{Deliveries, Heads, Lanes, Outstanding};
use crate::vocabulary::cause::cause_of;
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::{self, LaneId, Lease, LoadedRow, Progress, RowState, StrandId};
use crate::vocabulary::record::Position;

/// A save gives up early on SQLite's write lock: its failure is how the runtime learns that the
/// handlers which failed meanwhile were locked out too.
const SAVE_PATIENCE: Duration = Duration::from_secs(1);

#[async_trait]
impl Deliveries for SqlStore {
    async fn save(&self, progress: &Progress, acknowledged: bool) -> Result<Vec<LaneId>> {
        let mut session = self.begin_on(&self.pools.engine, SAVE_PATIENCE).await?;
        let cursors = progress.cursors.iter().map(|it| {
            [it.lease.lane.into(), it.lease.token.into(), it.to.into(), it.release.into()]
        });
        let columns = ["lane", "held_token", "new_cursor", "released"];
        let moving = query!("statements/move_cursors").bind(&*self.tenancy.node);
        let moved = session.fetch(moving.given(&columns, cursors)).await?;
        let held = moved.into_iter().map(|mut row| row.int()).collect::<Result<Vec<_>>>()?;

        let written = progress.only(|lane| held.contains(&lane));
        write_rows(&mut session, &written).await?;
        if acknowledged {
            clear_acknowledgements(&mut session, &written).await?;
        }
        if written.cursors.iter().any(|moved| moved.release) {
            session.commit_revision().await?;
        } else {
            session.commit().await?;
        }
        Ok(progress
            .cursors
            .iter()
            .map(|it| it.lease.lane)
            .filter(|it| !held.contains(it))
            .collect())
    }

    async fn heads(&self, lanes: Lanes<'_>, limit: usize) -> Result<Heads> {
        let mut session = self.reader().await?;
        // In this order, a row that falls due between the two statements is seen by both.
        let outlook = of_lanes(query!("statements/find_next_due"), lanes);
        let mut outlook = only_row(session.fetch(outlook).await?)?;
        let (next_due, any_in_the_way) = (outlook.wait()?, outlook.flag()?);
        let heads = of_lanes(query!("statements/load_heads"), lanes).bind(limit);
        let (rows, cut) = session.finish_with_events(heads, loaded_row).await?;
        let any_in_the_way = any_in_the_way || !rows.is_empty();
        Ok(Heads { more: cut || rows.len() == limit, rows, next_due, any_in_the_way })
    }

    async fn followers(
        &self,
        strand: StrandId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedRow>> {
        let query = query!("statements/load_followers").bind(strand.lane).bind(strand.hash);
        let query = query.bind(after).bind(holds).bind(limit);
        Ok(self.reader().await?.finish_with_events(query, loaded_row).await?.0)
    }

    async fn blocked(
        &self,
        strands: &[StrandId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<StrandId>> {
        let rows = strands.iter().map(|strand| {
            let token = leases.iter().find(|it| it.lane == strand.lane).map(|it| it.token);
            [strand.lane.into(), strand.hash.into(), token.into()]
        });
        let query = query!("statements/find_blocked").bind(holds);
        let query = query.given(&["lane", "strand", "held_token"], rows);
        self.read_rows(query).await?.iter_mut().map(strand).collect()
    }

    async fn outstanding(&self, lanes: Lanes<'_>, through: Position) -> Result<Outstanding> {
        let query = of_lanes(query!("statements/find_outstanding"), lanes).bind(through);
        let Some(mut row) = self.read_rows(query).await?.pop() else {
            return Ok(Outstanding::default());
        };
        Ok(Outstanding { runnable: row.flag()?, held: row.flag()? })
    }

    async fn adopt_strays(&self, lane: Lease) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/adopt_strays").bind(lane.lane).bind(lane.token)).await?;
        session.commit().await
    }
}

async fn write_rows(session: &mut Session<'_>, progress: &Progress) -> Result<()> {
    const STATE_COLUMNS: [&str; 13] = [
        "lane",
        "strand",
        "position",
        "published_at",
        "attempts",
        "errors",
        "last_error",
        "running",
        "delay",
        "reference",
        "cause",
        "source",
        "flaw",
    ];
    let columns = [&STATE_COLUMNS[..], &EVENT_COLUMNS[..]].concat();
    let put = query!("statements/put_rows").given(&columns, progress.rows.iter().map(row_values));
    session.run(put).await?;
    let finished = progress.finished.iter().map(|(strand, at)| (strand.lane, *at));
    session.run(given_places(query!("statements/delete_rows"), finished)).await?;
    let strands = progress.touched_strands();
    session.run(given_strands(query!("statements/promote_heads"), &strands)).await?;
    Ok(())
}

fn row_values(row: &progress::Row) -> impl Iterator<Item = Value<'_>> {
    let (delay, reference) = match &row.state {
        RowState::RetryAfter(delay) => (Some(*delay), None),
        RowState::Dead { reference } => (None, Some(reference.as_str())),
        RowState::Queued | RowState::Running => (None, None),
    };
    let origin = row.record.origin.as_deref();
    let state = [
        row.strand.lane.into(),
        row.strand.hash.into(),
        row.record.position.into(),
        row.record.published_at.into(),
        row.history.attempts.into(),
        codec::errors_value(&row.history),
        row.history.last_error().into(),
        (row.state == RowState::Running).into(),
        delay.into(),
        reference.into(),
        reference.map(|_| cause_of(row.history.last_error().unwrap_or_default())).into(),
        origin.map(|it| &*it.source).into(),
        origin.and_then(|it| it.flaw.as_deref()).into(),
    ];
    state.into_iter().chain(codec::event_values(&row.record))
}

async fn clear_acknowledgements(session: &mut Session<'_>, progress: &Progress) -> Result<()> {
    let passed = progress.cursors.iter().map(|moved| (moved.lease.lane, moved.from, moved.to));
    let finished = progress.finished.iter().map(|(strand, at)| (strand.lane, at - 1, *at));
    let ranges =
        passed.chain(finished).map(|(lane, low, high)| [lane.into(), low.into(), high.into()]);
    let clear = query!("statements/clear_acknowledgements").given(&["lane", "low", "high"], ranges);
    session.run(clear).await.map(drop)
}

/// Binds the consumer and whether it holds, and gives its lanes.
fn of_lanes<'a>(query: Query<'a>, lanes: Lanes<'_>) -> Query<'a> {
    query.bind(lanes.consumer).bind(lanes.holds).given_list("lane", lanes.ids.iter().copied())
}

fn given_strands<'a>(query: Query<'a>, strands: &[StrandId]) -> Query<'a> {
    query.given(&["lane", "strand"], strands.iter().map(|it| [it.lane.into(), it.hash.into()]))
}

pub(super) fn given_places<'a>(
    query: Query<'a>,
    places: impl IntoIterator<Item = (LaneId, Position)>,
) -> Query<'a> {
    query
        .given(&["lane", "position"], places.into_iter().map(|(lane, at)| [lane.into(), at.into()]))
}

pub(super) fn given_leases<'a>(query: Query<'a>, leases: &[Lease]) -> Query<'a> {
    query.given(&["lane", "held_token"], leases.iter().map(|it| [it.lane.into(), it.token.into()]))
}

fn strand(row: &mut Row) -> Result<StrandId> {
    Ok(StrandId { lane: row.int()?, hash: row.int()? })
}

fn loaded_row(mut row: Row) -> Result<(LoadedRow, usize)> {
    let loaded = LoadedRow {
        strand: strand(&mut row)?,
        interrupted: row.flag()?,
        due: row.flag()?,
        history: codec::history(&mut row)?,
        record: codec::record_with_origin(&mut row)?,
    };
    let weight = loaded.record.weight();
    Ok((loaded, weight))
}
