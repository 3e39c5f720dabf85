//! Saving progress in memory, and loading rows.

use async_trait::async_trait;

use super::MemoryStore;
use super::rows::Rows;
use crate::consumer::progress::{GroupId, LaneId, Lease, LoadedDelivery, Progress};
use crate::error::Result;
use crate::event::record::{Position, Publication, Record};
use crate::scheduler::membership::ConsumerKey;
use crate::store::erasure::without_erased;
use crate::store::{Deliveries, Heads, Lanes, Outstanding};

impl MemoryStore {
    pub(super) fn with_rows<T: Default>(
        &self,
        lane: Option<&LaneId>,
        read: impl FnOnce(&Rows) -> T,
    ) -> T {
        let state = self.state.lock();
        lane.and_then(|lane| state.consumers.get(lane)).map(|it| read(&it.rows)).unwrap_or_default()
    }
}

#[async_trait]
impl Deliveries for MemoryStore {
    async fn save(
        &self,
        progress: &Progress,
        _acknowledged: bool,
        notices: Vec<(LaneId, Publication)>,
    ) -> Result<Vec<LaneId>> {
        let Some(moved) = progress.cursors.first() else { return Ok(Vec::new()) };
        let now = self.node_config.clock.instant();
        let mut state = self.state.lock();
        let is_erased =
            |it: &Record| !state.erased.is_empty() && state.erased.contains_key(&it.identity());
        let (progress, notices) = without_erased(progress.only(|_| true), notices, is_erased);
        let consumer = state.consumers.get_mut(&moved.lease.lane);
        let Some(consumer) = consumer.filter(|it| it.holds(moved.lease)) else {
            return Ok(vec![moved.lease.lane]);
        };
        let lane = consumer.lane();
        lane.cursor = moved.to;
        if moved.release {
            (lane.lease.token, lane.holder) = (lane.lease.token + 1, None);
        }
        let names_before = consumer.unreadable.len();
        for row in &progress.rows {
            let name = row.record.envelope.name();
            if row.unreadable && consumer.unreadable.iter().all(|(known, _)| known != name) {
                consumer.unreadable.push((name.to_owned(), now));
            }
            consumer.rows.put(row.clone(), now);
        }
        for (group, position) in &progress.finished {
            consumer.rows.remove((group.hash, *position));
        }
        for group in progress.touched_groups() {
            consumer.rows.promote(group.hash, now);
        }
        let is_needless = |at: &Position, hash: &mut i64| !consumer.rows.has((*hash, *at));
        consumer.acknowledged.extract_if(..=moved.to, is_needless).for_each(drop);
        if consumer.unreadable.len() > names_before {
            state.revision += 1;
            self.wake.notify_one();
        }
        for record in notices.into_iter().flat_map(|(_, notice)| notice.records) {
            state.log.push(record);
            self.wake.notify_one();
        }
        drop(state);
        self.trim();
        Ok(Vec::new())
    }

    async fn heads(&self, lanes: Lanes<'_>, limit: usize) -> Result<Heads> {
        let now = self.node_config.clock.instant();
        Ok(self.with_rows(lanes.ids.first(), |rows| {
            let any_blocking = rows.live_count() > 0 || lanes.holds && rows.has_dead();
            let mut due = rows.heads(lanes.holds, None).take_while(|(due, _)| *due <= now);
            let found = due.by_ref().take(limit).map(|(_, row)| row).collect();
            let next_due = rows.next_due(now).map(|due| due - now);
            Heads { rows: found, more: due.next().is_some(), next_due, any_blocking }
        }))
    }

    async fn followers(
        &self,
        group: GroupId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedDelivery>> {
        Ok(self.with_rows(Some(&group.lane), |rows| {
            rows.followers((group.hash, after), holds, self.node_config.clock.instant())
                .take(limit)
                .collect()
        }))
    }

    async fn blocked(
        &self,
        groups: &[GroupId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<GroupId>> {
        let state = self.state.lock();
        let is_blocked = |&GroupId { lane, hash }: &GroupId| {
            state.consumers.get(&lane).is_none_or(|it| {
                !leases.iter().any(|lease| it.holds(*lease))
                    || it.rows.blocks(hash, Position::MAX, holds)
            })
        };
        Ok(groups.iter().copied().filter(is_blocked).collect())
    }

    async fn outstanding(
        &self,
        lanes: Lanes<'_>,
        through: Position,
        tenant: Option<&str>,
    ) -> Result<Outstanding> {
        Ok(self.with_rows(lanes.ids.first(), |rows| {
            let any = |unreadable| {
                let mut places = rows
                    .heads(lanes.holds, tenant)
                    .map(|(_, it)| (it.group.hash, it.record.position));
                places.any(|place| place.1 <= through && rows.is_unreadable(place) == unreadable)
            };
            Outstanding {
                runnable: any(false),
                unreadable: any(true),
                held: lanes.holds && rows.has_dead(),
            }
        }))
    }

    async fn recall(&self, _: ConsumerKey, _: &str, _: &[Lease]) -> Result<bool> {
        // No other release ever comes to read what the only node could not.
        Ok(false)
    }

    async fn adopt_strays(&self, _lane: Lease) -> Result<()> {
        // The only node never goes away before its store does.
        Ok(())
    }
}
