//! The task that does a consumer's I/O, one step after another, so that its workers do none.

mod lanes;
mod rows;

use std::sync::Arc;
use std::time::Instant;

use super::assignment::Assignment;
use super::consumer::Consumer;
use super::node::Node;
use super::now;
use super::reading::{self, Source, Stretch};
use super::troubles::{Backoff, Concern};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::progress::Progress;

struct Keeper {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    source: Box<dyn Source>,
    /// The last one that was acted on.
    assignment: Arc<Assignment>,
    /// Set after a claim that fell short.
    claim_again_at: Option<Instant>,
    /// A broadcast lane should look for dead letters that were resubmitted to it.
    may_have_strays: bool,
    /// Set while the store is failing.
    outage: Option<Backoff>,
}

/// Runs until the node is stopping and every lane is released.
pub(super) async fn keep(node: Arc<Node>, consumer: Arc<Consumer>) {
    let source = reading::source(&node, &consumer);
    let mut keeper = Keeper {
        node,
        consumer,
        source,
        assignment: Arc::default(),
        claim_again_at: None,
        may_have_strays: false,
        outage: None,
    };
    // A keeper that panicked may have left a save half done, so its lanes are claimed afresh.
    keeper.lose_lanes(|_| true);
    keeper.consumer.scheduler.lock().request_save();
    loop {
        #[cfg(feature = "testing")]
        let asked = keeper.consumer.errands.asked();
        let stepped = keeper.step().await;
        if keeper.node.is_stopping() && !keeper.consumer.scheduler.lock().has_lanes() {
            return;
        }
        match stepped {
            Err(error) => keeper.back_off(&error, &mut Progress::default()).await,
            Ok(busy) => {
                if keeper.end_outage() {
                    keeper.consumer.feed(|scheduler| scheduler.saved(&Progress::default(), &[]));
                } else if !busy {
                    #[cfg(feature = "testing")]
                    keeper.consumer.errands.done(asked);
                    keeper.rest().await;
                }
            }
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl Keeper {
    /// Does each thing that is due once, and says whether there was any.
    async fn step(&mut self) -> Result<bool> {
        self.follow_assignment();
        let claimed = self.claim().await?;
        self.adopt_strays().await?;
        let loaded = self.load_rows().await?;
        let read = self.read().await?;
        self.resolve_doubts().await?;
        let saved = self.save().await;
        if claimed || saved {
            self.node.progressed.notify_waiters();
        }
        Ok(claimed || loaded || read || saved)
    }

    async fn read(&mut self) -> Result<bool> {
        let wants = self.consumer.scheduler.lock().wants();
        let stretches = self.source.read(&wants).await?;
        if stretches.is_empty() {
            return Ok(false);
        }
        let now = now();
        self.consumer.feed(|scheduler| {
            for Stretch { lane, events, through } in stretches {
                scheduler.admit(lane, events, through, now);
            }
            scheduler.end_reading();
        });
        Ok(true)
    }

    /// The scheduler takes a save to be as good as written, so it is repeated until it is.
    async fn save(&mut self) -> bool {
        let now = now();
        #[cfg(feature = "testing")]
        let Some(now) = self.node.rig().map_or(Some(now), |rig| rig.saving_time(now)) else {
            return false;
        };
        let taken = self.consumer.feed(|scheduler| scheduler.take_progress(now));
        let Some((mut progress, number)) = taken else { return false };
        let acknowledged = self.consumer.definition.is_transactional();
        let mut refused = Vec::new();
        while !progress.cursors.is_empty() {
            match self.node.store.save(&progress, acknowledged).await {
                Ok(lanes) => {
                    refused = lanes;
                    self.end_outage();
                    break;
                }
                Err(error) => self.back_off(&error, &mut progress).await,
            }
        }
        self.consumer.feed(|scheduler| scheduler.saved(&progress, &refused));
        self.consumer.saved.send_replace(number);
        if !refused.is_empty() {
            self.node.ask_for_survey();
        }
        true
    }

    async fn back_off(&mut self, error: &Error, unwritten: &mut Progress) {
        self.consumer.scheduler.lock().save_failed(unwritten);
        self.node.troubles.report(Concern::Store, &self.consumer.definition.id, error);
        self.outage.get_or_insert_default().wait().await;
    }

    /// Says whether there was one.
    fn end_outage(&mut self) -> bool {
        let ended = self.outage.take().is_some();
        if ended {
            self.node.troubles.clear(Concern::Store, &self.consumer.definition.id);
        }
        ended
    }

    async fn rest(&mut self) {
        let (patience, load_at) = self.consumer.feed(|it| (it.patience(), it.load_at()));
        if patience.is_none() {
            // The work that met the trouble is gone, so no worker will find out that it is over.
            self.node.troubles.clear(Concern::Store, &self.consumer.transactions);
        }
        let alarms = [patience.map(|wait| now() + wait), load_at, self.claim_again_at];
        let alarm = async {
            match alarms.into_iter().flatten().min() {
                Some(at) => tokio::time::sleep_until(at.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.consumer.attention.notified() => {}
            () = self.source.changed() => {}
            () = alarm => {}
        }
    }
}
