//! Reading the consumers, with their nodes and lanes.

use std::time::SystemTime;

use super::codec;
use super::session::Session;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::scheduler::interest::Subscription;
use crate::scheduler::membership::{ConsumerState, LaneState, Member, Unreadable};
use crate::scheduler::partition::{LogFloor, Partition, PartitionId, Partitioned, gap_group};
use crate::scheduler::seeking::Target;
use crate::store::row::{Row, corrupt};

pub(crate) async fn snapshot(session: &mut Session<'_>) -> Result<Vec<ConsumerState>> {
    let consumers = session.fetch(query!("statements/list_consumers")).await?;
    let mut all = consumers.iter().map(consumer).collect::<Result<Vec<_>>>()?;
    for row in &session.fetch(query!("statements/list_members")).await? {
        let Some(consumer) = owner(&mut all, row)? else { continue };
        consumer.members.push(member(row)?);
    }
    for row in &session.fetch(query!("statements/list_lanes").bind(gap_group())).await? {
        let Some(consumer) = owner(&mut all, row)? else { continue };
        consumer.lanes.push(lane(row)?);
    }
    // After the lanes, so that the names which a released lane waits for are among them.
    for row in &session.fetch(query!("statements/list_unreadable")).await? {
        let Some(consumer) = owner(&mut all, row)? else { continue };
        let waited = row.get::<SystemTime>("now")?.duration_since(row.get("since")?);
        let (name, waited) = (row.get("name")?, waited.unwrap_or_default());
        consumer.unreadable.push(Unreadable { name, waited });
    }
    Ok(all)
}

fn owner<'a>(all: &'a mut [ConsumerState], row: &Row) -> Result<Option<&'a mut ConsumerState>> {
    let at = all.binary_search_by_key(&row.get("consumer")?, |consumer| consumer.key);
    Ok(at.ok().map(|at| &mut all[at]))
}

fn consumer(row: &Row) -> Result<ConsumerState> {
    let (id, mut former_ids): (String, Vec<String>) = (row.get("id")?, row.json("former_ids")?);
    // A node of format 1 notes a rename in this column alone.
    let formerly: Option<String> = row.get("formerly")?;
    former_ids.retain(|it| *it != id && Some(it) != formerly.as_ref());
    former_ids.extend(formerly);
    let (cursor, skips) = (row.get::<Option<i64>>("seek_cursor")?, row.get("seek_skips")?);
    let (seek, taken_since) = (row.json("kafka_seek")?, row.json("taken_since")?);
    let floor: Option<LogFloor> = row.json("kafka_floor")?;
    Ok(ConsumerState {
        key: row.get("key")?,
        id,
        former_ids,
        ordering: codec::ordering(row)?.ok_or_else(|| corrupt("no ordering"))?,
        broadcast: row.get("broadcast")?,
        holds: row.get("holds")?,
        paused: row.get("paused")?,
        flow: row.json("flow")?,
        subscription: subscription(row)?,
        taken_after: row.json("taken_after")?,
        seek: cursor.map(|cursor| Target { cursor, skips }),
        rows_revision: row.get("rows_revision")?,
        partitioned: floor.map(|floor| Partitioned { seek, floor, taken_since }),
        members: Vec::new(),
        lanes: Vec::new(),
        unreadable: Vec::new(),
    })
}

fn member(row: &Row) -> Result<Member> {
    Ok(Member {
        node: row.get("node")?,
        subscription: subscription(row)?,
        ordering: codec::ordering(row)?,
        renamed_from: row.get("renamed_from")?,
        slow_calls: row.json("slow_calls")?,
        missed_events: row.get("missed_events")?,
        leaving: row.get("leaving")?,
        expired: row.get("expired")?,
    })
}

fn lane(row: &Row) -> Result<LaneState> {
    Ok(LaneState {
        lease: Lease { lane: row.get("id")?, token: row.get("token")? },
        cursor: row.get("cursor")?,
        holder: row.get("holder")?,
        void: row.get::<Option<bool>>("void")?.unwrap_or(false),
        private_to: row.get("private_to")?,
        partition: partition(row)?,
    })
}

fn subscription(row: &Row) -> Result<Subscription> {
    Ok(Subscription { takes: row.json("takes")?, ignores: row.json("ignores")? })
}

fn partition(row: &Row) -> Result<Option<Partition>> {
    let Some(topic) = row.get::<Option<&str>>("topic")? else { return Ok(None) };
    Ok(Some(Partition {
        id: PartitionId { topic: topic.into(), number: row.get("number")? },
        base: row.get("base")?,
        end: row.get("end_offset")?,
        began_at: row.get("began_at")?,
        floor: row.json("kafka_floor")?,
        bad_headers: row.json("bad_headers")?,
        gone: row.get("gone")?,
        has_gap: row.get("has_gap")?,
    }))
}
