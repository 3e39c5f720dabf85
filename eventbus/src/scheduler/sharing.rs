//! How the live nodes of a consumer share its lanes. Each node works it out alone, from the same
//! snapshot of the store.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::membership::{ConsumerState, LaneState, Member};
use crate::consumer::config::Ordering;
use crate::consumer::progress::Lease;

impl ConsumerState {
    pub fn ordering_of(&self, member: &Member) -> Ordering {
        member.ordering.unwrap_or(self.ordering)
    }

    fn lanes_held_by(&self, member: &Member) -> usize {
        self.lanes.iter().filter(|lane| lane.holder.as_ref() == Some(&member.node)).count()
    }

    /// The members that should run it, all of one release, those with the most lanes first.
    ///
    /// While releases run side by side, that is the one that can read what is waiting, or else the
    /// one that knows the most events, or else the one that has the lanes already. Ties are broken
    /// per consumer, so that FIFO consumers spread over the nodes.
    pub fn chosen(&self) -> Vec<&Member> {
        // Nodes of format 1 share lanes by takes alone, so beside them all nodes do.
        let is_mixed = self.has_older_node();
        let mut names = self.unreadable.iter().map(|it| it.name.as_str());
        let waiting = names.find(|name| self.staying().any(|it| it.subscription.knows(name)));
        let waiting = waiting.filter(|_| !is_mixed);
        let mut all_takes = Vec::new();
        for takes in self.staying().map(|it| &it.subscription.takes) {
            all_takes.extend((!all_takes.contains(&takes)).then_some(takes));
        }
        let fitness = |member: &Member| {
            let own = &member.subscription;
            (
                !is_mixed || self.ordering_of(member) == self.ordering,
                waiting.map(|name| (own.handles(name), own.knows(name))),
                all_takes.iter().all(|other| own.takes.covers(other))
                    && (!is_mixed || own.takes.covers(&self.subscription.takes)),
                own.takes.covers(&self.subscription.takes),
                self.ordering_of(member) == self.ordering,
            )
        };
        let best = self.staying().map(fitness).max();
        let mut fit: Vec<_> = self.staying().filter(|it| Some(fitness(it)) == best).collect();
        fit.sort_by_cached_key(|member| {
            let turn = xxh3_64_with_seed(member.node.as_bytes(), self.key.cast_unsigned());
            (Reverse(self.lanes_held_by(member)), turn)
        });
        let release = |it: &Member| (it.subscription.takes.clone(), self.ordering_of(it));
        let first = fit.first().map(|it| release(it));
        fit.retain(|member| Some(release(member)) == first || is_mixed);
        fit
    }

    /// How many lanes belong with `node`. Odd lanes stay with the nodes that have the most already,
    /// so that nothing moves without need.
    pub fn quota(&self, node: &str) -> usize {
        let lanes = self.lanes_for(node).count();
        let Some(member) = self.member(node) else { return 0 };
        if self.broadcast {
            return lanes;
        }
        let chosen = self.chosen();
        let rank = chosen.iter().position(|it| it.node == node);
        let rank = rank.filter(|_| self.ordering_of(member) == self.ordering);
        rank.map_or(0, |rank| share(lanes, chosen.len(), rank))
    }

    /// The lanes that no live node holds, in the order in which `node` should claim them. It begins
    /// after those that the nodes before it have room for, so that no two ask for the same lane.
    pub fn free_for(&self, node: &str) -> Vec<Lease> {
        let is_free = |lane: &&LaneState| {
            lane.holder.as_deref().is_none_or(|it| it != node && !self.has_member(it))
        };
        let mut free: Vec<_> = self.lanes_for(node).filter(is_free).map(|it| it.lease).collect();
        if free.len() > 1 && !self.broadcast {
            let (lanes, chosen) = (self.lanes_for(node).count(), self.chosen());
            let room = |(rank, member): (usize, &&Member)| {
                share(lanes, chosen.len(), rank).saturating_sub(self.lanes_held_by(member))
            };
            let before = chosen.iter().take_while(|it| it.node != node).enumerate();
            let spoken_for = before.map(room).sum::<usize>() % free.len();
            free.rotate_left(spoken_for);
        }
        free
    }
}

fn share(lanes: usize, nodes: usize, rank: usize) -> usize {
    lanes / nodes + usize::from(rank < lanes % nodes)
}
