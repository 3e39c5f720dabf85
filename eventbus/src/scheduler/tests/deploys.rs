//! A model of what deploys and operators do to one consumer. It takes one step at a time, and
//! leaves every decision to the rules for registering, sharing, seeking and regrouping.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::scenario::pick;
use crate::consumer::config::{Ordering, Start};
use crate::consumer::progress::{LaneId, Lease};
use crate::event::record::Position;
use crate::scheduler::interest::Subscription;
use crate::scheduler::membership::{ConsumerKey, ConsumerState, LaneState, Member, Unreadable};
use crate::scheduler::registration::Declaration;
use crate::scheduler::regrouping::{DeliveryRecords, Outline, Regrouping, lanes_of};
use crate::scheduler::seeking::{AroundTime, LogBounds, Seek};

const NAMES: [&str; 3] = ["a.v1", "a.v2", "b.v1"];
const IDS: [(&str, Option<&str>); 2] = [("old", None), ("new", Some("old"))];
const FORGETFUL: (&str, Option<&str>) = ("new", None);

fn release((id, former): (&str, Option<&str>), ordering: Ordering, takes: &[&str]) -> Declaration {
    Declaration {
        id: id.to_owned(),
        renamed_from: former.map(str::to_owned),
        ordering,
        broadcast: false,
        holds: false,
        limits: Default::default(),
        has_own_key: false,
        is_saga: false,
        start: Start::Latest,
        subscription: Subscription::of(takes, &[]),
        siblings: Vec::new(),
        resumes: false,
    }
}

#[derive(Default)]
struct Model {
    log: Vec<Outline>,
    snapshot: Vec<ConsumerState>,
    /// With whether each is dead.
    rows: BTreeMap<(LaneId, Position), bool>,
    nodes: BTreeMap<String, Declaration>,
    last_number: i64,
    /// The events that some release was registered for when they were published.
    owed: BTreeSet<Position>,
    handled: BTreeMap<ConsumerKey, BTreeSet<Position>>,
    /// A release has run under the new ID without `renamed_from`, which breaks the order.
    was_split: bool,
}

impl Model {
    fn number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    fn bounds(&self) -> LogBounds {
        LogBounds { pruned: 0, head: self.log.len() as Position }
    }

    fn event(&self, position: Position) -> &Outline {
        &self.log[position as usize - 1]
    }

    fn stored(&mut self, key: ConsumerKey) -> &mut ConsumerState {
        self.snapshot.iter_mut().find(|it| it.key == key).expect("a consumer")
    }

    fn lanes(&mut self, ordering: Ordering, cursor: Position) -> Vec<LaneState> {
        let lane = |_| {
            let lease = Lease { lane: self.number(), token: 0 };
            LaneState {
                lease,
                cursor,
                holder: None,
                void: false,
                private_to: None,
                partition: None,
            }
        };
        (0..lanes_of(ordering).min(3)).map(lane).collect()
    }

    fn publish(&mut self, name: &str, key: u8) {
        let position = self.bounds().head + 1;
        let has_stem =
            |it: &ConsumerState| it.subscription.takes.entries().any(|it| it[..1] == name[..1]);
        if self.snapshot.iter().any(has_stem) {
            self.owed.insert(position);
        }
        self.log.push(Outline { position, name: name.to_owned(), key: Some(key.to_string()) });
    }

    fn register(&mut self, declared: &Declaration, node: Option<&str>) {
        let all = std::slice::from_ref(declared);
        let plan = Declaration::plan_all(all, &self.snapshot, self.bounds(), node.is_some());
        let plan = plan.expect("every release starts").remove(0);
        let (mut consumer, start) = (plan.consumer, plan.start);
        consumer.members.extend(node.map(|node| declared.as_member(node)));
        if consumer.key == 0 {
            self.was_split |= !self.snapshot.is_empty();
            (consumer.key, consumer.lanes) = (self.number(), self.lanes(consumer.ordering, start));
            self.snapshot.push(consumer);
        } else {
            let key = consumer.key;
            *self.stored(key) = consumer;
        }
    }

    fn start(&mut self, declared: Declaration) {
        let node = self.number().to_string();
        self.register(&declared, Some(&node));
        self.nodes.insert(node, declared);
    }

