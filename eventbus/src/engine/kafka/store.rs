//! The SQL store, with the few steps changed that need Kafka's word.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Options;
use super::client::Link;
use super::cluster::Cluster;
use super::groups::Groups;
use super::topics::Reach;
use super::wire::Encoder;
use crate::engine::inspect::{Direction, Heading, Inspect, Overview, Scanned, Span, Tally};
use crate::engine::partition::Floor;
use crate::engine::roster::{ConsumerKey, ConsumerState, Declaration};
use crate::engine::sql::connection::{corrupt, only_row};
use crate::engine::sql::{SqlStore, query};
use crate::engine::store::{
    Control, Deliveries, Heads, Lanes, Log, Outstanding, Pulse, Roster, Seek, Store, Traits,
};
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter, Rank};
use crate::vocabulary::envelope::EventId;
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::{DeadLetterGroup, EventFilter, ParkedAt, Retry};
use crate::vocabulary::message::Selection;
use crate::vocabulary::progress::{ClaimedLane, LaneId, Lease, LoadedRow, Progress, StrandId};
use crate::vocabulary::record::{Original, Position, Publication, Record};

/// How long a step that can do without Kafka waits for it.
const COURTESY: Duration = Duration::from_secs(2);

pub(crate) struct KafkaStore {
    pub(super) sql: SqlStore,
    pub(super) cluster: Cluster,
    pub(super) groups: Groups,
    /// The consumers that this node has registered to read Kafka.
    pub(super) declared: Mutex<HashMap<ConsumerKey, Declared>>,
    /// Lanes, each with its base, whose partition ends before where they were to be read.
    pub(super) rewound: Mutex<HashSet<(LaneId, Position)>>,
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
    pub floor: Floor,
}

impl KafkaStore {
    pub fn new(sql: SqlStore, options: Options) -> Result<Self> {
        let Options { settings, topics, source, timeout, forward_only } = options;
        Ok(Self {
            sql,
            cluster: Cluster::new(Link::new(settings, timeout), topics)?,
            groups: Groups::default(),
            declared: Mutex::default(),
            rewound: Mutex::default(),
            nudge: Notify::new(),
            looking: tokio::sync::Mutex::default(),
            identity: OnceLock::new(),
            source,
            forward_only,
        })
    }

    /// Whether consumers read Kafka, rather than the log.
    pub fn is_engine(&self) -> bool {
        self.forward_only.is_none()
    }

    pub fn forwarded(&self) -> Selection {
        match &self.forward_only {
            Some(patterns) => patterns.iter().map(String::as_str).collect(),
            None => Selection::from_iter(["*"]),
        }
    }

    pub(super) fn identity(&self) -> Result<Arc<str>> {
        self.identity.get().cloned().ok_or_else(|| corrupt("its identity is not known"))
    }

    pub(super) fn encoder(&self) -> Result<Encoder> {
        let store = self.identity()?;
        let source = self.source.clone().unwrap_or_else(|| format!("urn:eventbus:{store}"));
        Ok(Encoder { source, store })
    }
}

#[async_trait]
impl Store for KafkaStore {
    fn traits(&self) -> Traits {
        self.sql.traits()
    }

    async fn prepare(&self, may_migrate: bool) -> Result<()> {
        self.sql.prepare(may_migrate).await?;
        if self.identity.get().is_none() {
            let mut row = only_row(self.sql.read_rows(query!("statements/read_identity")).await?)?;
            let identity = row.text()?;
            self.identity.get_or_init(|| identity.into());
        }
        Ok(())
    }

    fn wake(&self) -> &Notify {
        self.sql.wake()
    }

    async fn listen(&self) -> Result<()> {
        self.sql.listen().await
    }

    async fn close(&self) {
        let last_copy = async {
            if let Ok(survey) = self.sql.survey().await {
                self.mirror(&survey).await;
            }
        };
        if self.declared.lock().values().any(|it| it.join) {
            let _ = timeout(COURTESY, last_copy).await;
        }
        self.groups.clear();
        self.sql.close().await;
    }

    fn sql(&self) -> Option<&SqlStore> {
        Some(&self.sql)
    }

