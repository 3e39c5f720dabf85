//! Removing events' content in memory.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::HashSet;

use super::{MemoryStore, State};
use crate::consumer::progress::DeliveryState;
use crate::error::Result;
use crate::event::record::Record;
use crate::store::erasure::{Erase, StoredRow};

impl MemoryStore {
    /// The caller has the events too, so none is dropped under the lock.
    fn erase(&self, identities: &[String], change: impl FnOnce(&mut State)) -> Result<()> {
        self.revise(|state| {
            let now = self.node_config.clock.time();
            state.erased.extend(identities.iter().map(|it| (it.clone(), now)));
            change(state);
            Ok(())
        })
    }
}

#[async_trait]
impl Erase for MemoryStore {
    async fn erase_in_log(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()> {
        self.erase(identities, |state| {
            events.iter().for_each(|it| drop(state.log.erase(it.position)))
        })
    }

    async fn erase_delayed(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()> {
        self.erase(identities, |state| {
            events.iter().for_each(|it| drop(state.log.cancel(&it.envelope.id)))
        })
    }

    async fn erase_rows(&self, rows: &[StoredRow], identities: &[String]) -> Result<()> {
        self.erase(identities, |state| {
            for StoredRow { group, record, .. } in rows {
                let Some(consumer) = state.consumers.get_mut(&group.lane) else { continue };
                consumer.rows.remove((group.hash, record.position));
                consumer.rows.promote(group.hash, self.node_config.clock.instant());
                consumer.stored.rows_revision += 1;
            }
        })
    }

    async fn erase_rates(&self, tenant: &str) -> Result<()> {
        self.state
            .lock()
            .permits
            .retain(|(_, its), permit| **its != *tenant || !permit.node.is_empty());
        Ok(())
    }

    async fn all_rows_after(&self, after: Option<&StoredRow>) -> Result<Vec<StoredRow>> {
        // They only refer to their events, so all fit in the first page.
        let state = self.state.lock();
        let rows =
            state.consumers.values().flat_map(|it| it.rows.all()).filter(|_| after.is_none());
        Ok(Vec::from_iter(rows.map(|row| StoredRow {
            group: row.group,
            dead: matches!(row.state, DeliveryState::Dead { .. }),
            record: row.record.clone(),
        })))
    }

    async fn erased_among(&self, identities: Vec<String>) -> Result<HashSet<String>> {
        let state = self.state.lock();
        Ok(identities.into_iter().filter(|it| state.erased.contains_key(it)).collect())
    }
}
