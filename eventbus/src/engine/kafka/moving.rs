//! Moving a consumer from the log to Kafka, with its place, its retries and its dead letters.
//!
//! Its cursors become its [`Floor`], so it skips in Kafka exactly what it had passed in the log.

use std::collections::{BTreeMap, HashSet};

use super::cluster::Offsets;
use super::lanes::{self, NewLane};
use super::store::KafkaStore;
use super::topics::partition_of;
use crate::engine::partition::{FORWARDER, Floor, PartitionId};
use crate::engine::roster::{ConsumerState, Declaration, Enrolment};
use crate::engine::sql::connection::only_row;
use crate::engine::sql::registration::Registrar;
use crate::engine::sql::session::Session;
use crate::engine::sql::{query, roster};
use crate::policy::routing::strand_hash;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;

/// The floor that the cursors of a consumer on the log come to.
pub(super) fn log_floor(consumer: &ConsumerState) -> Option<Floor> {
    let cursors = consumer.lanes.iter().map(|lane| lane.cursor).collect();
    (consumer.kafka.is_none() && !consumer.broadcast)
        .then(|| Floor::of_lanes(consumer.ordering, cursors))
}

/// The position up to which a consumer on the log has passed everything.
pub(super) fn log_cursor(consumer: &ConsumerState) -> Option<Position> {
    log_floor(consumer).map(|floor| floor.lowest())
}

/// Why the consumer cannot leave the log now.
pub(super) fn obstacle(declared: &Declaration, plan: &Enrolment<'_>) -> Option<String> {
    let known = plan.known().filter(|known| known.kafka.is_none() && known.is_running())?;
    Some(format!(
        "consumer {:?} is running on the database's log, on {} node(s); `stop` those before \
         starting it on Kafka. Publishers can go on meanwhile",
        declared.id,
        known.members.iter().filter(|member| !member.expired).count()
    ))
}

impl KafkaStore {
    /// Offsets at or before every event beyond `cursor` of the log, given `ends` from before now.
    pub(super) async fn offsets_to_move_to(
        &self,
        cursor: Position,
        mut ends: Offsets,
    ) -> Result<Offsets> {
        let oldest = query!("statements/find_oldest_forwarded").bind(cursor);
        let Some(oldest) = only_row(self.sql.read_rows(oldest).await?)?.optional_time()? else {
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
    let needed = match only_row(session.fetch(covered).await?)?.optional_int()? {
        Some(covered) => moved_from.filter(|cursor| *cursor < covered),
        None => Some(before.iter().filter_map(log_cursor).min().unwrap_or(registrar.pruned)),
    };
    let Some(needed) = needed else { return Ok(()) };
    let key = ConsumerState::require(&roster::survey(session).await?, FORWARDER)?.key;
    session.run(query!("statements/delete_rows_beyond").bind(key).bind(needed)).await?;
    session.run(query!("../sql/statements/seek_lanes").bind(key).bind(needed)).await?;
    session.run(query!("statements/set_forwarded_after").bind(needed)).await.map(drop)
}

/// Gives the consumer `new` in place of all its lanes, and each row to the lane of its event.
pub(super) async fn replace_lanes(
    store: &KafkaStore,
    session: &mut Session<'_>,
    declared: &Declaration,
    known: &ConsumerState,
    new: &[NewLane],
) -> Result<()> {
    // This waits for the transactions of handlers, so the check after it sees them all.
    session.run(query!("../sql/statements/delete_lanes").bind(known.key)).await?;
    let shared = known.lanes.iter().filter(|lane| lane.private_to.is_none());
    let acknowledged = query!("statements/find_acknowledged");
    if session.run(acknowledged.given_list("old_lane", shared.map(|it| it.lease.lane))).await? > 0 {
        return Err(Error::setup(format!(
            "consumer {:?} did not stop cleanly, so moving it now would repeat its transactions; \
             run the old binary until `settled` returns, and `stop` it",
            declared.id
        )));
    }
    let base = lanes::last_row(session, known.key).await?;
    let new = if declared.broadcast { &[] } else { new };
    let homes = lanes::add_shared(session, known.key, new, base).await?;
    let home =
        |_, name: &str, key: Option<&str>| home_of(&homes, &store.cluster.topics.of(name), key);
    move_rows(session, declared, known, home).await
}

fn home_of(
    lanes: &BTreeMap<PartitionId, LaneId>,
    topic: &str,
    key: Option<&str>,
) -> Option<LaneId> {
    let of_topic = lanes.iter().filter(|(partition, _)| *partition.topic == *topic);
    let of_topic: Vec<_> = of_topic.map(|(_, lane)| lane).collect();
    let number = key.map_or(0, |key| partition_of(key, of_topic.len() as u32));
    of_topic.get(number as usize).copied().or(lanes.values().next()).copied()
}

/// Sorts the rows of a consumer that changes its ordering into new strands of the same lanes.
pub(super) async fn reorder_rows(
    session: &mut Session<'_>,
    declared: &Declaration,
    former: &ConsumerState,
) -> Result<()> {
    move_rows(session, declared, former, |lane, _, _| Some(lane)).await
}

/// `home` gives a row's new lane, from its lane and its event's name and key.
async fn move_rows(
    session: &mut Session<'_>,
    declared: &Declaration,
    known: &ConsumerState,
    home: impl Fn(LaneId, &str, Option<&str>) -> Option<LaneId>,
) -> Result<()> {
    let is_reshaped = (known.ordering, known.broadcast) != (declared.ordering, declared.broadcast);
    let (mut moves, mut taken, mut strands) = (Vec::new(), HashSet::new(), HashSet::new());
    for mut row in session.fetch(query!("statements/list_rows").bind(known.key)).await? {
        let (dead, lane, position) = (row.flag()?, row.int()?, row.int()?);
        let (name, key) = (row.text()?.to_owned(), row.optional_text()?);
        if is_reshaped && !dead {
            return Err(Error::setup(declared.unsettled(known)));
        }
        let home = home(lane, &name, key);
        if home.is_none() && !declared.broadcast {
            return Err(Error::setup(format!(
                "consumer {:?} has retries or dead letters, and no topic that it reads exists yet \
                 to keep them under; create one, or settle and discard them first",
                declared.id
            )));
        }
        // Of several nodes' dead letters of one broadcast event, one takes the place.
        let home = home.filter(|home| taken.insert((*home, position))).unwrap_or(lane);
        let strand = strand_hash(declared.ordering, position, key);
        strands.insert((home, strand));
        moves.push([lane.into(), position.into(), home.into(), strand.into()]);
    }
    let columns = ["old_lane", "place", "new_lane", "new_strand"];
    session.run(query!("../sql/statements/move_rows").given(&columns, moves)).await?;
    // A key whose events lie in two topics is now two strands.
    let strands = strands.into_iter().map(|(lane, strand)| [lane.into(), strand.into()]);
    let promote = query!("../sql/statements/promote_heads").given(&["lane", "strand"], strands);
    session.run(promote).await.map(drop)
}