    fn stop(&mut self, node: &str) {
        self.nodes.remove(node);
        for consumer in &mut self.snapshot {
            consumer.members.retain(|member| member.node != node);
            consumer.lanes.iter_mut().for_each(|lane| drop(lane.holder.take_if(|it| it == node)));
        }
    }

    /// What a driver and its workers do, for a few events.
    fn work(&mut self, node: &str, rng: &mut Rng, fails: bool) {
        let declared = self.nodes[node].clone();
        let state =
            ConsumerState::find(&self.snapshot, &declared.id).expect("its consumer").clone();
        if !state.has_member(node) {
            return self.register(&declared, Some(node));
        }
        let mut quota =
            if Regrouping::of(&state, &self.snapshot).is_some() { 0 } else { state.quota(node) };
        let mut held = Vec::new();
        for lane in &mut self.stored(state.key).lanes {
            if lane.holder.as_deref().is_none_or(|it| it == node) {
                lane.holder = (quota > 0).then(|| node.to_owned());
                held.extend(lane.holder.as_ref().map(|_| lane.lease.lane));
                quota = quota.saturating_sub(1);
            }
        }
        if state.seek.is_some() && state.may_seek_now() {
            return self.carry_out_seek(state.key);
        }
        if self.regroup(state.key, rng) || state.paused || state.seek.is_some() {
            return;
        }
        assert!(
            held.is_empty() || state.ordering == declared.ordering,
            "lanes of another ordering"
        );
        for lane in held.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>() {
            self.read(&state, lane, &declared.subscription, rng.i64(0..8));
            self.run_rows(state.key, lane, &declared.subscription, |_| fails && rng.u8(..4) == 0);
        }
    }

    /// Gives each wanted event a row.
    fn read(&mut self, state: &ConsumerState, lane: LaneId, own: &Subscription, most: Position) {
        let (head, interest) = (self.bounds().head, state.interest_of(own));
        let stored = self.stored(state.key).lanes.iter_mut().find(|it| it.lease.lane == lane);
        let cursor = &mut stored.expect("its lane").cursor;
        let after = std::mem::replace(cursor, head.min(*cursor + most));
        for position in after + 1..=head.min(after + most) {
            let Outline { name, key, .. } = self.event(position);
            let home = state.lane_of(position, key.as_deref()).expect("a lane").lease.lane;
            if home == lane && interest.wants(name) {
                self.rows.insert((lane, position), false);
            }
        }
    }

    /// Runs the lane's live rows in order, until one fails or cannot be read.
    fn run_rows(
        &mut self,
        key: ConsumerKey,
        lane: LaneId,
        own: &Subscription,
        mut fails: impl FnMut(Position) -> bool,
    ) {
        let rows = self.rows.range((lane, 0)..(lane + 1, 0)).filter(|(_, dead)| !**dead);
        for position in rows.map(|(place, _)| place.1).collect::<Vec<_>>() {
            let name = self.event(position).name.clone();
            let unreadable = &mut self.stored(key).unreadable;
            unreadable.retain(|it| it.name != name);
            if !own.handles(&name) {
                return unreadable.push(Unreadable { name, waited: Default::default() });
            }
            if fails(position) {
                self.rows.insert((lane, position), position % 5 == 0);
                return;
            }
            self.check_order(key, position);
            self.rows.remove(&(lane, position));
            assert!(self.handled.entry(key).or_default().insert(position), "{position} repeats");
        }
    }

    /// Only those that are never parked keep their order.
    fn check_order(&self, key: ConsumerKey, position: Position) {
        let is_ordered =
            self.snapshot.iter().any(|it| it.key == key && it.ordering != Ordering::Unordered);
        let is_earlier =
            |at: &&Position| **at % 5 != 0 && self.event(**at).key == self.event(position).key;
        let mut earlier = self.owed.range(..position).filter(is_earlier);
        let in_order = earlier.all(|at| self.handled.get(&key).is_some_and(|all| all.contains(at)));
        assert!(in_order || !is_ordered || self.was_split, "{position} overtakes its key");
    }

