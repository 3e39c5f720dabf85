//! Storing a seek, and carrying it out.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::registration::{describe, lock_log_bounds};
use super::session::Session;
use super::snapshot::snapshot;
use super::{SqlStore, codec};
use crate::consumer::progress::LaneId;
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::{LogFloor, SeekRequest};
use crate::scheduler::seeking::{AroundTime, LogBounds, Seek};
use crate::store::row::only_row;
use crate::time;

/// Locks the consumer's lanes and then the store, in the order that a save does, and returns the
/// consumer as it is then.
pub(crate) async fn lock(
    session: &mut Session<'_>,
    id: &str,
) -> Result<(ConsumerState, LogBounds)> {
    let key = ConsumerState::require(&snapshot(session).await?, id)?.key;
    session.run(query!("statements/lock_lanes").bind(key)).await?;
    let log = lock_log_bounds(session).await?;
    Ok((ConsumerState::require(&snapshot(session).await?, id)?.clone(), log))
}

pub(super) async fn request(store: &SqlStore, id: &str, to: Seek) -> Result<()> {
    let mut session = store.begin().await?;
    let (mut consumer, log) = lock(&mut session, id).await?;
    consumer.check_seekable()?;
    let time = match to {
        Seek::Time(time) => around(&mut session, time).await?,
        _ => AroundTime::default(),
    };
    session.run(query!("statements/forget_resubmissions").bind(consumer.key)).await?;
    if consumer.partitioned.is_some() {
        return request_in_partitions(session, &consumer, to, to.cursor(log, time), log.pruned)
            .await;
    }
    super::presence::retention(&mut session).await?.check_seek(&consumer, to)?;
    let target = to.target(&consumer, log, time)?;
    let set = query!("statements/set_seek").bind(consumer.key);
    session.run(set.bind(target.cursor).bind(target.skips)).await?;
    consumer.seek = Some(target);
    carry_out_if_due(&mut session, &consumer, log).await?;
    session.commit_revision().await
}

async fn around(session: &mut Session<'_>, time: SystemTime) -> Result<AroundTime> {
    let row = only_row(session.fetch(query!("statements/find_around_time").bind(time)).await?)?;
    let (first_since, noted) =
        (row.get("first_since")?, row.get::<Option<SystemTime>>("pruned_until")?);
    let before_the_rest =
        row.get::<SystemTime>("oldest_kept")?.checked_sub(Duration::from_micros(1));
    Ok(AroundTime { first_since, pruned_until: noted.or(before_the_rest) })
}

pub(super) async fn carry_out_if_due(
    session: &mut Session<'_>,
    consumer: &ConsumerState,
    log: LogBounds,
) -> Result<()> {
    if consumer.may_seek_now() { carry_out(session, consumer, log).await } else { Ok(()) }
}

/// Carries out the pending seek of a consumer that reads the log, if it has one.
pub(crate) async fn carry_out(
    session: &mut Session<'_>,
    consumer: &ConsumerState,
    log: LogBounds,
) -> Result<()> {
    let Some(target) = consumer.seek else { return Ok(()) };
    // A node of format 1 prunes without regard for a pending seek.
    let cursor = target.cursor.max(log.pruned);
    let cursors: Vec<_> = consumer.lanes.iter().map(|lane| (lane.lease.lane, cursor)).collect();
    move_cursors(session, consumer.key, &cursors, target.skips).await?;
    let mut consumer = consumer.clone();
    consumer.replay_after(cursor);
    describe(session, &consumer).await?;
    let done = query!("statements/set_seek").bind(consumer.key).bind(None::<i64>).bind(false);
    session.run(done).await.map(drop)
}

/// Sets the cursors of locked lanes, voids their leases, and deletes the rows that
/// [`Target::keeps`](crate::scheduler::seeking::Target::keeps) does not.
pub(crate) async fn move_cursors(
    session: &mut Session<'_>,
    consumer: ConsumerKey,
    cursors: &[(LaneId, Position)],
    skips: bool,
) -> Result<()> {
    let columns = ["sought", "new_cursor"];
    let rows = || cursors.iter().map(|&(lane, cursor)| [lane.into(), cursor.into()]);
    session.run(query!("statements/seek_rows").bind(skips).given(&columns, rows())).await?;
    session.run(query!("statements/seek_acknowledgements").bind(consumer)).await?;
    session.run(query!("statements/seek_lanes").given(&columns, rows())).await.map(drop)
}

/// Only the source knows the offsets, so this stops the consumer and leaves the rest to a node that
/// can ask. `cursor` is where the seek would have come to in the log.
async fn request_in_partitions(
    mut session: Session<'_>,
    consumer: &ConsumerState,
    to: Seek,
    cursor: Position,
    pruned: Position,
) -> Result<()> {
    let partitions: BTreeSet<_> = consumer.partitions().map(|(_, it)| &it.id).collect();
    let (request, floor) = match to {
        Seek::Earliest => (SeekRequest::Earliest, LogFloor::default()),
        Seek::Latest => {
            let now = only_row(session.fetch(query!("statements/read_clock")).await?)?.value()?;
            (SeekRequest::Latest { asked_at_micros: time::to_micros(now) }, LogFloor::at(cursor))
        }
        Seek::Time(time) => {
            // The source may have events since then that the log no longer does.
            let floor = if cursor > pruned { LogFloor::at(cursor) } else { LogFloor::default() };
            (SeekRequest::Time { micros: time::to_micros(time::clamped(time)) }, floor)
        }
        Seek::Position(position) if partitions.len() <= 1 => (
            SeekRequest::Position(position.try_into().unwrap_or(Position::MAX)),
            LogFloor::default(),
        ),
        Seek::Position(_) => {
            return Err(Error::Refused(format!(
                "consumer {:?} reads {} Kafka partitions, and each has positions of its own; seek \
                 it to a time instead",
                consumer.id,
                partitions.len()
            )));
        }
    };
    let note = query!("statements/request_seek").bind(consumer.key);
    session.run(note.bind(codec::to_json(&floor)).bind(codec::to_json(&request))).await?;
    session.run(query!("statements/void_leases").bind(consumer.key)).await?;
    session.commit_revision().await
}
