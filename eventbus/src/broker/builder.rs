//! Setting a broker up.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Broker;
use super::checks::{self, Environment};
use super::hooks::Hooks;
use super::publisher::Publisher;
use super::registration::Registration;
use super::report::report_start;
use super::{registry, schedules};
use crate::consumer::config::Config;
use crate::consumer::definition::Definition;
use crate::consumer::layer::Layer;
use crate::engine::{Engine, Kind};
use crate::error::{BoxError, Error, Result};
use crate::event::envelope::Envelope;
use crate::event::headers::mistake_in_name;
use crate::event::limits::Limits;
use crate::runtime::node::Node;
use crate::runtime::settings::{Role, Settings};
use crate::runtime::worker;
use crate::store::NodeConfig;
use crate::time::LONGEST_WAIT;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// Starts every linked consumer on `engine`, with the default settings.
pub async fn run(engine: impl Engine) -> Result<Broker> {
    builder().run(engine).await
}

/// Begins a broker that needs state or settings.
pub fn builder() -> Builder {
    Builder {
        settings: Settings {
            node_config: NodeConfig::fresh(),
            retention: None,
            retention_by_name: Default::default(),
            unreadable_wait: Duration::from_secs(5 * 60),
            slow_handler: Duration::from_secs(30),
            linked: registry::consumers().iter().map(|it| it.id.to_owned()).collect(),
            idempotency_window: DAY,
            stop_timeout: Duration::from_secs(30),
            role: Role::Worker,
            inherited_headers: Vec::new(),
            states: Default::default(),
            lenders: Vec::new(),
            layers: Vec::new(),
            observers: Vec::new(),
            worker: |node, consumer| Box::pin(worker::work(node, consumer)),
        },
        hooks: Hooks::default(),
        changes: Vec::new(),
        only: None,
        subscribed: Vec::new(),
        problems: Vec::new(),
    }
}

/// An `async fn` is compiled in the crate that awaits it, with all that it calls. Behind this, that
/// is this crate, and not each application at each of its builds.
type Erased<T> = BoxFuture<'static, Result<T>>;

type ConfigChange = Box<dyn FnOnce(Config) -> Config + Send + Sync>;

/// A broker's settings. Mistakes in them are reported by [`Self::run`], all at once.
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) hooks: Hooks,
    /// By consumer ID.
    changes: Vec<(String, ConfigChange)>,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) subscribed: Vec<Registration>,
    problems: Vec<String>,
}

