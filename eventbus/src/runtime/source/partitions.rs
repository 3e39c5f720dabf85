//! The lag of consumers that read another source's partitions.

use std::collections::BTreeMap;

use super::Waiting;
use super::backlog::lanes_in_use;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::partition::PartitionId;
use crate::store::inspect::Overview;
use crate::time;

/// The records between each consumer's cursors and its partitions' ends. Some may be of types that
/// it skips. An end is the stored one, unless `fresh` has a later.
pub(crate) fn lag(
    consumers: &[&ConsumerState],
    at: &Overview,
    fresh: &BTreeMap<PartitionId, i64>,
) -> Vec<Waiting> {
    let of_lane = |lane: &LaneState| {
        let partition = lane.partition.as_ref()?;
        let next = partition.offset_after(lane.cursor);
        let arrivals = at.source.partitions.get(&partition.id).map_or(&[][..], Vec::as_slice);
        let end = arrivals.last().map(|it| it.0).max(fresh.get(&partition.id).copied())?;
        let seen = arrivals.iter().find(|(end, _)| *end > next).map(|it| time::from_micros(it.1));
        (end > next).then(|| Waiting::exactly(end.abs_diff(next), seen.or(Some(at.now))))
    };
    let of_consumer = |consumer: &&ConsumerState| {
        // Each node of a broadcast consumer reads everything, and the slowest stands for them all.
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for lane in lanes_in_use(consumer) {
            by_node.entry(&lane.private_to).or_default().extend(of_lane(lane));
        }
        let sums = by_node.into_values().map(|lanes| lanes.into_iter().sum::<Waiting>());
        sums.max_by_key(|it| it.events).unwrap_or_default()
    };
    consumers.iter().map(of_consumer).collect()
}
