use async_trait::async_trait;

use super::MemoryStore;
use super::rows::Rows;
use crate::engine::store::{Deliveries, Heads, Lanes, Outstanding};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::{LaneId, Lease, LoadedRow, Progress, StrandId};
use crate::vocabulary::record::Position;

impl MemoryStore {
    fn with_rows<T: Default>(&self, lane: Option<&LaneId>, read: impl FnOnce(&Rows) -> T) -> T {
        let state = self.state.lock();
        lane.and_then(|lane| state.consumers.get(lane)).map(|it| read(&it.rows)).unwrap_or_default()
    }
}

#[async_trait]
impl Deliveries for MemoryStore {
    async fn save(&self, progress: &Progress, _acknowledged: bool) -> Result<Vec<LaneId>> {
        let Some(moved) = progress.cursors.first() else { return Ok(Vec::new()) };
        let now = self.tenancy.clock.instant();
        let mut state = self.state.lock();
        let consumer = state.consumers.get_mut(&moved.lease.lane);
        let Some(consumer) = consumer.filter(|it| it.token == moved.lease.token) else {
            return Ok(vec![moved.lease.lane]);
        };
        consumer.cursor = moved.to;
        if moved.release {
            (consumer.token, consumer.held) = (consumer.token + 1, false);
        }
        for row in &progress.rows {
            consumer.rows.put(row.clone(), now);
        }
        for (strand, position) in &progress.finished {
            consumer.rows.remove((strand.hash, *position));
        }
        for strand in progress.touched_strands() {
            consumer.rows.promote(strand.hash, now);
        }
        drop(state);
        self.trim();
        Ok(Vec::new())
    }

    async fn heads(&self, lanes: Lanes<'_>, limit: usize) -> Result<Heads> {
        let now = self.tenancy.clock.instant();
        Ok(self.with_rows(lanes.ids.first(), |rows| {
            let any_in_the_way = rows.live_count() > 0 || lanes.holds && rows.has_dead();
            let mut heads = Heads { any_in_the_way, ..Heads::default() };
            for (due, row) in rows.heads(lanes.holds) {
                heads.more = heads.rows.len() == limit;
                heads.next_due = (due > now).then(|| due - now);
                if heads.more || due > now {
                    break;
                }
                heads.rows.push(row);
            }
            heads
        }))
    }

    async fn followers(
        &self,
        strand: StrandId,
        after: Position,
        holds: bool,
        limit: usize,
    ) -> Result<Vec<LoadedRow>> {
        Ok(self.with_rows(Some(&strand.lane), |rows| {
            rows.followers((strand.hash, after), holds, self.tenancy.clock.instant())
                .take(limit)
                .collect()
        }))
    }

    async fn blocked(
        &self,
        strands: &[StrandId],
        leases: &[Lease],
        holds: bool,
    ) -> Result<Vec<StrandId>> {
        let state = self.state.lock();
        let is_blocked = |&StrandId { lane, hash }: &StrandId| {
            state.consumers.get(&lane).is_none_or(|it| {
                !leases.contains(&Lease { lane, token: it.token })
                    || it.rows.blocks(hash, Position::MAX, holds)
            })
        };
        Ok(strands.iter().copied().filter(is_blocked).collect())
    }

    async fn outstanding(&self, lanes: Lanes<'_>, through: Position) -> Result<Outstanding> {
        Ok(self.with_rows(lanes.ids.first(), |rows| Outstanding {
            runnable: rows.heads(lanes.holds).any(|(_, row)| row.record.position <= through),
            held: lanes.holds && rows.has_dead(),
        }))
    }

    async fn adopt_strays(&self, _lane: Lease) -> Result<()> {
        // The only node never goes away before its store does.
        Ok(())
    }
}
