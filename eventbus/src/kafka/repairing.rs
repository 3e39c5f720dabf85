//! Giving a lane what Kafka has lost: our own events as rows from the log, and for the rest one row
//! that is parked.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::history::{Divergence, Loss, Placement};
use super::inspecting::{Known, Stuck};
use super::source::KafkaSource;
use super::topics::partition_of;
use super::{FORWARDER, ledger};
use crate::consumer::progress::{GroupId, LaneId};
use crate::error::Result;
use crate::event::envelope::{Envelope, EventId, Lineage};
use crate::event::record::{GAP, Payload, Position, Record};
use crate::scheduler::WINDOW;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::partition::{Partition, PartitionId};
use crate::scheduler::regrouping::Outline;
use crate::scheduler::routing::group_hash;
use crate::store::Membership as _;
use crate::store::connection::Value;
use crate::store::inspect::Inspect as _;
use crate::store::sql::regrouping::{outline, promote_heads};
use crate::store::sql::session::Session;
use crate::store::sql::{codec, query, snapshot};
use crate::time;

/// The most events that one statement copies.
const STEP: usize = 2000;
const FORWARDER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
struct Lane<'a> {
    consumer: &'a ConsumerState,
    state: &'a LaneState,
    partition: &'a Partition,
}

fn lanes_of<'a>(
    snapshot: &'a [ConsumerState],
    id: &'a PartitionId,
) -> impl Iterator<Item = Lane<'a>> {
    snapshot.iter().flat_map(move |consumer| {
        let own = consumer.partitions().filter(move |(_, partition)| partition.id == *id);
        own.map(move |(state, partition)| Lane { consumer, state, partition })
    })
}

/// The events of the log that the ledger names, by position.
type Events = HashMap<Position, Outline>;

impl Lane<'_> {
    /// Those of the rescued events that it wants.
    fn wanted<'e>(&self, loss: &Loss<'e>, events: &'e Events) -> Vec<(&'e Placement, &'e Outline)> {
        let wants = self.consumer.wanted();
        let found = loss.rescued.iter().filter_map(|it| Some((*it, events.get(&it.position)?)));
        let is_hidden = |(placed, event): &(&Placement, &Outline)| {
            self.partition.floor.hides(
                placed.offset,
                Some(event.position),
                &event.name,
                event.key.as_deref(),
            )
        };
        found.filter(|it| wants(&it.1.name) && !is_hidden(it)).collect()
    }

    /// The lane of the same reader in which the event's key is now, over so many partitions.
    fn home_of(&self, event: &Outline, spread: Option<u32>) -> LaneId {
        let number =
            event.key.as_deref().zip(spread).map(|(key, spread)| partition_of(key, spread));
        let is_home = |(lane, it): &(&LaneState, &Partition)| {
            it.id.topic == self.partition.id.topic
                && Some(it.id.number) == number
                && lane.private_to == self.state.private_to
        };
        self.consumer.partitions().find(is_home).map_or(self.state, |(lane, _)| lane).lease.lane
    }
}

impl KafkaSource {
    /// Locks the topic's lanes and then the store, which keeps pruning out.
    async fn lock(&self, topic: &str) -> Result<(Session<'_>, Vec<ConsumerState>)> {
        let mut session = self.sql.begin().await?;
        session.run(query!("statements/lock_topic").bind(topic)).await?;
        session.run(query!("../store/sql/statements/lock_meta")).await?;
        let snapshot = snapshot::snapshot(&mut session).await?;
        Ok((session, snapshot))
    }

