//! The log in memory, with its delayed events and idempotency keys.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{MemoryStore, State};
use crate::consumer::dead_letter::Bookmark;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::{Position, Publication, PublishedIds, Record};
use crate::scheduler::seeking::{AroundTime, LogBounds};
use crate::store::clock::Clock;
use crate::store::erasure::ERASURES_KEPT;
use crate::store::flow::STILL_LIMITING;
use crate::store::{Log, PollResult, Pruned};
use crate::time::{self, LONGEST_WAIT};

const MOST_LITTER: usize = 8192;

/// When a delayed event is due, then its turn among those due at once.
type Schedule = (Instant, u64);

struct Key {
    original: PublishedIds,
    expiry: Instant,
    /// It is freed once every event of its publication is.
    cancelled: usize,
}

#[derive(Default)]
pub(super) struct MemoryLog {
    pub pruned: Position,
    pruned_until: Option<SystemTime>,
    records: VecDeque<Arc<Record>>,
    /// Each event that is deeper than all after it. It outlives the records.
    deepest: Vec<(Position, u32)>,
    /// Each has its due time as that of its publication, and its turn as its position.
    delayed: BTreeMap<Schedule, Record>,
    /// With the scope of its idempotency key, and the first ID of its publication.
    delayed_by_id: HashMap<EventId, (Schedule, Option<(String, EventId)>)>,
    delayed_ever: u64,
    origin: Option<(Instant, SystemTime)>,
    /// By scope, the event that a later one would replace, and the latest that it may fall due.
    debounced: HashMap<String, (EventId, Instant)>,
    keys: HashMap<String, Key>,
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

    pub fn bounds(&self) -> LogBounds {
        LogBounds { pruned: self.pruned, head: self.head() }
    }

    pub fn around(&self, time: SystemTime) -> AroundTime {
        AroundTime { first_since: self.first_since(time), pruned_until: self.pruned_until }
    }

    fn first_since(&self, time: SystemTime) -> Option<Position> {
        self.records.iter().find(|record| record.published_at >= time).map(|it| it.position)
    }

    /// Takes out the oldest events, up to `through`, for the caller to drop outside the lock.
    pub fn prune(&mut self, through: Position) -> Vec<Arc<Record>> {
        let count = self.index_after(through);
        self.pruned += count as Position;
        let last = self.records.range(..count).next_back();
        self.pruned_until = self.pruned_until.max(last.map(|it| it.published_at));
        self.records.drain(..count).collect()
    }

    fn index_after(&self, position: Position) -> usize {
        usize::try_from(position - self.pruned).unwrap_or(0).min(self.records.len())
    }

    pub fn push(&mut self, mut record: Record) {
        record.position = self.head() + 1;
        let depth = record.envelope.lineage.depth;
        while self.deepest.pop_if(|(_, earlier)| *earlier <= depth).is_some() {}
        self.deepest.push((record.position, depth));
        self.records.push_back(Arc::new(record));
    }

    pub fn delay(
        &mut self,
        records: Vec<Record>,
        due: Instant,
        key: Option<(String, EventId)>,
        clock: &Clock,
    ) {
        // From one origin, so that the times are in the order of the instants.
        let (instant, time) = *self.origin.get_or_insert_with(|| (clock.instant(), clock.time()));
        let published_at = time::clamped(time + due.saturating_duration_since(instant));
        let due = instant + published_at.duration_since(time).unwrap_or_default();
        for record in records {
            self.delayed_ever += 1;
            let record =
                Record { position: self.delayed_ever.cast_signed(), published_at, ..record };
            self.delayed_by_id
                .insert(record.envelope.id.clone(), ((due, self.delayed_ever), key.clone()));
            self.delayed.insert((due, self.delayed_ever), record);
        }
    }

    pub fn delayed(&self, id: &EventId) -> Option<&Record> {
        self.delayed.get(&self.delayed_by_id.get(id)?.0)
    }

    pub fn delayed_after(&self, after: Option<Bookmark>) -> impl Iterator<Item = &Record> {
        let start = after.zip(self.origin).and_then(|(after, (instant, time))| {
            let wait = time::from_micros(after.published_micros).duration_since(time).ok()?;
            Some((instant.checked_add(wait)?, after.position.unsigned_abs()))
        });
        self.delayed
            .range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
            .map(|(_, it)| it)
    }

    /// Returns the record that was there, for the caller to drop outside the lock.
    pub fn erase(&mut self, position: Position) -> Option<Arc<Record>> {
        let record = self.records.get_mut(usize::try_from(position - self.pruned - 1).ok()?)?;
        Some(std::mem::replace(record, Arc::new(record.erased())))
    }

