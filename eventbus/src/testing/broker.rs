//! The broker that a test holds.

use std::any::type_name;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::events::{Events, Seen};
use super::journal::Ending;
use super::kit::Kit;
use super::rounds;
use super::waiting::Until;
use crate::broker::Broker;
use crate::broker::builder::Builder;
use crate::consumer::progress::History;
use crate::engine::{Engine, Kind};
use crate::error::Result;
use crate::event::Probe;
use crate::event::message::{Message, Selection};
use crate::event::record::Record;
use crate::runtime::settings::Role;
use crate::time::LONGEST_WAIT;

impl Builder {
    /// [`Self::run`] for a test, on [`Memory`](crate::Memory), SQLite or PostgreSQL. It keeps every
    /// event, whatever the retention. On PostgreSQL the bus gets a schema of its own, which is
    /// dropped after the test.
    pub async fn test(mut self, engine: impl Engine) -> Result<TestBroker> {
        let kit = rounds::kit();
        let settings = &mut self.settings;
        // Someone has to release delayed events, so the node polls, and runs no consumer.
        if settings.role == Role::PublishOnly {
            (settings.role, self.only, self.subscribed) =
                (Role::Worker, Some(Vec::new()), Vec::new());
        }
        settings.retention = Some(LONGEST_WAIT);
        settings.retention_by_name.clear();
        settings.node_config.limits.memory_history = usize::MAX;
        settings.node_config.clock = kit.clock.clone();
        settings.layers.insert(0, kit.clone());
        settings.observers.push(kit.clone());
        if kit.fault_injector.is_some() {
            // The fault injector runs the jobs itself.
            settings.worker = |_, _| Box::pin(async {});
        }
        self.hooks.test = Some(kit.clone());
        let engine = match engine.__choice().0 {
            Ok(engine) => Box::pin(with_virtual_time(engine, &kit)).await,
            refused => refused,
        };
        Ok(TestBroker { broker: self.run_on(engine).await?, kit })
    }
}

#[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
async fn with_virtual_time(engine: Kind, kit: &Kit) -> Result<Kind> {
    #[cfg(sql)]
    if !matches!(engine, Kind::Memory) {
        super::check_that_time_runs()?;
    }
    match engine {
        #[cfg(feature = "postgres")]
        Kind::Postgres(engine) => super::postgres::isolate(engine, kit).await,
        #[cfg(feature = "postgres")]
        Kind::PostgresUrl(url) => {
            super::postgres::isolate(crate::Postgres::connect(&url).await?, kit).await
        }
        #[cfg(sql)]
        Kind::WithSource(..) => Err(crate::Error::setup(
            "`test` cannot move the clock of a source such as Kafka; pass its SQL store alone, or \
             call `run` to test in real time",
        )),
        embedded => Ok(embedded),
    }
}

/// A real [`Broker`], to which it dereferences, whose clock moves only in [`Self::settle`] and
/// [`Self::advance`], and which remembers all that happened. Dropping it stops the broker.
///
/// `Display` shows what happened, and so does any panic of the test that holds it.
pub struct TestBroker {
    broker: Broker,
    kit: Arc<Kit>,
}

impl TestBroker {
    /// Runs until nothing is left to do, and moves the clock to each retry and delayed event.
    ///
    /// # Panics
    ///
    /// If that would never end: a handler hangs for a minute, or events cause others for ever.
    pub async fn settle(&self) {
        self.wait(Until::NothingIsLeft).await;
    }

    /// Runs all that is due now or within `time`, each at its moment, and leaves the clock `time`
    /// later. It panics as [`Self::settle`] does.
    pub async fn advance(&self, time: Duration) {
        self.wait(Until::Elapsed(self.elapsed() + time.min(LONGEST_WAIT))).await;
    }

    async fn wait(&self, until: Until) {
        if let Err(error) = self.kit.wait(&self.broker.0.node, until).await {
            self.kit.fail(error);
        }
    }

    /// How far the clock has moved since the broker started.
    pub fn elapsed(&self) -> Duration {
        self.kit.clock.elapsed()
    }

    /// The events of this very type that the test or a handler published. An event counts once it
    /// is committed and due. [`RawEvent`](crate::RawEvent) stands for every type.
    #[track_caller]
    pub fn published<E: Message>(&self) -> Events<E> {
        let log = self.kit.journal.lock().log.clone();
        let names = E::__probes().into_iter().map(Probe::name).collect();
        let log = log.into_iter().map(|(at, record)| (at, record, History::default()));
        self.events("published".to_owned(), &names, log.collect())
    }

