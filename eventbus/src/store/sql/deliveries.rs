//! Saving progress, and loading rows.

use std::time::Duration;

use async_trait::async_trait;

use super::codec::{self, EVENT_COLUMNS};
use super::session::Session;
use super::statement::Query;
use super::{SqlStore, erasure, unreadable};
use crate::consumer::cause::cause_of;
use crate::consumer::progress::{
    self, DeliveryState, GroupId, LaneId, Lease, LoadedDelivery, Progress,
};
use crate::error::Result;
use crate::event::record::{Position, Publication, Record};
use crate::scheduler::membership::ConsumerKey;
use crate::store::connection::Value;
use crate::store::erasure::without_erased;
use crate::store::errors::answered;
use crate::store::row::{Row, only_row};
use crate::store::transactions::Transactions as _;
use crate::store::{Deliveries, Heads, Lanes, Outstanding};

/// A save gives up early on SQLite's write lock: its failure is how the runtime learns that the
/// handlers which failed meanwhile were locked out too.
const SAVE_LOCK_TIMEOUT: Duration = Duration::from_secs(1);

#[async_trait]
impl Deliveries for SqlStore {
    async fn save(
        &self,
        progress: &Progress,
        acknowledged: bool,
        notices: Vec<(LaneId, Publication)>,
    ) -> Result<Vec<LaneId>> {
        let mut session = self.begin_on(&self.pools.engine, SAVE_LOCK_TIMEOUT).await?;
        let cursors = progress.cursors.iter().map(|it| {
            [it.lease.lane.into(), it.lease.token.into(), it.to.into(), it.release.into()]
        });
        let columns = ["lane", "held_token", "new_cursor", "released"];
        let moving = query!("statements/move_cursors").bind(&*self.node_config.node);
        let held = session.numbers(moving.given(&columns, cursors)).await?;

        let written = progress.only(|lane| held.contains(&lane));
        let identities = written.rows.iter().map(|row| row.record.identity()).collect();
        let erased = erasure::erased_among(&mut session, identities).await?;
        let is_erased = |it: &Record| !erased.is_empty() && erased.contains(&it.identity());
        let (written, notices) = without_erased(written, notices, is_erased);
        write_rows(&mut session, &written).await?;
        if acknowledged {
            clear_acknowledgements(&mut session, &written).await?;
        }
        for (_, notice) in notices.iter().filter(|(lane, _)| held.contains(lane)) {
            answered(self.append_in(session.pooled()?.connection(), notice)).await?;
        }
        let has_new_name = unreadable::note(&mut session, &written).await?;
        if has_new_name || written.cursors.iter().any(|moved| moved.release) {
            session.commit_revision().await?;
        } else {
            session.commit().await?;
        }
        if !notices.is_empty() {
            self.wake.notify_one();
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
        let outlook = only_row(session.fetch(outlook).await?)?;
        let (next_due, any_blocking) =
            (outlook.wait_until("due_at")?, outlook.get::<bool>("any_blocking")?);
        let heads = of_lanes(query!("statements/load_heads"), lanes).bind(limit);
        let (rows, cut) = session.finish_with_events(heads, loaded_row).await?;
        let any_blocking = any_blocking || !rows.is_empty();
        Ok(Heads { more: cut || rows.len() == limit, rows, next_due, any_blocking })
    }

    async fn followers(
        &self,
        group: GroupId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedDelivery>> {
        let query = query!("statements/load_followers").bind(group.lane).bind(group.hash);
        let query = query.bind(after).bind(holds).bind(limit);
        Ok(self.reader().await?.finish_with_events(query, loaded_row).await?.0)
    }

    async fn blocked(
        &self,
        groups: &[GroupId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<GroupId>> {
        let rows = groups.iter().map(|group| {
            let token = leases.iter().find(|it| it.lane == group.lane).map(|it| it.token);
            [group.lane.into(), group.hash.into(), token.into()]
        });
        let query = query!("statements/find_blocked").bind(holds);
        let query = query.given(&["lane", "strand", "held_token"], rows);
        let mut session = self.quick_reader().await?;
        let blocked = session.fetch(query).await?;
        session.commit().await?;
        blocked.iter().map(group).collect()
    }

    async fn outstanding(
        &self,
        lanes: Lanes<'_>,
        through: Position,
        tenant: Option<&str>,
    ) -> Result<Outstanding> {
        let query =
            of_lanes(query!("statements/find_outstanding"), lanes).bind(through).bind(tenant);
        let Some(row) = self.read_rows(query).await?.pop() else {
            return Ok(Outstanding::default());
        };
        Ok(Outstanding {
            runnable: row.get("runnable")?,
            unreadable: row.get("unreadable")?,
            held: row.get("held")?,
        })
    }

    async fn recall(&self, consumer: ConsumerKey, name: &str, leases: &[Lease]) -> Result<bool> {
        unreadable::recall(self, consumer, name, leases).await
    }

    async fn adopt_strays(&self, lane: Lease) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/adopt_strays").bind(lane.lane).bind(lane.token)).await?;
        session.commit().await
    }
}

async fn write_rows(session: &mut Session<'_>, progress: &Progress) -> Result<()> {
    const STATE_COLUMNS: [&str; 15] = [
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
        "unreadable",
        "snoozed",
        "source",
        "flaw",
    ];
    let columns = [&STATE_COLUMNS[..], &EVENT_COLUMNS[..]].concat();
    let put = query!("statements/put_rows").given(&columns, progress.rows.iter().map(row_values));
    session.run(put).await?;
    let finished = progress.finished.iter().map(|(group, at)| (group.lane, *at));
    session.run(given_keys(query!("statements/delete_rows"), finished)).await?;
    let groups = progress.touched_groups();
    session.run(given_groups(query!("statements/promote_heads"), &groups)).await?;
    Ok(())
}

fn row_values(row: &progress::PendingDelivery) -> impl Iterator<Item = Value<'_>> {
    let (delay, reference) = match &row.state {
        DeliveryState::RetryAfter(delay) | DeliveryState::Snoozed(delay) => (Some(*delay), None),
        DeliveryState::Dead { reference } => (None, Some(reference.as_str())),
        DeliveryState::Queued | DeliveryState::Running => (None, None),
    };
    let origin = row.record.origin.as_deref();
    let state = [
        row.group.lane.into(),
        row.group.hash.into(),
        row.record.position.into(),
        row.record.published_at.into(),
        row.history.attempts.into(),
        codec::errors_value(&row.history),
        row.history.last_error().into(),
        (row.state == DeliveryState::Running).into(),
        delay.into(),
        reference.into(),
        reference.map(|_| cause_of(row.history.last_error().unwrap_or_default())).into(),
        row.unreadable.into(),
        matches!(row.state, DeliveryState::Snoozed(_)).into(),
        origin.map(|it| &*it.source).into(),
        origin.and_then(|it| it.decode_error.as_deref()).into(),
    ];
    state.into_iter().chain(codec::event_values(&row.record))
}

async fn clear_acknowledgements(session: &mut Session<'_>, progress: &Progress) -> Result<()> {
    let passed = progress.cursors.iter().map(|moved| (moved.lease.lane, moved.from, moved.to));
    let finished = progress.finished.iter().map(|(group, at)| (group.lane, at - 1, *at));
    let ranges =
        passed.chain(finished).map(|(lane, low, high)| [lane.into(), low.into(), high.into()]);
    let clear = query!("statements/clear_acknowledgements").given(&["lane", "low", "high"], ranges);
    session.run(clear).await.map(drop)
}

/// Binds the consumer and whether it holds, and gives its lanes.
pub(super) fn of_lanes<'a>(query: Query<'a>, lanes: Lanes<'_>) -> Query<'a> {
    query.bind(lanes.consumer).bind(lanes.holds).given_list("lane", lanes.ids.iter().copied())
}

pub(super) fn given_groups<'a>(query: Query<'a>, groups: &[GroupId]) -> Query<'a> {
    query.given(&["lane", "strand"], groups.iter().map(|it| [it.lane.into(), it.hash.into()]))
}

pub(crate) fn delivery_key(row: &Row) -> Result<(LaneId, Position)> {
    Ok((row.get("lane")?, row.get("position")?))
}

pub(super) fn given_keys<'a>(
    query: Query<'a>,
    places: impl IntoIterator<Item = (LaneId, Position)>,
) -> Query<'a> {
    query
        .given(&["lane", "position"], places.into_iter().map(|(lane, at)| [lane.into(), at.into()]))
}

pub(crate) fn given_leases<'a>(query: Query<'a>, leases: &[Lease]) -> Query<'a> {
    query.given(&["lane", "held_token"], leases.iter().map(|it| [it.lane.into(), it.token.into()]))
}

pub(super) fn group(row: &Row) -> Result<GroupId> {
    Ok(GroupId { lane: row.get("lane")?, hash: row.get("strand")? })
}

pub(super) fn loaded_row(row: &Row) -> Result<(LoadedDelivery, usize)> {
    let loaded = LoadedDelivery {
        group: group(row)?,
        interrupted: row.get("interrupted")?,
        due: row.get("due")?,
        history: codec::history(row)?,
        record: codec::record_with_origin(row)?,
    };
    let weight = loaded.record.weight();
    Ok((loaded, weight))
}
