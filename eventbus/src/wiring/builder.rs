//! Setting a broker up.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::broker::Broker;
use super::checks::{self, Surroundings};
use super::engines::{Engine, Kind};
use super::registration::Registration;
use super::registry;
use crate::engine::roster::ConsumerState;
use crate::engine::store::Tenancy;
use crate::runtime::definition::Definition;
use crate::runtime::node::{Node, Settings, States};
use crate::runtime::publishing::Publisher;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::limits::Limits;
use crate::vocabulary::time::LONGEST_WAIT;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub(super) const IDEMPOTENCY_WINDOW: Duration = DAY;
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// Starts every linked consumer on `engine`, with the default settings.
pub async fn run(engine: impl Engine) -> Result<Broker> {
    builder().run(engine).await
}

/// Begins a broker that needs state or settings.
pub fn builder() -> Builder {
    Builder {
        settings: Settings {
            tenancy: Tenancy::fresh(),
            retention: 7 * DAY,
            idempotency_window: IDEMPOTENCY_WINDOW,
            stop_timeout: Duration::from_secs(30),
            publish_only: false,
            #[cfg(feature = "testing")]
            rig: None,
        },
        states: States::default(),
        only: None,
        subscribed: Vec::new(),
        problems: Vec::new(),
    }
}

/// A broker's settings. Mistakes in them are reported by [`Self::run`], all at once.
#[must_use]
pub struct Builder {
    pub(super) settings: Settings,
    states: States,
    pub(super) only: Option<Vec<String>>,
    pub(super) subscribed: Vec<Registration>,
    problems: Vec<String>,
}

impl Builder {
    /// The value that handlers get as [`State<T>`](crate::State). There is one per type.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        if self.states.insert(TypeId::of::<T>(), Arc::new(value)).is_some() {
            let name = type_name::<T>();
            self.problems
                .push(format!("`.state(…)` was given two `{name}`; wrap one in a type of its own"));
        }
        self
    }

    /// Registers and runs only the linked consumers with these IDs.
    pub fn only(mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.only.get_or_insert_default().extend(ids.into_iter().map(|id| id.as_ref().to_owned()));
        self
    }

    /// Runs this consumer too, whatever [`Self::only`] says.
    pub fn subscribe(mut self, registration: Registration) -> Self {
        self.subscribed.push(registration);
        self
    }

    /// Runs no consumer and no relay, and needs no state. The consumers are still registered, so
    /// that their backlog accrues for the nodes that do run them.
    pub fn publish_only(mut self) -> Self {
        self.settings.publish_only = true;
        self
    }

    /// How long a node that has fallen silent keeps its work. Default: 15 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.tenancy.lease = lease;
        self
    }

    /// How long handled events stay for replay. Default: 7 days. Of the nodes that share a store,
    /// the one with the shortest decides.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention.min(LONGEST_WAIT);
        self
    }

    /// How long an [idempotency key](crate::Publish::idempotency_key) is kept. Default: 24 hours.
    pub fn idempotency_window(mut self, window: Duration) -> Self {
        self.settings.idempotency_window = window.min(LONGEST_WAIT);
        self
    }

    /// How long [`Broker::stop`] waits for handlers in flight. Default: 30 seconds.
    pub fn stop_timeout(mut self, timeout: Duration) -> Self {
        self.settings.stop_timeout = timeout.min(LONGEST_WAIT);
        self
    }

    /// The sizes past which input is refused.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.tenancy.limits = limits;
        self
    }

    /// Checks the set-up, migrates the store, registers the consumers and starts them.
    pub async fn run(self, engine: impl Engine) -> Result<Broker> {
        // Boxed, so that callers' futures stay small and are compiled once.
        Box::pin(self.run_on(engine.__choice().0)).await
    }

    /// Asks a live store whether this binary could take it over, and changes nothing. It decodes
    /// every event that the consumers have yet to handle, and looks for backlogs under IDs that
    /// the binary no longer has. It needs no state.
    #[cfg(sql)]
    pub async fn check_deploy(mut self, engine: impl Engine) -> Result<crate::DeployReport> {
        let (engine, consumers) = self.validate(engine.__choice().0, false)?;
        Box::pin(super::deploy::check(engine, &consumers)).await
    }

    pub(super) async fn run_on(mut self, engine: Result<Kind>) -> Result<Broker> {
        let (engine, consumers) = self.validate(engine, !self.settings.publish_only)?;
        let ids: Vec<_> = consumers.iter().map(|it| it.id.clone()).collect();
        let store = engine.open(self.settings.tenancy.clone(), true).await?;
        let (node, found) = Node::start(store, self.settings, self.states, consumers).await?;
        node.while_metered("gauges", super::gauges::report);
        report_start(&node, &ids, self.only.is_some(), &found);
        Ok(Broker(Publisher::new(node)))
    }

    /// The engine and the consumers, or every mistake in the set-up.
    fn validate(
        &mut self,
        engine: Result<Kind>,
        calls_handlers: bool,
    ) -> Result<(Kind, Vec<Definition>)> {
        let mut problems = std::mem::take(&mut self.problems);
        let (mut consumers, wrongly_chosen) = registry::choose(self.only.as_deref());
        consumers.append(&mut self.subscribed);
        problems.extend(registry::name_clashes().into_iter().chain(wrongly_chosen));
        let chosen = engine.as_ref().ok();
        problems.extend(settings_mistakes(&self.settings, chosen).map(str::to_owned));
        let states = calls_handlers.then_some(&self.states);
        let around = Surroundings { engine: chosen.map(Kind::name), states, running: Vec::new() };
        problems.extend(checks::problems(&consumers, around));
        let engine = engine.map_err(|error| error.after(&mut problems))?;
        engine.check().map_err(|error| error.after(&mut problems))?;
        Error::check(problems)?;
        Ok((engine, consumers.into_iter().map(|it| it.definition).collect()))
    }
}

