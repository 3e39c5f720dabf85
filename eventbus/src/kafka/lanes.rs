//! Writing a consumer's partitions into the store as its lanes.

use std::collections::BTreeMap;

use super::cluster::Offsets;
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::{LogFloor, PartitionId};
use crate::store::connection::Value;
use crate::store::row::only_row;
use crate::store::sql::codec;
use crate::store::sql::query;
use crate::store::sql::session::Session;

#[derive(Clone, Debug)]
pub(super) struct NewLane {
    pub partition: PartitionId,
    /// The offset of the first record to read.
    pub offset: i64,
    pub floor: Option<LogFloor>,
}

impl NewLane {
    pub fn each(offsets: Offsets, floor: Option<LogFloor>) -> impl Iterator<Item = Self> {
        offsets.into_iter().map(move |(partition, offset)| Self {
            partition,
            offset,
            floor: floor.clone(),
        })
    }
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
    let node = Some(&*session.store.node_config.node);
    add(session, consumer, node, lanes, |lane| (last_row - lane.offset).max(0)).await.map(drop)
}

/// The highest position among the consumer's rows, or 0.
pub(super) async fn last_row(session: &mut Session<'_>, consumer: ConsumerKey) -> Result<Position> {
    only_row(session.fetch(query!("statements/find_last_row").bind(consumer)).await?)?.value()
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
    let added = session.fetch(add).await?.into_iter().map(|row| {
        Ok((
            PartitionId { topic: row.get::<&str>("topic")?.into(), number: row.get("number")? },
            row.get("id")?,
        ))
    });
    added.collect()
}
