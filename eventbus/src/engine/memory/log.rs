//! The log in memory, with its delayed events and idempotency keys.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::time::Instant;

use super::MemoryStore;
use crate::engine::clock::Clock;
use crate::engine::store::{Log, Pulse};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::{Due, Original, Position, Publication, Record};
use crate::vocabulary::time::LONGEST_WAIT;

const MOST_LITTER: usize = 8192;

/// When a delayed event is due, then its turn among those due at once.
type Schedule = (Instant, u64);

#[derive(Default)]
pub(super) struct MemoryLog {
    pub pruned: Position,
    records: VecDeque<Arc<Record>>,
    /// Each event that is deeper than all after it. It outlives the records.
    deepest: Vec<(Position, u32)>,
    delayed: BTreeMap<Schedule, Record>,
    delayed_by_id: HashMap<EventId, Schedule>,
    delayed_ever: u64,
    keys: HashMap<String, (Original, Instant)>,
    /// Events that have left the log, for publishers to drop. Freed on another thread in bulk, they
    /// would keep a busy publisher waiting for the allocator's lock.
    litter: VecDeque<Arc<Record>>,
}

impl MemoryLog {
    pub fn head(&self) -> Position {
        self.pruned + self.records.len() as Position
    }

    pub fn delayed_count(&self) -> usize {
        self.delayed.len()
    }

    pub fn first_since(&self, time: SystemTime) -> Option<Position> {
        self.records.iter().find(|record| record.published_at >= time).map(|it| it.position)
    }

    /// Takes out the oldest events, up to `through`, for the caller to drop outside the lock.
    pub fn prune(&mut self, through: Position) -> Vec<Arc<Record>> {
        let count = self.index_after(through);
        self.pruned += count as Position;
        self.records.drain(..count).collect()
    }

    fn index_after(&self, position: Position) -> usize {
        usize::try_from(position - self.pruned).unwrap_or(0).min(self.records.len())
    }

    fn push(&mut self, mut record: Record) {
        record.position = self.head() + 1;
        let depth = record.envelope.lineage.depth;
        while self.deepest.pop_if(|(_, earlier)| *earlier <= depth).is_some() {}
        self.deepest.push((record.position, depth));
        self.records.push_back(Arc::new(record));
    }

    fn delay(&mut self, records: Vec<Record>, due: Due, now: Instant) {
        let due = now + due.time_left().min(LONGEST_WAIT);
        for record in records {
            self.delayed_ever += 1;
            self.delayed_by_id.insert(record.envelope.id.clone(), (due, self.delayed_ever));
            self.delayed.insert((due, self.delayed_ever), record);
        }
    }

    fn release_due(&mut self, now: Instant, clock: &Clock) {
        while let Some(first) = self.delayed.first_entry().filter(|first| first.key().0 <= now) {
            let record = first.remove();
            self.delayed_by_id.remove(&record.envelope.id);
            self.push(Record { published_at: clock.time(), ..record });
        }
    }
}

impl MemoryStore {
    /// Drops the handled events that there is no room to keep for replay.
    pub(super) fn trim(&self) {
        let history =
            Position::try_from(self.tenancy.limits.memory_history).unwrap_or(Position::MAX);
        let mut state = self.state.lock();
        let through = state.handled_through().saturating_sub(history).max(0);
        let mut pruned = state.log.prune(through);
        // Only a backlog shows that there is a busy publisher.
        if state.log.head() == state.handled_through() {
            pruned.extend(state.log.litter.drain(..));
        } else if state.log.litter.len() < MOST_LITTER {
            state.log.litter.extend(pruned.drain(..));
        }
        drop(state);
        drop(pruned);
    }
}

#[async_trait]
impl Log for MemoryStore {
    async fn append(&self, publication: Publication) -> Result<Option<Original>> {
        // A publisher in a loop would otherwise keep its thread from the tasks that it wakes.
        tokio::task::coop::consume_budget().await;
        let own = publication.claim.as_ref().map(|_| publication.as_original());
        let Publication { records, due, claim } = publication;
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::Stopped);
        }
        if let Some((original, expiry)) =
            claim.as_ref().and_then(|it| state.log.keys.get(&it.scope))
            && *expiry > self.tenancy.clock.instant()
        {
            return Ok(Some(original.clone()));
        }
        let in_log = usize::try_from(state.log.head() - state.handled_through()).unwrap_or(0);
        let in_rows = state.consumers.values().map(|it| it.rows.live_count()).max().unwrap_or(0);
        let waiting = in_log + in_rows + state.log.delayed.len();
        self.tenancy.limits.check_backlog(waiting + records.len())?;

        if let Some((claim, own)) = claim.zip(own) {
            state.log.keys.insert(claim.scope, (own, self.tenancy.clock.instant() + claim.window));
        }
        match due {
            Some(due) => state.log.delay(records, due, self.tenancy.clock.instant()),
            None => records.into_iter().for_each(|record| state.log.push(record)),
        }
        let (unread, litter) = (state.consumers.is_empty(), state.log.litter.pop_front());
        drop(state);
        drop(litter);
        if unread {
            self.trim();
        }
        self.wake.notify_one();
        Ok(None)
    }

    async fn cancel(&self, id: &EventId) -> Result<bool> {
        let mut state = self.state.lock();
        let schedule = state.log.delayed_by_id.remove(id);
        let cancelled = schedule.and_then(|schedule| state.log.delayed.remove(&schedule));
        drop(state);
        Ok(cancelled.is_some())
    }

    async fn poll(&self) -> Result<Pulse> {
        let now = self.tenancy.clock.instant();
        let mut state = self.state.lock();
        state.log.release_due(now, &self.tenancy.clock);
        Ok(Pulse {
            head: state.log.head(),
            next_delayed: state.log.delayed.first_key_value().map(|((due, _), _)| *due - now),
            revision: state.revision,
            ..Pulse::default()
        })
    }

    async fn read(&self, after: Position, through: Position) -> Result<Vec<Arc<Record>>> {
        let log = &self.state.lock().log;
        Ok(log.records.range(log.index_after(after)..log.index_after(through)).cloned().collect())
    }

    async fn deepest(&self, after: Position) -> Result<u32> {
        let deepest = &self.state.lock().log.deepest;
        Ok(deepest.iter().find(|(position, _)| *position > after).map_or(0, |(_, depth)| *depth))
    }

    async fn prune(&self, retention: Duration) -> Result<bool> {
        let (now, clock) = (self.tenancy.clock.instant(), self.tenancy.clock.time());
        let mut state = self.state.lock();
        state.log.keys.retain(|_, (_, expiry)| *expiry > now);
        let oldest_kept = clock.checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH);
        let old_through = state.log.first_since(oldest_kept).map_or(Position::MAX, |at| at - 1);
        let through = old_through.min(state.handled_through());
        let pruned = state.log.prune(through);
        drop(state);
        drop(pruned);
        Ok(false)
    }
}