    pub fn cancel(&mut self, id: &EventId) -> Option<Record> {
        let (schedule, key) = self.delayed_by_id.remove(id)?;
        if let Some((scope, first_id)) = key
            && let Some(key) =
                self.keys.get_mut(&scope).filter(|it| it.original.first_id == first_id)
        {
            key.cancelled += 1;
            if key.cancelled == key.original.events {
                self.keys.remove(&scope);
            }
        }
        self.delayed.remove(&schedule)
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
            Position::try_from(self.node_config.limits.memory_history).unwrap_or(Position::MAX);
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
    async fn append(&self, publication: Publication) -> Result<Option<PublishedIds>> {
        // A publisher in a loop would otherwise keep its thread from the tasks that it wakes.
        tokio::task::coop::consume_budget().await;
        let own = publication.idempotency_key.as_ref().map(|_| publication.ids());
        let Publication { records, due, idempotency_key, debounce } = publication;
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::Stopped);
        }
        if let Some(Key { original, expiry, .. }) =
            idempotency_key.as_ref().and_then(|it| state.log.keys.get(&it.scope))
            && *expiry > self.node_config.clock.instant()
        {
            return Ok(Some(original.clone()));
        }
        let in_log = usize::try_from(state.log.head() - state.handled_through()).unwrap_or(0);
        let in_rows = state.consumers.values().map(|it| it.rows.live_count()).max().unwrap_or(0);
        let waiting = in_log + in_rows + state.log.delayed.len();
        self.node_config.limits.check_backlog(waiting + records.len())?;

        let wait = due.map(|due| due.time_left().min(LONGEST_WAIT));
        let key = idempotency_key.zip(own).map(|(idempotency_key, original)| {
            let expiry = self.node_config.clock.instant()
                + idempotency_key.window.max(wait.unwrap_or_default());
            let holder = (idempotency_key.scope.clone(), original.first_id.clone());
            state.log.keys.insert(idempotency_key.scope, Key { original, expiry, cancelled: 0 });
            holder
        });
        let mut replaced = None;
        match wait {
            Some(wait) => {
                let (now, log) = (self.node_config.clock.instant(), &mut state.log);
                let mut due = now + wait;
                if let (Some(debounce), [record]) = (debounce, &records[..]) {
                    let pending = log.debounced.remove(&debounce.scope);
                    let pending = pending
                        .and_then(|(id, until)| Some((log.delayed_by_id.remove(&id)?.0, until)));
                    let until = pending.map_or(now + debounce.window, |(_, until)| until);
                    (replaced, due) =
                        (pending.and_then(|(it, _)| log.delayed.remove(&it)), due.min(until));
                    log.debounced.insert(debounce.scope, (record.envelope.id.clone(), until));
                }
                log.delay(records, due, key, &self.node_config.clock);
            }
            None => records.into_iter().for_each(|record| state.log.push(record)),
        }
        let (unread, litter) = (state.consumers.is_empty(), state.log.litter.pop_front());
        drop(state);
        drop((litter, replaced));
        if unread {
            self.trim();
        }
        self.wake.notify_one();
        Ok(None)
    }

    async fn cancel(&self, id: &EventId) -> Result<bool> {
        let mut state = self.state.lock();
        let cancelled = state.log.cancel(id);
        drop(state);
        Ok(cancelled.is_some())
    }

    async fn poll(&self) -> Result<PollResult> {
        let now = self.node_config.clock.instant();
        let mut state = self.state.lock();
        state.log.release_due(now, &self.node_config.clock);
        Ok(PollResult {
            head: state.log.head(),
            next_delayed: state.log.delayed.first_key_value().map(|((due, _), _)| *due - now),
            revision: state.revision,
            ..PollResult::default()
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

    async fn prune(&self) -> Result<Option<Pruned>> {
        let (now, clock) = (self.node_config.clock.instant(), self.node_config.clock.time());
        let mut state = self.state.lock();
        let log = &mut state.log;
        log.keys.retain(|_, key| key.expiry > now);
        log.debounced.retain(|_, (id, _)| log.delayed_by_id.contains_key(id));
        let oldest = time::to_micros(clock - STILL_LIMITING);
        state.permits.retain(|_, it| !it.node.is_empty() || it.micros >= oldest);
        let store_time = self.node_config.clock.time_after_sleeps();
        state.consumers.values_mut().for_each(|it| it.instances.prune(store_time));
        state.erased.retain(|_, at| *at + ERASURES_KEPT > clock);
        let prunable = |state: &State, retention| {
            let oldest_kept = clock.checked_sub(retention).unwrap_or(SystemTime::UNIX_EPOCH);
            state
                .log
                .first_since(oldest_kept)
                .map_or(Position::MAX, |at| at - 1)
                .min(state.handled_through())
        };
        let through = prunable(&state, state.retention.longest());
        let mut pruned = state.log.prune(through);
        for (retention, swept) in state.retention.sweeps() {
            let (after, through) =
                (state.log.index_after(swept), prunable(&state, retention).max(swept));
            let old = state.log.records.range(after..state.log.index_after(through));
            let expired = Vec::from_iter(
                old.filter(|it| state.retention.expires_after(it.envelope.name(), retention))
                    .cloned(),
            );
            pruned.extend(expired.iter().filter_map(|it| state.log.erase(it.position)));
            state.retention.note_swept(
                retention,
                through,
                expired.iter().map(|it| it.envelope.name()),
                clock,
            );
            pruned.extend(expired);
        }
        let retention = state.retention.general();
        drop(state);
        drop(pruned);
        Ok(Some(Pruned { more: false, retention }))
    }
}
