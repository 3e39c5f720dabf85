//! Asking the store about the events that have rows: retries, and what queues behind them.

use std::time::{Duration, Instant};

use super::ConsumerDriver;
use crate::consumer::config::Ordering;
use crate::consumer::flow::tenant_of;
use crate::error::Result;
use crate::runtime::now;
use crate::scheduler::dispatch::RowsFound;
use crate::store::{Heads, Lanes};
use crate::time;

const HEADS: usize = 256;
/// Each costs a request, and with more groups than this there is enough to do without.
const GROUPS_FOLLOWED: usize = 8;
const FOLLOWERS: usize = 512;

const TENANTS: usize = 256;
/// Fewer, so that one tenant's keys do not fill the memory.
const FOLLOWERS_OF_A_TENANT: usize = 32;

/// A pass over the tenants that have rows, one page in each step.
pub(super) struct Sweep {
    after: Option<String>,
    loads_requested: u64,
    /// When the next row that was not due at its start falls due.
    next_due: Option<Instant>,
}

impl ConsumerDriver {
    /// The next tenants' heads. `next_due` is zero while the pass goes on, or is out of date.
    async fn heads_by_tenant(&mut self, lanes: Lanes<'_>) -> Result<Heads> {
        let (store, scheduler, mut any_blocking) =
            (&self.node.store, &self.consumer.scheduler, true);
        let sweep = match self.sweep.take() {
            Some(sweep) => sweep,
            None => {
                let loads_requested = scheduler.lock().loads_requested();
                let outlook = store.heads(lanes, 0).await?;
                any_blocking = outlook.any_blocking;
                Sweep {
                    after: None,
                    loads_requested,
                    next_due: outlook.next_due.map(|wait| now() + wait),
                }
            }
        };
        let mut page =
            store.tenants_with_rows(lanes.consumer, sweep.after.as_deref(), TENANTS).await?;
        let (tenants, each) = scheduler.lock().tenants_to_load(&page);
        let heads = if tenants.is_empty() {
            Heads::default()
        } else {
            store.heads_of(lanes, &tenants, each).await?
        };
        let last_loaded = heads
            .rows
            .last()
            .filter(|_| heads.more)
            .map(|it| tenant_of(&it.record.envelope).to_owned());
        let after = last_loaded.or_else(|| page.drain(..).nth(TENANTS - 1));
        let next_due =
            if after.is_some() || scheduler.lock().loads_requested() != sweep.loads_requested {
                Some(Duration::ZERO)
            } else {
                // A stopped clock must not take this for zero, and so for due.
                sweep
                    .next_due
                    .map(|at| at.saturating_duration_since(now()).max(Duration::from_nanos(1)))
            };
        self.sweep = after.is_some().then_some(Sweep { after, ..sweep });
        Ok(Heads { rows: heads.rows, more: false, next_due, any_blocking })
    }

    pub(super) async fn check_groups(&mut self) -> Result<()> {
        let unchecked_groups = self.consumer.scheduler.lock().unchecked_groups();
        if !unchecked_groups.is_empty() {
            let holds = self.consumer.definition.config.holds();
            let leases = self.consumer.scheduler.lock().leases();
            let blocked = self.node.store.blocked(&unchecked_groups, &leases, holds).await?;
            self.consumer.feed(|scheduler| scheduler.resolve(&blocked));
        }
        Ok(())
    }

    /// Brings back the events that an earlier release could not read. It comes before any other
    /// event of their lanes is taken in, so that they keep their place.
    pub(super) async fn recall(&mut self) -> Result<bool> {
        let (assignment, own) = (self.assignment.clone(), &self.consumer.subscription);
        let (leases, mut any) = (self.consumer.scheduler.lock().leases(), false);
        let names = assignment.unreadable.iter().filter(|it| own.knows(&it.name));
        for unreadable in names.filter(|_| self.may_have_strays && !assignment.paused) {
            while self.node.store.recall(assignment.key, &unreadable.name, &leases).await? {
                self.consumer.scheduler.lock().rows_changed_elsewhere(now());
                any = true;
            }
        }
        Ok(any)
    }

    pub(super) async fn load_rows(&mut self) -> Result<bool> {
        let (ids, in_memory, by_tenant) = {
            let scheduler = self.consumer.scheduler.lock();
            if scheduler.load_at().is_none_or(|at| now() < at) {
                return Ok(false);
            }
            (scheduler.held(), scheduler.groups_with_rows(), scheduler.tells_tenants_apart())
        };
        let (store, consumer) = (self.node.store.clone(), self.consumer.clone());
        let config = &consumer.definition.config;
        let lanes = Lanes { consumer: self.assignment.key, ids: &ids, holds: config.holds() };
        let batch = config.batch.unwrap_or(1);
        let heads = if ids.is_empty() {
            Heads::default()
        } else if by_tenant {
            self.heads_by_tenant(lanes).await?
        } else {
            store.heads(lanes, HEADS.max(batch) + in_memory).await?
        };

        let mut chains: Vec<_> = {
            let scheduler = consumer.scheduler.lock();
            let rows = heads.rows.into_iter();
            rows.filter(|row| row.due && scheduler.can_take_rows(row.group))
                .map(|row| vec![row])
                .collect()
        };
        // A retry may well fail again, so nothing is loaded behind it, unless that makes a batch.
        let queues = chains.iter_mut().filter(|chain| {
            config.ordering != Ordering::Unordered && (chain[0].history.attempts == 0 || batch > 1)
        });
        for chain in queues.take(GROUPS_FOLLOWED).collect::<Vec<_>>() {
            let (group, after) = (chain[0].group, chain[0].record.position);
            let most = if by_tenant { FOLLOWERS_OF_A_TENANT } else { FOLLOWERS };
            let followers = store.followers(group, after, lanes.holds, most.max(batch)).await?;
            chain.extend(followers.into_iter().take_while(|row| row.due));
        }

        let again_in =
            if heads.more && !chains.is_empty() { Some(Duration::ZERO) } else { heads.next_due };
        let again_in =
            again_in.and_then(|wait| self.node.settings.node_config.clock.sleep_for(wait));
        let found = RowsFound { chains, again_in, none_left: !heads.any_blocking };
        consumer.feed(|scheduler| scheduler.load(found, now(), time::now()));
        Ok(true)
    }
}
