//! Registering a node's consumers, and starting those that it runs.

use std::sync::Arc;

use super::consumer::Consumer;
use super::node::Node;
use super::{driver, poller};
use crate::consumer::definition::Definition;
use crate::error::{Error, Result};
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::registration::Declaration;

pub(crate) async fn register(node: &Arc<Node>, definitions: Vec<Definition>) -> Result<()> {
    let mut ids = all_ids(node);
    ids.extend(definitions.iter().map(|it| it.id.clone()));
    let (own, others): (Vec<_>, Vec<_>) =
        definitions.into_iter().partition(|it| node.settings.role.runs(it));
    let declare =
        |all: &[Definition]| Vec::from_iter(all.iter().map(|it| Declaration::of(it, &ids)));
    let (joined, not_joined) = (declare(&own), declare(&others));
    let all = || joined.iter().chain(&not_joined);

    let known = node.store.snapshot().await?;
    Error::check(all().filter_map(|it| runs_already(node, it, &known)).collect())?;
    // A new consumer begins at the head, so what was published before it has to be in the log.
    if all().any(|it| it.stored_as(&known).is_none()) {
        poller::relay_backlog(&*node.store).await?;
    }
    if !not_joined.is_empty() {
        node.sources.main().register(&not_joined, false).await?;
    }
    if node.settings.role.polls() {
        node.shutdown.note_membership();
        node.sources.main().register(&joined, true).await?;
        start(node, own)?;
    }
    Ok(())
}

fn start(node: &Arc<Node>, definitions: Vec<Definition>) -> Result<()> {
    let mut running = node.consumers.running.lock();
    node.shutdown.check_not_stopping()?;
    for definition in definitions {
        let consumer = Arc::new(Consumer::new(node, definition));
        node.settings.observers.iter().for_each(|it| it.consumer_starts(&consumer));
        running.push(consumer.clone());
        for _ in 0..consumer.definition.config.workers {
            let (consumer, work) = (consumer.clone(), node.settings.worker);
            node.supervise(&node.shutdown.workers, "worker", move |it| work(it, consumer.clone()));
        }
        let drive = move |node| driver::drive(node, consumer.clone());
        node.supervise(&node.shutdown.drivers, "driver", drive);
    }
    node.poller.ask_for_snapshot();
    Ok(())
}

/// Two consumers of one node cannot share lanes.
fn runs_already(node: &Node, declared: &Declaration, snapshot: &[ConsumerState]) -> Option<String> {
    let stored = declared.stored_as(snapshot)?;
    let is_it =
        |id: &String| ConsumerState::find(snapshot, id).is_some_and(|it| it.key == stored.key);
    let (other, _) = node.consumers.identities().into_iter().find(|(id, _)| is_it(id))?;
    Some(format!(
        "consumer {:?} is running already, under its former ID {other:?}; to use that ID for \
         another consumer, start this one first",
        declared.id
    ))
}

/// Those of the binary's consumers and of the running ones.
pub(super) fn all_ids(node: &Node) -> Vec<String> {
    let running = node.consumers.identities().into_iter().map(|(id, _)| id);
    running.chain(node.settings.linked.iter().cloned()).collect()
}
