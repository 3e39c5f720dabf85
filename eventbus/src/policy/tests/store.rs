//! A store that keeps the engines' contract in the plainest way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::scenario::Event;
use crate::policy::WINDOW;
use crate::policy::scheduler::RowsFound;
use crate::vocabulary::progress::{
    ClaimedLane, LaneId, Lease, LoadedRow, Progress, Row, RowState, StrandId,
};
use crate::vocabulary::record::Position;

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
    pub row: Row,
    pub due: Instant,
    interrupted: bool,
}

impl Stored {
    pub fn is_dead(&self) -> bool {
        matches!(self.row.state, RowState::Dead { .. })
    }
}

/// What a node learns from a survey.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub revision: u64,
    pub rows_revision: u64,
    pub paused: bool,
    pub lanes: BTreeMap<LaneId, Lane>,
    /// The live nodes, and whether each is leaving.
    pub nodes: BTreeMap<NodeId, bool>,
}

impl Roster {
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
    pub roster: Roster,
    pub head: Position,
    pub holds: bool,
    pub down: bool,
    pub rows: BTreeMap<Position, Stored>,
}

impl Store {
    pub fn revise(&mut self) -> &mut Roster {
        self.roster.revision += 1;
        &mut self.roster
    }

    /// Whether the store will never deliver the event again.
    pub fn is_finished(&self, event: &Event) -> bool {
        event.position() <= self.roster.lanes[&event.strand.lane].cursor
            && !self.rows.contains_key(&event.position())
    }

    pub fn is_dead(&self, event: &Event) -> bool {
        self.rows.get(&event.position()).is_some_and(Stored::is_dead)
    }

    pub fn claim(&mut self, node: NodeId, seen: Lease) -> Option<ClaimedLane> {
        let mut lane = self.roster.lanes[&seen.lane].clone();
        if lane.token != seen.token || lane.holder != Some(node) && !self.roster.is_free(&lane) {
            return None;
        }
        let abandoned = lane.holder.is_some_and(|holder| holder != node);
        if abandoned {
            lane.suspect_through = lane.suspect_through.max(self.head.min(lane.cursor + WINDOW));
        }
        for Stored { row, interrupted, .. } in self.rows.values_mut() {
            if row.strand.lane == seen.lane && row.state == RowState::Running {
                (row.state, *interrupted) = (RowState::Queued, abandoned);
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
            leases.filter(|it| !self.roster.is_good(*it)).map(|it| it.lane).collect();
        let fenced =
            |strand: &StrandId| progress.cursors.iter().any(|it| it.lease.lane == strand.lane);
        assert!(progress.touched_strands().iter().all(fenced), "a row is written without a lease");

        let Progress { cursors, rows, finished } = progress.only(|lane| !refused.contains(&lane));
        for moved in cursors {
            let lane = self.roster.lanes.get_mut(&moved.lease.lane).expect("a lane");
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
            let cursor = self.roster.lanes[&row.strand.lane].cursor;
            assert!(position <= cursor, "row {position} lies above its cursor, {cursor}");
            let delay =
                if let RowState::RetryAfter(delay) = row.state { delay } else { Duration::ZERO };
            self.rows.insert(position, Stored { row, due: now + delay, interrupted: false });
        }
        for (_, position) in finished {
            self.rows.remove(&position);
        }
        refused
    }

    /// The rows that stand in their strands' way, in log order.
    fn in_the_way(&self) -> impl Iterator<Item = &Stored> {
        self.rows.values().filter(|it| self.holds || !it.is_dead())
    }

    pub fn blocked(&self, strands: &[StrandId]) -> Vec<StrandId> {
        let blocked: BTreeSet<_> = self.in_the_way().map(|it| it.row.strand).collect();
        strands.iter().filter(|it| blocked.contains(it)).copied().collect()
    }

    /// The due rows at the start of at most `limit` strands that are `wanted`, up to `length` each.
    pub fn due_rows(
        &self,
        lanes: &[LaneId],
        wanted: impl Fn(StrandId) -> bool,
        (limit, length): (usize, usize),
        now: Instant,
    ) -> RowsFound {
        let mut strands = BTreeMap::<_, Vec<_>>::new();
        for stored in self.in_the_way().filter(|it| lanes.contains(&it.row.strand.lane)) {
            strands.entry(stored.row.strand).or_default().push(stored);
        }
        let mut found = RowsFound { none_left: strands.is_empty(), ..RowsFound::default() };
        let mut strands: Vec<_> = strands.into_values().filter(|it| !it[0].is_dead()).collect();
        strands.sort_by_key(|rows| rows[0].due);
        let mut bytes = 0;
        for rows in strands.into_iter().filter(|rows| wanted(rows[0].row.strand)) {
            if rows[0].due > now || found.chains.len() == limit || bytes >= READ_BYTES {
                found.again_in = Some(rows[0].due.saturating_duration_since(now));
                break;
            }
            let due = rows.into_iter().take_while(|it| it.due <= now && !it.is_dead()).take(length);
            let chain = due.map_while(|&Stored { ref row, interrupted, .. }| {
                (bytes < READ_BYTES).then(|| {
                    bytes += row.record.weight();
                    let Row { strand, record, history, .. } = row.clone();
                    LoadedRow { strand, record, history, interrupted, due: true }
                })
            });
            found.chains.push(chain.collect());
        }
        found
    }

    pub fn resubmit(&mut self, position: Position, now: Instant) {
        let stored = self.rows.get_mut(&position).expect("a dead letter");
        (stored.row.state, stored.row.history.attempts, stored.due) = (RowState::Queued, 0, now);
        self.revise().rows_revision += 1;
    }

    pub fn discard(&mut self, position: Position) {
        self.rows.remove(&position);
        self.revise().rows_revision += 1;
    }
}
