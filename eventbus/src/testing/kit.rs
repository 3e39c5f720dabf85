//! The part of a test broker that its node knows.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::fault_injector::FaultInjector;
use super::journal::{Delivery, Journal};
use super::steering::IdleBarrier;
use super::waiting::Until;
use crate::broker::hooks::{Storing, TestHooks};
use crate::consumer::attempt::Attempt;
use crate::consumer::failure::Failure;
use crate::consumer::layer::{Layer, Next};
use crate::error::Result;
use crate::event::record::{Due, Publication};
use crate::runtime::consumer::{Consumer, Observer};
use crate::runtime::node::Node;
use crate::scheduler::dispatch::Entry;
use crate::scheduler::outcome::Outcome;
use crate::store::clock::Clock;

pub(super) struct Kit {
    pub clock: Clock,
    /// On PostgreSQL, the copy of `clock` that the server reads.
    #[cfg(feature = "postgres")]
    pub server_clock: std::sync::OnceLock<super::postgres::ServerClock>,
    pub idle: IdleBarrier,
    pub journal: Mutex<Journal>,
    /// Set in the hostile mode.
    pub fault_injector: Option<FaultInjector>,
    pub job_ended: Notify,
    /// Held by whoever moves the clock.
    pub waiting: tokio::sync::Mutex<()>,
    /// Something has been published since the last wait.
    pub unsettled: AtomicBool,
    story_told: AtomicBool,
}

impl Kit {
    pub fn new(seed: Option<u64>) -> Self {
        Self {
            clock: Clock::stopped(),
            #[cfg(feature = "postgres")]
            server_clock: Default::default(),
            idle: IdleBarrier::default(),
            journal: Mutex::default(),
            fault_injector: seed.map(FaultInjector::new),
            job_ended: Notify::new(),
            waiting: tokio::sync::Mutex::default(),
            unsettled: false.into(),
            story_told: false.into(),
        }
    }

    #[track_caller]
    pub fn fail(&self, message: impl fmt::Display) -> ! {
        self.story_told.store(true, SeqCst);
        let story = self.journal.lock().to_string();
        panic!("{message}\n\n{story}\n")
    }

    /// What happened, unless a failure has shown that already.
    pub fn unreported_history(&self) -> Option<String> {
        (!self.story_told.swap(true, SeqCst)).then(|| self.journal.lock().to_string())
    }
}

impl Layer for Kit {
    async fn call(&self, attempt: &mut Attempt<'_>, next: Next<'_>) -> Result<(), Failure> {
        let (id, events) = (attempt.consumer(), attempt.events());
        let deliveries = events.iter().map(|it| (id.to_owned(), it.record.position)).collect();
        let running = Running::begin(self, deliveries);
        let called = async {
            next.run(attempt).await?;
            self.journal.lock().handler_succeeded(&running.deliveries);
            Ok(())
        };
        let Some(fault_injector) = &self.fault_injector else { return called.await };
        let note = |wait| {
            let mut journal = self.journal.lock();
            for event in events {
                journal.interrupted(self.clock.elapsed(), id, &event.record, wait);
            }
        };
        fault_injector.run_handler(called, note).await
    }
}

/// A call of a handler, however it ends.
struct Running<'k> {
    kit: &'k Kit,
    deliveries: Vec<Delivery>,
}

impl<'k> Running<'k> {
    fn begin(kit: &'k Kit, deliveries: Vec<Delivery>) -> Self {
        kit.journal.lock().running.extend(deliveries.iter().cloned());
        Self { kit, deliveries }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut journal = self.kit.journal.lock();
        for delivery in &self.deliveries {
            journal.running.remove(delivery);
        }
    }
}

impl Observer for Kit {
    fn consumer_starts(&self, Consumer { definition, scheduler, .. }: &Consumer) {
        self.journal.lock().consumers.insert(definition.id.clone(), definition.takes());
        if let Some(fault_injector) = &self.fault_injector {
            scheduler.lock().set_save_clock(fault_injector.save_clock());
        }
    }

    fn job_ended(&self, consumer: &Consumer, entries: &[Entry], outcome: &Outcome) {
        let (at, repeats) = (self.clock.elapsed(), self.fault_injector.is_some());
        self.journal.lock().job_ended(at, &consumer.definition.id, entries, outcome, repeats);
        self.job_ended.notify_one();
    }

    fn driver_rests(&self, consumer: &Consumer) {
        self.idle.note_rest(consumer);
    }
}

#[async_trait]
impl TestHooks for Kit {
    /// Code under test reads the real clock, so a time that it names counts from there.
    fn sealed(&self, publication: &mut Publication) {
        publication.due = publication.due.map(|due| Due::After(due.time_left()));
        for record in &mut publication.records {
            record.published_at = self.clock.time();
        }
    }

    fn storing<'a>(&'a self, storing: Storing<'a>) -> Storing<'a> {
        self.unsettled.store(true, SeqCst);
        match &self.fault_injector {
            Some(fault_injector) => Box::pin(fault_injector.publish(storing)),
            None => storing,
        }
    }

    async fn settled(&self, node: &Arc<Node>) -> Result<()> {
        self.wait(node, Until::RetriesEnd).await
    }
}
