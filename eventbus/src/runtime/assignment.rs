//! What one survey of the store means for one consumer on this node.

use crate::engine::roster::{ConsumerKey, ConsumerState, LaneState};
use crate::engine::store::Pulse;
use crate::policy::sharing::{self, Peer};
use crate::vocabulary::message::Selection;
use crate::vocabulary::progress::Lease;

/// What the node knew just before a survey.
#[derive(Clone, Debug, Default)]
pub(super) struct Vintage {
    /// Counts from 1.
    pub survey: u64,
    pub lapses: u64,
    pub pulse: Pulse,
}

#[derive(Debug, Default)]
pub(super) struct Assignment {
    pub vintage: Vintage,
    pub key: ConsumerKey,
    pub paused: bool,
    pub rows_revision: i64,
    /// The events that must not be skipped, even if this binary cannot handle them.
    pub wanted: Selection,
    /// How many of `lanes` this node should hold.
    pub quota: usize,
    /// All that it may hold.
    pub lanes: Vec<LaneState>,
    /// Those that the store has in this node's name.
    pub own: Vec<Lease>,
    /// Those that no live node holds.
    pub free: Vec<Lease>,
}

impl Assignment {
    pub fn new(
        vintage: Vintage,
        state: Option<&ConsumerState>,
        node: &str,
        takes: &Selection,
    ) -> Self {
        let Some(state) = state else { return Self { vintage, ..Self::default() } };
        let lanes: Vec<_> = state.lanes_for(node).cloned().collect();
        let leases = |chosen: &dyn Fn(Option<&str>) -> bool| -> Vec<Lease> {
            lanes
                .iter()
                .filter(|lane| chosen(lane.holder.as_deref()))
                .map(|lane| lane.lease)
                .collect()
        };
        let peers = state.members.iter().filter(|member| !member.leaving).map(|member| Peer {
            node: &member.node,
            takes: &member.takes,
            lanes_held: leases(&|holder| holder == Some(&member.node)).len(),
        });
        let peers: Vec<_> = peers.collect();
        let (wanted, quota) = if state.broadcast {
            (takes.clone(), lanes.len())
        } else {
            let quota = sharing::quota(state.key, &state.takes, lanes.len(), &peers, node);
            (sharing::wanted(&state.takes, &peers), quota)
        };
        Self {
            vintage,
            key: state.key,
            paused: state.paused || state.awaits_seek(),
            rows_revision: state.rows_revision,
            wanted,
            quota,
            own: leases(&|holder| holder == Some(node)),
            free: leases(&|holder| holder.is_none_or(|it| it != node && !state.has_member(it))),
            lanes,
        }
    }

    /// Whether the lease is known to be gone. One that is newer than the survey is not.
    pub fn refutes(&self, lease: Lease) -> bool {
        let lane = self.lanes.iter().find(|lane| lane.lease.lane == lease.lane);
        lane.is_none_or(|lane| lane.lease.token > lease.token || lane.lease == lease && lane.void)
    }
}