    /// Takes a reader past what retention has deleted, once it has saved all that it could read.
    pub(super) async fn repair_gap(
        &self,
        id: &PartitionId,
        stuck: &Stuck,
        start: i64,
    ) -> Result<bool> {
        let (mut session, snapshot) = self.lock(&id.topic).await?;
        let is_there = |it: &Lane<'_>| {
            (it.state.lease.lane, it.partition.base) == (stuck.lane, stuck.base)
                && it.partition.offset_after(it.state.cursor) == stuck.next
        };
        let Some(lane) = lanes_of(&snapshot, id).find(is_there) else {
            return session.commit().await.map(|()| false);
        };
        let (ledger, _) = ledger::placements(&mut session, id, i64::MAX).await?;
        let loss = Loss::by_retention(&ledger, stuck.next, start);
        let events = find_events(&mut session, &loss.rescued).await?;
        let position = |offset| stuck.base + offset + 1;
        let rows =
            lane.wanted(&loss, &events).into_iter().map(|(it, event)| (event, position(it.offset)));
        self.rescue(&mut session, lane, rows.collect()).await?;
        add_gap(&mut session, lane, &loss, &events, position).await?;
        move_lane(&mut session, lane, stuck.base, loss.resume_at, Value::Text(None)).await?;
        session.commit_revision().await.map(|()| true)
    }

    /// Moves every lane of these partitions of one topic into their new logs. With `spread`, they
    /// are all of a topic that has come back with another number of partitions, and each event goes
    /// to the lane that its key's later events will.
    pub(super) async fn repair_divergence(
        &self,
        topic: &str,
        partitions: &[(&Known<'_>, Divergence)],
        spread: Option<u32>,
    ) -> Result<()> {
        self.await_forwarder().await?;
        let (mut session, snapshot) = self.lock(topic).await?;
        let mut ledgers = Vec::new();
        for (known, Divergence { parted_at, .. }) in partitions {
            let (old, mut new) = (&known.watermark, known.watermark.clone());
            let (ledger, last_row) =
                ledger::placements(&mut session, &known.id, old.verified_through).await?;
            (new.history, new.gone, new.verified_through) =
                (old.history.until(*parted_at), !known.exists, last_row);
            new.arrivals.retain(|it| it.0 <= *parted_at);
            // Another node may have been quicker.
            if !new.save(&mut session, &known.id, i64::MAX).await? {
                return session.rollback().await;
            }
            ledgers.push(ledger);
        }
        let events =
            find_events(&mut session, &ledgers.iter().flatten().collect::<Vec<_>>()).await?;

        let (mut losses, mut homes) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for ((known, divergence), ledger) in partitions.iter().zip(&ledgers) {
            let divergence = &divergence.with(ledger);
            for lane in lanes_of(&snapshot, &known.id) {
                let Lane { state, partition, .. } = lane;
                let place =
                    (state.lease.lane, partition.base, partition.offset_after(state.cursor));
                let loss = known.watermark.history.loss(*divergence, place, ledger);
                for (_, event) in lane.wanted(&loss, &events) {
                    homes.entry(lane.home_of(event, spread)).or_default().push(event);
                }
                losses.push((lane, loss, *divergence));
            }
        }
        for (lane, loss, Divergence { parted_at, end }) in losses {
            let mut rescued = homes.remove(&lane.state.lease.lane).unwrap_or_default();
            rescued.sort_by_key(|event| event.position);
            rescued.dedup_by_key(|event| event.position);
            // No position is used twice: not those of rows, nor of what may have run beyond them.
            let first = lane.state.cursor.max(lane.partition.base) + WINDOW + 1;
            let base = first + rescued.len() as Position;
            self.rescue(&mut session, lane, rescued.into_iter().zip(first..).collect()).await?;
            add_gap(&mut session, lane, &loss, &events, |_| base).await?;
            let positions = loss.rescued.iter().map(|it| it.position);
            let hidden =
                positions.clone().min().zip(positions.max()).map(|(low, high)| (low..=high, end));
            let floor = codec::to_json(&lane.partition.floor.clone().after_loss(parted_at, hidden));
            move_lane(&mut session, lane, base, loss.resume_at, floor).await?;
        }
        session.commit_revision().await?;
        for (Known { id, .. }, Divergence { parted_at, .. }) in partitions {
            tracing::error!(
                "{id} has lost records or was made anew; it is read from offset {parted_at}"
            );
        }
        Ok(())
    }

    /// Waits until the ledger has the batch that is under way. Some of it may be in the old log, and
    /// has to be rescued before any later event is read from the new one.
    async fn await_forwarder(&self) -> Result<()> {
        let (head, mut goal) = (self.sql.extent().await?.through, None);
        let has_passed = async {
            loop {
                let snapshot = self.sql.snapshot().await?;
                let Some(forwarder) =
                    ConsumerState::find(&snapshot, FORWARDER).filter(|it| !it.paused)
                else {
                    return Ok(());
                };
                // The next holder sends again what a dead one had not saved.
                let is_live = |node: &String| forwarder.member(node).is_some_and(|it| !it.expired);
                let mut running =
                    forwarder.lanes.iter().filter(|it| it.holder.as_ref().is_some_and(is_live));
                if running.all(|it| it.cursor >= *goal.get_or_insert(head.min(it.cursor + WINDOW)))
                {
                    return Ok(());
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let is_slow = |_| {
            self.cluster
                .clients
                .refusal("it has lost records, and its repair waits for the forwarder")
        };
        tokio::time::timeout(FORWARDER_TIMEOUT, has_passed).await.map_err(is_slow)?
    }

    /// Copies the events into the lane, each to its position.
    async fn rescue(
        &self,
        session: &mut Session<'_>,
        lane: Lane<'_>,
        rows: Vec<(&Outline, Position)>,
    ) -> Result<()> {
        let (consumer, source) = (lane.consumer, self.encoder()?.source);
        let copy = |&(event, position): &(&Outline, Position)| {
            let hash = group_hash(consumer.ordering, position, event.key.as_deref());
            (GroupId { lane: lane.state.lease.lane, hash }, position, event.position)
        };
        for rows in rows.chunks(STEP) {
            copy_rows(
                session,
                consumer.key,
                Some(&source),
                &rows.iter().map(copy).collect::<Vec<_>>(),
            )
            .await?;
        }
        Ok(())
    }
}

/// A node of format 1 may have pruned some.
async fn find_events(session: &mut Session<'_>, placements: &[&Placement]) -> Result<Events> {
    let mut events = Events::new();
    for placements in placements.chunks(STEP) {
        let list = query!("statements/list_outlines_at")
            .given_list("place", placements.iter().map(|it| it.position));
        for row in session.fetch(list).await? {
            events.insert(row.get("position")?, outline(&row)?);
        }
    }
    Ok(events)
}

/// Gives one lane rows for events of the log. Each has its group, its position, and that in the log.
pub(super) async fn copy_rows(
    session: &mut Session<'_>,
    consumer: i64,
    source: Option<&str>,
    copies: &[(GroupId, Position, Position)],
) -> Result<()> {
    let Some((first, ..)) = copies.first() else { return Ok(()) };
    let cells = copies.iter().map(|(group, new, old)| [group.hash, *new, *old].map(Into::into));
    let copy = query!("statements/rescue_rows").bind(consumer).bind(first.lane).bind(source);
    session.run(copy.given(&["strand", "new_position", "place"], cells)).await?;
    promote_heads(session, copies.iter().map(|it| it.0).collect()).await
}

/// Adds the row for the lost records that are none of `events`, at the `position` of the first.
async fn add_gap(
    session: &mut Session<'_>,
    Lane { consumer, state, partition }: Lane<'_>,
    loss: &Loss<'_>,
    events: &Events,
    position: impl Fn(i64) -> Position,
) -> Result<()> {
    let found = loss.own.iter().filter(|it| events.contains_key(&it.position));
    let found: BTreeSet<_> = found.map(|it| it.offset).collect();
    let mut missing = loss.offsets.clone().filter(|offset| !found.contains(offset));
    let Some(first) = missing.next() else { return Ok(()) };
    let (last, id, now) = (missing.next_back().unwrap_or(first), &partition.id, time::now());
    let records = (last - first + 1).unsigned_abs() - found.range(first..=last).count() as u64;
    let error = format!(
        "Kafka lost offsets {first} to {last} of {id} before they were read, with up to {} of other \
         producers; have those sent again, raise the topic's retention, and discard this",
        crate::text::counted(records, "record")
    );
    let payload = serde_json::json!({
        "topic": *id.topic, "partition": id.number, "first_offset": first, "last_offset": last,
    });
    let envelope = Envelope {
        id: EventId::sequence(now).next().unwrap_or_else(|| GAP.into()),
        name: GAP.into(),
        key: Some(GAP.into()),
        occurred_at: now,
        lineage: Lineage::default(),
    };
    let record = Record::unplaced(envelope, Payload::json(payload.to_string()), now);
    let position = position(first);
    let group = GroupId {
        lane: state.lease.lane,
        hash: group_hash(consumer.ordering, position, Some(GAP)),
    };
    let add = query!("statements/add_gap")
        .bind(consumer.key)
        .bind(group.lane)
        .bind(group.hash)
        .bind(position);
    let add = add.bind(format!("kafka:{}", id.topic)).bind(error);
    session.run(add.given(&codec::EVENT_COLUMNS, [codec::event_values(&record)])).await?;
    promote_heads(session, vec![group]).await
}

async fn move_lane(
    session: &mut Session<'_>,
    lane: Lane<'_>,
    base: Position,
    offset: i64,
    floor: Value<'_>,
) -> Result<()> {
    let change =
        query!("statements/move_lane").bind(lane.state.lease.lane).bind(base).bind(base + offset);
    session.run(change.bind(floor)).await.map(drop)
}
