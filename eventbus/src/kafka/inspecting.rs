//! Finding out whether each partition of a topic is still the log that its lanes have read.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rdkafka::Offset;

use super::cluster::Offsets;
use super::history::{Divergence, Fingerprint, TAIL, note_arrival};
use super::ledger::{self, Watermark};
use super::probe::{ByPartition, Probe};
use super::source::KafkaSource;
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::scheduler::partition::{Partition, PartitionId};
use crate::store::sql::query;
use crate::time;

/// A reader that has met an error, and waits until its place is known to be right.
pub(super) struct Stuck {
    pub lane: LaneId,
    pub base: Position,
    pub next: i64,
    /// librdkafka knows from the leader's epochs that the log was cut.
    pub truncated: bool,
    pub may_go_on: AtomicBool,
}

/// All that is known of a partition before Kafka is asked.
pub(super) struct Known<'a> {
    pub id: PartitionId,
    pub exists: bool,
    pub watermark: Watermark,
    pub lanes: Vec<(&'a LaneState, &'a Partition)>,
    /// The consumers that will read it, and have no lane for it yet.
    pub unplaced: Vec<&'a ConsumerState>,
    /// A keyed consumer of it is paused or stopped.
    pub has_idle_keys: bool,
    pub stuck: Vec<Arc<Stuck>>,
}

impl Known<'_> {
    fn offsets(&self) -> impl Iterator<Item = i64> {
        self.lanes.iter().map(|(lane, partition)| partition.offset_after(lane.cursor))
    }

    /// The partition has had at least this end.
    fn end(&self) -> i64 {
        let written = self.watermark.unverified.iter().map(|it| it.last_offset + 1);
        let read = self.offsets().chain(self.stuck.iter().map(|it| it.next));
        written.chain(read).fold(self.watermark.history.end, i64::max)
    }

    /// Records that must be as they were: offset, digest, and timestamp if known. A later record
    /// vouches for an earlier one only if it was written after it, at a higher offset.
    fn witnesses(&self) -> impl Iterator<Item = (i64, u32, Option<i64>)> {
        let Watermark { history, unverified, .. } = &self.watermark;
        let seen = history.fingerprints.last().map(|(at, it)| (*at, it.0, Some(it.1)));
        let runs = unverified.chunk_by(|a, b| a.last_offset < b.first_offset);
        seen.into_iter()
            .chain(runs.filter_map(<[_]>::last).map(|it| (it.last_offset, it.digest, None)))
    }
}

/// What Kafka says of it.
struct Found {
    start: i64,
    /// Of the committed records.
    end: i64,
    /// The end of all records, if the log is known to be another.
    diverged: Option<i64>,
    tail: Vec<(i64, Fingerprint)>,
}

