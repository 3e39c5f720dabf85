//! The hostile mode. It runs a node's jobs one at a time and decides when progress is saved, so
//! that the seed alone decides what happens.
//!
//! It does only what production can. The scheduler still picks from what may run, an interruption
//! drops the job as a stop timeout does, and duplicates come from really losing the lanes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use std::time::Instant;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::journal::{Ending, Note};
use super::kit::Kit;
use super::steering::{Steered, steered};
use crate::broker::hooks::Storing;
use crate::consumer::failure::Failure;
use crate::error::Result;
use crate::event::record::{Position, PublishedIds};
use crate::runtime::node::Node;
use crate::scheduler::dispatch::SaveClock;

/// One job in so many meets each kind of fault. Calmer seeds reach further into a long test.
const ODDS: [u32; 4] = [2, 3, 6, 24];
/// Each repeat may publish again, so without a limit a cascade would grow without end.
const FAULTS_AT_ONE_TIME: u32 = 12;

pub(super) struct FaultInjector {
    dice: Mutex<Rng>,
    odds: u32,
    began: Instant,
    /// The wait, from 1, at which the running handler is to be interrupted.
    interrupt_at: Mutex<Option<u32>>,
    interrupted: Notify,
    publishing: AtomicUsize,
}

impl FaultInjector {
    pub fn new(seed: u64) -> Self {
        Self {
            dice: Mutex::new(Rng::with_seed(seed)),
            odds: ODDS[(seed % ODDS.len() as u64) as usize],
            began: tokio::time::Instant::now().into_std(),
            interrupt_at: Mutex::default(),
            interrupted: Notify::new(),
            publishing: 0.into(),
        }
    }

    pub fn save_clock(&self) -> SaveClock {
        SaveClock::StoppedAt(self.began)
    }

    fn allow_saves(&self, node: &Arc<Node>, allowed: bool) {
        let clock = if allowed { self.save_clock() } else { SaveClock::Off };
        steered(node).iter().for_each(|consumer| consumer.set_save_clock(clock));
    }

    fn one_in(&self, odds: u32) -> bool {
        self.dice.lock().u32(..odds) == 0
    }

    /// Runs all that is due.
    pub async fn run_all(&self, kit: &Kit, node: &Arc<Node>) -> Result<()> {
        // Outside a wait the drivers save freely, so that the broker can stop.
        let _saves_resume = OnDrop(|| self.allow_saves(node, true));
        let (mut faults, mut unsaved) = (0, false);
        let mut fault = |odds| {
            let strikes = self.one_in(odds) && faults < FAULTS_AT_ONE_TIME;
            faults += u32::from(strikes);
            strikes
        };
        self.save(kit, node).await?;
        loop {
            kit.check_depth();
            let mut ready = steered(node);
            ready.retain(Steered::has_work);
            let chosen = self.dice.lock().choice(&ready);
            let (loses_lease, saves) = match chosen {
                None if !unsaved => return Ok(()),
                None => (fault(2), true),
                Some(consumer) => {
                    unsaved = true;
                    // A failure is saved at once, as in production, so budgets stay exact.
                    let failed = self.run_job(kit, consumer, fault(self.odds)).await;
                    (!failed && fault(self.odds), failed || self.one_in(4))
                }
            };
            if loses_lease {
                steered(node).iter().for_each(Steered::lose_lanes);
                kit.journal.lock().notes.push((kit.clock.elapsed(), Note::LeaseLost));
            }
            if loses_lease || saves {
                unsaved = false;
                self.save(kit, node).await?;
            } else {
                kit.catch_up(node).await?;
            }
        }
    }

    async fn save(&self, kit: &Kit, node: &Arc<Node>) -> Result<()> {
        self.allow_saves(node, true);
        steered(node).iter().for_each(Steered::request_save);
        kit.catch_up(node).await?;
        self.allow_saves(node, false);
        Ok(())
    }

    /// Says whether it spent an attempt.
    async fn run_job(&self, kit: &Kit, consumer: &Steered, interrupts: bool) -> bool {
        let definition = consumer.definition();
        let (limit, order) = {
            let mut dice = self.dice.lock();
            let latest = 1 << dice.u32(1..=4);
            *self.interrupt_at.lock() = interrupts.then(|| dice.u32(1..=latest));
            let batch = definition.config.batch.unwrap_or(1);
            (if dice.bool() { batch } else { dice.usize(1..=batch.min(4)) }, dice.u64(..))
        };
        let rank = |event: Position| xxh3_64_with_seed(&event.to_le_bytes(), order).cast_signed();
        let notes_before = kit.journal.lock().notes.len();
        tokio::select! {
            biased;
            () = consumer.run_job(limit, rank) => {}
            () = self.interrupted.notified() => {}
        }

        let journal = kit.journal.lock();
        let Some((_, Note::Delivery { record, ending, .. })) = journal.notes[notes_before..].last()
        else {
            return false;
        };
        let (ending, event) = (*ending, record.position);
        let had_succeeded = journal.succeeded.contains(&(definition.id.clone(), event));
        drop(journal);
        // A transactional handler's success counts only if it is committed.
        if ending == Ending::Parked && had_succeeded && !definition.is_transactional() {
            kit.fail(format_args!(
                "{} handled #{event}, and parked it when it came again; a handler must accept an \
                 event that it has handled before",
                definition.id
            ));
        }
        matches!(ending, Ending::Failed(_) | Ending::Snoozed(_) | Ending::Parked)
    }

    /// Runs a handler, unless its job is to be interrupted: then it stops at the chosen wait, or at
    /// its end if it waits less often, tells `note` where, and never returns.
    pub async fn run_handler(
        &self,
        handler: impl Future<Output = Result<(), Failure>>,
        note: impl FnOnce(Option<u32>),
    ) -> Result<(), Failure> {
        let Some(interrupt_at) = self.interrupt_at.lock().take() else { return handler.await };
        // Tokio's own yielding would add waits that depend on what else the task has done.
        let (mut handler, mut waits) = (pin!(tokio::task::coop::unconstrained(handler)), 0);
        let stopped = poll_fn(|context| match handler.as_mut().poll(context) {
            Poll::Ready(answer) => Poll::Ready(answer.map(|()| None)),
            Poll::Pending => {
                waits += u32::from(self.publishing.load(SeqCst) == 0);
                if waits < interrupt_at { Poll::Pending } else { Poll::Ready(Ok(Some(waits))) }
            }
        });
        note(stopped.await?);
        self.interrupted.notify_one();
        std::future::pending().await
    }

    /// Makes publishing two waits on every engine: one before the events are stored, and one after.
    pub async fn publish(&self, storing: Storing<'_>) -> Result<Option<PublishedIds>> {
        tokio::task::yield_now().await;
        let stored = {
            self.publishing.fetch_add(1, SeqCst);
            let _ends = OnDrop(|| _ = self.publishing.fetch_sub(1, SeqCst));
            storing.await
        };
        tokio::task::yield_now().await;
        stored
    }
}

struct OnDrop<Action: FnMut()>(Action);

impl<Action: FnMut()> Drop for OnDrop<Action> {
    fn drop(&mut self) {
        (self.0)();
    }
}
