//! What sagas ask of an engine. To it, an instance's state is only text.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::inspect::Span;
use crate::consumer::progress::GroupId;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::{Position, Publication, Record};
use crate::scheduler::membership::ConsumerKey;

const HISTORY_KEPT: usize = 20;

/// One run of a saga, for one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SagaInstance {
    /// The text of its events' key field.
    pub key: String,
    /// The tenant of the event that started it.
    pub tenant: Option<String>,
    /// That event's correlation ID, which all that the instance publishes has too.
    pub correlation_id: String,
    /// How far it has come.
    pub phase: SagaPhase,
    /// Its state as it is stored. It has none before its start.
    pub json: Option<String>,
    /// Those that are set, in order of name.
    pub timers: Vec<SagaTimer>,
    /// The last 20 things that happened to it, oldest first.
    pub history: Vec<SagaStep>,
    /// How many events it had no step for, such as a second start.
    pub ignored: u64,
    /// When it started, or when its first early event came.
    pub started_at: SystemTime,
    /// When it last changed.
    pub updated_at: SystemTime,
    /// The delayed events that hold its early events, oldest first.
    pub(crate) early: Vec<EventId>,
    /// When it is pruned. An open one never is.
    pub(crate) expires_at: Option<SystemTime>,
}

/// How far a [`SagaInstance`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SagaPhase {
    /// It has early events, and no start yet.
    Waiting,
    /// It has started, and is not over.
    Open,
    /// A step has completed it.
    Completed,
    /// An operator has ended it.
    Ended,
}

/// A timer that a [`SagaInstance`] has set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SagaTimer {
    /// The name of its function.
    pub name: String,
    /// When it fires.
    pub due_at: SystemTime,
    /// The one delayed event that fires it.
    pub(crate) event: EventId,
}

/// One entry of a [`SagaInstance`]'s history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SagaStep {
    /// When it happened.
    pub at: SystemTime,
    /// The name of the event or the timer. It is empty for an operator's command.
    pub cause: String,
    /// The event's ID, or else empty.
    pub event_id: String,
    /// What came of it.
    pub effect: SagaEffect,
}

/// What came of a [`SagaStep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SagaEffect {
    /// The event came before the start, and was kept for it.
    Kept,
    /// The event started the instance.
    Started,
    /// A step ran.
    Handled,
    /// A step ran, and completed the instance.
    Completed,
    /// No step takes the event in this phase.
    Ignored,
    /// An operator ended the instance.
    Ended,
}

impl SagaEffect {
    pub(crate) fn ran_a_step(self) -> bool {
        matches!(self, Self::Started | Self::Handled | Self::Completed)
    }
}

macro_rules! displayed_as_serialized {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
displayed_as_serialized!(SagaPhase, SagaEffect);

impl SagaInstance {
    /// Its state, if it has one that decodes as an `S`.
    pub fn state<S: DeserializeOwned>(&self) -> Option<S> {
        serde_json::from_str(self.json.as_deref()?).ok()
    }

    /// The one of those that a [`Lookup`] has found which an event of this tenant reaches.
    pub(crate) fn choose<'a>(found: &'a [Self], tenant: Option<&str>) -> Result<Option<&'a Self>> {
        match (found.iter().find(|it| it.tenant.as_deref() == tenant), found) {
            (None, [only]) => Ok(Some(only)),
            (None, [first, ..]) => Err(Error::Refused(format!(
                "several tenants have an instance with the key {:?}; say which tenant is meant",
                first.key
            ))),
            (own, _) => Ok(own),
        }
    }

    pub(crate) fn note(&mut self, step: SagaStep) {
        self.updated_at = step.at;
        self.history.push(step);
        self.history.drain(..self.history.len().saturating_sub(HISTORY_KEPT));
    }

    /// Returns the delayed events that it no longer wants.
    pub(crate) fn close(&mut self, phase: SagaPhase, now: SystemTime) -> Vec<EventId> {
        /// Until then, a late event is known to be one.
        const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
        (self.phase, self.expires_at) = (phase, Some(now + KEPT));
        self.timers.drain(..).map(|it| it.event).chain(self.early.drain(..)).collect()
    }
}

