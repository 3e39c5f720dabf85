//! Kafka as a node's source.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::client::{Activity, ClientFactory, Problems};
use super::cluster::Cluster;
use super::consuming::KafkaReader;
use super::converting::Converters;
use super::groups::Groups;
use super::inspecting::Stuck;
use super::probe::Probe;
use super::skipped::Skipped;
use super::topics::TopicSelection;
use super::wire::{Decoder, Encoder};
use super::{FORWARDER, Options, catching_up, forwarding};
use crate::consumer::definition::Definition;
use crate::error::{Error, Result};
use crate::event::message::Selection;
use crate::event::record::{Position, SAGA};
use crate::runtime::consumer::Consumer;
use crate::runtime::node::Node;
use crate::runtime::settings::Role;
use crate::runtime::source::{Goal, Meet, Reader, Source, Waiting, partitions};
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::LogFloor;
use crate::scheduler::registration::Declaration;
use crate::scheduler::seeking::Seek;
use crate::store::inspect::Overview;
use crate::store::row::{corrupt, only_row};
use crate::store::sql::{SqlStore, query};
use crate::store::{Control as _, Membership as _};

/// How long a step that can do without Kafka waits for it.
const OPTIONAL_STEP_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct KafkaSource {
    pub(super) sql: Arc<SqlStore>,
    pub(super) cluster: Cluster,
    pub(super) groups: Groups,
    /// The consumers that this node has registered to read Kafka.
    pub(super) declared: Mutex<HashMap<ConsumerKey, Declared>>,
    /// The IDs of those that it runs on the log, beside a forwarder.
    pub(super) mirrored_from_log: Mutex<BTreeSet<String>>,
    pub(super) stuck: Mutex<Vec<Weak<Stuck>>>,
    pub(super) probe: tokio::sync::Mutex<Option<Probe>>,
    pub(super) converters: Converters,
    pub(super) skipped: Skipped,
    /// Held while events are sent or set aside.
    pub(super) forwarding: tokio::sync::Mutex<()>,
    /// The forwarder has set events aside.
    pub(super) set_aside: Notify,
    pub(super) reading: Activity,
    pub(super) sending: Activity,
    /// Those of the last look.
    pub(super) problems: Mutex<Problems>,
    /// Asks for a look at Kafka before the next is due.
    pub(super) nudge: Notify,
    pub(super) looking: tokio::sync::Mutex<()>,
    identity: OnceLock<Arc<str>>,
    source: Option<String>,
    forward_only: Option<Vec<String>>,
}

#[derive(Clone)]
pub(super) struct Declared {
    pub declaration: Declaration,
    pub join: bool,
    /// When it was registered, and the log as it was then: where a broadcast consumer begins in
    /// partitions that are found later.
    pub since: SystemTime,
    pub floor: LogFloor,
}

impl KafkaSource {
    pub fn new(sql: Arc<SqlStore>, options: Options) -> Result<Self> {
        let Options { settings, topics, converters, source, timeout, forward_only } = options;
        let clients = ClientFactory::new(settings, timeout, sql.node_config.health.clone());
        let converters = converters.0.into_iter().map(|(topic, it)| (topics.prefixed(&topic), it));
        Ok(Self {
            converters: Converters(converters.collect()),
            reading: clients.activity("reading from Kafka".to_owned()),
            sending: clients.activity("forwarding to Kafka".to_owned()),
            cluster: Cluster::new(clients, topics)?,
            sql,
            groups: Groups::default(),
            declared: Mutex::default(),
            mirrored_from_log: Mutex::default(),
            stuck: Mutex::default(),
            probe: tokio::sync::Mutex::default(),
            skipped: Skipped::default(),
            forwarding: tokio::sync::Mutex::default(),
            set_aside: Notify::new(),
            problems: Mutex::default(),
            nudge: Notify::new(),
            looking: tokio::sync::Mutex::default(),
            identity: OnceLock::new(),
            source,
            forward_only,
        })
    }

    pub fn forwarded(&self) -> Selection {
        match &self.forward_only {
            Some(patterns) => patterns.iter().map(String::as_str).collect(),
            None => Selection::from_iter(["*", &format!("{SAGA}*")]),
        }
    }

    pub(super) fn identity(&self) -> Result<Arc<str>> {
        self.identity.get().cloned().ok_or_else(|| corrupt("its identity is not known"))
    }

    /// `probes` are the types that the consumer takes.
    pub(super) fn decoder(&self, probes: Vec<&'static crate::Probe>) -> Result<Decoder> {
        Ok(Decoder::new(self.identity()?, self.converters.clone(), probes))
    }

    pub(super) fn encoder(&self) -> Result<Encoder> {
        let store = self.identity()?;
        let source = self.source.clone().unwrap_or_else(|| format!("urn:eventbus:{store}"));
        Ok(Encoder { source, store })
    }
}

