//! The node's one poller: it relays, follows the head of the log, and tells consumers of changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::assignment::{Assignment, Vintage};
use super::node::Node;
use super::troubles::{Backoff, Concern};
use crate::engine::roster::ConsumerState;
use crate::engine::store::{Pulse, Store};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::Position;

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
const SURVEY_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Watch {
    /// Consumers have been told of every registration that came before the event at this position.
    pub head: watch::Sender<Position>,
    /// The store's, at the last poll.
    pub revision: AtomicI64,
    pub nodes_expired: Notify,
    survey_wanted: AtomicBool,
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
    surveys: u64,
}

impl Node {
    pub(super) fn ask_for_survey(&self) {
        self.watch.survey_wanted.store(true, SeqCst);
        self.watch.hurry.notify_one();
    }

    /// Waits for a poll that begins after this call and that `counts`.
    async fn next_poll(&self, counts: impl Fn(&Polled) -> u64) -> Polled {
        let begun = self.watch.polls_begun.load(SeqCst);
        self.watch.hurry.notify_one();
        let mut polls = self.watch.last_poll.subscribe();
        polls.wait_for(|poll| counts(poll) > begun).await.map(|poll| *poll).unwrap_or_default()
    }

    /// Waits until consumers have been told of every registration that came before the call.
    #[cfg(kafka)]
    pub(super) async fn poll_now(&self) -> Result<()> {
        const PATIENCE: Duration = Duration::from_secs(5);
        let polled = tokio::time::timeout(PATIENCE, self.next_poll(|poll| poll.number)).await;
        let silent = |_| crate::Error::Storage(format!("no poll ended within {PATIENCE:?}").into());
        polled.map(drop).map_err(silent)
    }

    /// The head, once all that was committed before the call is in the log.
    pub(super) async fn fresh_head(&self) -> Position {
        self.next_poll(|poll| poll.caught_up).await;
        *self.watch.head.borrow()
    }

    /// Gives this node's consumers a moment to act on a command that has just been stored.
    pub async fn take_notice(&self) {
        const PATIENCE: Duration = Duration::from_secs(5);
        if self.settings.publish_only {
            return;
        }
        let noticed = async {
            let surveys = self.next_poll(|poll| poll.number).await.surveys;
            for consumer in self.running() {
                let _ = consumer.followed.subscribe().wait_for(|survey| *survey >= surveys).await;
            }
        };
        // The command holds either way; a node that is slow to see it is like any other node.
        let _ = tokio::time::timeout(PATIENCE, self.unless_stopping(noticed)).await;
    }
}

/// Moves what is committed into the log, giving up only on publishers that outrun the relay.
pub(crate) async fn relay_backlog(store: &dyn Store) -> Result<()> {
    let until = Instant::now() + Duration::from_secs(60);
    while store.poll().await?.behind && Instant::now() < until {}
    Ok(())
}

struct Watcher<'n> {
    node: &'n Node,
    /// As of the last survey.
    surveyed: Option<(Pulse, Instant)>,
}