/// Which instances of a saga to list. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SagaFilter {
    pub(crate) phase: Option<SagaPhase>,
    pub(crate) tenant: Option<String>,
    pub(crate) started_before: Option<SystemTime>,
    pub(crate) text: Option<String>,
    pub(crate) has_ignored: bool,
}

impl SagaFilter {
    /// Every instance.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only those in this phase.
    pub fn phase(self, phase: SagaPhase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    /// Only those of this tenant.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Only those that started at or before this time.
    pub fn started_before(self, time: SystemTime) -> Self {
        Self { started_before: Some(time), ..self }
    }

    /// Only those whose state's JSON contains exactly this text, such as `"paid":false`.
    pub fn containing(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }

    /// Only those that have ignored an event.
    pub fn has_ignored(self) -> Self {
        Self { has_ignored: true, ..self }
    }
}

/// How many instances a saga has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InstanceCounts {
    pub open: u64,
    pub oldest_open: Option<SystemTime>,
    pub waiting: u64,
    pub ignored: u64,
}

/// The instances of a key that an event may reach: its tenant's and the one without a tenant. If
/// the event has no tenant, they are the latter and up to two others.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub saga: ConsumerKey,
    pub key: &'a str,
    pub tenant: Option<&'a str>,
}

/// What a step needs besides its instance.
#[derive(Clone, Copy)]
pub(crate) struct StepNeeds {
    pub group: GroupId,
    pub early_events: bool,
    /// To know whether an event of its group has failed in another lane.
    #[cfg_attr(not(sql), expect(dead_code))]
    pub other_lanes: bool,
    /// Its own event has failed, so only a dead letter counts. Two retries would wait for each other.
    #[cfg_attr(not(sql), expect(dead_code))]
    pub has_failed: bool,
}

pub(crate) struct Found {
    /// By the store's clock.
    pub now: SystemTime,
    pub instances: Vec<SagaInstance>,
    /// Those of their early events that are still delayed, in no order.
    pub early: Vec<Arc<Record>>,
    pub failed_elsewhere: bool,
}

/// What is written about one key, all or nothing.
#[derive(Default)]
pub(crate) struct Changes {
    /// The tenants whose instances are deleted.
    pub remove: Vec<Option<String>>,
    pub put: Option<SagaInstance>,
    pub cancel: Vec<EventId>,
    pub publish: Vec<Publication>,
}

pub(crate) type Decide<'a> = &'a (dyn Fn(&Found) -> Result<Changes> + Sync);

#[async_trait]
pub(crate) trait SagaStore {
    async fn find_instances(&self, lookup: Lookup<'_>) -> Result<Vec<SagaInstance>>;

    /// Writes what `decide` makes of the instances, which no step changes meanwhile. It says
    /// whether that changed any.
    async fn change_instances(&self, lookup: Lookup<'_>, decide: Decide<'_>) -> Result<bool>;

    /// Oldest first.
    async fn list_instances(
        &self,
        saga: ConsumerKey,
        filter: &SagaFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<SagaInstance>>;

    /// The next few instances, in an order of the store's that their changes do not affect.
    async fn instances_after(
        &self,
        saga: ConsumerKey,
        after: Option<&SagaInstance>,
    ) -> Result<Vec<SagaInstance>>;

    async fn count_instances(&self, saga: ConsumerKey) -> Result<InstanceCounts>;

    /// Stores each position's group hash unless it has one, and returns those that are stored.
    /// Releases may read different keys in an event, and each would then leave it to another lane.
    async fn agree_on_groups(
        &self,
        saga: ConsumerKey,
        proposed: &[(Position, i64)],
    ) -> Result<Vec<(Position, i64)>>;

    /// Those that have been agreed on, in order. Each is kept until all lanes have passed it.
    async fn agreed_groups(&self, saga: ConsumerKey, span: Span) -> Result<Vec<(Position, i64)>>;
}