#[async_trait]
impl Source for KafkaSource {
    fn is_read(&self) -> bool {
        self.forward_only.is_none()
    }

    async fn prepare(&self) -> Result<()> {
        let row = only_row(self.sql.read_rows(query!("statements/read_identity")).await?)?;
        let identity: &str = row.value()?;
        self.identity.get_or_init(|| identity.into());
        Ok(())
    }

    fn forwarder(self: Arc<Self>, role: Role) -> Result<Option<Definition>> {
        forwarding::forwarder(&self, role == Role::Worker).map(Some)
    }

    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        if self.is_read() {
            self.register_on_kafka(declarations, join).await
        } else {
            self.register_on_log(declarations, join).await
        }
    }

    fn reader(self: Arc<Self>, node: &Arc<Node>, consumer: &Arc<Consumer>) -> Box<dyn Reader> {
        Box::new(KafkaReader::new(node, consumer, &self))
    }

    /// The request is stored first, so it holds even if Kafka cannot be asked now.
    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        self.sql.seek(consumer, to).await?;
        let snapshot = self.sql.snapshot().await?;
        let just_asked = ConsumerState::find(&snapshot, consumer).map(|it| it.key);
        if let Err(error) = self.carry_out_seeks(&snapshot, just_asked, &mut Vec::new()).await {
            tracing::warn!(consumer, %error, "the seek is stored, and waits for Kafka");
        }
        Ok(())
    }

    async fn lag(&self, consumers: &[&ConsumerState], at: &Overview) -> Result<Vec<Waiting>> {
        let existing = consumers.iter().flat_map(|it| it.partitions()).filter(|(_, it)| !it.gone);
        let existing: BTreeSet<_> = existing.map(|(_, it)| it.id.clone()).collect();
        // A node that only publishes may have no access. The stored ends will do for it, and in trouble.
        let asks = self.declared.lock().values().all(|it| it.join) && at.source.problems.is_empty();
        let existing: Vec<_> = existing.into_iter().filter(|_| asks).collect();
        let fresh = timeout(OPTIONAL_STEP_TIMEOUT, self.cluster.ends(&existing)).await;
        Ok(partitions::lag(consumers, at, &fresh.ok().and_then(Result::ok).unwrap_or_default()))
    }

    async fn check_forwarded(&self, through: Position) -> Result<()> {
        match self.sql.unforwarded().await?.into_iter().find(|it| it.after < through) {
            Some(it) => Err(Error::Refused(format!("`{}` waits for its topic", it.name))),
            None => Ok(()),
        }
    }

    async fn each_waiting(&self, consumer: &ConsumerState, meet: &mut Meet<'_>) -> Result<()> {
        self.scan_backlog(consumer, meet).await
    }

    async fn goal(&self, through: Position) -> Result<Goal> {
        // The forwarder may run on another node.
        let before = self.sql.snapshot().await?;
        let forwarder = ConsumerState::require(&before, FORWARDER)?;
        if !forwarder.paused && forwarder.lanes.iter().any(|lane| lane.cursor < through) {
            return Err(Error::Refused("the log is still being forwarded".to_owned()));
        }
        self.check_forwarded(through).await?;
        let found = self.catch_up().await?;
        if let Some(problem) = found.problems.iter().find(|it| it.failing) {
            return Err(Error::Refused(problem.cause.clone()));
        }
        let lanes = found.snapshot.into_iter().flat_map(|consumer| consumer.lanes);
        Ok(Goal::Partitions(lanes.filter_map(|it| Some((it.lease.lane, it.partition?))).collect()))
    }

    async fn watch(self: Arc<Self>) {
        tokio::join!(self.keep_lanes_in_step(), catching_up::keep_catching_up(&self));
    }

    fn notice(&self, snapshot: &[ConsumerState]) {
        self.skipped.notice(snapshot);
        if snapshot.iter().any(|it| it.awaits_seek() && it.may_seek_now()) {
            self.nudge.notify_one();
        }
    }

    async fn refresh(&self) {
        if self.is_read() {
            let _ = timeout(OPTIONAL_STEP_TIMEOUT, self.look(TopicSelection::default())).await;
        }
    }

    async fn close(&self) {
        let last_copy = async {
            if let Ok(snapshot) = self.sql.snapshot().await {
                self.mirror(&snapshot).await;
            }
        };
        // This look lets the store know that all that the lanes have read was of the same logs.
        let last_look = async {
            if self.is_read() {
                let _ = tokio::join!(self.look(TopicSelection::default()), self.save_skipped());
            }
        };
        let has_run = self.declared.lock().values().any(|it| it.join);
        if has_run || !self.mirrored_from_log.lock().is_empty() {
            let _ =
                timeout(OPTIONAL_STEP_TIMEOUT, async { tokio::join!(last_copy, last_look) }).await;
        }
        self.groups.clear();
    }
}