    fn regroup(&mut self, key: ConsumerKey, rng: &mut Rng) -> bool {
        let snapshot = self.snapshot.clone();
        let consumer = snapshot.iter().find(|it| it.key == key).expect("a consumer");
        let Some(plan) = Regrouping::of(consumer, &snapshot).filter(Regrouping::may_begin) else {
            return false;
        };
        if let Some(former) = plan.former.filter(|it| it.seek.is_some()) {
            self.carry_out_seek(former.key);
            return true;
        }
        let traces = DeliveryRecords {
            rows: self.rows.clone().into_iter().collect(),
            ..DeliveryRecords::default()
        };
        let cursors = plan.lanes().map(|lane| lane.cursor);
        let (after, goal) = (cursors.clone().min().unwrap(), cursors.max().unwrap());
        if after == goal {
            self.replace_lanes(&plan, &traces, goal);
            return true;
        }
        let through = rng.i64(after + 1..=goal);
        for party in plan.parties() {
            let wants = party.wanted();
            for event in
                self.log[after as usize..through as usize].iter().filter(|it| wants(&it.name))
            {
                self.rows.extend(
                    traces
                        .needs_row(&plan, party, event)
                        .map(|lane| ((lane, event.position), false)),
                );
            }
            self.stored(party.key)
                .lanes
                .iter_mut()
                .for_each(|it| it.cursor = it.cursor.max(through));
        }
        true
    }

    fn replace_lanes(&mut self, plan: &Regrouping<'_>, traces: &DeliveryRecords, cursor: Position) {
        let lanes = self.lanes(plan.ordering, cursor);
        let outcome = ConsumerState { lanes, ..plan.outcome(self.bounds().head) };
        for party in plan.parties() {
            let is_its = |place: &(LaneId, _), _: &mut _| {
                party.lanes.iter().any(|it| it.lease.lane == place.0)
            };
            for ((_, position), dead) in self.rows.extract_if(.., is_its).collect::<Vec<_>>() {
                let event = self.event(position);
                if traces.keeps_row(plan, party, event) {
                    let lane = outcome.lane_of(position, event.key.as_deref()).expect("a lane");
                    assert_eq!(self.rows.insert((lane.lease.lane, position), dead), None);
                }
            }
        }
        if let Some(former) = plan.former {
            self.snapshot.retain(|it| it.key != former.key);
            let mut handled = self.handled.remove(&former.key).unwrap_or_default();
            self.handled.entry(outcome.key).or_default().append(&mut handled);
        }
        *self.stored(plan.consumer.key) = outcome;
    }

    fn carry_out_seek(&mut self, key: ConsumerKey) {
        let consumer = self.stored(key);
        let target = consumer.seek.take().expect("a seek");
        consumer.replay_after(target.cursor);
        consumer.lanes.iter_mut().for_each(|lane| lane.cursor = target.cursor);
        let lanes: Vec<_> = consumer.lanes.iter().map(|lane| lane.lease.lane).collect();
        self.rows
            .retain(|(lane, at), dead| !lanes.contains(lane) || target.keeps(*at, *dead, false));
        self.handled.entry(key).or_default().retain(|at| *at <= target.cursor);
    }

    /// Pauses, seeks anywhere, and then seeks to a place that skips nothing.
    fn seek_and_take_it_back(&mut self, rng: &mut Rng) {
        let (log, consumer) = (self.bounds(), &mut self.snapshot[0]);
        let slowest = consumer.lanes.iter().map(|lane| lane.cursor).min().unwrap_or(0);
        let back = Seek::Position(rng.u64(..=slowest.unsigned_abs()));
        let back = if slowest == 0 { Seek::Earliest } else { back };
        consumer.paused = true;
        for to in [pick(rng, &[Seek::Earliest, Seek::Latest]), back] {
            consumer.seek = Some(to.target(consumer, log, AroundTime::default()).expect("a place"));
            assert!(!consumer.may_seek_now());
        }
        consumer.paused = false;
    }
}

