//! Searching the log, and following its end.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::Admin;
use crate::error::Result;
use crate::event::record::Position;
use crate::store::inspect::{Direction, Span};
use crate::store::inspection::{EventFilter, StoredEvent};

/// One statement looks at no more positions than this, and returns no more events than that.
const STEP: Position = 32_768;
const MOST_EVENTS: usize = 1000;

/// A search takes no further step once it has run this long.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(500);

const TAIL_POLL: Duration = Duration::from_millis(200);

/// What one call of [`Admin::search`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventPage {
    /// Newest first.
    pub events: Vec<StoredEvent>,
    /// The next call's `before`, unless the search has reached the start of the log.
    pub next: Option<u64>,
}

impl Admin {
    /// Up to `limit` events of the log, newest first, from below the position `before`.
    ///
    /// It returns after about half a second or a few megabytes, so a page may be short or empty
    /// and still have a [`next`](EventPage::next).
    pub async fn search(
        &self,
        filter: &EventFilter,
        before: Option<u64>,
        limit: usize,
    ) -> Result<EventPage> {
        let (store, until) = (self.store()?, Instant::now() + SEARCH_TIMEOUT);
        let below = before.and_then(|at| Position::try_from(at).ok()).unwrap_or(Position::MAX);
        let mut rest = store.extent().await?.within(Span { after: 0, through: below - 1 });
        let mut events = Vec::new();
        while !rest.is_empty() && events.len() < limit {
            let (span, wanted) = (rest.last(STEP), MOST_EVENTS.min(limit - events.len()));
            let found = store.scan(filter, span, Direction::NewestFirst, wanted).await?;
            let too_heavy = found.cut && found.records.len() < wanted;
            let cut_at = found.records.last().filter(|_| found.cut);
            rest.through = cut_at.map_or(span.after, |last| last.position - 1);
            let accepted = found.records.into_iter().filter(|it| filter.accepts(it));
            events.extend(accepted.map(StoredEvent::new));
            if too_heavy || Instant::now() >= until {
                break;
            }
        }
        Ok(EventPage { events, next: (!rest.is_empty()).then(|| rest.through.unsigned_abs() + 1) })
    }

    /// Follows the log, starting with the `last` events that the filter accepts.
    pub async fn tail(&self, filter: EventFilter, last: usize) -> Result<Tail> {
        let mut after = self.store()?.extent().await?.through;
        let (mut before, mut wanted) = (Some(after.unsigned_abs() + 1), last);
        // Only their place is kept, so that any number of them fits in memory.
        while before.is_some() && wanted > 0 {
            let page = self.search(&filter, before, wanted.min(MOST_EVENTS)).await?;
            after = page.events.last().map_or(after, |oldest| oldest.position.cast_signed() - 1);
            (before, wanted) = (page.next, wanted - page.events.len());
        }
        Ok(Tail { admin: self.clone(), filter, after, ready: VecDeque::new() })
    }
}

/// The events that enter the log, in order. Its methods are safe to cancel, and to call again
/// after an error. It holds nothing back: events that retention deletes first are missed.
#[derive(Debug)]
pub struct Tail {
    admin: Admin,
    filter: EventFilter,
    after: Position,
    ready: VecDeque<StoredEvent>,
}

impl Tail {
    /// Waits for the next event.
    pub async fn next(&mut self) -> Result<StoredEvent> {
        loop {
            match self.try_next().await? {
                Some(event) => return Ok(event),
                None => tokio::time::sleep(TAIL_POLL).await,
            }
        }
    }

    /// The next event, or `None` at the present end of the log.
    pub async fn try_next(&mut self) -> Result<Option<StoredEvent>> {
        while self.ready.is_empty() {
            let store = self.admin.store()?;
            let log = store.extent().await?;
            // A failover may have taken the end of the log, whose positions are then given again.
            self.after = self.after.min(log.through);
            let span = Span { after: self.after, ..log }.within(log).first(STEP);
            if span.is_empty() {
                break;
            }
            let found = store.scan(&self.filter, span, Direction::OldestFirst, MOST_EVENTS).await?;
            let cut_at = found.records.last().filter(|_| found.cut);
            self.after = cut_at.map_or(span.through, |last| last.position);
            let accepted = found.records.into_iter().filter(|it| self.filter.accepts(it));
            self.ready.extend(accepted.map(StoredEvent::new));
        }
        Ok(self.ready.pop_front())
    }
}
