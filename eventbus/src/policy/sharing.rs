//! How the live nodes of a consumer share its lanes. Each node works it out alone, from the same
//! survey of the store.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::vocabulary::message::Selection;

pub(crate) struct Peer<'a> {
    pub node: &'a str,
    pub takes: &'a Selection,
    pub lanes_held: usize,
}

/// The events that some live or newly registered version of the consumer takes. No node may skip
/// one of them, even if its own binary does not know it.
pub(crate) fn wanted(registered: &Selection, peers: &[Peer<'_>]) -> Selection {
    peers.iter().flat_map(|peer| peer.takes.entries()).chain(registered.entries()).collect()
}

/// How many of the consumer's `lanes` belong with `node`.
///
/// While versions of a consumer run side by side, the lanes go to those that know the most
/// events. Odd lanes stay with the nodes that have the most already, so that nothing moves
/// without need; ties are broken per consumer, so that FIFO consumers spread over the nodes.
pub(crate) fn quota(
    consumer: i64,
    registered: &Selection,
    lanes: usize,
    peers: &[Peer<'_>],
    node: &str,
) -> usize {
    let wanted = wanted(registered, peers);
    let fitness = |peer: &Peer<'_>| (peer.takes.covers(&wanted), peer.takes.covers(registered));
    let best = peers.iter().map(fitness).max();
    let mut fit: Vec<_> = peers.iter().filter(|peer| Some(fitness(peer)) == best).collect();
    fit.sort_by_cached_key(|peer| {
        (
            Reverse(peer.lanes_held),
            xxh3_64_with_seed(peer.node.as_bytes(), consumer.cast_unsigned()),
        )
    });
    let rank = fit.iter().position(|peer| peer.node == node);
    rank.map_or(0, |rank| lanes / fit.len() + usize::from(rank < lanes % fit.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quotas(registered: &Selection, lanes: usize, nodes: &[(&Selection, usize)]) -> Vec<usize> {
        let names = ["a", "b", "c"];
        let peers = nodes.iter().zip(names);
        let peers: Vec<_> =
            peers.map(|(&(takes, lanes_held), node)| Peer { node, takes, lanes_held }).collect();
        peers.iter().map(|peer| quota(1, registered, lanes, &peers, peer.node)).collect()
    }

    #[test]
    fn lanes_are_shared_evenly_and_the_odd_ones_stay_put() {
        let all = Selection::from_iter(["a.v1"]);
        assert_eq!(quotas(&all, 32, &[(&all, 16), (&all, 0), (&all, 16)]), [11, 10, 11]);
        assert_eq!(quotas(&all, 1, &[(&all, 0), (&all, 1), (&all, 0)]), [0, 1, 0]);
    }

    #[test]
    fn the_version_that_knows_more_events_gets_every_lane() {
        let old = Selection::from_iter(["a.v1"]);
        let new = Selection::from_iter(["a.v1", "a.v2"]);
        assert_eq!(quotas(&new, 32, &[(&old, 32), (&new, 0)]), [0, 32]);
        assert_eq!(quotas(&old, 32, &[(&old, 32), (&new, 0)]), [0, 32]);
        assert_eq!(quotas(&new, 32, &[(&old, 32)]), [32]);
    }
}
