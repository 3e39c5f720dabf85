//! The node's one poller: it relays, follows the head of the log, and tells consumers of changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::assignment::{Assignment, SnapshotContext, last_erasure};
use super::node::Node;
use super::registration::all_ids;
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::health::{Backoff, Component};
use crate::scheduler::registration::Declaration;
use crate::store::{PollResult, Store};

/// After any sign of life, polls start this far apart and back off from there.
const EAGER_POLL: Duration = Duration::from_millis(1);
/// A poll that found several events waits this long for each before the next, up to
/// [`LONGEST_GATHERING`]. So a busy node relays in batches, and a quiet one at once.
const GATHERING_PER_EVENT: Duration = Duration::from_micros(500);
const LONGEST_GATHERING: Duration = Duration::from_millis(20);
/// In memory, only a poll that found this many gathers. Woken by a timer, consumers get a thread
/// of their own; woken by the publisher, they would take turns on its thread.
const FLOOD: u32 = 64;
/// Every change raises the revision, so this only guards against edits by hand.
const SNAPSHOT_EVERY: Duration = Duration::from_secs(60);

/// Every node reads a snapshot after every change. While changes follow each other within
/// [`CHURN`], as they do in a deploy, a node rests this long for each node beyond [`FEW_NODES`]. So
/// the store's load from snapshots stays level as the cluster grows.
const REST_PER_NODE: Duration = Duration::from_millis(8);
const FEW_NODES: usize = 10;
const CHURN: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_millis(500);

const MISSED_EVENTS: &str = "this node was cut off, and the store no longer has all the events that its \
                             broadcast consumer missed; restart the node, so that it builds its state anew";

/// What a node's other tasks know of its polling, and ask of it.
#[derive(Default)]
pub(crate) struct Poller {
    /// Consumers have been told of every registration that came before the event at this position.
    pub head: watch::Sender<Position>,
    /// The store's, at the last poll.
    pub revision: AtomicI64,
    pub(super) nodes_expired: Notify,
    snapshot_wanted: AtomicBool,
    /// Someone waits for a poll.
    hurry: Notify,
    polls_begun: AtomicU64,
    last_poll: watch::Sender<Polled>,
}

#[derive(Clone, Copy, Default)]
struct Polled {
    number: u64,
    /// The last poll that left nothing committed outside the log.
    caught_up: u64,
    snapshots: u64,
}

impl Poller {
    pub fn ask_for_snapshot(&self) {
        self.snapshot_wanted.store(true, SeqCst);
        self.hurry.notify_one();
    }

    /// Waits until `number` is that of a poll which began after this call.
    async fn wait_for(&self, number: impl Fn(&Polled) -> u64) -> Polled {
        let begun = self.polls_begun.load(SeqCst);
        self.hurry.notify_one();
        let mut polls = self.last_poll.subscribe();
        polls.wait_for(|poll| number(poll) > begun).await.map(|poll| *poll).unwrap_or_default()
    }

    /// Waits until consumers have been given every registration and command that came before the
    /// call, and returns the number of the snapshot that has them.
    pub async fn next_poll(&self) -> u64 {
        self.wait_for(|poll| poll.number).await.snapshots
    }

    /// The head, once all that was committed before the call is in the log.
    pub async fn fresh_head(&self) -> Position {
        self.wait_for(|poll| poll.caught_up).await;
        *self.head.borrow()
    }
}

/// Gives the node's consumers a moment to act on a command that has just been stored.
pub(crate) async fn await_command_seen(node: &Node) {
    const TIMEOUT: Duration = Duration::from_secs(5);
    if !node.settings.role.polls() {
        return;
    }
    let seen = async {
        let snapshot = node.poller.next_poll().await;
        for consumer in node.consumers.all() {
            let _ = consumer.followed.subscribe().wait_for(|it| *it >= snapshot).await;
        }
    };
    // The command holds either way; a node that is slow to see it is like any other node.
    let _ = tokio::time::timeout(TIMEOUT, node.shutdown.unless_stopping(seen)).await;
}

/// Moves what is committed into the log, giving up only on publishers that outrun the relay.
pub(crate) async fn relay_backlog(store: &dyn Store) -> Result<()> {
    let until = Instant::now() + Duration::from_secs(60);
    while store.poll().await?.behind && Instant::now() < until {}
    Ok(())
}

struct Polling<'n> {
    node: &'n Node,
    /// As of the last snapshot.
    last_snapshot: Option<(PollResult, Instant)>,
    /// The least time to leave before the next poll.
    rest: Duration,
}

