//! The part of a test broker that its node knows.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::journal::{Delivery, Journal};
use super::saboteur::Saboteur;
use super::waiting::Until;
use crate::engine::clock::Clock;
use crate::policy::outcome::Outcome;
use crate::policy::scheduler::Entry;
use crate::runtime::definition::{Definition, Handler};
use crate::runtime::node::Node;
use crate::runtime::rig::{Rig, Storing};
use crate::vocabulary::error::Result;
use crate::vocabulary::record::{Due, Publication};

pub(super) struct Kit {
    pub clock: Clock,
    pub journal: Mutex<Journal>,
    /// Set in the hostile mode.
    pub saboteur: Option<Saboteur>,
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
            journal: Mutex::default(),
            saboteur: seed.map(Saboteur::new),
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
    pub fn untold_story(&self) -> Option<String> {
        (!self.story_told.swap(true, SeqCst)).then(|| self.journal.lock().to_string())
    }

    fn watched(self: Arc<Self>, id: String, handler: Box<Handler>) -> Box<Handler> {
        Box::new(move |call| {
            let (kit, id, events) = (self.clone(), id.clone(), call.deliveries);
            let deliveries = events.iter().map(|it| (id.clone(), it.record.position)).collect();
            let called = handler(call);
            Box::pin(async move {
                let running = Running::begin(&kit, deliveries);
                let called = async {
                    called.await?;
                    kit.journal.lock().handler_succeeded(&running.deliveries);
                    Ok(())
                };
                let Some(saboteur) = &kit.saboteur else { return called.await };
                let note = |wait| {
                    let mut journal = kit.journal.lock();
                    for event in events {
                        journal.interrupted(kit.clock.elapsed(), &id, &event.record, wait);
                    }
                };
                saboteur.run_handler(called, note).await
            })
        })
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

#[async_trait]
impl Rig for Kit {
    fn runs_jobs(&self) -> bool {
        self.saboteur.is_some()
    }

    fn saving_time(&self, now: Instant) -> Option<Instant> {
        self.saboteur.as_ref().map_or(Some(now), Saboteur::saving_time)
    }

    fn enrolling(self: Arc<Self>, definition: Definition) -> Definition {
        self.journal.lock().consumers.insert(definition.id.clone(), definition.takes());
        let handler = self.watched(definition.id.clone(), definition.handler);
        Definition { handler, ..definition }
    }

    /// Code under test reads the real clock, so a time that it names counts from there.
    fn sealed(&self, mut publication: Publication) -> Publication {
        publication.due = publication.due.map(|due| Due::After(due.time_left()));
        for record in &mut publication.records {
            record.published_at = self.clock.time();
        }
        publication
    }

    fn storing<'a>(&'a self, storing: Storing<'a>) -> Storing<'a> {
        self.unsettled.store(true, SeqCst);
        match &self.saboteur {
            Some(saboteur) => Box::pin(saboteur.publish(storing)),
            None => storing,
        }
    }

    fn job_ended(&self, consumer: &str, entries: &[Entry], outcome: &Outcome) {
        let (at, repeats) = (self.clock.elapsed(), self.saboteur.is_some());
        self.journal.lock().job_ended(at, consumer, entries, outcome, repeats);
        self.job_ended.notify_one();
    }

    async fn settled(&self, node: &Arc<Node>) -> Result<()> {
        self.wait(node, Until::RetriesEnd).await
    }
}

impl fmt::Debug for Kit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kit").field("elapsed", &self.clock.elapsed()).finish_non_exhaustive()
    }
}
