//! Taking lanes and giving them up.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::Keeper;
use crate::engine::partition::FORWARDER;
use crate::policy::WINDOW;
use crate::runtime::now;
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::Lease;

/// A lane that was locked when it was claimed raises no revision when it comes free.
const CLAIM_AGAIN_AFTER: Duration = Duration::from_millis(500);

impl Keeper {
    pub(super) fn lose_lanes(&self, is_lost: impl Fn(Lease) -> bool) {
        let mut scheduler = self.consumer.scheduler.lock();
        for lease in scheduler.leases().into_iter().filter(|lease| is_lost(*lease)) {
            scheduler.lose(lease.lane);
        }
    }

    fn quota(&self) -> usize {
        if self.node.is_stopping() { 0 } else { self.assignment.quota }
    }

    pub(super) fn follow_assignment(&mut self) {
        let new = self.consumer.assignment();
        let old = std::mem::replace(&mut self.assignment, new.clone());
        if Arc::ptr_eq(&old, &new) && !self.node.is_stopping() {
            return;
        }
        let restarted = old.vintage.pulse.incarnation != new.vintage.pulse.incarnation;
        self.lose_lanes(|lease| restarted || new.refutes(lease));
        let rows_changed = (old.rows_revision, &old.wanted) != (new.rows_revision, &new.wanted);
        self.consumer.lapses_checked.store(new.vintage.lapses, SeqCst);
        self.consumer.feed(|scheduler| {
            scheduler.set_paused(new.paused);
            scheduler.keep_at_most(self.quota());
            if rows_changed {
                scheduler.rows_changed_elsewhere(now());
            }
        });
        self.may_have_strays |= rows_changed || old.vintage.survey != new.vintage.survey;
        self.claim_again_at = None;
        self.consumer.followed.send_replace(new.vintage.survey);
    }

    /// A lane that is still in this node's name is claimed even beyond the quota, since no other
    /// node can have it until this one releases it.
    pub(super) async fn claim(&mut self) -> Result<bool> {
        if self.node.is_stopping() || self.claim_again_at.is_some_and(|at| now() < at) {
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
        // The forwarder runs no user's code, so none of its events killed a node.
        let window = if self.consumer.definition.id == FORWARDER { 0 } else { WINDOW };
        let claimed =
            self.node.store.claim(&wanted, window, &self.assignment.vintage.pulse).await?;
        self.claim_again_at = (claimed.len() < wanted.len()).then(|| now() + CLAIM_AGAIN_AFTER);
        self.may_have_strays = true;
        let mut scheduler = self.consumer.scheduler.lock();
        for lane in &claimed {
            scheduler.add_lane(*lane, now());
        }
        scheduler.keep_at_most(self.quota());
        Ok(!claimed.is_empty())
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
