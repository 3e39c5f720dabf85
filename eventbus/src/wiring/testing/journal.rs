//! All that has happened on a test broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::policy::outcome::{Outcome, Rest, Verdict};
use crate::policy::scheduler::Entry;
use crate::vocabulary::dead_letter::DeadLetter;
use crate::vocabulary::message::Selection;
use crate::vocabulary::progress::History;
use crate::vocabulary::record::{Position, Record};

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
    Delivery { consumer: String, record: Arc<Record>, history: History, fate: Fate },
    LeaseLost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Handled,
    /// Handled once more, because the hostile mode delivered it again.
    Repeated,
    /// The handler was not called: by a filter, or since its transaction had committed before.
    Skipped,
    FailedInBatch,
    Failed(Duration),
    Parked,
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
        self.note(at, consumer, record, &History::default(), Fate::Interrupted(wait));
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
        let (handled, rest) = entries.split_at(outcome.handled);
        for Entry { record, history, .. } in handled {
            let delivery = (consumer.to_owned(), record.position);
            let fate = if !self.returned.remove(&delivery) {
                Fate::Skipped
            } else if !self.handled.insert(delivery) && repeats {
                Fate::Repeated
            } else {
                Fate::Handled
            };
            self.note(at, consumer, record, history, fate);
        }
        match (&outcome.rest, rest) {
            (Rest::Failed(Verdict { history, retry_after }), [entry, ..]) => {
                let fate = retry_after.map_or(Fate::Parked, Fate::Failed);
                self.note(at, consumer, &entry.record, history, fate);
            }
            (Rest::Narrow(_), _) => {
                for Entry { record, history, .. } in rest {
                    self.note(at, consumer, record, history, Fate::FailedInBatch);
                }
            }
            _ => {}
        }
    }

    fn note(
        &mut self,
        at: Duration,
        consumer: &str,
        record: &Arc<Record>,
        history: &History,
        fate: Fate,
    ) {
        self.deepest = self.deepest.max(record.envelope.lineage.depth);
        let (consumer, record, history) = (consumer.to_owned(), record.clone(), history.clone());
        self.notes.push((at, Note::Delivery { consumer, record, history, fate }));
    }

    /// The deliveries of a consumer that ended in this way, in that order.
    pub fn ended<'j>(
        &'j self,
        id: &'j str,
        wanted: Fate,
    ) -> impl DoubleEndedIterator<Item = (Duration, &'j Arc<Record>, &'j History)> {
        self.notes.iter().filter_map(move |(at, note)| match note {
            Note::Delivery { consumer, record, history, fate }
                if consumer == id && *fate == wanted =>
            {
                Some((*at, record, history))
            }
            _ => None,
        })
    }
}