impl KafkaSource {
    /// Records what has changed, and repairs the lanes that have lost records. It returns the
    /// partitions' ends, and whether lanes have changed.
    pub(super) async fn inspect(
        &self,
        topic: &str,
        all: Vec<Known<'_>>,
    ) -> Result<(Offsets, bool)> {
        let existing: Vec<_> = all.iter().filter(|it| it.exists).map(|it| it.id.clone()).collect();
        // Events that a repair gives a lane may wait there for long, so they have to be in the lane
        // of their key. That is known only once the topic is back.
        if existing.is_empty() && all.iter().any(|it| it.has_idle_keys) {
            return Err(self.cluster.missing(topic));
        }
        let (starts, ends) =
            (self.cluster.starts(&existing).await?, self.cluster.ends(&existing).await?);
        let at = |offsets: &Offsets, it: &Known<'_>| offsets.get(&it.id).copied().unwrap_or(0);
        let bare = |it| Found {
            start: at(&starts, it),
            end: at(&ends, it),
            diverged: None,
            tail: Vec::new(),
        };
        let mut found: Vec<_> = all.iter().map(bare).collect();

        let mut shared = self.probe.lock().await;
        // After an error, or if this call is dropped, the next one gets a fresh client.
        let mut probe = shared.take().map_or_else(|| Probe::new(&self.cluster, false), Ok)?;
        self.compare(&mut probe, topic, &all, &mut found).await?;
        let mut divergences = Vec::new();
        for (known, found) in all.iter().zip(&found) {
            divergences.push(match found.diverged {
                Some(end) => Some(self.find_parting(&mut probe, known, found.start, end).await?),
                None => None,
            });
        }
        *shared = Some(probe).filter(|_| divergences.iter().all(Option::is_none));
        drop(shared);

        let spread = self.new_spread(topic, &all, &divergences).await?;
        let (mut ends, mut diverged, mut saves) = (Offsets::new(), Vec::new(), Vec::new());
        let mut changed = false;
        for ((known, found), divergence) in all.iter().zip(found).zip(divergences) {
            let anew = spread.map(|_| Divergence { parted_at: 0, end: found.end });
            if let Some(divergence) = anew.or(divergence) {
                ends.insert(known.id.clone(), found.end.min(divergence.end));
                diverged.push((known, divergence));
                continue;
            }
            ends.insert(known.id.clone(), found.end.max(known.watermark.history.end));
            changed |= self.release_readers(known, found.start).await?;
            saves.extend(updated(known, found).map(|it| (known, it)));
        }
        if !diverged.is_empty() {
            for (known, _) in &diverged {
                for consumer in &known.unplaced {
                    self.place_at_own_events(consumer, &known.id).await?;
                }
            }
            self.repair_divergence(topic, &diverged, spread).await?;
            changed = true;
        }
        if !saves.is_empty() {
            let mut session = self.sql.begin().await?;
            let came_or_went = saves.iter().any(|(known, it)| it.gone != known.watermark.gone);
            if came_or_went {
                session.run(query!("../store/sql/statements/lock_meta")).await?;
            }
            for (known, watermark) in &saves {
                watermark.save(&mut session, &known.id, watermark.history.passed).await?;
            }
            if came_or_went {
                session.commit_revision().await?
            } else {
                session.commit().await?
            }
            changed |= came_or_went;
        }
        Ok((ends, changed))
    }