    fn kafka(self: Arc<Self>) -> Option<Arc<Self>> {
        Some(self)
    }
}

/// Implements a trait with the methods in braces, and leaves those listed to the SQL store.
macro_rules! like_sql {
    ($trait:ident { $($own:tt)* } $($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[async_trait]
        impl $trait for KafkaStore {
            $($own)*

            $(async fn $method(&self, $($name: $type),*) -> Result<$answer> {
                self.sql.$method($($name),*).await
            })*
        }
    };
}

like_sql! {
    Roster {
        async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
            if self.is_engine() {
                self.register_on_kafka(declarations, join).await
            } else {
                self.register_on_log(declarations, join).await
            }
        }

        /// Whoever takes over suspects events only up to the ends that the store has.
        async fn bury_expired(&self) -> Result<()> {
            if self.is_engine() {
                let _ = timeout(COURTESY, self.look(Reach::default())).await;
            }
            self.sql.bury_expired().await
        }

        async fn survey(&self) -> Result<Vec<ConsumerState>> {
            let survey = self.sql.survey().await?;
            if survey.iter().any(ConsumerState::awaits_seek) {
                self.nudge.notify_one();
            }
            Ok(survey)
        }
    }
    renew(leaving: bool) -> ();
    depart() -> ();
    claim(seen: &[Lease], window: Position, pulse: &Pulse) -> Vec<ClaimedLane>;
}

like_sql! {
    Control {
        /// The request is stored first, so it holds even if Kafka cannot be asked now.
        async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
            self.sql.seek(consumer, to).await?;
            let survey = self.sql.survey().await?;
            let just_asked = ConsumerState::find(&survey, consumer).map(|it| it.key);
            if let Err(error) = self.carry_out_seeks(&survey, just_asked).await {
                tracing::warn!(consumer, %error, "the seek is stored, and waits for Kafka");
            }
            Ok(())
        }
    }
    set_paused(consumer: &str, paused: bool) -> ();
    delete_consumer(consumer: &str) -> ();
    dead_letters(filter: &DeadLetterFilter, limit: usize) -> Vec<DeadLetter>;
    resubmit(references: &[&str]) -> usize;
    discard(references: &[&str]) -> usize;
}

like_sql! {
    Log {}
    append(publication: Publication) -> Option<Original>;
    cancel(id: &EventId) -> bool;
    poll() -> Pulse;
    read(after: Position, through: Position) -> Vec<Arc<Record>>;
    deepest(after: Position) -> u32;
    prune(retention: Duration) -> bool;
}

like_sql! {
    Deliveries {}
    save(progress: &Progress, acknowledged: bool) -> Vec<LaneId>;
    heads(lanes: Lanes<'_>, limit: usize) -> Heads;
    followers(strand: StrandId, after: Position, holds: bool, limit: usize) -> Vec<LoadedRow>;
    blocked(strands: &[StrandId], leases: &[Lease], holds: bool) -> Vec<StrandId>;
    outstanding(lanes: Lanes<'_>, through: Position) -> Outstanding;
    adopt_strays(lane: Lease) -> ();
}

like_sql! {
    Inspect {}
    overview() -> Overview;
    extent() -> Span;
    tally(spans: &[Span]) -> Vec<Vec<Tally>>;
    headings(spans: &[Span]) -> Vec<Heading>;
    times(positions: &[Position]) -> Vec<(Position, SystemTime)>;
    scan(filter: &EventFilter, span: Span, direction: Direction, limit: usize) -> Scanned;
    correlated(id: &str, after: Position, limit: usize) -> Vec<Heading>;
    retries(consumer: ConsumerKey, after: (Position, LaneId), limit: usize) -> Vec<Retry>;
    count_dead_letters(filter: &DeadLetterFilter) -> u64;
    dead_letter_groups(filter: &DeadLetterFilter, skip: usize, limit: usize) -> Vec<DeadLetterGroup>;
    dead_references(filter: &DeadLetterFilter, limit: usize) -> Vec<(Rank, String)>;
    parked(events: &[&EventId]) -> Vec<(EventId, ParkedAt)>;
}
