//! The tree of the events that share a correlation ID.

use std::time::SystemTime;

use foldhash::HashMap;
use uuid::Uuid;

use super::Admin;
use crate::error::Result;
use crate::event::envelope::Envelope;
use crate::store::inspect::EventSummary;
use crate::store::inspection::{EventFilter, ParkedAt};

const MOST_EVENTS: usize = 5000;

/// What [`Admin::trace`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// What its events share.
    pub correlation_id: String,
    /// Depth first: each event is followed by those that it caused, in log order.
    pub events: Vec<TracedEvent>,
    /// The log has more than the 5,000 events that a trace holds. These are the oldest.
    pub truncated: bool,
}

/// One event of a [`Trace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TracedEvent {
    /// How many of its causes are in the trace. It is 0 for an event that came from outside, or
    /// whose cause the log no longer has.
    pub depth: usize,
    /// No later event has the same cause.
    pub last_sibling: bool,
    /// Its place in the log.
    pub position: u64,
    /// When it was published.
    pub published_at: SystemTime,
    /// Its ID, name, tenant and the rest.
    pub envelope: Envelope,
    /// Where it is a dead letter.
    pub parked: Vec<ParkedAt>,
}

/// How far to look for an event by its ID, which no index holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SearchDepth {
    WholeLog,
    /// As far as one call of [`Admin::search`] gets.
    OneSearch,
}

impl Admin {
    /// The causation tree under a correlation ID, or around the event with this ID. It has no
    /// events if the log knows neither.
    pub async fn trace(&self, id: &str) -> Result<Trace> {
        let trace = self.tree(id, None, SearchDepth::WholeLog).await?;
        match &trace.events[..] {
            [only] if only.envelope.correlation_id() != id => {
                self.tree(only.envelope.correlation_id(), None, SearchDepth::WholeLog).await
            }
            _ => Ok(trace),
        }
    }

    /// The tree under a correlation ID, within about half a second. Its first event is looked for
    /// from the position `near` backwards, and is left out if it is not found in that time.
    pub async fn trace_near(&self, correlation_id: &str, near: Option<u64>) -> Result<Trace> {
        self.tree(correlation_id, near, SearchDepth::OneSearch).await
    }

    /// The events that were given this correlation ID, and the one whose own ID it is. That one is
    /// looked for from `near` backwards, if nothing better says where it is.
    async fn tree(&self, id: &str, near: Option<u64>, reach: SearchDepth) -> Result<Trace> {
        let store = self.store()?;
        let mut events = store.correlated(id, 0, MOST_EVENTS + 1).await?;
        let has_its_own = events.iter().any(|event| event.envelope.id().as_str() == id);
        // Every event of the log has a UUID, so a request's ID is not worth a search.
        if !has_its_own && Uuid::try_parse(id).is_ok() {
            let first = events.first().map(|first| first.position.unsigned_abs());
            events.splice(..0, self.find(id, first.or(near), reach).await?);
        }
        let truncated = events.len() > MOST_EVENTS;
        events.truncate(MOST_EVENTS);

        let ids: Vec<_> = events.iter().map(|event| event.envelope.id()).collect();
        let mut parked = HashMap::<_, Vec<_>>::default();
        if !ids.is_empty() {
            for (event, at) in store.parked(&ids).await? {
                parked.entry(event).or_default().push(at);
            }
        }
        let events = depth_first(&events).into_iter().map(|(at, depth, last_sibling)| {
            let EventSummary { position, published_at, envelope } = events[at].clone();
            let (position, parked) =
                (position.unsigned_abs(), parked.remove(envelope.id()).unwrap_or_default());
            TracedEvent { depth, last_sibling, position, published_at, envelope, parked }
        });
        Ok(Trace { correlation_id: id.to_owned(), events: events.collect(), truncated })
    }

    async fn find(
        &self,
        id: &str,
        from: Option<u64>,
        reach: SearchDepth,
    ) -> Result<Option<EventSummary>> {
        let (filter, mut before) = (EventFilter::all().id(id), from.map(|at| at.saturating_add(1)));
        loop {
            let mut page = self.search(&filter, before, 1).await?;
            if let Some(event) = page.events.pop() {
                let (position, published_at) = (event.position.cast_signed(), event.published_at);
                return Ok(Some(EventSummary { position, published_at, envelope: event.envelope }));
            }
            before = page.next;
            if before.is_none() || reach != SearchDepth::WholeLog {
                return Ok(None);
            }
        }
    }
}

/// The index of each event, its depth, and whether it is its cause's last. Only an earlier event
/// counts as a cause, so causation IDs that form a ring still give a tree.
fn depth_first(events: &[EventSummary]) -> Vec<(usize, usize, bool)> {
    let outside = events.len();
    let (mut effects, mut seen) = (vec![Vec::new(); outside + 1], HashMap::default());
    for (at, EventSummary { envelope, .. }) in events.iter().enumerate() {
        let cause = envelope.causation_id().and_then(|id| seen.get(id).copied());
        effects[cause.unwrap_or(outside)].push(at);
        seen.insert(envelope.id().as_str(), at);
    }
    let last_first = |cause: usize, depth: usize| {
        effects[cause].iter().rev().enumerate().map(move |(nth, at)| (*at, depth, nth == 0))
    };
    let (mut order, mut stack) = (Vec::new(), last_first(outside, 0).collect::<Vec<_>>());
    while let Some(next @ (at, depth, _)) = stack.pop() {
        order.push(next);
        stack.extend(last_first(at, depth + 1));
    }
    order
}
