//! Waiting until consumers have dealt with all that was published.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::consumer::Consumer;
use super::node::Node;
use crate::engine::partition::Partition;
use crate::engine::roster::{ConsumerState, LaneState};
use crate::engine::store::Lanes;
use crate::vocabulary::config::Ordering;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;

/// Nothing announces the progress of other nodes, so the store is asked, ever less often.
const FIRST_LOOK: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// How far the cursors have to come.
enum Goal {
    Log(Position),
    /// The partition of each lane, as it stood. A lane that is newer has nothing to wait for.
    #[cfg_attr(not(kafka), expect(dead_code))]
    Partitions(HashMap<LaneId, Partition>),
}

impl Goal {
    fn of(&self, lane: LaneId) -> Position {
        match self {
            Self::Log(through) => *through,
            Self::Partitions(partitions) => partitions.get(&lane).map_or(0, Partition::head),
        }
    }

    /// Forgets an end of the log that a failover has lost, and partitions that were made anew.
    fn review(&mut self, head: Position, survey: &[ConsumerState]) {
        let partitions = match self {
            Self::Log(through) => return *through = head.min(*through),
            Self::Partitions(partitions) => partitions,
        };
        for lane in survey.iter().flat_map(|consumer| &consumer.lanes) {
            let base = lane.partition.as_ref().map(|it| it.base);
            if partitions.get(&lane.lease.lane).is_some_and(|it| Some(it.base) != base) {
                partitions.remove(&lane.lease.lane);
            }
        }
    }
}

impl Node {
    /// Each round settles the log up to its head. What the handlers of round `n` publish has a
    /// depth of at least `n`, so once nothing new is that deep, the rest is others' traffic.
    pub async fn settled(self: &Arc<Self>) -> Result<()> {
        self.check_not_stopping()?;
        if self.handler_depth().is_some() {
            return Err(Error::Refused(
                "`settled` would wait for the handler that calls it; call it from outside"
                    .to_owned(),
            ));
        }
        if self.settings.publish_only {
            return Ok(());
        }
        #[cfg(feature = "testing")]
        if let Some(rig) = self.rig() {
            return rig.settled(self).await;
        }
        self.unless_stopping(async {
            let mut through = self.fresh_head().await;
            for round in 1.. {
                self.settle_through(through).await;
                let head = self.fresh_head().await;
                if head == through || patiently(|| self.store.deepest(through)).await < round {
                    break;
                }
                through = head;
            }
        })
        .await
    }

    async fn settle_through(&self, through: Position) {
        #[cfg(kafka)]
        if let Some(kafka) = self.kafka_engine() {
            let (readers, forwarder) =
                self.running().into_iter().partition(|it| self.kafka_for(it).is_some());
            self.reach(forwarder, Goal::Log(through)).await;
            let survey = patiently(|| kafka.catch_up()).await;
            let lanes = survey.into_iter().flat_map(|consumer| consumer.lanes);
            let partitions = lanes.filter_map(|lane| Some((lane.lease.lane, lane.partition?)));
            return self.reach(readers, Goal::Partitions(partitions.collect())).await;
        }
        self.reach(self.running(), Goal::Log(through)).await;
    }

    async fn reach(&self, mut waiting: Vec<Arc<Consumer>>, mut goal: Goal) {
        let mut wait = FIRST_LOOK;
        loop {
            let mut progressed = std::pin::pin!(self.progressed.notified());
            progressed.as_mut().enable();
            let mut worth_asking = wait == LONGEST_WAIT;
            for consumer in &waiting {
                let mut scheduler = consumer.scheduler.lock();
                let reached = scheduler.await_cursors(|lane| goal.of(lane));
                worth_asking |= reached || !scheduler.has_ready();
                if !reached {
                    consumer.attention.notify_one();
                }
            }
            if worth_asking {
                let survey = patiently(|| self.store.survey()).await;
                goal.review(*self.watch.head.borrow(), &survey);
                for consumer in std::mem::take(&mut waiting) {
                    if !patiently(|| self.has_settled(&consumer, &survey, &goal)).await {
                        waiting.push(consumer);
                    }
                }
            }
            if waiting.is_empty() {
                return;
            }
            wait = match tokio::time::timeout(wait, progressed).await {
                Ok(()) => FIRST_LOOK,
                Err(_) => (wait * 2).min(LONGEST_WAIT),
            };
        }
    }

    /// The cursors are read before the rows, since an event passes from the first to the second.
    async fn has_settled(
        &self,
        consumer: &Consumer,
        survey: &[ConsumerState],
        goal: &Goal,
    ) -> Result<bool> {
        let config = &consumer.definition.config;
        let Some(state) = ConsumerState::find(survey, &consumer.definition.id) else {
            return Ok(false);
        };
        if state.paused {
            return Ok(true);
        }
        // The cursor of a FIFO queue stays behind a dead letter that holds it.
        let may_be_held = config.ordering == Ordering::Fifo && config.holds();
        let lanes: Vec<_> = state.lanes_for(self.id()).collect();
        let goal = |lane: &LaneState| goal.of(lane.lease.lane);
        let has_passed = |lane: &&LaneState| lane.cursor >= goal(lane);
        if !may_be_held && !lanes.iter().all(has_passed) {
            return Ok(false);
        }
        for alike in lanes.chunk_by(|a, b| goal(a) == goal(b)) {
            let ids: Vec<_> = alike.iter().map(|lane| lane.lease.lane).collect();
            let asked = Lanes { consumer: state.key, ids: &ids, holds: config.holds() };
            let rows = self.store.outstanding(asked, goal(alike[0])).await?;
            if rows.runnable || !(rows.held || alike.iter().all(has_passed)) {
                return Ok(false);
            }
        }
        // On Kafka it has no lane until a topic appears. Otherwise, it is about to join again.
        Ok(!lanes.is_empty() || state.kafka.is_some() && state.has_member(self.id()))
    }
}

/// Rides out an outage in silence: the node's own tasks report it, and this one may be dropped.
async fn patiently<T, Request: Future<Output = Result<T>>>(
    mut request: impl FnMut() -> Request,
) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(error) => tracing::debug!(%error, "`settled` could not ask the store"),
        }
        tokio::time::sleep(LONGEST_WAIT).await;
    }
}
