//! What a release changes in the store when it starts.
//!
//! Releases start in any order, and one may be a rollback or an old node that restarts. So a
//! registration only adds: the store forgets an ID or an event's name only when code says so.

use super::interest::Subscription;
use super::membership::{ConsumerState, Member, TakenAfter};
use super::seeking::LogBounds;
use crate::consumer::config::{Ordering, Start};
use crate::consumer::definition::{Definition, is_internal};
use crate::consumer::flow::{Flow, FlowLimits};
use crate::error::{Error, Result};
use crate::event::envelope::unversioned;
use crate::event::message::Selection;
use crate::event::record::Position;

/// What a binary says of one of its consumers.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub id: String,
    pub renamed_from: Option<String>,
    pub ordering: Ordering,
    pub broadcast: bool,
    pub holds: bool,
    pub limits: FlowLimits,
    pub has_own_key: bool,
    pub is_saga: bool,
    pub start: Start,
    pub subscription: Subscription,
    /// The IDs of the binary's other consumers, whether or not this node runs them.
    pub siblings: Vec<String>,
    /// The node has had lanes of this consumer, and was then taken for dead.
    #[cfg_attr(not(sql), allow(dead_code))]
    pub resumes: bool,
}

/// What registering a consumer comes to.
#[derive(Debug)]
pub(crate) struct RegistrationPlan<'a> {
    /// The stored consumer that the declared one is, or takes over.
    #[cfg_attr(not(any(sql, test)), allow(dead_code))]
    pub known: Option<&'a ConsumerState>,
    /// As it is to be stored. A new one has no key and no lanes yet.
    pub consumer: ConsumerState,
    /// The cursor of a new consumer.
    pub start: Position,
    /// Another consumer, as it is to be stored now that one of its former IDs is in use again.
    pub gives_up_id: Option<ConsumerState>,
}

impl Declaration {
    /// `siblings` are the IDs of all the consumers of its binary.
    pub fn of(definition: &Definition, siblings: &[String]) -> Self {
        let Definition { id, config, .. } = definition;
        Self {
            id: id.clone(),
            renamed_from: config.renamed_from.clone(),
            ordering: config.lane_ordering(),
            broadcast: config.broadcast,
            holds: config.holds(),
            limits: config.limits.clone(),
            has_own_key: config.key.is_some(),
            is_saga: definition.saga.is_some(),
            start: config.start,
            subscription: Subscription::declared_by(definition),
            siblings: siblings.to_vec(),
            resumes: false,
        }
    }