pub(super) async fn watch(node: Arc<Node>) {
    let mut watcher = Watcher { node: &node, surveyed: None };
    let (mut backoff, mut wait) = (Backoff::default(), EAGER_POLL);
    loop {
        let before = *node.watch.head.borrow();
        let pulse = match watcher.poll().await {
            Ok(pulse) => pulse,
            Err(error) => {
                node.troubles.report(Concern::Store, "watcher", &error);
                watcher.surveyed = None;
                backoff.wait().await;
                continue;
            }
        };
        node.troubles.clear(Concern::Store, "watcher");
        backoff = Backoff::default();
        if !pulse.behind {
            wait = rest(&node, &pulse, pulse.head - before, wait).await;
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Waits until the next poll is due, and returns how long to wait after that one if it is idle.
async fn rest(node: &Node, pulse: &Pulse, found: Position, idle_wait: Duration) -> Duration {
    let longest = pulse.next_delayed.unwrap_or(Duration::MAX).min(node.traits.idle_poll);
    let (gathering, wait) = match u32::try_from(found).unwrap_or(0) {
        FLOOD.. if !node.traits.durable => (EAGER_POLL, longest),
        _ if !node.traits.durable => (Duration::ZERO, longest),
        0 => (Duration::ZERO, idle_wait),
        1 => (Duration::ZERO, EAGER_POLL),
        several => (GATHERING_PER_EVENT.saturating_mul(several).min(LONGEST_GATHERING), EAGER_POLL),
    };
    let woken = async {
        if !gathering.is_zero() {
            tokio::time::sleep(gathering).await;
        }
        tokio::time::timeout(wait.min(longest), node.store.wake().notified()).await.is_ok()
    };
    tokio::select! {
        biased;
        () = node.watch.hurry.notified() => idle_wait,
        woken = woken => if woken { EAGER_POLL } else { (wait * 2).min(node.traits.idle_poll) },
    }
}

impl Watcher<'_> {
    async fn poll(&mut self) -> Result<Pulse> {
        let watch = &self.node.watch;
        let number = watch.polls_begun.fetch_add(1, SeqCst) + 1;
        let mut pulse = self.node.store.poll().await?;
        let news = std::mem::take(&mut pulse.news);
        let wanted = watch.survey_wanted.swap(false, SeqCst);
        let is_current = |(seen, at): &(Pulse, Instant)| {
            (seen.revision, &seen.incarnation) == (pulse.revision, &pulse.incarnation)
                && at.elapsed() < SURVEY_EVERY
        };
        if wanted || !self.surveyed.as_ref().is_some_and(is_current) {
            self.node.feed.follow(&pulse.incarnation);
            self.survey(&pulse).await?;
            self.surveyed = Some((pulse.clone(), Instant::now()));
        }
        self.node.feed.offer(news);
        watch.revision.store(pulse.revision, SeqCst);
        watch.head.send_if_modified(|head| std::mem::replace(head, pulse.head) != pulse.head);
        watch.last_poll.send_modify(|poll| {
            poll.number = number;
            poll.caught_up = if pulse.behind { poll.caught_up } else { number };
        });
        if pulse.nodes_expired {
            watch.nodes_expired.notify_one();
        }
        Ok(pulse)
    }

    async fn survey(&self, pulse: &Pulse) -> Result<()> {
        let node = self.node;
        let vintage = Vintage {
            survey: node.watch.last_poll.borrow().surveys + 1,
            lapses: node.lease.lapses(),
            pulse: pulse.clone(),
        };
        let consumers = node.running();
        let survey = node.store.survey().await?;
        let mut buried = Vec::new();
        for consumer in consumers {
            let state = ConsumerState::find(&survey, &consumer.definition.id);
            if !state.is_some_and(|state| state.has_member(node.id())) {
                buried.push(consumer.definition.declaration());
            }
            consumer.assign(Assignment::new(vintage.clone(), state, node.id(), &consumer.takes));
        }
        node.watch.last_poll.send_modify(|poll| poll.surveys = vintage.survey);
        // One by one, so that a consumer that was changed meanwhile does not keep the others out.
        for declaration in buried.chunks(1).filter(|_| !node.is_stopping()) {
            let id = &declaration[0].id;
            match node.store.register(declaration, true).await {
                Err(error @ crate::Error::Setup { .. }) => {
                    node.troubles.report(Concern::Version, id, &error)
                }
                other => other?,
            }
        }
        Ok(())
    }
}

pub(super) async fn listen(node: Arc<Node>) {
    /// A listener that has lasted this long is taken to work.
    const PROOF: Duration = Duration::from_secs(15);
    let mut backoff = Backoff::default();
    loop {
        let mut listening = node.store.listen();
        let ended = match tokio::time::timeout(PROOF, &mut listening).await {
            Ok(ended) => ended,
            Err(_) => {
                node.troubles.clear(Concern::Listening, "listener");
                backoff = Backoff::default();
                listening.await
            }
        };
        if let Err(error) = ended {
            node.troubles.report(Concern::Listening, "listener", &error);
        }
        backoff.wait().await;
    }
}