fn settings_mistakes(
    settings: &Settings,
    engine: Option<&Kind>,
) -> impl Iterator<Item = &'static str> {
    [
        (
            !(SHORTEST_LEASE..=DAY).contains(&settings.tenancy.lease),
            "`lease` must be from 100 ms to 24 hours",
        ),
        (settings.idempotency_window.is_zero(), "`idempotency_window` must be longer than zero"),
        (
            settings.publish_only && matches!(engine, Some(Kind::Memory)),
            "`publish_only` leaves events to other nodes, which the memory engine cannot have; use \
             SQLite or PostgreSQL",
        ),
    ]
    .into_iter()
    .filter_map(|(wrong, mistake)| wrong.then_some(mistake))
}

fn report_start(node: &Node, ids: &[String], chosen: bool, found: &[ConsumerState]) {
    let (engine, publish_only) = (node.traits.name, node.settings.publish_only);
    tracing::info!(engine, node = node.id(), publish_only, consumers = ?ids, "the event bus is running");
    if ids.is_empty() && !chosen {
        tracing::warn!(
            "no consumer is linked; the linker drops a crate that no code names, and its consumers \
             with it, so add `use that_crate as _;`"
        );
    }
    if publish_only {
        return;
    }
    let linked = registry::consumers();
    let known = ids.iter().map(String::as_str).chain(linked.iter().map(|it| it.id));
    let known: Vec<_> =
        known.filter_map(|id| ConsumerState::find(found, id)).map(|it| it.key).collect();
    for orphan in
        found.iter().filter(|it| !known.contains(&it.key) && !it.broadcast && !it.is_running())
    {
        tracing::warn!(
            consumer = ?orphan.id,
            "the store has an orphan: a consumer that this binary lacks and no node runs; its \
             backlog is kept until you run it, take it over with `renamed_from`, or delete it"
        );
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
