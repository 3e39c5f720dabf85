//! One running broker, and how it starts.

use std::any::TypeId;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt as _;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::consumer::Consumer;
use super::definition::Definition;
use super::feed::Feed;
use super::lease::{self, LeaseClock};
use super::stopping::{Crew, Shutdown};
use super::telemetry::NodeTelemetry;
use super::troubles::{Backoff, Concern, Troubles};
use super::watcher::{self, Watch};
use super::{keeper, maintenance, worker};
use crate::engine::roster::ConsumerState;
use crate::engine::store::{Store, Tenancy, Traits};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::event::AnyValue;
use crate::vocabulary::failure::panic_message;

pub(crate) type States = HashMap<TypeId, Arc<AnyValue>>;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub tenancy: Tenancy,
    pub retention: Duration,
    pub idempotency_window: Duration,
    pub stop_timeout: Duration,
    pub publish_only: bool,
    #[cfg(feature = "testing")]
    pub rig: Option<Arc<dyn super::rig::Rig>>,
}

pub(crate) struct Node {
    pub store: Arc<dyn Store>,
    pub traits: Traits,
    /// The same store, if it has Kafka.
    #[cfg(kafka)]
    pub(super) kafka: Option<Arc<crate::engine::kafka::KafkaStore>>,
    pub settings: Settings,
    pub states: States,
    /// Held from checking new consumers against the running ones until they run too.
    pub enrolling: tokio::sync::Mutex<()>,
    pub(super) consumers: Mutex<Vec<Arc<Consumer>>>,
    pub(super) watch: Watch,
    pub(super) feed: Feed,
    pub(super) lease: LeaseClock,
    pub(super) troubles: Troubles,
    pub(super) telemetry: NodeTelemetry,
    pub(super) shutdown: Shutdown,
    /// Shared by recorded attempts, and taken whole by one that must run alone.
    pub(super) care: tokio::sync::RwLock<()>,
    /// Notified whenever a keeper has saved or claimed something.
    pub(super) progressed: Notify,
}

impl Node {
    /// Prepares the store and starts the consumers, and returns all that the store has. If it
    /// fails or is dropped, nothing is left running.
    pub async fn start(
        store: Arc<dyn Store>,
        settings: Settings,
        states: States,
        consumers: Vec<Definition>,
    ) -> Result<(Arc<Self>, Vec<ConsumerState>)> {
        struct StopOnDrop(Option<Arc<Node>>);
        impl Drop for StopOnDrop {
            fn drop(&mut self) {
                self.0.iter().for_each(Node::begin_to_stop);
            }
        }

        let traits = store.traits();
        let node = Arc::new(Self {
            lease: LeaseClock::new(traits.durable.then_some(settings.tenancy.lease)),
            #[cfg(kafka)]
            kafka: store.clone().kafka(),
            store,
            traits,
            settings,
            states,
            enrolling: tokio::sync::Mutex::default(),
            consumers: Mutex::default(),
            watch: Watch::default(),
            feed: Feed::default(),
            troubles: Troubles::default(),
            telemetry: NodeTelemetry::start(),
            shutdown: Shutdown::default(),
            care: tokio::sync::RwLock::default(),
            progressed: Notify::new(),
        });
        let mut guard = StopOnDrop(Some(node.clone()));
        node.store.prepare(true).await?;
        #[cfg(kafka)]
        let consumers = node.with_forwarder(consumers)?;
        node.enrol(consumers).await?;
        let registered = node.store.survey().await?;
        if !node.settings.publish_only {
            node.start_chores();
        }
        guard.0 = None;
        Ok((node, registered))
    }

    fn start_chores(self: &Arc<Self>) {
        let chores = &self.shutdown.chores;
        self.supervise(chores, "watcher", watcher::watch);
        self.supervise(chores, "listener", watcher::listen);
        self.supervise(chores, "pruner", maintenance::prune);
        if self.traits.durable {
            self.supervise(chores, "heartbeat", lease::renew);
            self.supervise(chores, "burier", lease::bury);
        }
        #[cfg(kafka)]
        self.supervise(chores, "Kafka watcher", super::kafka::watch);
    }

