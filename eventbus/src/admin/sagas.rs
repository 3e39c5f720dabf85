//! Seeing and ending the instances of sagas.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Admin;
use super::status::{age, seconds};
use crate::error::{Error, Result};
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::store::sagas::{
    Changes, Found, InstanceCounts, Lookup, SagaEffect, SagaFilter, SagaInstance, SagaPhase,
    SagaStep,
};

/// A saga's part of its [`ConsumerStatus`](crate::ConsumerStatus).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SagaStatus {
    /// The instances that have started and are not over.
    pub open: u64,
    /// The age of the oldest of those.
    #[serde(rename = "oldest_open_seconds", serialize_with = "seconds")]
    pub oldest_open: Option<Duration>,
    /// The instances that have early events, and no start yet.
    pub waiting: u64,
    /// The events that no step took, among the instances that are still stored.
    pub ignored: u64,
}

impl SagaStatus {
    pub(super) fn new(
        InstanceCounts { open, oldest_open, waiting, ignored }: InstanceCounts,
        now: SystemTime,
    ) -> Self {
        Self { open, oldest_open: age(oldest_open, now), waiting, ignored }
    }
}

impl Admin {
    /// Up to `limit` instances of a saga, oldest first, after `skip`.
    pub async fn saga_instances(
        &self,
        saga: &str,
        filter: &SagaFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<SagaInstance>> {
        let (saga, mut found) = (self.saga_key(saga).await?, Vec::new());
        while found.len() < limit {
            let (skip, wanted) = (skip.saturating_add(found.len()), limit - found.len());
            let page = self.store()?.list_instances(saga, filter, skip, wanted).await?;
            if page.is_empty() {
                break;
            }
            found.extend(page);
        }
        Ok(found)
    }

    /// The instance that an event with this key and tenant would reach. Without a tenant, it is an
    /// error if several tenants have one.
    pub async fn saga_instance(
        &self,
        saga: &str,
        key: &str,
        tenant: Option<&str>,
    ) -> Result<Option<SagaInstance>> {
        let found = self
            .store()?
            .find_instances(Lookup { saga: self.saga_key(saga).await?, key, tenant })
            .await?;
        Ok(SagaInstance::choose(&found, tenant)?.cloned())
    }

    /// Ends that instance and cancels its timers, with no step run. `false` means that it is not open.
    pub async fn end_saga_instance(
        &self,
        saga: &str,
        key: &str,
        tenant: Option<&str>,
    ) -> Result<bool> {
        let end = |Found { now, instances, .. }: &Found| {
            let open =
                SagaInstance::choose(instances, tenant)?.filter(|it| it.phase == SagaPhase::Open);
            let Some(mut instance) = open.cloned() else { return Ok(Changes::default()) };
            let cancel = instance.close(SagaPhase::Ended, *now);
            let (cause, event_id) = Default::default();
            instance.note(SagaStep { at: *now, cause, event_id, effect: SagaEffect::Ended });
            Ok(Changes { put: Some(instance), cancel, ..Changes::default() })
        };
        let lookup = Lookup { saga: self.saga_key(saga).await?, key, tenant };
        self.store_for_writing()?.change_instances(lookup, &end).await
    }

    async fn saga_key(&self, id: &str) -> Result<ConsumerKey> {
        match ConsumerState::require(&self.store()?.snapshot().await?, id)? {
            saga if saga.flow.is_saga => Ok(saga.key),
            _ => Err(Error::Refused(format!("{id:?} is a consumer, and no saga"))),
        }
    }
}