fn play(seed: u64, ids: &[(&str, Option<&str>)], seeks: bool) {
    let (rng, mut model) = (&mut Rng::with_seed(seed), Model::default());
    let draw = |rng: &mut Rng, id| {
        let ordering =
            pick(rng, &[Ordering::Fifo, Ordering::Keyed, Ordering::Keyed, Ordering::Unordered]);
        let takes = [&NAMES[1..], &NAMES, &["a.v1", "b.v1"], &NAMES[..1], &NAMES[..2]];
        // A late rename may repeat events of a type that one of the two IDs took only later.
        release(
            id,
            ordering,
            pick(rng, if ids.contains(&FORGETFUL) { &takes[..3] } else { &takes }),
        )
    };
    // With seeks, no replay brings an event from before the consumer took its name.
    model.start(if seeks { release(IDS[0], Ordering::Keyed, &NAMES) } else { draw(rng, IDS[0]) });
    for _ in 0..rng.usize(..150) {
        let (node, id) =
            (rng.choice(model.nodes.keys().cloned().collect::<Vec<_>>()), pick(rng, ids));
        match (rng.u8(..20), node) {
            (0..6, _) => model.publish(pick(rng, &NAMES), rng.u8(..3)),
            (6, _) => model.register(&draw(rng, id), None),
            (7, _) | (_, None) => model.start(draw(rng, id)),
            (8 | 9, Some(node)) => model.stop(&node),
            (10, _) if seeks => model.seek_and_take_it_back(rng),
            (_, Some(node)) => model.work(&node, rng, true),
        }
    }
    model.start(release(IDS[1], Ordering::Keyed, &NAMES));
    model.rows.values_mut().for_each(|dead| *dead = false);
    let is_done = |model: &Model| {
        let [only] = &model.snapshot[..] else { return false };
        let all_read = only.lanes.iter().all(|lane| lane.cursor == model.bounds().head);
        all_read && model.rows.is_empty() && only.seek.is_none()
    };
    // The other releases run on, and must not be in the way.
    for round in 0.. {
        if is_done(&model) {
            break;
        }
        assert!(round < 2000, "it never drains: {:#?}", model.snapshot);
        for node in model.nodes.keys().cloned().collect::<Vec<_>>() {
            model.work(&node, rng, false);
        }
    }
    let handled = model.handled.remove(&model.snapshot[0].key).unwrap_or_default();
    assert_eq!(model.owed.difference(&handled).next(), None, "an event is lost");
}

#[track_caller]
fn check(ids: &[(&str, Option<&str>)], seeks: bool) {
    for seed in super::chosen_seeds().unwrap_or(0..400) {
        let passed = std::panic::catch_unwind(|| play(seed, ids, seeks)).is_ok();
        assert!(passed, "EVENTBUS_MODEL_SEEDS={seed}..{} repeats this", seed + 1);
    }
}

#[test]
fn releases_in_any_order_handle_each_event_once_and_in_order() {
    check(&IDS, false);
}

#[test]
fn a_rename_that_comes_late_loses_nothing_and_repeats_nothing_more() {
    check(&[IDS[0], FORGETFUL, FORGETFUL, IDS[1]], false);
}

#[test]
fn a_seek_that_is_taken_back_loses_nothing() {
    check(&IDS, true);
}

#[test]
fn beside_a_node_of_format_1_every_lane_has_a_worker() {
    for (ordering, takes, quotas) in
        [(Ordering::Fifo, "a.v1", [3, 0]), (Ordering::Keyed, "b.v1", [2, 1])]
    {
        let mut model = Model::default();
        model.start(release(IDS[0], Ordering::Keyed, &["a.v1"]));
        model.start(release(IDS[0], ordering, &[takes]));
        let consumer = &mut model.snapshot[0];
        consumer.members[0].ordering = None;
        consumer.lanes[0].holder = Some(consumer.members[0].node.clone());
        assert_eq!([0, 1].map(|at| consumer.quota(&consumer.members[at].node)), quotas);
    }
}

#[test]
fn nodes_with_one_snapshot_claim_different_lanes_and_leave_none_free() {
    for (nodes, held) in [(2, 0), (2, 1), (3, 0), (3, 1), (5, 0)] {
        let mut model = Model::default();
        for _ in 0..nodes {
            model.start(release(IDS[0], Ordering::Keyed, &["a.v1"]));
        }
        let consumer = &mut model.snapshot[0];
        let holder = consumer.members[0].node.clone();
        for (at, lane) in consumer.lanes.iter_mut().enumerate() {
            lane.holder = (at < held).then(|| holder.clone());
        }
        let mut claimed = Vec::new();
        for Member { node, .. } in &consumer.members {
            let room = consumer.quota(node) - if *node == holder { held } else { 0 };
            claimed.extend(consumer.free_for(node).into_iter().take(room));
        }
        claimed.sort_unstable();
        assert_eq!(claimed, Vec::from_iter(consumer.lanes[held..].iter().map(|it| it.lease)));
    }
}
