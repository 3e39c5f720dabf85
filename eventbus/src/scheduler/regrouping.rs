//! Giving a consumer other lanes: when its ordering changes, and when it takes over its former
//! self only after it has run for a while.
//!
//! Every node lets go of the lanes first. Then the cursors are brought level, step by step, and
//! each unfinished event that they pass gets a row. What is left is one position and some rows,
//! which fit any ordering. A node of any release can go on from between two steps.

use std::collections::{HashMap, HashSet};

use super::membership::{ConsumerState, LaneState, Member};
use super::partition::{Done, LogFloor, Partition};
use crate::consumer::config::Ordering;
use crate::consumer::progress::LaneId;
use crate::event::message::Selection;
use crate::event::record::Position;

/// The most nodes that can share a keyed or unordered consumer.
const LANES: u32 = 32;

pub(crate) fn lanes_of(ordering: Ordering) -> u32 {
    if ordering == Ordering::Fifo { 1 } else { LANES }
}

/// A change of lanes that a live node asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Regrouping<'a> {
    pub consumer: &'a ConsumerState,
    /// The one that it takes over.
    pub former: Option<&'a ConsumerState>,
    pub ordering: Ordering,
}

impl<'a> Regrouping<'a> {
    /// The one that the consumer has a part in, if any.
    pub fn of(consumer: &'a ConsumerState, snapshot: &'a [ConsumerState]) -> Option<Self> {
        let mut mergers = snapshot.iter().filter_map(|newer| {
            let former = newer.staying().find_map(|it| newer.predecessor(it, snapshot)?.ok())?;
            Some(Self { consumer: newer, former: Some(former), ordering: newer.ordering })
        });
        let has_part = |it: &Self| it.parties().any(|party| party.key == consumer.key);
        let reordering = || {
            let ordering = consumer.ordering_of(consumer.chosen().first()?);
            let is_new = ordering != consumer.ordering && !consumer.broadcast;
            is_new.then_some(Self { consumer, former: None, ordering })
        };
        // A node of format 1 would neither let go of its lanes nor understand the new ones.
        let is_understood = |it: &Self| !it.parties().any(ConsumerState::has_older_node);
        mergers
            .find(|it| has_part(it) && is_understood(it))
            .or_else(|| reordering().filter(is_understood))
    }

    pub fn parties(&self) -> impl Iterator<Item = &'a ConsumerState> + Clone + use<'a> {
        self.former.into_iter().chain([self.consumer])
    }

    pub fn lanes(&self) -> impl Iterator<Item = &'a LaneState> + Clone + use<'a> {
        self.parties().flat_map(|party| &party.lanes)
    }

    /// Whether no live node holds a lane, and the source owes the former no offsets for a seek.
    pub fn may_begin(&self) -> bool {
        self.former.is_none_or(|it| it.partitioned.is_none() || !it.awaits_seek())
            && self.parties().all(|party| {
                party
                    .lanes
                    .iter()
                    .filter_map(|it| it.holder.as_ref())
                    .all(|it| !party.has_member(it))
            })
    }

    /// The consumer as it is stored afterwards, but for its lanes.
    pub fn outcome(&self, head: Position) -> ConsumerState {
        let mut consumer = ConsumerState { ordering: self.ordering, ..self.consumer.clone() };
        if let Some(former) = self.former {
            let ids = former.former_ids.iter().chain([&former.id]).cloned();
            consumer.former_ids.splice(..0, ids);
            let mut inherited = consumer.subscription.clone();
            let taken = former.subscription.takes.entries();
            let taken = taken.filter(|entry| !inherited.ignores.takes(entry));
            inherited.takes = taken.chain(consumer.subscription.takes.entries()).collect();
            consumer.subscribe(&inherited, head);
        }
        consumer
    }
}

