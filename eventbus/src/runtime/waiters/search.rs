//! Finding events by ID. No index has it, since every event would pay for that. So the log is
//! searched from its end, where a waiter's event nearly always is.

use std::time::Duration;

use foldhash::HashMap;

use super::Waiter;
use crate::error::Result;
use crate::event::envelope::EventId;
use crate::event::record::Position;
use crate::store::Store;
use crate::store::inspect::{EventSummary, Span};

const FIRST_STEP: Position = 512;
const STEP: Position = 32_768;
/// An event that is nowhere may belong to a transaction that has yet to commit, for so long.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Search {
    found: Option<EventSummary>,
    /// Its name, while it is delayed or not yet relayed.
    unlogged: Option<String>,
    /// Where in the log it is not.
    searched: Option<Span>,
    is_log_exhausted: bool,
    /// The rounds in a row in which it was nowhere. In the first, it may have been on the move.
    misses: u32,
}

impl Search {
    pub fn found(&self) -> Option<&EventSummary> {
        self.found.as_ref()
    }

    pub fn name(&self) -> Option<&str> {
        self.found.as_ref().map(|it| it.envelope.name()).or(self.unlogged.as_deref())
    }

    /// Whether the next round can take it further without anything else happening.
    pub fn is_under_way(&self) -> bool {
        self.found.is_none() && !self.is_log_exhausted
    }

    pub fn has_failed(&self, id: &EventId) -> bool {
        let age = id.made_at().and_then(|at| at.elapsed().ok());
        self.misses > 1 && age.is_none_or(|age| age > COMMIT_TIMEOUT)
    }
}

/// Takes each search a bounded step further.
pub(super) async fn advance(store: &dyn Store, waiters: &mut [Waiter]) -> Result<()> {
    let mut open = Vec::from_iter(waiters.iter_mut().filter(|it| it.search.found.is_none()));
    if open.is_empty() {
        return Ok(());
    }
    let log = store.extent().await?;
    let unlogged: HashMap<_, _> =
        store.unlogged(&Vec::from_iter(open.iter().map(|it| &it.id))).await?.into_iter().collect();
    for Waiter { id, search, .. } in &mut open {
        search.unlogged = unlogged.get(id).cloned();
        let recent = log.last(FIRST_STEP).after;
        let searched = search.searched.get_or_insert(Span { after: recent, through: recent });
        // A failover may have taken the end of the log.
        searched.through = searched.through.min(log.through).max(log.after);
        if search.unlogged.is_some() {
            *searched = log;
        }
    }
    let searched =
        |open: &[&mut Waiter]| Vec::from_iter(open.iter().filter_map(|it| it.search.searched));
    let after = searched(&open).iter().map(|it| it.through).min().unwrap_or(log.through);
    scan(store, &mut open, Span { after, ..log }.first(STEP)).await?;
    let through = searched(&open).iter().map(|it| it.after).max().unwrap_or(log.after);
    scan(store, &mut open, Span { through, ..log }.within(log).last(STEP)).await?;
    for Waiter { search, .. } in open {
        search.is_log_exhausted = search.searched.is_some_and(|it| it.within(log) == log);
        search.misses = if search.is_log_exhausted && search.unlogged.is_none() {
            search.misses.saturating_add(1)
        } else {
            0
        };
    }
    Ok(())
}

/// Leaves in `open` those that it has not found.
async fn scan(store: &dyn Store, open: &mut Vec<&mut Waiter>, span: Span) -> Result<()> {
    if span.is_empty() {
        return Ok(());
    }
    let found = store.locate(&Vec::from_iter(open.iter().map(|it| &it.id)), span).await?;
    let found: HashMap<_, _> = found.iter().map(|it| (it.envelope.id(), it)).collect();
    open.retain_mut(|Waiter { id, search, .. }| {
        search.found = found.get(id).copied().cloned();
        if let Some(searched) = search
            .searched
            .as_mut()
            .filter(|it| it.after <= span.through && span.after <= it.through)
        {
            *searched = Span {
                after: searched.after.min(span.after),
                through: searched.through.max(span.through),
            };
        }
        search.found.is_none()
    });
    Ok(())
}