    /// Plans the registration of each consumer, or names every conflict. A node that does not
    /// `join` them only publishes.
    pub fn plan_all<'a>(
        all: &[Self],
        snapshot: &'a [ConsumerState],
        log: LogBounds,
        join: bool,
    ) -> Result<Vec<RegistrationPlan<'a>>> {
        let (mut plans, mut problems) = (Vec::new(), Vec::new());
        for declared in all {
            match declared.plan(snapshot, log, join) {
                Ok(plan) => plans.push(plan),
                Err(problem) => problems.push(problem),
            }
        }
        // One consumer may be written several times here, so each writing omits every such ID.
        let reused = all.iter().zip(&plans).filter(|(_, plan)| plan.gives_up_id.is_some());
        let reused: Vec<_> = reused.map(|(declared, _)| &declared.id).collect();
        for RegistrationPlan { consumer, gives_up_id, .. } in &mut plans {
            for written in gives_up_id.iter_mut().chain([consumer]) {
                written.former_ids.retain(|id| !reused.contains(&id));
            }
        }
        Error::check(problems).map(|()| plans)
    }

    /// The stored consumer that this one is, or takes over.
    pub fn stored_as<'a>(&self, snapshot: &'a [ConsumerState]) -> Option<&'a ConsumerState> {
        let own = ConsumerState::find(snapshot, &self.id);
        let former = || ConsumerState::find(snapshot, self.renamed_from.as_ref()?);
        own.filter(|it| !self.is_left_to_a_sibling(it, &self.id)).or_else(|| {
            former().filter(|it| {
                !self.is_left_to_a_sibling(it, self.renamed_from.as_deref().unwrap_or_default())
            })
        })
    }

    /// Whether the binary has another consumer under a later ID of the stored one than `id`.
    fn is_left_to_a_sibling(&self, stored: &ConsumerState, id: &str) -> bool {
        let ids = stored.former_ids.iter().chain([&stored.id]);
        ids.skip_while(|it| *it != id)
            .skip(1)
            .any(|it| *it != self.id && self.siblings.contains(it))
    }

    fn plan<'a>(
        &self,
        snapshot: &'a [ConsumerState],
        log: LogBounds,
        join: bool,
    ) -> Result<RegistrationPlan<'a>, String> {
        let known = self.stored_as(snapshot);
        let start = match self.start {
            Start::Latest => log.head,
            Start::Earliest => log.pruned,
        };
        let mut consumer = known.cloned().unwrap_or_else(|| self.as_new());
        if consumer.broadcast != self.broadcast {
            return Err(self.of_another_kind(&consumer, "`broadcast`", self.broadcast));
        }
        if consumer.flow.is_saga != self.is_saga {
            return Err(self.of_another_kind(&consumer, "a saga", self.is_saga));
        }
        let is_alias = consumer.former_ids.contains(&self.id)
            && self.renamed_from.as_ref() != Some(&consumer.id);
        if consumer.id != self.id && !is_alias {
            consumer.former_ids.retain(|id| *id != self.id);
            consumer.former_ids.push(std::mem::replace(&mut consumer.id, self.id.clone()));
        }
        if is_internal(&consumer.id) {
            consumer.subscription.takes = Selection::default();
        }
        consumer.subscribe(&self.subscription, if known.is_some() { log.head } else { start });
        if join {
            consumer.holds = self.holds;
            let flow = &mut consumer.flow;
            let group = &self.limits.rate_group;
            let mut members = snapshot.iter().filter(|it| it.flow.declared.rate_group == *group);
            // An operator's rate is the whole group's.
            if let Some(member) =
                members.next().filter(|_| group.is_some() && flow.declared.rate_group != *group)
            {
                flow.rate.clone_from(&member.flow.rate);
            }
            flow.declared = self.limits.clone();
            flow.own_key = (self.has_own_key || flow.own_key.is_some()).then_some(self.has_own_key);
        }
        // Shared lanes change their ordering only while no node holds one: see `regrouping`.
        if join && self.broadcast {
            consumer.ordering = self.ordering;
        }
        let last_user = ConsumerState::find(snapshot, &self.id).filter(|it| it.key != consumer.key);
        Ok(RegistrationPlan { known, consumer, start, gives_up_id: last_user.cloned() })
    }

    fn as_new(&self) -> ConsumerState {
        ConsumerState {
            key: 0,
            id: self.id.clone(),
            former_ids: Vec::new(),
            ordering: self.ordering,
            broadcast: self.broadcast,
            holds: self.holds,
            paused: false,
            flow: Flow { is_saga: self.is_saga, ..Flow::default() },
            subscription: Subscription::default(),
            taken_after: Default::default(),
            seek: None,
            rows_revision: 0,
            partitioned: None,
            members: Vec::new(),
            lanes: Vec::new(),
            unreadable: Vec::new(),
        }
    }

    pub fn as_member(&self, node: &str) -> Member {
        Member {
            node: node.to_owned(),
            subscription: self.subscription.clone(),
            ordering: Some(self.ordering),
            renamed_from: self.renamed_from.clone(),
            ..Member::default()
        }
    }

    fn of_another_kind(&self, stored: &ConsumerState, kind: &str, is_of_it: bool) -> String {
        let (is, was) = if is_of_it { ("is", "is not") } else { ("is not", "is") };
        format!(
            "consumer {:?} {is} {kind}, and the stored {:?} {was}, so it cannot go on from \
             there; give it a new `id` and no `renamed_from`, and delete the old one once it is done",
            self.id, stored.id
        )
    }
}

impl ConsumerState {
    /// Adds what a release takes, and forgets what it ignores. Its nodes cannot have read the log
    /// beyond `head`.
    pub fn subscribe(&mut self, release: &Subscription, head: Position) {
        let (before, known) = (&self.subscription.takes, self.taken_after.clone());
        let cursors = self.lanes.iter().map(|lane| lane.cursor);
        let is_at_rest = self.lanes.iter().all(|lane| lane.holder.is_none());
        let from_now = if self.partitioned.is_some() {
            // The log says nothing of offsets, so this only tells later names from earlier ones.
            let later = known.values().map(|it| it.surely + 1).fold(head, Position::max);
            TakenAfter { surely: later, possibly: later }
        } else {
            let surely = cursors.clone().max().filter(|_| is_at_rest).unwrap_or(head);
            TakenAfter { surely, possibly: cursors.min().unwrap_or(head) }
        };
        for entry in release.takes.entries().filter(|it| before.entries().all(|old| old != *it)) {
            // It has skipped no other version of what it took.
            let versions = known.iter().filter(|(old, _)| {
                unversioned(old).is_some_and(|it| unversioned(entry) == Some(it))
            });
            let after = versions.map(|(_, after)| *after).min().unwrap_or(from_now);
            self.taken_after.insert(entry.to_owned(), after);
        }
        let kept = before.entries().filter(|entry| !release.ignores.takes(entry));
        let takes: Selection = kept.chain(release.takes.entries()).collect();
        self.taken_after.retain(|entry, _| takes.entries().any(|it| it == entry));
        self.subscription = Subscription { takes, ignores: release.ignores.clone() };
    }
}
