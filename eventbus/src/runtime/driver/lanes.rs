//! Taking lanes and giving them up.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::ConsumerDriver;
use crate::consumer::config::Ordering;
use crate::consumer::definition::is_internal;
use crate::consumer::progress::Lease;
use crate::error::Result;
use crate::event::record::{GAP, Position};
use crate::runtime::assignment::Assignment;
use crate::runtime::now;
use crate::scheduler::WINDOW;
use crate::scheduler::routing::group_hash_for;

/// A lane that was locked when it was claimed raises no revision when it comes free.
const CLAIM_AGAIN_AFTER: Duration = Duration::from_millis(500);

impl ConsumerDriver {
    pub(super) fn lose_lanes(&self, is_lost: impl Fn(Lease) -> bool) {
        let mut scheduler = self.consumer.scheduler.lock();
        for lease in scheduler.leases().into_iter().filter(|lease| is_lost(*lease)) {
            scheduler.lose(lease.lane);
        }
    }

    fn quota(&self) -> usize {
        if self.node.shutdown.is_stopping() { 0 } else { self.assignment.quota }
    }

    pub(super) fn follow_assignment(&mut self) {
        let new = self.consumer.assignment();
        let old = std::mem::replace(&mut self.assignment, new.clone());
        if Arc::ptr_eq(&old, &new) && !self.node.shutdown.is_stopping() {
            return;
        }
        let restarted = old.context.polled.server_epoch != new.context.polled.server_epoch;
        self.lose_lanes(|lease| restarted || new.shows_lost(lease));
        let rows_changed = old.rows_revision != new.rows_revision;
        self.consumer.feed(|scheduler| {
            self.follow_flow(scheduler, &old);
            self.consumer.lapses_checked.store(new.context.lapses, SeqCst);
            scheduler.set_paused(new.paused);
            // A lane that is released and claimed again forgets the events that it had read.
            scheduler.keep_at_most(if old.erased_at == new.erased_at { self.quota() } else { 0 });
            if rows_changed {
                scheduler.rows_changed_elsewhere(now());
            }
        });
        self.may_have_strays |= rows_changed || old.context.snapshot != new.context.snapshot;
        self.may_reorganise = new.reorganises;
        self.log_unreadable(&old);
        self.claim_again_at = None;
        self.consumer.followed.send_replace(new.context.snapshot);
    }

    fn log_unreadable(&self, before: &Assignment) {
        let names = self.assignment.unreadable.iter().map(|it| it.name.as_str());
        let new = names.filter(|name| before.unreadable.iter().all(|it| it.name != *name));
        for event in new.filter(|name| !self.consumer.subscription.knows(name)) {
            tracing::warn!(
                consumer = self.consumer.definition.id,
                event,
                "a consumer waits for another binary, since this one cannot read the event; deploy \
                 one that takes it, or that skips it on purpose with `ignores`"
            );
        }
    }

    pub(super) async fn reorganise(&mut self) -> Result<bool> {
        let stepped = self.may_reorganise
            && !self.node.shutdown.is_stopping()
            && self.node.store.reorganise(self.assignment.key).await?;
        self.may_reorganise = stepped;
        Ok(stepped)
    }

    /// A lane that is still in this node's name is claimed even beyond the quota, since no other
    /// node can have it until this one releases it.
    pub(super) async fn claim(&mut self) -> Result<bool> {
        if self.node.shutdown.is_stopping() || self.claim_again_at.is_some_and(|at| now() < at) {
            return Ok(false);
        }
        let wanted = {
            let scheduler = self.consumer.scheduler.lock();
            let unknown = |lease: &&Lease| !scheduler.knows(lease.lane);
            let own: Vec<_> = self.assignment.own.iter().filter(unknown).copied().collect();
            let room = self.quota().saturating_sub(scheduler.held().len() + own.len());
            let free = self.assignment.free.iter().filter(unknown).take(room);
            own.iter().chain(free).copied().collect::<Vec<_>>()
        };
        self.claim_again_at = None;
        if wanted.is_empty() {
            return Ok(false);
        }
        // The library's own consumers run no user's code, so none of their events killed a node.
        let window = if is_internal(&self.consumer.definition.id) { 0 } else { WINDOW };
        let claimed =
            self.node.store.claim(&wanted, window, &self.assignment.context.polled).await?;
        self.claim_again_at = (claimed.len() < wanted.len()).then(|| now() + CLAIM_AGAIN_AFTER);
        self.may_have_strays = true;
        for lane in &claimed {
            self.sort_rows(lane.lease)
                .await
                .inspect_err(|_| self.node.poller.ask_for_snapshot())?;
        }
        let mut scheduler = self.consumer.scheduler.lock();
        for lane in &claimed {
            scheduler.add_lane(*lane, now());
        }
        scheduler.keep_at_most(self.quota());
        Ok(!claimed.is_empty())
    }

    /// Puts the lane's rows into this release's groups, if the store or a release with another `key`
    /// function may have written some.
    async fn sort_rows(&mut self, lease: Lease) -> Result<()> {
        let (config, store) = (&self.consumer.definition.config, &self.node.store);
        let has_own_key =
            self.assignment.flow.own_key.is_some() && config.lane_ordering() == Ordering::Fifo;
        // A source's repair knows only events' own keys.
        let is_rescued = self.consumer.definition.saga.is_some() && self.assignment.is_partitioned;
        if !has_own_key && !is_rescued {
            return Ok(());
        }
        let mut after = Position::MIN;
        loop {
            let rows = store.rows_after(lease, after).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.record.position;
            let events = rows.iter().filter(|it| it.record.envelope.name() != GAP);
            let hashed =
                events.map(|row| (row, group_hash_for(&self.consumer.definition, &row.record)));
            let misplaced: Vec<_> = hashed.filter(|(row, hash)| row.group.hash != *hash).collect();
            if !misplaced.is_empty() {
                store.regroup_rows(lease, &misplaced).await?;
            }
        }
    }

    pub(super) async fn adopt_strays(&mut self) -> Result<()> {
        if self.may_have_strays && self.consumer.definition.config.broadcast {
            let leases = self.consumer.scheduler.lock().leases();
            for lease in leases {
                self.node.store.adopt_strays(lease).await?;
            }
            self.consumer.scheduler.lock().rows_changed_elsewhere(now());
        }
        self.may_have_strays = false;
        Ok(())
    }
}
