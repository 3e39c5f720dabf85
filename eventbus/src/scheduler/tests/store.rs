//! A store that keeps the engines' contract in the plainest way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::scenario::Event;
use crate::consumer::progress::{
    ClaimedLane, DeliveryState, GroupId, LaneId, Lease, LoadedDelivery, PendingDelivery, Progress,
};
use crate::event::record::Position;
use crate::scheduler::WINDOW;
use crate::scheduler::dispatch::RowsFound;

/// A reading stops once it has this many bytes.
pub const READ_BYTES: usize = 4 << 20;

pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Lane {
    pub cursor: Position,
    pub token: i64,
    pub holder: Option<NodeId>,
    suspect_through: Position,
}

#[derive(Debug)]
pub struct Stored {
    pub row: PendingDelivery,
    pub due: Instant,
    pub interrupted: bool,
}

impl Stored {
    pub fn is_dead(&self) -> bool {
        matches!(self.row.state, DeliveryState::Dead { .. })
    }
}

/// What a node learns from a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub revision: u64,
    pub rows_revision: u64,
    pub paused: bool,
    pub lanes: BTreeMap<LaneId, Lane>,
    /// The live nodes, and whether each is leaving.
    pub nodes: BTreeMap<NodeId, bool>,
}

impl Membership {
    pub fn is_good(&self, lease: Lease) -> bool {
        self.lanes[&lease.lane].token == lease.token
    }

    pub fn is_free(&self, lane: &Lane) -> bool {
        lane.holder.is_none_or(|holder| !self.nodes.contains_key(&holder))
    }

    pub fn quota(&self, node: NodeId) -> usize {
        let staying: Vec<_> = self.nodes.iter().filter(|it| !it.1).map(|it| *it.0).collect();
        let share = |rank| (self.lanes.len() + rank) / staying.len();
        staying.iter().position(|it| *it == node).map_or(0, share)
    }
}

#[derive(Debug, Default)]
pub struct Store {
    pub membership: Membership,
    pub head: Position,
    pub holds: bool,
    pub down: bool,
    pub rows: BTreeMap<Position, Stored>,
}

impl Store {
    pub fn revise(&mut self) -> &mut Membership {
        self.membership.revision += 1;
        &mut self.membership
    }

    /// Whether the store will never deliver the event again.
    pub fn is_finished(&self, event: &Event) -> bool {
        event.position() <= self.membership.lanes[&event.group.lane].cursor
            && !self.rows.contains_key(&event.position())
    }

    pub fn is_dead(&self, event: &Event) -> bool {
        self.rows.get(&event.position()).is_some_and(Stored::is_dead)
    }

    pub fn claim(&mut self, node: NodeId, seen: Lease) -> Option<ClaimedLane> {
        let mut lane = self.membership.lanes[&seen.lane].clone();
        if lane.token != seen.token || lane.holder != Some(node) && !self.membership.is_free(&lane)
        {
            return None;
        }
        let abandoned = lane.holder.is_some_and(|holder| holder != node);
        if abandoned {
            lane.suspect_through = lane.suspect_through.max(self.head.min(lane.cursor + WINDOW));
        }
        for Stored { row, interrupted, .. } in self.rows.values_mut() {
            if row.group.lane == seen.lane && row.state == DeliveryState::Running {
                (row.state, *interrupted) = (DeliveryState::Queued, abandoned);
                row.history.attempts += u32::from(abandoned);
            }
        }
        (lane.holder, lane.token) = (Some(node), lane.token + 1);
        let Lane { cursor, token, suspect_through, .. } = lane;
        self.revise().lanes.insert(seen.lane, lane);
        let lease = Lease { token, ..seen };
        Some(ClaimedLane { lease, number: seen.lane as u32, cursor, suspect_through })
    }

