//! What one snapshot of the store means for one consumer on this node.

use std::time::Duration;

use tokio::time::Instant;

use crate::consumer::flow::Flow;
use crate::consumer::parked::Parked;
use crate::consumer::progress::Lease;
use crate::scheduler::interest::{Interest, Subscription};
use crate::scheduler::membership::{ConsumerKey, ConsumerState, LaneState, Member, Unreadable};
use crate::scheduler::regrouping::Regrouping;
use crate::store::PollResult;

/// What the node knew just before a snapshot.
#[derive(Clone, Debug, Default)]
pub(crate) struct SnapshotContext {
    /// Counts from 1.
    pub snapshot: u64,
    pub lapses: u64,
    pub polled: PollResult,
    /// By the clock of the node's `NodeConfig`.
    pub at: Option<Instant>,
}

#[derive(Debug, Default)]
pub(crate) struct Assignment {
    pub context: SnapshotContext,
    pub key: ConsumerKey,
    pub paused: bool,
    pub flow: Flow,
    /// Its lanes are a source's partitions.
    pub is_partitioned: bool,
    pub rows_revision: i64,
    /// The latest [`Flow::erased_at`] of the store.
    pub erased_at: i64,
    pub interest: Interest,
    pub unreadable: Vec<Unreadable>,
    /// A seek or a regrouping is ready to be carried out.
    pub reorganises: bool,
    /// This node, as the store has it.
    pub member: Option<Member>,
    /// How many of `lanes` this node should hold.
    pub quota: usize,
    /// All that it may hold.
    pub lanes: Vec<LaneState>,
    /// Those that the store has in this node's name.
    pub own: Vec<Lease>,
    /// Those that no live node holds, in the order in which to claim them.
    pub free: Vec<Lease>,
    /// Some consumer of the store takes [`Parked`].
    pub parked_is_wanted: bool,
}

pub(crate) fn last_erasure(snapshot: &[ConsumerState]) -> i64 {
    snapshot.iter().map(|it| it.flow.erased_at).max().unwrap_or(0)
}

impl Assignment {
    pub fn new(
        context: SnapshotContext,
        snapshot: &[ConsumerState],
        id: &str,
        node: &str,
        own: &Subscription,
    ) -> Self {
        let Some(state) = ConsumerState::find(snapshot, id) else {
            return Self { context, ..Self::default() };
        };
        let lanes: Vec<_> = state.lanes_for(node).cloned().collect();
        let held_here = lanes.iter().filter(|lane| lane.holder.as_deref() == Some(node));
        let regrouping = Regrouping::of(state, snapshot);
        Self {
            context,
            key: state.key,
            paused: state.paused || state.awaits_seek(),
            flow: state.flow.clone(),
            is_partitioned: state.partitioned.is_some(),
            rows_revision: state.rows_revision,
            erased_at: last_erasure(snapshot),
            interest: state.interest_of(own),
            unreadable: state.unreadable.clone(),
            reorganises: state.seek.is_some() && state.may_seek_now()
                || regrouping.is_some_and(|it| it.may_begin()),
            member: state.member(node).cloned(),
            quota: if regrouping.is_some() { 0 } else { state.quota(node) },
            own: held_here.map(|lane| lane.lease).collect(),
            free: state.free_for(node),
            lanes,
            parked_is_wanted: snapshot
                .iter()
                .any(|it| Parked::is_asked_for(&it.subscription.takes)),
        }
    }

    /// For how long events of this name have waited for a release that can read them.
    pub fn waited(&self, name: &str, now: Instant) -> Duration {
        let since_snapshot = self.context.at.map_or(Duration::ZERO, |at| now - at);
        let found = self.unreadable.iter().find(|it| it.name == name);
        found.map_or(Duration::ZERO, |it| it.waited + since_snapshot)
    }

    /// Whether the lease is known to be gone. One that is newer than the snapshot is not.
    pub fn shows_lost(&self, lease: Lease) -> bool {
        let lane = self.lanes.iter().find(|lane| lane.lease.lane == lease.lane);
        lane.is_none_or(|lane| lane.lease.token > lease.token || lane.lease == lease && lane.void)
    }
}