    /// Over how many partitions our keys will go, if the topic was made anew and that has changed.
    async fn new_spread(
        &self,
        topic: &str,
        all: &[Known<'_>],
        divergences: &[Option<Divergence>],
    ) -> Result<Option<u32>> {
        let count = all.iter().filter(|it| it.exists).count() as u32;
        if count == 0 || divergences.iter().flatten().all(|it| it.parted_at > 0) {
            return Ok(None);
        }
        let routing = ledger::routing(&self.sql, topic).await?;
        let spread = if routing.fifo { 1 } else { count };
        let has_shrunk = all.iter().any(|it| !it.exists && !it.watermark.gone);
        Ok((has_shrunk || routing.partitions.is_some_and(|it| it != spread)).then_some(spread))
    }

    async fn compare(
        &self,
        probe: &mut Probe,
        topic: &str,
        all: &[Known<'_>],
        found: &mut [Found],
    ) -> Result<()> {
        let mut wanted = ByPartition::new();
        for (known, found) in all.iter().zip(&mut *found) {
            let history = &known.watermark.history;
            found.diverged = self.shortened_to(probe, known, found.end).await?;
            if known.stuck.iter().any(|it| it.truncated) {
                found.diverged.get_or_insert(found.end);
            }
            let has_moved = (found.start, found.end) != (history.start, history.end)
                || known.watermark.is_new()
                || history.fingerprints.is_empty() && found.end > found.start
                || !known.watermark.unverified.is_empty()
                || !known.stuck.is_empty();
            if has_moved && known.exists && found.diverged.is_none() {
                let offsets = known.witnesses().map(|it| it.0).chain(found.end - TAIL..found.end);
                wanted.insert(known.id.number, offsets.filter(|it| *it >= found.start).collect());
            }
        }
        let records = probe.fingerprints(&self.cluster, topic, wanted).await?;
        for (known, found) in all.iter().zip(found) {
            let number = known.id.number;
            // A record that is missing proves nothing, since compaction removes some.
            let differs = |(offset, digest, time): (i64, u32, Option<i64>)| {
                records
                    .get(&(number, offset))
                    .is_some_and(|it| (it.0, it.1) != (digest, time.unwrap_or(it.1)))
            };
            if known.witnesses().any(differs) {
                found.diverged = Some(found.end);
            }
            let tail = records.range((number, found.end - TAIL)..(number, found.end));
            found.tail = tail.map(|((_, offset), it)| (*offset, *it)).collect();
        }
        Ok(())
    }

    /// The partition's end, if it has surely lost records there. The `end` of its committed records
    /// is also low while a transaction is open, or when a stale leader has answered.
    async fn shortened_to(
        &self,
        probe: &Probe,
        known: &Known<'_>,
        end: i64,
    ) -> Result<Option<i64>> {
        if end >= known.end() {
            return Ok(None);
        }
        if known.exists {
            let id = std::slice::from_ref(&known.id);
            let ends = self.cluster.offsets_by(&probe.client, id, Offset::End).await?;
            if ends.get(&known.id).is_some_and(|end| *end >= known.end()) {
                return Ok(None);
            }
        }
        let confirmed = self.cluster.confirmed_end(&known.id).await?;
        if confirmed < known.end() {
            return Ok(Some(confirmed));
        }
        let id = &known.id;
        Err(self.cluster.clients.refusal(format_args!(
            "a broker gave an old end for {id}; restart any that is cut off from the controller"
        )))
    }

    /// Both logs are the same up to the last remembered record that the new one has too.
    async fn find_parting(
        &self,
        probe: &mut Probe,
        known: &Known<'_>,
        start: i64,
        end: i64,
    ) -> Result<Divergence> {
        let (id, remembered) = (&known.id, &known.watermark.history.fingerprints);
        let remembered: Vec<_> =
            remembered.iter().filter(|it| (start..end).contains(&it.0)).collect();
        let wanted = [(id.number, remembered.iter().map(|it| it.0).collect::<BTreeSet<_>>())];
        let records = probe.fingerprints(&self.cluster, &id.topic, wanted.into()).await?;
        let compared = remembered
            .iter()
            .filter_map(|(at, old)| Some((at, records.get(&(id.number, *at))? == old)));
        let last_same = compared.take_while(|(_, is_same)| *is_same).last();
        // A new topic starts at 0, so a log that starts where the old one did has only been cut.
        let old_start = known.watermark.history.start;
        let earliest = if start >= old_start { old_start } else { 0 };
        Ok(Divergence { parted_at: last_same.map_or(earliest, |(offset, _)| offset + 1), end })
    }

    /// The log is the same, so a stuck reader may go on, unless retention has passed it. It says
    /// whether a lane was repaired.
    async fn release_readers(&self, known: &Known<'_>, start: i64) -> Result<bool> {
        let mut repaired = false;
        for stuck in &known.stuck {
            if stuck.next >= start {
                stuck.may_go_on.store(true, Relaxed);
            } else {
                repaired |= self.repair_gap(&known.id, stuck, start).await?;
            }
        }
        Ok(repaired)
    }
}

/// The watermark to store for a log that is still the same, unless nothing has changed.
fn updated(known: &Known<'_>, found: Found) -> Option<Watermark> {
    let (old, mut new) = (&known.watermark, known.watermark.clone());
    let history = &mut new.history;
    (history.start, history.end) = (found.start, found.end.max(history.end));
    history.remember(found.tail);
    let place = |(lane, it): &(&LaneState, &Partition)| {
        (lane.lease.lane, (it.base, it.offset_after(lane.cursor)))
    };
    history.lanes = known.lanes.iter().map(place).collect();
    history.passed =
        if known.unplaced.is_empty() { known.offsets().min().unwrap_or(i64::MAX) } else { 0 };
    note_arrival(&mut new.arrivals, history.end, time::to_micros(time::now()), history.passed);
    (new.gone, new.verified_through) = (!known.exists, old.last_row());
    let is_same = (&new.history, new.gone) == (&old.history, old.gone) && old.unverified.is_empty();
    (!is_same || old.is_new()).then_some(new)
}
