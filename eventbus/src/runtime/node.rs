//! One running broker: its parts, and how they start.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;

use super::consumer::Consumers;
use super::lease::{self, LeaseClock};
use super::maintenance::{self, Retention};
use super::poller::{self, Poller};
use super::presence::{self, Announcer};
use super::settings::Settings;
use super::shutdown::{self, Shutdown, TaskGroup};
use super::source::Sources;
use super::waiters::{self, Waiters};
use super::{registration, running, watchdog};
use crate::consumer::definition::Definition;
use crate::error::{Error, Result, panic_message};
use crate::health::{Backoff, Component, HealthRegistry};
use crate::scheduler::membership::ConsumerState;
use crate::store::{Capabilities, Store};
use crate::telemetry::NodeTelemetry;

pub(crate) struct Node {
    #[allow(dead_code, reason = "only a SQL store has calls that block")]
    pub runtime: tokio::runtime::Handle,
    pub settings: Settings,
    pub store: Arc<dyn Store>,
    pub capabilities: Capabilities,
    pub sources: Sources,
    pub consumers: Consumers,
    pub poller: Poller,
    pub shutdown: Shutdown,
    pub telemetry: NodeTelemetry,
    pub announcer: Announcer,
    pub waiters: Waiters,
    pub(super) lease: LeaseClock,
    pub(super) retention: Retention,
}

impl Node {
    /// Prepares the store and starts the consumers, and returns all that the store has. If it
    /// fails or is dropped, nothing is left running.
    pub async fn start(
        sources: Sources,
        settings: Settings,
        mut consumers: Vec<Definition>,
    ) -> Result<(Arc<Self>, Vec<ConsumerState>)> {
        struct StopOnDrop(Option<Arc<Node>>);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.iter().for_each(Node::begin_to_stop);
            }
        }

        let (store, capabilities) = (sources.store(), sources.store().capabilities());
        let node = Arc::new(Self {
            lease: LeaseClock::new(capabilities.durable.then_some(settings.node_config.lease)),
            retention: Retention::new(settings.retention),
            announcer: Announcer::new(&settings, capabilities.durable),
            runtime: tokio::runtime::Handle::current(),
            settings,
            store,
            capabilities,
            sources,
            consumers: Consumers::default(),
            poller: Poller::default(),
            waiters: Waiters::default(),
            shutdown: Shutdown::default(),
            telemetry: NodeTelemetry::start(),
        });
        let mut guard = StopOnDrop(Some(node.clone()));
        node.sources.prepare(true).await?;
        for lender in node.settings.lenders.iter().filter(|_| node.settings.role.polls()) {
            node.store.check_lender(&**lender).await?;
        }
        consumers.extend(node.sources.main().clone().forwarder(node.settings.role)?);
        registration::register(&node, consumers).await?;
        node.announcer.announce(&*node.store).await?;
        let registered = node.store.snapshot().await?;
        node.start_background_tasks();
        guard.0 = None;
        Ok((node, registered))
    }

    fn start_background_tasks(self: &Arc<Self>) {
        let (durable, polls) = (self.capabilities.durable, self.settings.role.polls());
        self.in_background("waiters", waiters::serve);
        if durable {
            self.in_background("announcer", presence::keep_announcing);
        }
        if polls {
            self.in_background("poller", poller::keep_polling);
            self.in_background("listener", poller::listen);
            self.in_background("pruner", maintenance::prune);
            self.in_background("watchdog", watchdog::watch);
            self.in_background("source", async |node| node.sources.main().watch().await);
        }
        if durable && polls {
            self.in_background("heartbeat", lease::renew);
            self.in_background("reaper", lease::reap);
        }
    }

    pub fn id(&self) -> &str {
        &self.settings.node_config.node
    }

    pub fn health(&self) -> &HealthRegistry {
        &self.settings.node_config.health
    }

    /// Runs a task until it returns or the node has stopped.
    pub fn in_background<Task: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        name: &'static str,
        task: impl Fn(Arc<Self>) -> Task + Send + 'static,
    ) {
        self.supervise(&self.shutdown.background, name, task);
    }

    /// Runs a task until it returns or its group is cancelled, and starts it again if it panics.
    pub(super) fn supervise<Task: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        group: &TaskGroup,
        name: &'static str,
        task: impl Fn(Arc<Self>) -> Task + Send + 'static,
    ) {
        let node = self.clone();
        group.spawn(async move {
            let mut backoff = Backoff::default();
            while let Err(panic) = AssertUnwindSafe(task(node.clone())).catch_unwind().await {
                let cause = format!("the {name} task panicked: {}", panic_message(&*panic));
                node.health().report(Component::Task, name, &cause);
                backoff.wait().await;
                node.health().clear(Component::Task, name);
            }
        });
    }

    pub async fn check_health(&self) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(3);
        self.shutdown.check_not_stopping()?;
        if let Some(problem) = self.health().worst() {
            return Err(Error::Unhealthy(problem));
        }
        if self.settings.role.polls() && !self.lease.is_valid() {
            return Err(Error::Unhealthy(
                "its lease has run out and is not yet renewed".to_owned(),
            ));
        }
        match tokio::time::timeout(TIMEOUT, self.store.check_health()).await {
            Ok(answer) => answer.map_err(|error| Error::Unhealthy(error.to_string())),
            Err(_) => Err(Error::Unhealthy(format!("the store gave no answer for {TIMEOUT:?}"))),
        }
    }

    /// Refuses a write on another connection that would wait for the caller's own transaction.
    pub fn check_may_write(&self) -> Result<()> {
        let in_transaction = running::with(self, |attempt| attempt.outgoing.is_some());
        if self.capabilities.one_writer && in_transaction == Some(true) {
            return Err(Error::Refused(format!(
                "this handler holds {}'s write lock, so the call would wait for it for ever; leave \
                 it to a handler that takes no connection",
                self.capabilities.name
            )));
        }
        Ok(())
    }

    /// The work is done by a task of its own, so it is finished even if no one waits for it.
    pub fn begin_to_stop(self: &Arc<Self>) {
        shutdown::begin(self);
    }

    pub async fn stop(self: &Arc<Self>) -> Result<()> {
        self.begin_to_stop();
        // A handler that stops its own broker cannot wait for itself.
        if running::is_in_handler(self) { Ok(()) } else { self.shutdown.ended().await }
    }
}
