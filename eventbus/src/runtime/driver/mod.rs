//! The task that does a consumer's I/O, one step after another, so that its workers do none.

mod flow;
mod lanes;
mod rows;

use std::sync::Arc;
use std::time::Instant;

use super::assignment::Assignment;
use super::consumer::Consumer;
use super::node::Node;
use super::now;
use super::source::{LaneEvents, Reader};
use crate::consumer::parked::Parked;
use crate::consumer::progress::{LaneId, Progress};
use crate::error::{Error, Result};
use crate::event::record::Publication;
use crate::health::{Backoff, Component};

struct ConsumerDriver {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    reader: Box<dyn Reader>,
    /// The last one that was acted on.
    assignment: Arc<Assignment>,
    /// Set after a claim that fell short.
    claim_again_at: Option<Instant>,
    /// Rows may have come its way: those that were unreadable, and those that were resubmitted to
    /// a broadcast lane.
    may_have_strays: bool,
    may_reorganise: bool,
    /// How often in a row another node has had the lock on its permits.
    contended: u32,
    /// Set while rows are being loaded tenant by tenant.
    sweep: Option<rows::Sweep>,
    /// Set while the store is failing.
    outage: Option<Backoff>,
}

/// Runs until the node is stopping and every lane is released.
pub(super) async fn drive(node: Arc<Node>, consumer: Arc<Consumer>) {
    let reader = node.sources.of(&consumer.definition.id).reader(&node, &consumer);
    let mut driver = ConsumerDriver {
        node,
        consumer,
        reader,
        assignment: Arc::default(),
        claim_again_at: None,
        may_have_strays: false,
        may_reorganise: false,
        contended: 0,
        sweep: None,
        outage: None,
    };
    // A driver that panicked may have left a save half done, so its lanes are claimed afresh.
    driver.lose_lanes(|_| true);
    driver.consumer.scheduler.lock().request_save();
    loop {
        let stepped = driver.step().await;
        if driver.node.shutdown.is_stopping() && !driver.consumer.scheduler.lock().has_lanes() {
            return;
        }
        match stepped {
            Err(error) => driver.back_off(&error, &mut Progress::default()).await,
            Ok(busy) => {
                if driver.end_outage() {
                    driver.consumer.feed(|scheduler| scheduler.saved(&Progress::default(), &[]));
                } else if !busy {
                    driver.rest().await;
                }
            }
        }
        tokio::task::coop::consume_budget().await;
    }
}

impl ConsumerDriver {
    /// Does each thing that is due once, and says whether there was any.
    async fn step(&mut self) -> Result<bool> {
        self.follow_assignment();
        let reorganised = self.reorganise().await?;
        let claimed = self.claim().await?;
        let recalled = self.recall().await?;
        self.adopt_strays().await?;
        let loaded = self.load_rows().await?;
        let read = self.read().await?;
        self.check_groups().await?;
        let limited = self.fetch_permits().await? | self.report_outage().await?;
        let saved = self.save().await;
        if claimed || saved {
            self.node.consumers.progressed.notify_waiters();
        }
        Ok(reorganised || claimed || recalled || loaded || read || limited || saved)
    }

    async fn read(&mut self) -> Result<bool> {
        let wants = self.consumer.scheduler.lock().wants();
        let stretches = self.reader.read(&wants).await?;
        if stretches.is_empty() {
            return Ok(false);
        }
        let now = now();
        self.consumer.feed(|scheduler| {
            for LaneEvents { lane, events, through } in stretches {
                scheduler.admit(lane, events, through, now);
            }
            scheduler.end_reading();
        });
        Ok(true)
    }

    /// The scheduler takes a save to be as good as written, so it is repeated until it is.
    async fn save(&mut self) -> bool {
        let taken = self.consumer.feed(|scheduler| scheduler.take_progress(now()));
        let Some((mut progress, number)) = taken else { return false };
        let acknowledged = self.consumer.definition.is_transactional();
        let mut refused = Vec::new();
        while !progress.cursors.is_empty() {
            match self.node.store.save(&progress, acknowledged, self.notices(&progress)).await {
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
            self.node.poller.ask_for_snapshot();
        }
        true
    }

    /// A [`Parked`] for each dead letter of the save, if any consumer wants them.
    fn notices(&self, progress: &Progress) -> Vec<(LaneId, Publication)> {
        let (id, settings) = (&self.consumer.definition.id, &self.node.settings);
        let is_wanted = !progress.rows.is_empty() && self.consumer.assignment().parked_is_wanted;
        let rows = progress.rows.iter().filter(|_| is_wanted);
        let notice = |row| {
            Parked::notice(id, row, &settings.inherited_headers, settings.node_config.clock.time())
        };
        rows.filter_map(|row| Some((row.group.lane, notice(row)?))).collect()
    }

    async fn back_off(&mut self, error: &Error, unwritten: &mut Progress) {
        self.consumer.scheduler.lock().save_failed(unwritten);
        self.node.health().report(Component::Store, &self.consumer.definition.id, error);
        self.outage.get_or_insert_default().wait().await;
    }

    /// Says whether there was one.
    fn end_outage(&mut self) -> bool {
        let ended = self.outage.take().is_some();
        if ended {
            self.node.health().clear(Component::Store, &self.consumer.definition.id);
        }
        ended
    }

    async fn rest(&mut self) {
        self.node.settings.observers.iter().for_each(|it| it.driver_rests(&self.consumer));
        let (sleep_limit, load_at) = self.consumer.feed(|it| (it.sleep_limit(), it.load_at()));
        if sleep_limit.is_none() {
            // The work that met the trouble is gone, so no worker will find out that it is over.
            self.node.health().clear(Component::Store, &self.consumer.transactions);
        }
        let alarms = [
            sleep_limit.map(|wait| now() + wait),
            load_at,
            self.claim_again_at,
            self.permits_due_at(),
        ];
        let alarm = async {
            match alarms.into_iter().flatten().min() {
                Some(at) => tokio::time::sleep_until(at.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.consumer.wake_driver.notified() => {}
            () = self.reader.changed() => {}
            () = alarm => {}
        }
    }
}