impl Builder {
    /// The value that handlers get as [`State<T>`](crate::State). There is one per type.
    pub fn state<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        if !self.settings.states.insert(value) {
            let name = type_name::<T>();
            self.problems
                .push(format!("`.state(…)` was given two `{name}`; wrap one in a type of its own"));
        }
        self
    }

    /// The pool from which handlers get their transactions, in a library other than sqlx 0.9. It
    /// must lead to the engine's database. There is one pool per type of connection.
    #[cfg(sql)]
    pub fn connections(mut self, pool: impl crate::drivers::ConnectionPool) -> Self {
        let (name, pool) = (std::any::type_name_of_val(&pool), crate::drivers::lender(pool));
        if self.settings.lenders.iter().any(|it| it.lends() == pool.lends()) {
            self.problems.push(format!(
                "`.connections(…)` was given `{name}` and another pool of its connections; keep one"
            ));
        }
        self.settings.lenders.push(pool);
        self
    }

    /// Registers and runs only the linked consumers and schedules with these IDs.
    pub fn only(mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.only.get_or_insert_default().extend(ids.into_iter().map(|id| id.as_ref().to_owned()));
        self
    }

    /// Runs this consumer too, whatever [`Self::only`] says.
    pub fn subscribe(mut self, registration: Registration) -> Self {
        self.subscribed.push(registration);
        self
    }

    /// Changes the options of the consumer with this ID, such as from the environment or in a test.
    ///
    /// ```
    /// let builder = eventbus::builder().configure("mail.receipt", |config| config.workers(32));
    /// ```
    pub fn configure(
        mut self,
        id: impl Into<String>,
        change: impl FnOnce(Config) -> Config + Send + Sync + 'static,
    ) -> Self {
        self.changes.push((id.into(), Box::new(change)));
        self
    }

    /// Runs `layer` around every attempt of every consumer. The first that is added is the outermost.
    pub fn layer(mut self, layer: impl Layer) -> Self {
        self.settings.layers.push(Arc::new(layer));
        self
    }

    /// Headers with these names pass from an event to those that its handler publishes.
    pub fn inherit_headers(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for name in names {
            let mistake = mistake_in_name(name.as_ref());
            self.problems.extend(mistake.map(|it| format!("`inherit_headers`: {it}")));
            self.settings.inherited_headers.push(name.as_ref().to_owned());
        }
        self
    }

    /// Shows `hook` each envelope that this broker is about to write, in the task that publishes. It
    /// may set headers, the tenant and the correlation ID. An error refuses the whole call with
    /// [`Error::InvalidEvent`]. Hooks run in the order in which they are added.
    ///
    /// ```
    /// let builder = eventbus::builder().on_publish(|envelope| {
    ///     envelope.set_header("release", env!("CARGO_PKG_VERSION"));
    ///     envelope.tenant().map(drop).ok_or_else(|| "every event needs a tenant".into())
    /// });
    /// ```
    pub fn on_publish(
        mut self,
        hook: impl Fn(&mut Envelope) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.on_publish.push(Box::new(hook));
        self
    }

    /// The role of a web process: like [`Self::publish_only`], but it runs the `broadcast`
    /// consumers, and needs their state.
    pub fn broadcast_only(mut self) -> Self {
        self.settings.role = Role::BroadcastOnly;
        self
    }

    /// Runs no consumer and no relay, and needs no state. The consumers are still registered, so
    /// that their backlog accrues for the nodes that do run them.
    pub fn publish_only(mut self) -> Self {
        self.settings.role = Role::PublishOnly;
        self
    }

    /// How long a node that has fallen silent keeps its work. Default: 15 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.node_config.lease = lease;
        self
    }

    /// How long handled events stay for replay. The store keeps the setting, so a node that does
    /// not call this changes nothing. Among live nodes, the longest wins. A new store has 7 days.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = Some(retention.min(LONGEST_WAIT));
        self
    }

    /// [`Self::retention`] for the events whose names fit a pattern, such as `audit.*`. Of several
    /// that fit, the one that spells out the most of the name decides. The store keeps each pattern's
    /// setting until a node gives it another.
    pub fn retention_of(mut self, pattern: impl Into<String>, retention: Duration) -> Self {
        let pattern = pattern.into();
        if pattern.is_empty()
            || pattern.contains(|it: char| it.is_control() || it.is_whitespace() || it == ',')
        {
            self.problems.push(format!("`retention_of` has {pattern:?}, which can match no event name; call it once for each pattern"));
        }
        self.settings.retention_by_name.insert(pattern, retention.min(LONGEST_WAIT));
        self
    }

    /// How long events that no running release of a consumer can read wait in their place. After
    /// that they are parked, until such a release starts. Default: 5 minutes.
    pub fn unreadable_wait(mut self, wait: Duration) -> Self {
        self.settings.unreadable_wait = wait.min(LONGEST_WAIT);
        self
    }

    /// How long a handler without a `timeout` may run before the log and
    /// [`Admin::status`](crate::Admin::status) name it. Default: 30 seconds.
    pub fn slow_handler(mut self, limit: Duration) -> Self {
        self.settings.slow_handler = limit.min(LONGEST_WAIT);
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
        self.settings.node_config.limits = limits;
        self
    }

    /// Checks the set-up, migrates the store, registers the consumers and starts them.
    pub async fn run(self, engine: impl Engine) -> Result<Broker> {
        self.run_on(engine.__choice().0).await
    }

    /// Asks a live store whether this binary could take it over, and changes nothing. It decodes
    /// every event that the consumers have yet to handle, and looks for backlogs under IDs that
    /// the binary no longer has. It needs no state.
    #[cfg(sql)]
    pub async fn check_deploy(self, engine: impl Engine) -> Result<crate::DeployReport> {
        self.check_deploy_on(engine.__choice().0).await
    }

    #[cfg(sql)]
    fn check_deploy_on(mut self, engine: Result<Kind>) -> Erased<crate::DeployReport> {
        Box::pin(async move {
            let (engine, consumers) = self.validate(engine, false)?;
            // A linked consumer that `only` leaves out is run by other nodes of the same binary.
            let linked =
                Vec::from_iter(registry::choose(None).0.into_iter().map(|it| it.definition));
            crate::admin::deploy::check(engine, &consumers, &linked).await
        })
    }

    pub(crate) fn run_on(self, engine: Result<Kind>) -> Erased<Broker> {
        Box::pin(self.start_node(engine))
    }

    async fn start_node(mut self, engine: Result<Kind>) -> Result<Broker> {
        let (engine, consumers) = self.validate(engine, true)?;
        let ids: Vec<_> = consumers.iter().map(|it| it.id.clone()).collect();
        let sources = engine.open(self.settings.node_config.clone(), true).await?;
        self.settings.states.insert(self.hooks);
        let (node, found) = Node::start(sources, self.settings, consumers).await?;
        node.in_background("gauges", crate::admin::gauges::report);
        // The test kit publishes them itself, as it moves its clock.
        if let hooks @ Hooks { test: None, .. } = Hooks::of(&node)
            && !hooks.schedules.is_empty()
        {
            node.in_background("schedules", schedules::keep_publishing);
        }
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
        let role = self.settings.role;
        problems.extend(self.subscribed.iter().filter_map(|it| checks::never_runs(it, role)));
        consumers.append(&mut self.subscribed);
        problems.extend(self.apply_changes(&mut consumers));
        problems.extend(registry::name_clashes().into_iter().chain(wrongly_chosen));
        self.hooks.schedules = schedules::choose(self.only.as_deref(), &mut problems);
        self.hooks.schedules.retain(|_| role == Role::Worker);
        let chosen = engine.as_ref().ok();
        problems.extend(settings_mistakes(&self.settings, chosen).map(str::to_owned));
        let provided = calls_handlers.then_some(&self.settings);
        let around =
            Environment { engine: chosen.map(Kind::name), role, provided, running: Vec::new() };
        problems.extend(checks::problems(&consumers, around));
        let engine = engine.map_err(|error| error.after(&mut problems))?;
        engine.check().map_err(|error| error.after(&mut problems))?;
        Error::check(problems)?;
        Ok((engine, consumers.into_iter().map(|it| it.definition).collect()))
    }

    /// Returns the mistakes. A change of a linked consumer that `only` leaves out is none.
    fn apply_changes(&mut self, consumers: &mut [Registration]) -> Vec<String> {
        let (linked, mut mistakes) = (&self.settings.linked, Vec::new());
        for (id, change) in self.changes.drain(..) {
            match consumers.iter_mut().find(|it| it.definition.id == id) {
                Some(Registration { definition, .. }) => {
                    definition.config = change(std::mem::take(&mut definition.config));
                }
                None if linked.contains(&id) => {}
                None => mistakes.push(format!(
                    "`configure` names {id:?}, which no consumer has; the linked ones are {linked:?}"
                )),
            }
        }
        mistakes
    }
}

fn settings_mistakes(
    settings: &Settings,
    engine: Option<&Kind>,
) -> impl Iterator<Item = &'static str> {
    [
        (
            !(SHORTEST_LEASE..=DAY).contains(&settings.node_config.lease),
            "`lease` must be from 100 ms to 24 hours",
        ),
        (settings.slow_handler < SHORTEST_LEASE, "`slow_handler` must be at least 100 ms"),
        (settings.idempotency_window.is_zero(), "`idempotency_window` must be longer than zero"),
        (
            settings.role != Role::Worker && matches!(engine, Some(Kind::Memory)),
            "`publish_only` and `broadcast_only` leave events to other nodes, which the memory engine \
             cannot have; use SQLite or PostgreSQL",
        ),
    ]
    .into_iter()
    .filter_map(|(wrong, mistake)| wrong.then_some(mistake))
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("role", &self.settings.role)
            .field("only", &self.only)
            .finish_non_exhaustive()
    }
}
