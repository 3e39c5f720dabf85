//! Which events an erasure is for.

use crate::error::{Error, Result};
use crate::event::record::Record;
use crate::store::inspection::EventFilter;
use crate::store::sagas::{SagaInstance, SagaStep};

/// Which events to [erase](crate::Admin::erase): those that meet all of its conditions. It needs
/// at least one.
///
/// ```
/// let filter = eventbus::EraseFilter::new().tenant("acme").key("customer-7");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EraseFilter {
    pub(super) events: EventFilter,
    headers: Vec<(String, String)>,
}

impl EraseFilter {
    /// One with no condition yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this tenant's events.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { events: self.events.tenant(tenant), ..self }
    }

    /// Only those with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { events: self.events.key(key), ..self }
    }

    /// Only those whose name fits. `*` stands for any run of characters, `?` for one.
    pub fn name(self, pattern: impl Into<String>) -> Self {
        Self { events: self.events.name(pattern), ..self }
    }

    /// Only the one with this ID.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { events: self.events.id(id), ..self }
    }

    /// Only those that have this header with this value. Each call adds a condition.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.is_only_for_owners() && self.events.tenant.is_none() && self.events.key.is_none() {
            let fix = "an erasure needs a tenant, a key, a name, a header or an event's ID; nothing was erased";
            return Err(Error::Refused(fix.to_owned()));
        }
        Ok(())
    }

    /// Whether it has no condition but a tenant or a key.
    fn is_only_for_owners(&self) -> bool {
        self.events.name.is_none() && self.events.id.is_none() && self.headers.is_empty()
    }

    pub(super) fn whole_tenant(&self) -> Option<&str> {
        self.events
            .tenant
            .as_deref()
            .filter(|it| !it.is_empty() && self.is_only_for_owners() && self.events.key.is_none())
    }

    pub(super) fn fits(&self, record: &Record) -> bool {
        self.events.accepts(record)
            && self.headers.iter().all(|(name, value)| record.envelope.header(name) == Some(value))
    }

    /// Whether all its conditions but the key fit an event of which only this is still known.
    pub(super) fn fits_trace(&self, id: &str, name: &str, tenant: Option<&str>) -> bool {
        let events = &self.events;
        self.headers.is_empty()
            && events.id.as_ref().is_none_or(|it| it == id)
            && events.name.as_ref().is_none_or(|it| it.matches(name))
            && (events.tenant.is_none() || events.tenant.as_deref() == tenant)
    }

    /// Its key stands for those of its events.
    pub(super) fn fits_instance(&self, instance: &SagaInstance) -> bool {
        let fits =
            |it: &SagaStep| self.fits_trace(&it.event_id, &it.cause, instance.tenant.as_deref());
        self.events.key.as_ref().is_none_or(|it| *it == instance.key)
            && instance
                .history
                .iter()
                .filter(|it| self.is_only_for_owners() || it.effect.ran_a_step())
                .any(fits)
    }
}
