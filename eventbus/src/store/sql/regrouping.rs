//! Carrying out a [`Regrouping`].

use super::deliveries::delivery_key;
use super::deliveries::{given_groups, given_keys};
use super::registration::{add_shared_lanes, describe, lock_log_bounds};
use super::session::Session;
use super::snapshot::snapshot;
use super::statement::Query;
use super::{SqlStore, codec, control, seeking};
use crate::consumer::progress::{GroupId, LaneId};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::regrouping::{DeliveryRecords, Outline, Regrouping};
use crate::scheduler::routing::{group_hash, lane_number};
use crate::store::STEP_BYTES;
use crate::store::row::{Row, only_row};

/// The most events that one statement reads or moves.
const STEP: usize = 2000;

/// Where a row is, and the group that it goes to.
pub(crate) type Move = ((LaneId, Position), GroupId);

pub(super) async fn reorganise(store: &SqlStore, key: ConsumerKey) -> Result<bool> {
    let mut session = store.begin().await?;
    let parties = |snapshot: &[ConsumerState]| -> Vec<ConsumerKey> {
        let plan =
            snapshot.iter().find(|it| it.key == key).and_then(|it| Regrouping::of(it, snapshot));
        plan.map_or(vec![key], |plan| plan.parties().map(|party| party.key).collect())
    };
    let locked = parties(&snapshot(&mut session).await?);
    for party in &locked {
        session.run(query!("statements/lock_lanes").bind(*party)).await?;
    }
    let log = lock_log_bounds(&mut session).await?;
    let snapshot = snapshot(&mut session).await?;
    let consumer =
        snapshot.iter().find(|it| it.key == key).filter(|_| parties(&snapshot) == locked);
    let plan = consumer.and_then(|it| Regrouping::of(it, &snapshot)).filter(Regrouping::may_begin);

    // A former self never runs again, so its seek is due now.
    let seeker =
        consumer.filter(|it| it.may_seek_now()).into_iter().chain(plan.and_then(|it| it.former));
    if let Some(seeker) = { seeker }.find(|it| it.seek.is_some()) {
        seeking::carry_out(&mut session, seeker, log).await?;
        return session.commit_revision().await.map(|()| true);
    }
    let Some(plan) = plan else { return session.commit().await.map(|()| false) };
    // A holder that was taken for dead may yet try to save.
    for party in plan.parties() {
        session.run(query!("statements/raise_tokens").bind(party.key)).await?;
    }
    if plan.consumer.partitioned.is_some() {
        regroup_partitions(&mut session, &plan).await?;
    } else if let Some(cursor) = level(&mut session, &plan).await? {
        replace_lanes(&mut session, &plan, cursor).await?;
    } else {
        return session.commit().await.map(|()| true);
    }
    if let Some(former) = plan.former {
        session
            .run(query!("statements/inherit_rows").bind(plan.consumer.key).bind(former.key))
            .await?;
        let names = query!("statements/inherit_unreadable");
        session.run(names.bind(plan.consumer.key).bind(former.key)).await?;
        control::delete(&mut session, former.key).await?;
    }
    describe(&mut session, &plan.outcome(log.head)).await?;
    session.commit_revision().await?;
    let (consumer, former) = (&plan.consumer.id, plan.former.map(|it| &it.id));
    tracing::info!(consumer, former, ordering = %plan.ordering, "the consumer has new lanes");
    Ok(true)
}

fn of_lanes<'q>(query: Query<'q>, plan: &Regrouping<'_>) -> Query<'q> {
    query.given_list("lane", plan.lanes().map(|lane| lane.lease.lane))
}

pub(crate) fn outline(row: &Row) -> Result<Outline> {
    Ok(Outline { position: row.get("position")?, name: row.get("name")?, key: row.get("key")? })
}

pub(crate) async fn rows_of(
    session: &mut Session<'_>,
    consumer: ConsumerKey,
) -> Result<Vec<(LaneId, Outline)>> {
    let rows = session.fetch(query!("statements/list_row_keys").bind(consumer)).await?;
    rows.iter().map(|row| Ok((row.get("lane")?, outline(row)?))).collect()
}

async fn traces(
    session: &mut Session<'_>,
    plan: &Regrouping<'_>,
    (after, through): (Position, Position),
) -> Result<DeliveryRecords> {
    let mut traces = DeliveryRecords::default();
    let list = of_lanes(query!("statements/list_traces").bind(after).bind(through), plan);
    for row in &session.fetch(list).await? {
        let place = delivery_key(row)?;
        match row.get("attempted")? {
            Some(attempted) => traces.rows.extend([(place, attempted)]),
            None => traces.acknowledged.extend([place]),
        }
    }
    Ok(traces)
}

