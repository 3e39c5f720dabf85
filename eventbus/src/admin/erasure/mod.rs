//! Removing the content of chosen events from every table.

mod filter;
mod pass;

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

pub use self::filter::EraseFilter;
use self::pass::Pass;
use super::Admin;
use crate::consumer::definition::is_internal;
use crate::consumer::flow::tenant_name;
use crate::error::Result;
use crate::runtime::assignment::last_erasure;
use crate::scheduler::membership::{ConsumerState, LaneState};
use crate::store::Store;
use crate::time;

/// A node lets go of a lane once its running handlers have returned.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_ROUNDS: usize = 5;

/// What an erasure has removed, or would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erasure {
    /// Events in the log.
    pub events: u64,
    /// Delayed events, sagas' timers included.
    pub delayed: u64,
    /// Consumers' copies of events that were being retried, or waited behind one.
    pub retries: u64,
    /// Dead letters, with their errors.
    pub dead_letters: u64,
    /// Instances of sagas, open or not.
    pub saga_instances: u64,
    /// Where the content may still be, in a sentence each.
    pub out_of_reach: Vec<String>,
}

impl Admin {
    /// What [`Self::erase`] would remove now.
    pub async fn preview_erasure(&self, filter: &EraseFilter) -> Result<Erasure> {
        filter.check()?;
        let (store, mut progress) = (self.store_for_writing()?, |_| {});
        let mut pass = Pass::new(store, filter, false, &mut progress);
        pass.run().await?;
        Ok(Erasure { out_of_reach: out_of_reach(store, filter).await?, ..pass.found })
    }

    /// Removes the chosen events' content for good: from the log, delayed events, retries and dead
    /// letters, with the saga instances that took them. No consumer handles them any more.
    ///
    /// It works in small steps while nodes run. If it is interrupted, call it again.
    pub async fn erase(&self, filter: &EraseFilter) -> Result<Erasure> {
        self.erase_with_progress(filter, |_| {}).await
    }

    /// [`Self::erase`], which tells `progress` the share of the log that it has been through, from 0 to 1.
    pub async fn erase_with_progress(
        &self,
        filter: &EraseFilter,
        mut progress: impl FnMut(f64) + Send,
    ) -> Result<Erasure> {
        filter.check()?;
        let store = self.store_for_writing()?;
        let mut pass = Pass::new(store, filter, true, &mut progress);
        pass.begin().await?;
        // Nodes forget first, or deleting a dead letter would free the erased events that it holds.
        // Handlers that were running may have published events, or written a saga's state.
        let (mut busy, mut is_quiet) = (Vec::new(), false);
        for _ in 0..MOST_ROUNDS {
            busy = self.make_nodes_forget(filter).await?;
            let before = pass.found.clone();
            pass.run().await?;
            is_quiet = pass.found == before;
            if is_quiet {
                break;
            }
        }
        // An outage's error may quote an event, and the next probe writes it anew.
        let clear = |all: &mut [ConsumerState]| {
            let outages = all.iter_mut().filter_map(|it| it.flow.outage.as_mut());
            Ok(outages.map(|it| it.last_error = "(removed by an erasure)".to_owned()).count() > 0)
        };
        store.change_flow(&clear).await?;
        let mut out_of_reach = out_of_reach(store, filter).await?;
        if !is_quiet {
            out_of_reach.push(
                "Events that fit, which are still being published; stop that, and erase again."
                    .to_owned(),
            );
        }
        out_of_reach.extend(busy.iter().map(|id| {
            format!(
                "What a running handler of {id} may yet write; erase again once it has returned."
            )
        }));
        Ok(Erasure { out_of_reach, ..pass.found })
    }

    /// Has each node release its lanes once, and returns the consumers that have not done so in time.
    async fn make_nodes_forget(&self, filter: &EraseFilter) -> Result<Vec<String>> {
        let (store, tenant) = (self.store_for_writing()?, filter.whole_tenant().map(tenant_name));
        let held = |it: &ConsumerState| {
            let is_live = |lane: &&LaneState| {
                it.members
                    .iter()
                    .any(|node| !node.expired && lane.holder.as_ref() == Some(&node.node))
            };
            Vec::from_iter(it.lanes.iter().filter(is_live).map(|lane| lane.lease))
        };
        let before: Vec<_> = store.snapshot().await?.iter().flat_map(held).collect();
        let mark = |all: &mut [ConsumerState]| {
            let erased_at = time::to_micros(time::now()).max(last_erasure(all) + 1);
            for ConsumerState { flow, .. } in all {
                flow.erased_at = erased_at;
                flow.paused_tenants.retain(|it| Some(&**it) != tenant);
            }
            Ok(true)
        };
        self.announce(store.change_flow(&mark).await?).await?;
        if let Some(tenant) = tenant {
            store.erase_rates(tenant).await?;
        }
        let until = Instant::now() + HANDOVER_TIMEOUT;
        loop {
            let mut busy = store.snapshot().await?;
            busy.retain(|it| held(it).iter().any(|lease| before.contains(lease)));
            if busy.is_empty() || Instant::now() >= until {
                return Ok(busy.into_iter().map(|it| it.id).collect());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

async fn out_of_reach(store: &dyn Store, filter: &EraseFilter) -> Result<Vec<String>> {
    let consumers = store.snapshot().await?;
    let places = [
        (
            consumers.iter().any(|it| is_internal(&it.id)),
            "Kafka's copies, until their topics' retention deletes them.",
        ),
        (
            store.capabilities().durable,
            "The database's backups, its write-ahead log, and its free pages until a vacuum.",
        ),
        (
            filter.whole_tenant().is_none() && consumers.iter().any(|it| it.flow.is_saga),
            "A saga's instance that took a fitting event which is past its retention, or more than 20 events back; erase that by its own key.",
        ),
        (
            true,
            "What handlers have written or logged, and events that they published which the filter does not fit.",
        ),
    ];
    Ok(places.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect())
}
