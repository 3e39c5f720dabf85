//! Whether a consumer's cursor has passed an event of the log.

use std::collections::BTreeMap;

use super::Waiter;
use crate::consumer::definition::is_internal;
use crate::error::Result;
use crate::runtime::source::backlog::{Groups, lanes_in_use};
use crate::scheduler::membership::ConsumerState;
use crate::store::Store;
use crate::store::inspect::{EventSummary, Placement, Span};

/// One answer for each waiter.
pub(super) async fn passed(
    store: &dyn Store,
    snapshot: &[ConsumerState],
    waiters: &[Waiter],
) -> Result<Vec<bool>> {
    let mut by_consumer = BTreeMap::<_, Vec<_>>::new();
    for (at, waiter) in waiters.iter().enumerate() {
        by_consumer
            .entry(&waiter.consumer)
            .or_default()
            .extend(waiter.search.found().map(|event| (at, event)));
    }
    let mut passed = vec![false; waiters.len()];
    for (id, asked) in by_consumer.into_iter().filter(|(_, asked)| !asked.is_empty()) {
        let Some(consumer) = ConsumerState::find(snapshot, id) else { continue };
        let (places, events): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        let answers = match consumer.partitioned {
            Some(_) => in_partitions(store, snapshot, consumer, &events).await?,
            None => in_log(store, consumer, &events).await?,
        };
        places.into_iter().zip(answers).for_each(|(at, answer)| passed[at] = answer);
    }
    Ok(passed)
}

async fn in_log(
    store: &dyn Store,
    consumer: &ConsumerState,
    events: &[&EventSummary],
) -> Result<Vec<bool>> {
    let cursors = Vec::from_iter(lanes_in_use(consumer).map(|it| it.cursor));
    let (slowest, fastest) =
        (cursors.iter().copied().min().unwrap_or(0), cursors.iter().copied().max().unwrap_or(0));
    let positions = || events.iter().map(|it| it.position);
    let asked =
        Span { after: positions().min().unwrap_or(1) - 1, through: positions().max().unwrap_or(0) };
    let groups =
        Groups::of(store, consumer, Span { after: slowest, through: fastest }.within(asked))
            .await?;
    let has_passed = |event: &&EventSummary| {
        let in_own_lane = || {
            groups
                .lane_number(event, cursors.len())
                .is_some_and(|lane| event.position <= cursors[lane])
        };
        event.position <= slowest
            || event.position <= fastest && !consumer.broadcast && in_own_lane()
    };
    Ok(events.iter().map(has_passed).collect())
}

/// The store knows where the forwarder has put an event until every lane has passed it there.
async fn in_partitions(
    store: &dyn Store,
    snapshot: &[ConsumerState],
    consumer: &ConsumerState,
    events: &[&EventSummary],
) -> Result<Vec<bool>> {
    // A forwarder of format 1 notes no places.
    let forwarder = snapshot.iter().find(|it| is_internal(&it.id) && !it.has_older_node());
    let forwarded = forwarder.and_then(|it| it.lanes.first()).map_or(0, |lane| lane.cursor);
    let known = store.placements(&Vec::from_iter(events.iter().map(|it| it.position))).await?;
    let is_passed = |Placement { partition, offset, .. }: &Placement| {
        let lanes =
            lanes_in_use(consumer).filter_map(|lane| Some((lane.cursor, lane.partition.as_ref()?)));
        let next = lanes
            .filter(|(_, it)| it.id == *partition)
            .map(|(cursor, it)| it.offset_after(cursor))
            .min();
        offset.zip(next).is_some_and(|(offset, next)| offset < next)
    };
    let mut placed = BTreeMap::<_, bool>::new();
    for placement in &known.placed {
        *placed.entry(placement.position).or_default() |= is_passed(placement);
    }
    let has_passed = |EventSummary { position, envelope, .. }: &&EventSummary| {
        let sent =
            known.set_aside.get(envelope.name()).map_or(forwarded, |after| forwarded.min(*after));
        placed.get(position).copied().unwrap_or(*position <= sent)
    };
    Ok(events.iter().map(has_passed).collect())
}
