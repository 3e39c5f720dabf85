//! Saga instances in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::SystemTime;

use async_trait::async_trait;

use super::{MemoryStore, State};
use crate::error::Result;
use crate::event::record::{Position, Publication};
use crate::scheduler::membership::ConsumerKey;
use crate::store::inspect::Span;
use crate::store::sagas::{
    Changes, Decide, Found, InstanceCounts, Lookup, SagaFilter, SagaInstance, SagaPhase, SagaStore,
};
use crate::time::LONGEST_WAIT;

/// By key and tenant.
#[derive(Default)]
pub(super) struct Instances(BTreeMap<(String, Option<String>), SagaInstance>);

fn address(it: &SagaInstance) -> (String, Option<String>) {
    (it.key.clone(), it.tenant.clone())
}

impl Instances {
    pub fn prune(&mut self, now: SystemTime) {
        self.0.retain(|_, it| it.expires_at.is_none_or(|at| at > now));
    }

    fn find(&self, Lookup { key, tenant, .. }: Lookup<'_>) -> Vec<SagaInstance> {
        let first = (key.to_owned(), None);
        let Some(tenant) = tenant else {
            return self
                .0
                .range(first..)
                .map(|(_, it)| it)
                .take_while(|it| it.key == key)
                .take(2)
                .cloned()
                .collect();
        };
        let own = (key.to_owned(), Some(tenant.to_owned()));
        [first, own].iter().filter_map(|it| self.0.get(it)).cloned().collect()
    }
}

impl State {
    pub(super) fn find_instances(&self, lookup: Lookup<'_>) -> Vec<SagaInstance> {
        self.consumers.get(&lookup.saga).map(|it| it.instances.find(lookup)).unwrap_or_default()
    }
}

impl MemoryStore {
    pub(super) fn found(&self, state: &State, lookup: Lookup<'_>) -> Found {
        let (now, instances) =
            (self.node_config.clock.time_after_sleeps(), state.find_instances(lookup));
        Found { now, instances, early: Vec::new(), failed_elsewhere: false }
    }

    pub(super) fn write_instances(&self, state: &mut State, lookup: Lookup<'_>, changes: Changes) {
        let Some(Instances(instances)) =
            state.consumers.get_mut(&lookup.saga).map(|it| &mut it.instances)
        else {
            return;
        };
        for tenant in changes.remove {
            instances.remove(&(lookup.key.to_owned(), tenant));
        }
        instances.extend(changes.put.map(|it| (address(&it), it)));
        for id in &changes.cancel {
            state.log.cancel(id);
        }
        let now = self.node_config.clock.instant();
        for Publication { records, due, .. } in changes.publish {
            match due {
                Some(due) => state.log.delay(
                    records,
                    now + due.time_left().min(LONGEST_WAIT),
                    None,
                    &self.node_config.clock,
                ),
                None => records.into_iter().for_each(|record| state.log.push(record)),
            }
            self.wake.notify_one();
        }
    }

    fn with_instances<T: Default>(
        &self,
        saga: ConsumerKey,
        read: impl FnOnce(&Instances) -> T,
    ) -> T {
        self.state.lock().consumers.get(&saga).map(|it| read(&it.instances)).unwrap_or_default()
    }
}

fn passes(it: &SagaInstance, filter: &SagaFilter) -> bool {
    filter.phase.is_none_or(|phase| phase == it.phase)
        && (filter.tenant.is_none() || filter.tenant == it.tenant)
        && filter.started_before.is_none_or(|time| it.started_at <= time)
        && filter
            .text
            .as_ref()
            .is_none_or(|text| it.json.as_ref().is_some_and(|json| json.contains(text)))
        && (!filter.has_ignored || it.ignored > 0)
}

#[async_trait]
impl SagaStore for MemoryStore {
    async fn find_instances(&self, lookup: Lookup<'_>) -> Result<Vec<SagaInstance>> {
        Ok(self.state.lock().find_instances(lookup))
    }

    async fn change_instances(&self, lookup: Lookup<'_>, decide: Decide<'_>) -> Result<bool> {
        let mut state = self.state.lock();
        let changes = decide(&self.found(&state, lookup))?;
        let changed = changes.put.is_some() || !changes.remove.is_empty();
        self.write_instances(&mut state, lookup, changes);
        Ok(changed)
    }

    async fn list_instances(
        &self,
        saga: ConsumerKey,
        filter: &SagaFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<SagaInstance>> {
        Ok(self.with_instances(saga, |all| {
            let mut chosen = Vec::from_iter(all.0.values().filter(|it| passes(it, filter)));
            chosen.sort_by_key(|it| it.started_at);
            chosen.into_iter().skip(skip).take(limit).cloned().collect()
        }))
    }

    async fn instances_after(
        &self,
        saga: ConsumerKey,
        after: Option<&SagaInstance>,
    ) -> Result<Vec<SagaInstance>> {
        const PAGE: usize = 1000;
        let rest =
            (after.map_or(Bound::Unbounded, |it| Bound::Excluded(address(it))), Bound::Unbounded);
        Ok(self.with_instances(saga, |all| {
            all.0.range(rest).take(PAGE).map(|(_, it)| it.clone()).collect()
        }))
    }

    async fn count_instances(&self, saga: ConsumerKey) -> Result<InstanceCounts> {
        Ok(self.with_instances(saga, |all| {
            let in_phase = |phase| all.0.values().filter(move |it| it.phase == phase);
            InstanceCounts {
                open: in_phase(SagaPhase::Open).count() as u64,
                oldest_open: in_phase(SagaPhase::Open).map(|it| it.started_at).min(),
                waiting: in_phase(SagaPhase::Waiting).count() as u64,
                ignored: all.0.values().map(|it| it.ignored).sum(),
            }
        }))
    }

    async fn agree_on_groups(
        &self,
        _: ConsumerKey,
        proposed: &[(Position, i64)],
    ) -> Result<Vec<(Position, i64)>> {
        // There is one release, and one lane.
        Ok(proposed.to_vec())
    }

    async fn agreed_groups(&self, _: ConsumerKey, _: Span) -> Result<Vec<(Position, i64)>> {
        Ok(Vec::new())
    }
}