/// Returns the cursor of all lanes if they are level. Otherwise it brings them a step closer.
async fn level(session: &mut Session<'_>, plan: &Regrouping<'_>) -> Result<Option<Position>> {
    let last = of_lanes(query!("statements/find_last_acknowledged"), plan);
    let last: Option<Position> = only_row(session.fetch(last).await?)?.value()?;
    let cursors = plan.lanes().map(|lane| lane.cursor);
    let (after, goal) =
        (cursors.clone().min().unwrap_or(0), cursors.chain(last).max().unwrap_or(0));
    if after == goal {
        return Ok(Some(goal));
    }
    let mut through = goal.min(after + STEP as Position);
    let (mut events, mut bytes) = (Vec::new(), 0);
    for row in session.fetch(query!("statements/list_outlines").bind(after).bind(through)).await? {
        let event = outline(&row)?;
        if bytes >= STEP_BYTES {
            through = event.position - 1;
            break;
        }
        bytes += row.get::<usize>("bytes")?;
        events.push(event);
    }
    let traces = traces(session, plan, (after, through)).await?;
    for party in plan.parties() {
        let (wants, mut rows) = (party.wanted(), Vec::new());
        for event in events.iter().filter(|event| wants(&event.name)) {
            let hash = group_hash(party.ordering, event.position, event.key.as_deref());
            let lane = traces.needs_row(plan, party, event);
            rows.extend(lane.map(|lane| (GroupId { lane, hash }, event.position)));
        }
        let cells = rows.iter().map(|(it, at)| [it.lane.into(), it.hash.into(), (*at).into()]);
        let copy = query!("statements/copy_rows").bind(party.key);
        session.run(copy.given(&["lane", "strand", "place"], cells)).await?;
        promote_heads(session, rows.iter().map(|(group, _)| *group).collect()).await?;
        session.run(query!("statements/level_lanes").bind(party.key).bind(through)).await?;
    }
    Ok(None)
}

async fn replace_lanes(
    session: &mut Session<'_>,
    plan: &Regrouping<'_>,
    cursor: Position,
) -> Result<()> {
    let traces = traces(session, plan, (Position::MIN, Position::MAX)).await?;
    let lanes = add_shared_lanes(session, plan.consumer.key, plan.ordering, cursor).await?;
    session
        .run(of_lanes(query!("statements/inherit_suspects").bind(plan.consumer.key), plan))
        .await?;
    let (mut moves, mut dropped) = (Vec::new(), Vec::new());
    for party in plan.parties() {
        for (lane, event) in rows_of(session, party.key).await? {
            let (place, key) = ((lane, event.position), event.key.as_deref());
            let hash = group_hash(plan.ordering, event.position, key);
            let lane = lanes[lane_number(hash, lanes.len() as u32) as usize];
            match traces.keeps_row(plan, party, &event) {
                // A dead letter of a lane that is long gone stays a stray.
                _ if !traces.rows.contains_key(&place) => {}
                true => moves.push((place, GroupId { lane, hash })),
                false => dropped.push(place),
            }
        }
    }
    for places in dropped.chunks(STEP) {
        session.run(given_keys(query!("statements/delete_rows"), places.iter().copied())).await?;
    }
    move_rows(session, &moves).await?;
    session.run(of_lanes(query!("statements/delete_acknowledgements"), plan)).await?;
    session.run(of_lanes(query!("statements/delete_given_lanes"), plan)).await.map(drop)
}

/// Partitions stay the lanes whatever the ordering. Where both parties have read one, the former's
/// lane stays, and its floor hides what the other has finished.
async fn regroup_partitions(session: &mut Session<'_>, plan: &Regrouping<'_>) -> Result<()> {
    let (consumer, mut rows) = (plan.consumer, rows_of(session, plan.consumer.key).await?);
    if let Some(former) = plan.former {
        let (mut floors, mut doubled) = (Vec::new(), Vec::new());
        for (lane, partition) in former.partitions() {
            let own = consumer.partitions().find(|(_, own)| own.id == partition.id);
            let floor = own.map_or(partition.floor.clone(), |own| {
                doubled.push([own.0.lease.lane, lane.lease.lane, partition.base]);
                let unfinished = rows.iter().filter(|(lane, _)| *lane == own.0.lease.lane);
                consumer.floor_after(own, unfinished.map(|(_, it)| it.position), partition)
            });
            floors.push([lane.lease.lane.into(), codec::to_json(&floor)]);
        }
        for inherit in
            [query!("statements/inherit_receipts"), query!("statements/inherit_acknowledgements")]
        {
            let cells = doubled.iter().map(|cells| cells.map(Into::into));
            session.run(inherit.given(&["old_lane", "new_lane", "shift"], cells)).await?;
        }
        for delete in [
            query!("statements/delete_lane_rows"),
            query!("statements/delete_acknowledgements"),
            query!("statements/delete_given_lanes"),
        ] {
            session.run(delete.given_list("lane", doubled.iter().map(|[own, ..]| *own))).await?;
        }
        let inherit = query!("statements/inherit_lanes").bind(consumer.key);
        session.run(inherit.given(&["lane", "new_floor"], floors)).await?;
        rows = rows_of(session, former.key).await?;
    }
    let moves = rows.iter().map(|&(lane, ref event)| {
        let hash = group_hash(plan.ordering, event.position, event.key.as_deref());
        ((lane, event.position), GroupId { lane, hash })
    });
    move_rows(session, &moves.collect::<Vec<_>>()).await
}

/// Their acknowledgements go with them.
pub(crate) async fn move_rows(session: &mut Session<'_>, moves: &[Move]) -> Result<()> {
    let columns = ["old_lane", "place", "new_lane", "new_strand"];
    for moves in moves.chunks(STEP) {
        let cells =
            || moves.iter().map(|&((lane, at), to)| [lane, at, to.lane, to.hash].map(Into::into));
        session.run(query!("statements/move_rows").given(&columns, cells())).await?;
        session.run(query!("statements/move_acknowledgements").given(&columns, cells())).await?;
    }
    promote_heads(session, moves.iter().map(|(_, group)| *group).collect()).await
}

pub(crate) async fn promote_heads(
    session: &mut Session<'_>,
    mut groups: Vec<GroupId>,
) -> Result<()> {
    groups.sort_unstable();
    groups.dedup();
    for groups in groups.chunks(STEP) {
        session.run(given_groups(query!("statements/promote_heads"), groups)).await?;
    }
    Ok(())
}