    /// The events that the consumer with this ID has handled, upcast as it got them. The hostile
    /// mode's duplicates do not count.
    #[track_caller]
    pub fn handled<E: Message>(&self, consumer: &str) -> Events<E> {
        let names = self.taken_by::<E>(consumer);
        let journal = self.kit.journal.lock();
        let handled = journal.ended(consumer, Ending::Handled).map(|(at, record, failed)| {
            (at, record.clone(), History { attempts: failed.attempts + 1, ..failed.clone() })
        });
        let handled = handled.collect();
        drop(journal);
        self.events(format!("handled by {consumer}"), &names, handled)
    }

    /// The dead letters that the consumer with this ID has now.
    #[track_caller]
    pub fn parked<E: Message>(&self, consumer: &str) -> Events<E> {
        let names = self.taken_by::<E>(consumer);
        let journal = self.kit.journal.lock();
        let letters = journal.dead_letters.iter().filter(|letter| letter.consumer == consumer);
        let parked = letters.map(|letter| {
            let mut notes = journal.ended(consumer, Ending::Parked);
            let note = notes.rfind(|(_, record, _)| record.position == letter.record.position);
            let history = History { attempts: letter.attempts, errors: letter.errors.clone() };
            (note.map_or(Duration::ZERO, |(at, ..)| at), letter.record.clone(), history)
        });
        let parked = parked.collect();
        drop(journal);
        self.events(format!("parked by {consumer}"), &names, parked)
    }

    /// Asserts that no consumer has a dead letter. A handler's error or panic fails no test by
    /// itself, so most tests should end with this.
    #[track_caller]
    pub fn assert_nothing_parked(&self) {
        self.check_settled();
        let count = self.kit.journal.lock().dead_letters.len();
        if count > 0 {
            self.kit.fail(format_args!("expected no dead letter, but found {count}"));
        }
    }

    /// The names that stand for an `E`. A question whose answer can only be "none" is a mistake.
    #[track_caller]
    fn taken_by<E: Message>(&self, consumer: &str) -> Selection {
        let consumers = self.kit.journal.lock().consumers.clone();
        let Some(takes) = consumers.get(consumer) else {
            let ids: Vec<_> = consumers.keys().collect();
            self.kit
                .fail(format_args!("this broker runs no consumer {consumer:?}; it runs {ids:?}"));
        };
        let names = Selection::of(&E::__probes());
        if !E::IS_RAW && !names.entries().any(|name| takes.takes(name)) {
            let takes: Vec<_> = takes.entries().collect();
            self.kit
                .fail(format_args!("{consumer} takes no `{}`, only {takes:?}", short_name::<E>()));
        }
        names
    }

    #[track_caller]
    fn check_settled(&self) {
        if self.kit.unsettled.load(SeqCst) {
            self.kit.fail(
                "events were published after the last wait; call `settle().await` or \
                 `advance(…).await` before asking what happened",
            );
        }
    }

    #[track_caller]
    fn events<E: Message>(
        &self,
        ending: String,
        names: &Selection,
        found: Vec<(Duration, Arc<Record>, History)>,
    ) -> Events<E> {
        self.check_settled();
        let mut seen = Vec::new();
        for (elapsed, record, history) in found {
            if !E::IS_RAW && !names.takes(record.envelope.name()) {
                continue;
            }
            match E::__restore(&record) {
                Ok(event) => seen.push(Seen { event, record, elapsed, history }),
                Err(error) => self.kit.fail(format_args!(
                    "#{} was {ending}, but: {error}; ask for `RawEvent` to see it",
                    record.position
                )),
            }
        }
        Events { kit: self.kit.clone(), subject: format!("`{}` {ending}", short_name::<E>()), seen }
    }
}

fn short_name<E>() -> &'static str {
    type_name::<E>().rsplit("::").next().unwrap_or_default()
}

impl Deref for TestBroker {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        // The hostile mode tells the story itself, with its seed.
        if std::thread::panicking()
            && self.kit.fault_injector.is_none()
            && let Some(story) = self.kit.unreported_history()
        {
            eprintln!("\n{story}\n");
        }
        self.broker.0.node.begin_to_stop();
    }
}

impl fmt::Display for TestBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kit.journal.lock().fmt(f)
    }
}

impl fmt::Debug for TestBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestBroker")
            .field("broker", &self.broker)
            .field("elapsed", &self.elapsed())
            .finish()
    }
}