    /// Returns the lanes that it refused.
    pub fn save(&mut self, progress: &Progress, now: Instant) -> Vec<LaneId> {
        let leases = progress.cursors.iter().map(|moved| moved.lease);
        let refused: Vec<_> =
            leases.filter(|it| !self.membership.is_good(*it)).map(|it| it.lane).collect();
        let fenced =
            |group: &GroupId| progress.cursors.iter().any(|it| it.lease.lane == group.lane);
        assert!(progress.touched_groups().iter().all(fenced), "a row is written without a lease");

        let Progress { cursors, rows, finished } = progress.only(|lane| !refused.contains(&lane));
        for moved in cursors {
            let lane = self.membership.lanes.get_mut(&moved.lease.lane).expect("a lane");
            assert!([moved.from, moved.to].contains(&lane.cursor), "{moved:?} skips {lane:?}");
            assert!((lane.cursor..=self.head).contains(&moved.to), "{moved:?} from {lane:?}");
            lane.cursor = moved.to;
            if moved.release {
                (lane.holder, lane.token) = (None, lane.token + 1);
                self.revise();
            }
        }
        for row in rows {
            let position = row.record.position;
            let cursor = self.membership.lanes[&row.group.lane].cursor;
            assert!(position <= cursor, "row {position} lies above its cursor, {cursor}");
            let delay = if let DeliveryState::RetryAfter(delay) | DeliveryState::Snoozed(delay) =
                row.state
            {
                delay
            } else {
                Duration::ZERO
            };
            self.rows.insert(position, Stored { row, due: now + delay, interrupted: false });
        }
        for (_, position) in finished {
            self.rows.remove(&position);
        }
        refused
    }

    /// The rows that stand in their groups' way, in log order.
    fn blocking_rows(&self) -> impl Iterator<Item = &Stored> {
        self.rows.values().filter(|it| self.holds || !it.is_dead())
    }

    pub fn blocked(&self, groups: &[GroupId]) -> Vec<GroupId> {
        let blocked: BTreeSet<_> = self.blocking_rows().map(|it| it.row.group).collect();
        groups.iter().filter(|it| blocked.contains(it)).copied().collect()
    }

    /// The due rows at the start of at most `limit` groups that are `wanted`, up to `length` each.
    pub fn due_rows(
        &self,
        lanes: &[LaneId],
        wanted: impl Fn(&PendingDelivery) -> bool,
        (limit, length): (usize, usize),
        now: Instant,
    ) -> RowsFound {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for stored in self.blocking_rows().filter(|it| lanes.contains(&it.row.group.lane)) {
            groups.entry(stored.row.group).or_default().push(stored);
        }
        let mut found = RowsFound { none_left: groups.is_empty(), ..RowsFound::default() };
        let mut groups: Vec<_> = groups.into_values().filter(|it| !it[0].is_dead()).collect();
        groups.sort_by_key(|rows| rows[0].due);
        let mut bytes = 0;
        for rows in groups.into_iter().filter(|rows| wanted(&rows[0].row)) {
            if rows[0].due > now || found.chains.len() == limit || bytes >= READ_BYTES {
                found.again_in = Some(rows[0].due.saturating_duration_since(now));
                break;
            }
            let due = rows.into_iter().take_while(|it| it.due <= now && !it.is_dead()).take(length);
            let chain = due.map_while(|&Stored { ref row, interrupted, .. }| {
                (bytes < READ_BYTES).then(|| {
                    bytes += row.record.weight();
                    let PendingDelivery { group, record, history, .. } = row.clone();
                    LoadedDelivery { group, record, history, interrupted, due: true }
                })
            });
            found.chains.push(chain.collect());
        }
        found
    }

    pub fn resubmit(&mut self, position: Position, now: Instant) {
        let stored = self.rows.get_mut(&position).expect("a dead letter");
        (stored.row.state, stored.row.history.attempts, stored.due) =
            (DeliveryState::Queued, 0, now);
        self.revise().rows_revision += 1;
    }

    pub fn recall(&mut self, lease: Lease, now: Instant) {
        let is_good = self.membership.is_good(lease);
        for Stored { row, due, .. } in self.rows.values_mut() {
            if is_good && row.group.lane == lease.lane && std::mem::take(&mut row.unreadable) {
                (row.state, *due) = (DeliveryState::Queued, now);
            }
        }
    }

    pub fn discard(&mut self, position: Position) {
        self.rows.remove(&position);
        self.revise().rows_revision += 1;
    }
}
