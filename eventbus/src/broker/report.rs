//! What a node logs as it starts.

use super::registry;
use crate::runtime::node::Node;
use crate::runtime::settings::Role;
use crate::scheduler::membership::ConsumerState;

pub(super) fn report_start(node: &Node, ids: &[String], chosen: bool, found: &[ConsumerState]) {
    let (engine, publish_only) = (node.capabilities.name, node.settings.role == Role::PublishOnly);
    tracing::info!(engine, node = node.id(), publish_only, consumers = ?ids, "the event bus is running");
    if ids.is_empty() && !chosen {
        tracing::warn!(
            "no consumer is linked; the linker drops a crate that no code names, and its consumers \
             with it, so add `use that_crate as _;`"
        );
    }
    if node.settings.role != Role::Worker {
        return;
    }
    let linked = registry::consumers();
    let known = ids.iter().map(String::as_str).chain(linked.iter().map(|it| it.id));
    let mut known: Vec<_> =
        known.filter_map(|id| ConsumerState::find(found, id)).map(|it| it.key).collect();
    for id in ids {
        let Some(stored) = ConsumerState::find(found, id) else { continue };
        if stored.id != *id {
            tracing::info!(
                consumer = id,
                stored_as = stored.id,
                "a consumer runs under a former ID"
            );
        }
        let Some(member) = stored.member(node.id()) else { continue };
        match stored.predecessor(member, found) {
            Some(Ok(former)) => known.push(former.key),
            Some(Err(reason)) => tracing::warn!(
                consumer = id,
                renamed_from = member.renamed_from,
                reason,
                "a consumer has run under its new ID already, and cannot take over the old one"
            ),
            None => {}
        }
    }
    for orphan in
        found.iter().filter(|it| !known.contains(&it.key) && !it.broadcast && !it.is_running())
    {
        tracing::warn!(
            consumer = ?orphan.id,
            "the store has an orphan: a consumer that this binary lacks and no node runs; its \
             backlog is kept until you run it, take it over with `renamed_from`, or delete it"
        );
    }
}
