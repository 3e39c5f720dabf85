//! Asking the store about the events that have rows: retries, and what queues behind them.

use std::time::Duration;

use super::Keeper;
use crate::engine::store::{Heads, Lanes};
use crate::policy::scheduler::RowsFound;
use crate::runtime::now;
use crate::runtime::reading::Interest;
use crate::vocabulary::config::Ordering;
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::LoadedRow;
use crate::vocabulary::time;

const HEADS: usize = 256;
/// Each costs a request, and with more strands than this there is enough to do without.
const STRANDS_FOLLOWED: usize = 8;
const FOLLOWERS: usize = 512;

impl Keeper {
    pub(super) async fn resolve_doubts(&mut self) -> Result<()> {
        let doubts = self.consumer.scheduler.lock().doubts();
        if !doubts.is_empty() {
            let holds = self.consumer.definition.config.holds();
            let leases = self.consumer.scheduler.lock().leases();
            let blocked = self.node.store.blocked(&doubts, &leases, holds).await?;
            self.consumer.feed(|scheduler| scheduler.resolve(&blocked));
        }
        Ok(())
    }

    pub(super) async fn load_rows(&mut self) -> Result<bool> {
        let (ids, in_hand) = {
            let scheduler = self.consumer.scheduler.lock();
            if scheduler.load_at().is_none_or(|at| now() < at) {
                return Ok(false);
            }
            (scheduler.held(), scheduler.strands_with_rows())
        };
        let (store, config) = (&self.node.store, &self.consumer.definition.config);
        let lanes = Lanes { consumer: self.assignment.key, ids: &ids, holds: config.holds() };
        let heads = if ids.is_empty() {
            Heads::default()
        } else {
            store.heads(lanes, HEADS + in_hand).await?
        };

        let (consumer, wanted) = (&self.consumer, &self.assignment.wanted);
        let can_run = |row: &LoadedRow| {
            row.due && consumer.interest(row.record.envelope.name(), wanted) != Interest::Defers
        };
        let mut chains: Vec<_> = {
            let scheduler = consumer.scheduler.lock();
            let rows = heads.rows.into_iter();
            rows.filter(|row| can_run(row) && scheduler.can_take_rows(row.strand))
                .map(|row| vec![row])
                .collect()
        };
        // A retry may well fail again, so nothing is loaded behind it.
        let queues = chains.iter_mut().filter(|chain| {
            config.ordering != Ordering::Unordered && chain[0].history.attempts == 0
        });
        for chain in queues.take(STRANDS_FOLLOWED).collect::<Vec<_>>() {
            let (strand, after) = (chain[0].strand, chain[0].record.position);
            let followers = store.followers(strand, after, lanes.holds, FOLLOWERS).await?;
            chain.extend(followers.into_iter().take_while(can_run));
        }

        let again_in =
            if heads.more && !chains.is_empty() { Some(Duration::ZERO) } else { heads.next_due };
        // Only the rig moves the store's clock, and it asks for a load when it has.
        #[cfg(feature = "testing")]
        let again_in = again_in.filter(|wait| wait.is_zero() || self.node.rig().is_none());
        let found = RowsFound { chains, again_in, none_left: !heads.any_in_the_way };
        consumer.feed(|scheduler| scheduler.load(found, now(), time::now()));
        Ok(true)
    }
}