impl ConsumerState {
    /// The consumer that a member is `renamed_from`, if the store still has it beside this one, or
    /// why it cannot be taken over.
    pub fn predecessor<'a>(
        &self,
        member: &Member,
        snapshot: &'a [Self],
    ) -> Option<Result<&'a Self, &'static str>> {
        // A consumer that was created after this one only reuses the ID, and is no predecessor.
        let former =
            Self::find(snapshot, member.renamed_from.as_ref()?).filter(|it| it.key < self.key)?;
        Some(if self.broadcast || former.broadcast {
            Err("a broadcast consumer has no backlog to take over or to add to; delete the old one")
        } else if former.flow.is_saga {
            Err("a saga cannot be taken over; delete it once its instances have ended")
        } else if former.paused {
            Err("the old one is paused; resume it")
        } else if self.can_tell_what_is_left_of(former) {
            Ok(former)
        } else {
            Err(
                "the store does not know which of the old one's events it has handled; seek it back to what the old one left, and then delete that",
            )
        })
    }

    fn can_tell_what_is_left_of(&self, former: &Self) -> bool {
        let takes = &self.subscription.takes;
        // Where the former's lane stays and has gone further, it must have taken all the same.
        let is_plain = |(_, own): (&LaneState, &Partition)| {
            let Some(start) = own.began_at.filter(|_| own.base == 0) else { return false };
            former.partitions().filter(|(_, other)| other.id == own.id).all(|(lane, other)| {
                let takes_all = || {
                    former.subscription.takes.covers(takes)
                        && self.subscription.ignores.covers(&former.subscription.ignores)
                };
                other.began_at.unwrap_or(0) <= start
                    && (other.offset_after(lane.cursor) <= start || takes_all())
            })
        };
        self.partitioned.is_some() == former.partitioned.is_some()
            && takes.entries().all(|entry| self.taken_after.contains_key(entry))
            && self.partitions().all(is_plain)
            && !(self.is_unsure_of_backlog(former) || former.is_unsure_of_backlog(self))
    }

    /// Whether the other awaits events that this one may or may not have handled, because it began
    /// to take their name while they were waiting.
    fn is_unsure_of_backlog(&self, other: &Self) -> bool {
        let unread_after =
            other.lanes.iter().map(|lane| lane.cursor).min().unwrap_or(Position::MAX);
        self.taken_after.iter().any(|(entry, after)| {
            let mut taken = other.subscription.takes.entries();
            after.possibly.max(unread_after) < after.surely
                && taken.any(|it| Selection::fits(it, entry) || Selection::fits(entry, it))
        })
    }

    pub fn partitions(&self) -> impl Iterator<Item = (&LaneState, &Partition)> {
        self.lanes.iter().filter_map(|lane| Some((lane, lane.partition.as_ref()?)))
    }

    /// The floor with which its former self's lane skips what this consumer has finished in `own`.
    /// `unfinished` are the positions of its rows there.
    pub fn floor_after(
        &self,
        (lane, own): (&LaneState, &Partition),
        unfinished: impl Iterator<Item = Position>,
        former: &Partition,
    ) -> LogFloor {
        // A name that it took only later may have been passed in this range.
        let first = self.taken_after.values().min();
        let names = self.taken_after.iter().filter(|(_, after)| Some(*after) == first);
        former.floor.clone().with(Done {
            offsets: own.began_at.unwrap_or(0)..own.offset_after(lane.cursor),
            unfinished: unfinished.map(|position| own.offset_after(position - 1)).collect(),
            names: names.map(|(name, _)| name.as_str()).collect(),
            floor: own.floor.clone(),
        })
    }
}

/// As much of an event of the log as decides its fate here.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub position: Position,
    pub name: String,
    pub key: Option<String>,
}

/// The rows and the acknowledgements of the parties' lanes, in some stretch of the log.
#[derive(Debug, Default)]
pub(crate) struct DeliveryRecords {
    /// With whether each has been attempted.
    pub rows: HashMap<(LaneId, Position), bool>,
    pub acknowledged: HashSet<(LaneId, Position)>,
}

impl DeliveryRecords {
    /// Whether the consumer has handled the event, or an operator has had it skip the event.
    fn is_done(&self, by: &ConsumerState, event: &Outline) -> bool {
        let Some(lane) = by.lane_of(event.position, event.key.as_deref()) else { return false };
        let place = (lane.lease.lane, event.position);
        let was_owed =
            |entry| by.taken_after.get(entry).is_none_or(|at| event.position > at.surely);
        self.acknowledged.contains(&place)
            || event.position <= lane.cursor
                && !self.rows.contains_key(&place)
                && by.subscription.handles(&event.name)
                && by.subscription.takes.fitting(&event.name).any(was_owed)
    }

    fn is_done_by_another(
        &self,
        plan: &Regrouping<'_>,
        party: &ConsumerState,
        event: &Outline,
    ) -> bool {
        plan.parties().any(|other| other.key != party.key && self.is_done(other, event))
    }

    /// The lane in which an event that the party wants needs a row before the cursor passes it.
    pub fn needs_row(
        &self,
        plan: &Regrouping<'_>,
        party: &ConsumerState,
        event: &Outline,
    ) -> Option<LaneId> {
        let lane = party.lane_of(event.position, event.key.as_deref())?;
        let needs = event.position > lane.cursor && !self.is_done_by_another(plan, party, event);
        needs.then_some(lane.lease.lane)
    }

    /// Whether the party's row goes to the new lanes, once the cursors are level. Of two rows for
    /// one event, one that has been attempted does, or else the newer consumer's.
    pub fn keeps_row(&self, plan: &Regrouping<'_>, party: &ConsumerState, event: &Outline) -> bool {
        let rank = |of: &ConsumerState| {
            let place =
                (of.lane_of(event.position, event.key.as_deref())?.lease.lane, event.position);
            Some((self.acknowledged.contains(&place), *self.rows.get(&place)?, of.key))
        };
        plan.parties().all(|other| rank(other) <= rank(party))
            && !self.is_done_by_another(plan, party, event)
    }
}
