//! Moving a consumer from the log to Kafka, with its place, its retries and its dead letters.
//!
//! Its cursors become its [`LogFloor`], so it skips in Kafka exactly what it had passed in the log.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use super::FORWARDER;
use super::cluster::Offsets;
use super::lanes::{self, NewLane};
use super::source::KafkaSource;
use super::topics::partition_of;
use crate::consumer::progress::{GroupId, LaneId};
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::runtime::source::Source as _;
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::partition::{LogFloor, PartitionId};
use crate::scheduler::registration::{Declaration, RegistrationPlan};
use crate::scheduler::regrouping::Outline;
use crate::scheduler::routing::group_hash;
use crate::store::row::only_row;
use crate::store::sql::registration::Registrar;
use crate::store::sql::session::Session;
use crate::store::sql::{query, regrouping, seeking, snapshot};

/// The floor that the cursors of a consumer on the log come to.
pub(super) fn log_floor(consumer: &ConsumerState) -> Option<LogFloor> {
    let cursors = consumer.lanes.iter().map(|lane| lane.cursor).collect();
    (consumer.partitioned.is_none() && !consumer.broadcast)
        .then(|| LogFloor::of_lanes(consumer.ordering, cursors))
}

/// The position up to which a consumer on the log has passed everything.
pub(super) fn log_cursor(consumer: &ConsumerState) -> Option<Position> {
    log_floor(consumer).map(|floor| floor.lowest())
}

/// Why the consumer cannot leave the log now.
pub(super) fn blocker(declared: &Declaration, plan: &RegistrationPlan<'_>) -> Option<String> {
    let known = plan.known.filter(|known| known.partitioned.is_none() && known.is_running())?;
    Some(format!(
        "consumer {:?} is running on the database's log, on {} node(s); `stop` those before \
         starting it on Kafka. Publishers can go on meanwhile",
        declared.id,
        known.members.iter().filter(|member| !member.expired).count()
    ))
}

impl KafkaSource {
    /// Offsets at or before every event beyond `cursor` of the log, given `ends` from before now.
    pub(super) async fn offsets_to_move_to(
        &self,
        cursor: Position,
        mut ends: Offsets,
    ) -> Result<Offsets> {
        let oldest = query!("statements/find_oldest_forwarded").bind(cursor).bind(!self.is_read());
        let Some(oldest) =
            only_row(self.sql.read_rows(oldest).await?)?.value::<Option<SystemTime>>()?
        else {
            return Ok(ends);
        };
        let partitions: Vec<_> = ends.keys().cloned().collect();
        for (partition, offset) in self.cluster.since(&partitions, oldest).await? {
            ends.entry(partition).and_modify(|end| *end = offset.min(*end));
        }
        Ok(ends)
    }
}

/// Makes sure that Kafka gets every event that a consumer has yet to handle: on the engine's first
/// start those of all consumers, and later those of any that is `moved_from` further back.
pub(super) async fn cover_log(
    registrar: &mut Registrar<'_>,
    before: &[ConsumerState],
    moved_from: Option<Position>,
) -> Result<()> {
    let session = &mut registrar.session;
    let covered = query!("statements/read_forwarded_after");
    let needed = match only_row(session.fetch(covered).await?)?.value::<Option<Position>>()? {
        Some(covered) => moved_from.filter(|cursor| *cursor < covered),
        None => Some(before.iter().filter_map(log_cursor).min().unwrap_or(registrar.log.pruned)),
    };
    let Some(needed) = needed else { return Ok(()) };
    let snapshot = snapshot::snapshot(session).await?;
    let forwarder = ConsumerState::require(&snapshot, FORWARDER)?;
    let cursors: Vec<_> = forwarder.lanes.iter().map(|lane| (lane.lease.lane, needed)).collect();
    seeking::move_cursors(session, forwarder.key, &cursors, false).await?;
    session.run(query!("statements/set_forwarded_after").bind(needed)).await.map(drop)
}

/// Gives the consumer `new` in place of all its lanes, and each row to the lane of its event.
pub(super) async fn replace_lanes(
    store: &KafkaSource,
    session: &mut Session<'_>,
    declared: &Declaration,
    known: &ConsumerState,
    new: &[NewLane],
) -> Result<()> {
    // This waits for the transactions of handlers, so the check after it sees them all.
    session.run(query!("../store/sql/statements/delete_lanes").bind(known.key)).await?;
    let shared = known.lanes.iter().filter(|lane| lane.private_to.is_none());
    let acknowledged = query!("statements/find_acknowledged");
    if session.run(acknowledged.given_list("old_lane", shared.map(|it| it.lease.lane))).await? > 0 {
        return Err(Error::setup(format!(
            "consumer {:?} did not stop cleanly, so moving it now would repeat its transactions; \
             run the old binary until `settled` returns, and `stop` it",
            declared.id
        )));
    }
    let cursors = || known.lanes.iter().map(|lane| lane.cursor);
    let unfinished = query!("statements/find_unfinished_saga").bind(known.key);
    if known.flow.is_saga
        && session.run(unfinished.bind(cursors().min()).bind(cursors().max())).await? > 0
    {
        return Err(Error::setup(format!(
            "saga {:?} stopped with steps half done, retrying or parked; run the old binary until \
             `settled` returns and it has no dead letter, and `stop` it",
            declared.id
        )));
    }
    let base = lanes::last_row(session, known.key).await?;
    let new = if declared.broadcast { &[] } else { new };
    let homes = lanes::add_shared(session, known.key, new, base).await?;
    let (mut moves, mut taken) = (Vec::new(), HashSet::new());
    for (lane, Outline { position, name, key }) in regrouping::rows_of(session, known.key).await? {
        let home = partition_for(&homes, &store.cluster.topics.of(&name), key.as_deref());
        if home.is_none() && !declared.broadcast {
            return Err(Error::setup(format!(
                "consumer {:?} has retries or dead letters, and no topic that it reads exists yet \
                 to keep them under; create one, or settle and discard them first",
                declared.id
            )));
        }
        // Of several nodes' dead letters of one broadcast event, one takes the place.
        let home = home.filter(|home| taken.insert((*home, position))).unwrap_or(lane);
        let hash = group_hash(known.ordering, position, key.as_deref());
        moves.push(((lane, position), GroupId { lane: home, hash }));
    }
    regrouping::move_rows(session, &moves).await
}

fn partition_for(
    lanes: &BTreeMap<PartitionId, LaneId>,
    topic: &str,
    key: Option<&str>,
) -> Option<LaneId> {
    let of_topic = lanes.iter().filter(|(partition, _)| *partition.topic == *topic);
    let of_topic: Vec<_> = of_topic.map(|(_, lane)| lane).collect();
    let number = key.map_or(0, |key| partition_of(key, of_topic.len() as u32));
    of_topic.get(number as usize).copied().or(lanes.values().next()).copied()
}
