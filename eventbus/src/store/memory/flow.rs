//! Permits, and rows by tenant, in memory.

use async_trait::async_trait;

use super::MemoryStore;
use crate::consumer::progress::{Lease, LoadedDelivery};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::ConsumerKey;
use crate::scheduler::permits::{Ask, Grant, decide};
use crate::store::flow::{FlowChange, FlowStore};
use crate::store::{Heads, Lanes};
use crate::time;

#[async_trait]
impl FlowStore for MemoryStore {
    async fn exchange(&self, asks: &[Ask]) -> Result<Option<Vec<Grant>>> {
        let (now, permits) = (
            time::to_micros(self.node_config.clock.time_after_sleeps()),
            &mut self.state.lock().permits,
        );
        let answer = |Ask { scope, tenant, request, .. }: &Ask| {
            let key = (scope.clone(), tenant.clone());
            let (grant, new) =
                decide(&self.node_config.node, now, *request, permits.remove(&key).as_slice());
            permits.extend((!new.is_empty()).then_some((key, new)));
            grant
        };
        Ok(Some(asks.iter().map(answer).collect()))
    }

    async fn change_flow(&self, change: FlowChange<'_>) -> Result<()> {
        self.revise(|state| {
            let mut changed = state.snapshot(self.node_config.clock.instant());
            change(&mut changed)?;
            state
                .consumers
                .values_mut()
                .zip(changed)
                .for_each(|(it, new)| it.stored.flow = new.flow);
            Ok(())
        })
    }

    async fn tenants_with_rows(
        &self,
        consumer: ConsumerKey,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        Ok(self.with_rows(Some(&consumer), |rows| {
            rows.tenants_after(after).take(limit).map(str::to_owned).collect()
        }))
    }

    async fn heads_of(&self, lanes: Lanes<'_>, tenants: &[&str], each: usize) -> Result<Heads> {
        let now = self.node_config.clock.instant();
        Ok(self.with_rows(lanes.ids.first(), |rows| {
            let due = |tenant: &&str| {
                rows.heads(lanes.holds, Some(tenant))
                    .take_while(|(due, _)| *due <= now)
                    .take(each)
                    .collect::<Vec<_>>()
            };
            Heads {
                rows: tenants.iter().flat_map(due).map(|(_, row)| row).collect(),
                ..Heads::default()
            }
        }))
    }

    // No other release ever writes rows here, so all are in the right groups.

    async fn rows_after(&self, _: Lease, _: Position) -> Result<Vec<LoadedDelivery>> {
        Ok(Vec::new())
    }

    async fn regroup_rows(&self, _: Lease, _: &[(&LoadedDelivery, i64)]) -> Result<()> {
        Ok(())
    }
}
