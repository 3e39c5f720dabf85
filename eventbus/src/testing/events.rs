//! The events that a test asked about, and assertions on them.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::kit::Kit;
use super::story;
use crate::consumer::progress::History;
use crate::event::envelope::Envelope;
use crate::event::record::Record;

/// Events that were published, handled or parked, in that order. It dereferences to a slice.
///
/// Its assertions panic with all that happened on the broker.
#[must_use = "this checks nothing until one of its assertions is called"]
pub struct Events<E> {
    pub(super) kit: Arc<Kit>,
    /// The type's name, and what became of the events.
    pub(super) subject: String,
    pub(super) seen: Vec<Seen<E>>,
}

impl<E> Events<E> {
    /// Only those that `keep` accepts.
    pub fn matching(mut self, mut keep: impl FnMut(&Seen<E>) -> bool) -> Self {
        self.subject = format!("{} that match (of {})", self.subject, self.seen.len());
        self.seen.retain(|seen| keep(seen));
        self
    }

    /// Asserts that there are exactly so many, and returns them.
    #[track_caller]
    pub fn assert_count(self, count: usize) -> Vec<Seen<E>> {
        const SHOWN: usize = 20;
        if self.seen.len() != count {
            let found = self.seen.iter().take(SHOWN);
            let found: Vec<_> =
                found.map(|it| format!("\n  {}", story::event(&it.record))).collect();
            self.kit.fail(format_args!(
                "expected {count} {}, but found {}{}",
                self.subject,
                self.seen.len(),
                found.concat()
            ));
        }
        self.seen
    }

    /// Asserts that there is exactly one, and returns it.
    #[track_caller]
    pub fn assert_one(self) -> Seen<E> {
        self.assert_count(1).swap_remove(0)
    }

    /// Asserts that there is none.
    #[track_caller]
    pub fn assert_none(self) {
        self.assert_count(0);
    }

    /// Asserts that they are exactly these, in this order.
    #[track_caller]
    pub fn assert_eq(self, expected: impl IntoIterator<Item = E>)
    where
        E: PartialEq + fmt::Debug,
    {
        let expected: Vec<_> = expected.into_iter().collect();
        let found: Vec<_> = self.seen.into_iter().map(|seen| seen.event).collect();
        if found != expected {
            let same = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
            self.kit.fail(format_args!(
                "the {} differ at index {same}\n  expected: {expected:?}\n     found: {found:?}",
                self.subject
            ));
        }
    }
}

impl<E> Deref for Events<E> {
    type Target = [Seen<E>];

    fn deref(&self) -> &[Seen<E>] {
        &self.seen
    }
}

impl<E> fmt::Debug for Events<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.seen.fmt(f)
    }
}

/// One event that was published, handled or parked. It dereferences to the event.
pub struct Seen<E> {
    pub(super) event: E,
    pub(super) record: Arc<Record>,
    pub(super) elapsed: Duration,
    pub(super) history: History,
}

impl<E> Seen<E> {
    /// Its ID, tenant, correlation ID and the rest.
    pub fn envelope(&self) -> &Envelope {
        &self.record.envelope
    }

    /// When it was published, handled or parked, in virtual time since the broker started.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The attempts that it took to handle or park it, the last included. It is 0 for an event
    /// that is only listed as published.
    pub fn attempts(&self) -> u32 {
        self.history.attempts
    }

    /// The error of the last attempt that failed, if any did.
    pub fn last_error(&self) -> Option<&str> {
        self.history.last_error()
    }
}

impl<E> Deref for Seen<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.event
    }
}

/// It shows the JSON, so the event need not be `Debug`.
impl<E> fmt::Debug for Seen<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&story::event(&self.record))
    }
}
