//! Writing a consumer's partitions into the store as its lanes.

use std::collections::BTreeMap;

use super::cluster::Offsets;
use crate::engine::partition::{Floor, Partition, PartitionId};
use crate::engine::roster::{ConsumerKey, ConsumerState, LaneState};
use crate::engine::sql::codec;
use crate::engine::sql::connection::only_row;
use crate::engine::sql::query;
use crate::engine::sql::session::Session;
use crate::engine::sql::statement::Value;
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;

#[derive(Clone, Debug)]
pub(super) struct NewLane {
    pub partition: PartitionId,
    /// The offset of the first record to read.
    pub offset: i64,
    pub floor: Option<Floor>,
}

impl NewLane {
    pub fn each(offsets: Offsets, floor: Option<Floor>) -> impl Iterator<Item = Self> {
        offsets.into_iter().map(move |(partition, offset)| Self {
            partition,
            offset,
            floor: floor.clone(),
        })
    }
}

pub(super) fn partitions_of(
    consumer: &ConsumerState,
) -> impl Iterator<Item = (&LaneState, &Partition)> {
    consumer.lanes.iter().filter_map(|lane| Some((lane, lane.partition.as_ref()?)))
}

/// Whether `node` has a lane to read the partition through.
pub(super) fn has_lane(consumer: &ConsumerState, node: &str, partition: &PartitionId) -> bool {
    consumer
        .lanes_for(node)
        .any(|lane| lane.partition.as_ref().is_some_and(|it| it.id == *partition))
}

/// Adds lanes that all nodes share. Positions up to `base` are left to the rows that they inherit.
pub(super) async fn add_shared(
    session: &mut Session<'_>,
    consumer: ConsumerKey,
    lanes: &[NewLane],
    base: Position,
) -> Result<BTreeMap<PartitionId, LaneId>> {
    add(session, consumer, None, lanes, |_| base).await
}

/// Adds this node's lanes of a broadcast consumer.
pub(super) async fn add_private(
    session: &mut Session<'_>,
    consumer: ConsumerKey,
    lanes: &[NewLane],
) -> Result<()> {
    // A lane can adopt the dead letters of nodes that are gone only if its cursor has passed them.
    let last_row = last_row(session, consumer).await?;
    let node = Some(&*session.store.tenancy.node);
    add(session, consumer, node, lanes, |lane| (last_row - lane.offset).max(0)).await.map(drop)
}

/// The highest position among the consumer's rows, or 0.
pub(super) async fn last_row(session: &mut Session<'_>, consumer: ConsumerKey) -> Result<Position> {
    only_row(session.fetch(query!("statements/find_last_row").bind(consumer)).await?)?.int()
}

async fn add(
    session: &mut Session<'_>,
    consumer: ConsumerKey,
    private_to: Option<&str>,
    lanes: &[NewLane],
    base: impl Fn(&NewLane) -> Position,
) -> Result<BTreeMap<PartitionId, LaneId>> {
    let rows = lanes.iter().map(|lane| {
        let floor = lane.floor.as_ref().map_or(Value::Text(None), codec::to_json);
        let (PartitionId { topic, number }, base) = (&lane.partition, base(lane));
        [(**topic).into(), (*number).into(), base.into(), (base + lane.offset).into(), floor]
    });
    let add = query!("statements/add_lanes").bind(consumer).bind(private_to);
    let add = add.given(&["topic", "number", "base", "start", "kafka_floor"], rows);
    let added = session.fetch(add).await?.into_iter().map(|mut row| {
        Ok((PartitionId { topic: row.text()?.into(), number: row.count()? }, row.int()?))
    });
    added.collect()
}

/// Records where the partitions end.
pub(super) async fn note_ends(session: &mut Session<'_>, ends: &Offsets) -> Result<()> {
    let rows = ends.iter().map(|(it, end)| [(*it.topic).into(), it.number.into(), (*end).into()]);
    let note = query!("statements/put_watermarks").given(&["topic", "number", "end_offset"], rows);
    session.run(note).await.map(drop)
}