    /// Registers the consumers, and runs them unless the node only publishes.
    pub async fn enrol(self: &Arc<Self>, definitions: Vec<Definition>) -> Result<()> {
        let joins = !self.settings.publish_only;
        let declarations: Vec<_> = definitions.iter().map(Definition::declaration).collect();
        let known = self.store.survey().await?;
        // A new consumer begins at the head, so what was published before it has to be in the log.
        if declarations.iter().any(|it| ConsumerState::find(&known, &it.id).is_none()) {
            watcher::relay_backlog(&*self.store).await?;
        }
        self.shutdown.has_joined.store(joins, SeqCst);
        self.store.register(&declarations, joins).await?;
        if !joins {
            return Ok(());
        }
        let mut running = self.consumers.lock();
        self.check_not_stopping()?;
        for definition in definitions {
            #[cfg(feature = "testing")]
            let definition = self.rigged_definition(definition);
            let consumer = Arc::new(Consumer::new(self, definition));
            running.push(consumer.clone());
            let workers = consumer.definition.config.workers;
            #[cfg(feature = "testing")]
            let workers = if self.rig().is_some_and(|rig| rig.runs_jobs()) { 0 } else { workers };
            for _ in 0..workers {
                let consumer = consumer.clone();
                let work = move |node| worker::work(node, consumer.clone());
                self.supervise(&self.shutdown.workers, "worker", work);
            }
            let keep = move |node| keeper::keep(node, consumer.clone());
            self.supervise(&self.shutdown.keepers, "keeper", keep);
        }
        self.ask_for_survey();
        Ok(())
    }

    pub fn id(&self) -> &str {
        &self.settings.tenancy.node
    }

    pub(super) fn running(&self) -> Vec<Arc<Consumer>> {
        self.consumers.lock().clone()
    }

    /// The ID of each running consumer, with the one that it is renamed from.
    pub fn identities(&self) -> Vec<(String, Option<String>)> {
        let identity = |it: &Definition| (it.id.clone(), it.config.renamed_from.clone());
        self.consumers.lock().iter().map(|consumer| identity(&consumer.definition)).collect()
    }

    /// Runs a task until it returns or its crew is dismissed, and starts it again if it panics.
    pub(super) fn supervise<Task: Future<Output = ()> + Send>(
        self: &Arc<Self>,
        crew: &Crew,
        name: &'static str,
        task: impl Fn(Arc<Self>) -> Task + Send + 'static,
    ) {
        let node = self.clone();
        crew.spawn(async move {
            let mut backoff = Backoff::default();
            while let Err(panic) = AssertUnwindSafe(task(node.clone())).catch_unwind().await {
                let cause = format!("the {name} task panicked: {}", panic_message(&*panic));
                node.troubles.report(Concern::Task, name, &cause);
                backoff.wait().await;
                node.troubles.clear(Concern::Task, name);
            }
        });
    }

    pub async fn health(&self) -> Result<()> {
        const ANSWER_WITHIN: Duration = Duration::from_secs(3);
        self.check_not_stopping()?;
        if let Some(trouble) = self.troubles.worst() {
            return Err(Error::Unhealthy(trouble));
        }
        if !self.settings.publish_only && !self.lease.is_valid() {
            return Err(Error::Unhealthy(
                "its lease has run out and is not yet renewed".to_owned(),
            ));
        }
        match tokio::time::timeout(ANSWER_WITHIN, self.store.prepare(false)).await {
            Ok(answer) => answer.map_err(|error| Error::Unhealthy(error.to_string())),
            Err(_) => {
                Err(Error::Unhealthy(format!("the store gave no answer for {ANSWER_WITHIN:?}")))
            }
        }
    }
}