pub(crate) async fn keep_polling(node: Arc<Node>) {
    let mut polling = Polling { node: &node, last_snapshot: None, rest: Duration::ZERO };
    let (mut backoff, mut wait) = (Backoff::default(), EAGER_POLL);
    loop {
        let before = *node.poller.head.borrow();
        let polled = match polling.poll().await {
            Ok(polled) => polled,
            Err(error) => {
                node.health().report(Component::Store, "poller", &error);
                polling.last_snapshot = None;
                backoff.wait().await;
                continue;
            }
        };
        node.health().clear(Component::Store, "poller");
        backoff = Backoff::default();
        if !polled.behind {
            wait = rest(&node, &polled, polled.head - before, wait, polling.rest).await;
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Waits until the next poll is due, and returns how long to wait after that one if it is idle.
async fn rest(
    node: &Node,
    polled: &PollResult,
    found: Position,
    idle_wait: Duration,
    at_least: Duration,
) -> Duration {
    let longest = polled.next_delayed.unwrap_or(Duration::MAX).min(node.capabilities.idle_poll);
    let (gathering, wait) = match u32::try_from(found).unwrap_or(0) {
        FLOOD.. if !node.capabilities.durable => (EAGER_POLL, longest),
        _ if !node.capabilities.durable => (Duration::ZERO, longest),
        0 => (Duration::ZERO, idle_wait),
        1 => (Duration::ZERO, EAGER_POLL),
        several => (GATHERING_PER_EVENT.saturating_mul(several).min(LONGEST_GATHERING), EAGER_POLL),
    };
    let gathering = gathering.max(at_least);
    let woken = async {
        if !gathering.is_zero() {
            tokio::time::sleep(gathering).await;
        }
        tokio::time::timeout(wait.min(longest), node.store.wake().notified()).await.is_ok()
    };
    tokio::select! {
        biased;
        () = node.poller.hurry.notified() => idle_wait,
        woken = woken => if woken { EAGER_POLL } else { (wait * 2).min(node.capabilities.idle_poll) },
    }
}

impl Polling<'_> {
    async fn poll(&mut self) -> Result<PollResult> {
        let poller = &self.node.poller;
        let number = poller.polls_begun.fetch_add(1, SeqCst) + 1;
        let mut polled = self.node.store.poll().await?;
        self.node.sources.log.feed.follow(&polled.server_epoch);
        self.node.sources.log.feed.offer(std::mem::take(&mut polled.inline_events));
        let wanted = poller.snapshot_wanted.swap(false, SeqCst);
        let is_current = |(seen, at): &(PollResult, Instant)| {
            (seen.revision, &seen.server_epoch) == (polled.revision, &polled.server_epoch)
                && at.elapsed() < SNAPSHOT_EVERY
        };
        self.rest = Duration::ZERO;
        if wanted || !self.last_snapshot.as_ref().is_some_and(is_current) {
            let is_churning = self.last_snapshot.as_ref().is_some_and(|it| it.1.elapsed() < CHURN);
            let nodes = self.snapshot(&polled).await?;
            if is_churning {
                let others = nodes.saturating_sub(FEW_NODES).try_into().unwrap_or(u32::MAX);
                self.rest = REST_PER_NODE.saturating_mul(others).min(LONGEST_REST);
            }
            self.last_snapshot = Some((polled.clone(), Instant::now()));
        }
        poller.revision.store(polled.revision, SeqCst);
        poller.head.send_if_modified(|head| std::mem::replace(head, polled.head) != polled.head);
        poller.last_poll.send_modify(|poll| {
            poll.number = number;
            poll.caught_up = if polled.behind { poll.caught_up } else { number };
        });
        if polled.nodes_expired {
            poller.nodes_expired.notify_one();
        }
        Ok(polled)
    }

    /// Returns how many nodes the store's most widely run consumer has.
    async fn snapshot(&self, polled: &PollResult) -> Result<usize> {
        let node = self.node;
        let context = SnapshotContext {
            snapshot: node.poller.last_poll.borrow().snapshots + 1,
            lapses: node.lease.lapses(),
            polled: polled.clone(),
            at: Some(node.settings.node_config.clock.instant()),
        };
        let consumers = node.consumers.all();
        let snapshot = node.store.snapshot().await?;
        node.sources.log.feed.follow_erasure(last_erasure(&snapshot));
        node.sources.main().notice(&snapshot);
        let mut reaped = Vec::new();
        for consumer in consumers {
            let id = &consumer.definition.id;
            let assignment =
                Assignment::new(context.clone(), &snapshot, id, node.id(), &consumer.subscription);
            match &assignment.member {
                None => reaped.push(Declaration {
                    resumes: consumer.has_had_lanes.load(SeqCst),
                    ..Declaration::of(&consumer.definition, &all_ids(node))
                }),
                Some(member) if member.missed_events => {
                    node.health().report(Component::Gap, id, &MISSED_EVENTS)
                }
                Some(_) => {}
            }
            consumer.assign(assignment);
        }
        node.poller.last_poll.send_modify(|poll| poll.snapshots = context.snapshot);
        // One by one, so that a consumer that was changed meanwhile does not keep the others out.
        for declaration in reaped.chunks(1).filter(|_| !node.shutdown.is_stopping()) {
            let id = &declaration[0].id;
            match node.sources.main().register(declaration, true).await {
                Err(error @ Error::Setup { .. }) => {
                    node.health().report(Component::Version, id, &error)
                }
                other => other?,
            }
        }
        Ok(snapshot.iter().map(|it| it.members.len()).max().unwrap_or(0))
    }
}

pub(crate) async fn listen(node: Arc<Node>) {
    /// A listener that has lasted this long is taken to work.
    const TRIAL: Duration = Duration::from_secs(15);
    let mut backoff = Backoff::default();
    loop {
        let mut listening = node.store.listen();
        let ended = match tokio::time::timeout(TRIAL, &mut listening).await {
            Ok(ended) => ended,
            Err(_) => {
                node.health().clear(Component::Listening, "listener");
                backoff = Backoff::default();
                listening.await
            }
        };
        if let Err(error) = ended {
            node.health().report(Component::Listening, "listener", &error);
        }
        backoff.wait().await;
    }
}
