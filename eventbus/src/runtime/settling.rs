//! Waiting until consumers have dealt with all that was published.

use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::node::Node;
use crate::engine::roster::ConsumerState;
use crate::engine::store::Lanes;
use crate::vocabulary::config::Ordering;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::Position;

/// Nothing announces the progress of other nodes, so the store is asked, ever less often.
const FIRST_LOOK: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(250);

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
        let (mut waiting, mut wait) = (self.running(), FIRST_LOOK);
        loop {
            let mut progressed = std::pin::pin!(self.progressed.notified());
            progressed.as_mut().enable();
            let mut worth_asking = wait == LONGEST_WAIT;
            for consumer in &waiting {
                let mut scheduler = consumer.scheduler.lock();
                let reached = scheduler.await_cursors(through);
                worth_asking |= reached || !scheduler.has_ready();
                if !reached {
                    consumer.attention.notify_one();
                }
            }
            if worth_asking {
                let survey = patiently(|| self.store.survey()).await;
                for consumer in std::mem::take(&mut waiting) {
                    if !patiently(|| self.has_settled(&consumer, &survey, through)).await {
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
        through: Position,
    ) -> Result<bool> {
        let config = &consumer.definition.config;
        let Some(state) = ConsumerState::find(survey, &consumer.definition.id) else {
            return Ok(false);
        };
        if state.paused {
            return Ok(true);
        }
        let passed = state.lanes_for(self.id()).all(|lane| lane.cursor >= through);
        // The cursor of a FIFO queue stays behind a dead letter that holds it.
        let may_be_held = config.ordering == Ordering::Fifo && config.holds();
        let ids: Vec<_> = state.lanes_for(self.id()).map(|lane| lane.lease.lane).collect();
        if ids.is_empty() || !passed && !may_be_held {
            return Ok(false);
        }
        let lanes = Lanes { consumer: state.key, ids: &ids, holds: config.holds() };
        let rows = self.store.outstanding(lanes, through).await?;
        Ok(!rows.runnable && (passed || rows.held))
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
