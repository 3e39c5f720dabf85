//! Consumers as a store knows them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::interest::{Interest, Subscription};
use super::partition::{Partition, Partitioned};
use super::routing::{group_hash, lane_number};
use super::seeking::Target;
use crate::consumer::config::Ordering;
use crate::consumer::definition::is_internal;
use crate::consumer::flow::Flow;
use crate::consumer::progress::Lease;
use crate::error::{Error, Result};
use crate::event::record::Position;

/// A consumer's identity inside a store, which a rename does not change.
pub(crate) type ConsumerKey = i64;

#[derive(Clone, Debug)]
pub(crate) struct ConsumerState {
    pub key: ConsumerKey,
    pub id: String,
    /// Oldest first. Releases that still use one of them share the same lanes.
    pub former_ids: Vec<String>,
    /// That of its lanes and rows.
    pub ordering: Ordering,
    pub broadcast: bool,
    pub holds: bool,
    pub paused: bool,
    pub flow: Flow,
    /// What any release has taken and no later one has ignored, and what the last one ignores.
    pub subscription: Subscription,
    /// For each name or pattern that it takes. Format 1 did not record it.
    pub taken_after: BTreeMap<String, TakenAfter>,
    /// A seek in the log that takes effect when the consumer next runs.
    pub seek: Option<Target>,
    /// Raised when an operator resubmits or discards its dead letters.
    pub rows_revision: i64,
    /// Set if its lanes are the partitions of a source other than the log.
    pub partitioned: Option<Partitioned>,
    pub members: Vec<Member>,
    /// Those of the log are in order of their numbers.
    pub lanes: Vec<LaneState>,
    /// The longest wait comes first.
    pub unreadable: Vec<Unreadable>,
}

/// From where in the log a consumer has taken some events. As JSON, it is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TakenAfter {
    /// It has skipped none of them beyond here.
    pub surely: Position,
    /// It has handled none of them up to here.
    pub possibly: Position,
}

/// A node that runs a consumer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub node: String,
    pub subscription: Subscription,
    /// `None` for a node that knows only format 1.
    pub ordering: Option<Ordering>,
    pub renamed_from: Option<String>,
    pub slow_calls: Vec<SlowCall>,
    /// Its broadcast lane could not go on where it had stopped.
    pub missed_events: bool,
    pub leaving: bool,
    pub expired: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct LaneState {
    pub lease: Lease,
    pub cursor: Position,
    /// The node that claimed it last and has not released it. That node may be gone.
    pub holder: Option<String>,
    /// It was claimed before the server last started.
    pub void: bool,
    /// The one node that a broadcast lane is for.
    pub private_to: Option<String>,
    /// Without one, it is a lane of the log.
    pub partition: Option<Partition>,
}

/// The name of events that a node has met and could not read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unreadable {
    pub name: String,
    /// Since the first of them was met.
    pub waited: Duration,
}

impl ConsumerState {
    pub fn find<'a>(snapshot: &'a [Self], id: &str) -> Option<&'a Self> {
        let by_id = snapshot.iter().find(|consumer| consumer.id == id);
        by_id.or_else(|| snapshot.iter().find(|it| it.former_ids.iter().any(|former| former == id)))
    }

    pub fn require<'a>(snapshot: &'a [Self], id: &str) -> Result<&'a Self> {
        Self::find(snapshot, id).ok_or_else(|| Error::UnknownConsumer(id.to_owned()))
    }

    /// The lanes that `node` may hold.
    pub fn lanes_for<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a LaneState> {
        self.lanes.iter().filter(move |lane| lane.private_to.as_deref().is_none_or(|it| it == node))
    }

    /// The lane of an event of the log, unless the consumer is broadcast or partitioned.
    pub fn lane_of(&self, position: Position, key: Option<&str>) -> Option<&LaneState> {
        let hash = group_hash(self.ordering, position, key);
        let lane = self.lanes.get(lane_number(hash, self.lanes.len() as u32) as usize);
        lane.filter(|lane| lane.private_to.is_none() && lane.partition.is_none())
    }

    /// As its code says. See [`Config::lane_ordering`](crate::Config::lane_ordering).
    pub fn declared_ordering(&self) -> Ordering {
        if self.flow.own_key == Some(true) { Ordering::Keyed } else { self.ordering }
    }

    pub fn member(&self, node: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.node == node)
    }

    pub fn has_member(&self, node: &str) -> bool {
        self.member(node).is_some()
    }

    /// The members that are due lanes.
    pub fn staying(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| !member.leaving)
    }

    /// Whether a live node that knows only format 1 runs it.
    pub fn has_older_node(&self) -> bool {
        self.members.iter().any(|member| member.ordering.is_none())
    }

    pub fn is_running(&self) -> bool {
        self.members.iter().any(|member| !member.expired)
    }

    /// Whether it has been told to seek, and that has not been carried out yet.
    pub fn awaits_seek(&self) -> bool {
        self.seek.is_some() || self.partitioned.as_ref().is_some_and(|it| it.seek.is_some())
    }

    /// That of a node whose release says `own`.
    pub fn interest_of(&self, own: &Subscription) -> Interest {
        let live = self.staying().flat_map(|member| member.subscription.takes.entries());
        let all = live.chain(self.subscription.takes.entries());
        // Each node of a broadcast consumer reads for itself alone.
        let others = all.filter(|_| !self.broadcast).collect();
        let interest = if is_internal(&self.id) { Interest::exact } else { Interest::new };
        interest(own.clone(), others)
    }

    /// Whether an event of some name belongs to its backlog.
    pub fn wanted(&self) -> impl Fn(&str) -> bool + Send + Sync + use<> {
        let live = self.members.iter().filter(|member| !member.expired);
        let mut releases: Vec<_> = live.map(|member| &member.subscription).collect();
        releases.dedup();
        if releases.is_empty() {
            releases.push(&self.subscription);
        }
        let interests: Vec<_> = releases.into_iter().map(|own| self.interest_of(own)).collect();
        move |name| interests.iter().any(|interest| interest.wants(name))
    }

    pub fn check_seekable(&self) -> Result<()> {
        if !self.flow.is_saga {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "{:?} is a saga, and a seek would repeat its steps or skip its timers; nothing was \
             changed, so end the instances that should not go on, or discard their dead letters",
            self.id
        )))
    }

    pub fn check_deletable(&self) -> Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "consumer {:?} is running; stop the nodes that run it before deleting it",
            self.id
        )))
    }
}

/// A call of a handler that has been running for long. As JSON, it is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SlowCall {
    pub name: String,
    pub id: String,
    /// By its node's clock.
    pub since_micros: i64,
}
