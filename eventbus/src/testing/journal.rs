//! All that has happened on a test broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::consumer::dead_letter::DeadLetter;
use crate::consumer::progress::History;
use crate::event::message::Selection;
use crate::event::record::{Position, Record};
use crate::scheduler::dispatch::Entry;
use crate::scheduler::outcome::{Outcome, Verdict};

/// A consumer's ID, and an event.
pub(super) type Delivery = (String, Position);

#[derive(Default)]
pub(super) struct Journal {
    pub consumers: BTreeMap<String, Selection>,
    /// The log, with the virtual time at which each event entered it. It is as of the last wait,
    /// like `dead_letters`.
    pub log: Vec<(Duration, Arc<Record>)>,
    pub dead_letters: Vec<DeadLetter>,
    pub notes: Vec<(Duration, Note)>,
    pub running: BTreeSet<Delivery>,
    /// Those whose handler has ever returned `Ok`, whether or not that was acknowledged.
    pub succeeded: BTreeSet<Delivery>,
    handled: BTreeSet<Delivery>,
    /// Those whose handler has returned `Ok` in the job that is running.
    returned: BTreeSet<Delivery>,
    pub jobs_ended: u64,
    pub deepest: u32,
}

pub(super) enum Note {
    Delivery { consumer: String, record: Arc<Record>, history: History, ending: Ending },
    LeaseLost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Handled,
    /// Handled once more, because the hostile mode delivered it again.
    Repeated,
    /// The handler was not called: by a filter, or since its transaction had committed before.
    Skipped,
    FailedInBatch,
    Snoozed(Duration),
    Unavailable,
    Failed(Duration),
    Parked,
    /// It waits for a release that can read it.
    Unreadable,
    /// At this wait of the handler, from 1, or once it had returned.
    Interrupted(Option<u32>),
}

impl Journal {
    pub fn head(&self) -> Position {
        self.log.last().map_or(0, |(_, record)| record.position)
    }

    pub fn handler_succeeded(&mut self, deliveries: &[Delivery]) {
        self.succeeded.extend(deliveries.iter().cloned());
        self.returned.extend(deliveries.iter().cloned());
    }

    pub fn interrupted(
        &mut self,
        at: Duration,
        consumer: &str,
        record: &Arc<Record>,
        wait: Option<u32>,
    ) {
        self.note(at, consumer, record, &History::default(), Ending::Interrupted(wait));
    }

    /// With `repeats`, an event that is handled a second time is taken for a duplicate, and not
    /// for a replay that the test asked for.
    pub fn job_ended(
        &mut self,
        at: Duration,
        consumer: &str,
        entries: &[Entry],
        outcome: &Outcome,
        repeats: bool,
    ) {
        self.jobs_ended += 1;
        for (nth, Entry { record, history, .. }) in entries.iter().enumerate() {
            let delivery = (consumer.to_owned(), record.position);
            let returned = self.returned.remove(&delivery);
            let (history, ending) = match outcome {
                Outcome::Again | Outcome::Rerun => continue,
                Outcome::Handled if !returned => (history, Ending::Skipped),
                Outcome::Handled if !self.handled.insert(delivery) && repeats => {
                    (history, Ending::Repeated)
                }
                Outcome::Handled => (history, Ending::Handled),
                Outcome::Snoozed(delay) => (history, Ending::Snoozed(*delay)),
                Outcome::Unavailable(_) => (history, Ending::Unavailable),
                Outcome::Narrow(_) => (history, Ending::FailedInBatch),
                Outcome::SetAside(Verdict { history, retry_after }) => {
                    (history, retry_after.map_or(Ending::Parked, |_| Ending::Unreadable))
                }
                Outcome::Failed(verdicts) => {
                    let Verdict { history, retry_after } = &verdicts[nth];
                    (history, retry_after.map_or(Ending::Parked, Ending::Failed))
                }
            };
            self.note(at, consumer, record, history, ending);
        }
    }

    fn note(
        &mut self,
        at: Duration,
        consumer: &str,
        record: &Arc<Record>,
        history: &History,
        ending: Ending,
    ) {
        self.deepest = self.deepest.max(record.envelope.lineage.depth);
        let (consumer, record, history) = (consumer.to_owned(), record.clone(), history.clone());
        self.notes.push((at, Note::Delivery { consumer, record, history, ending }));
    }

    /// The deliveries of a consumer that ended in this way, in that order.
    pub fn ended<'j>(
        &'j self,
        id: &'j str,
        wanted: Ending,
    ) -> impl DoubleEndedIterator<Item = (Duration, &'j Arc<Record>, &'j History)> {
        self.notes.iter().filter_map(move |(at, note)| match note {
            Note::Delivery { consumer, record, history, ending }
                if consumer == id && *ending == wanted =>
            {
                Some((*at, record, history))
            }
            _ => None,
        })
    }
}
