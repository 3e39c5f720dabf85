//! Listing and cancelling delayed events.

use super::Admin;
use crate::consumer::dead_letter::Bookmark;
use crate::error::{Error, Result};
use crate::event::envelope::EventId;
use crate::event::record::SAGA;
use crate::store::inspection::{DelayedEvent, EventFilter};

impl Admin {
    /// Up to `limit` delayed events, soonest first, from beyond `after`. The filter's times are those
    /// at which they are due. A page may be short; only an empty one is the end.
    pub async fn delayed(
        &self,
        filter: &EventFilter,
        mut after: Option<Bookmark>,
        limit: usize,
    ) -> Result<Vec<DelayedEvent>> {
        loop {
            let page = self
                .store()?
                .delayed(filter, after, limit.saturating_add(super::LOOKAHEAD))
                .await?;
            let Some(last) = page.last().filter(|_| limit > 0) else { return Ok(Vec::new()) };
            after = Some(Bookmark::of(0, last));
            let found: Vec<_> = page
                .into_iter()
                .filter(|it| filter.accepts(it))
                .take(limit)
                .map(DelayedEvent::new)
                .collect();
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }

    /// The same as [`Broker::cancel`](crate::Broker::cancel), but it refuses a saga's timer.
    pub async fn cancel(&self, id: &EventId) -> Result<bool> {
        let store = self.store_for_writing()?;
        if store
            .unlogged(&[id])
            .await?
            .iter()
            .any(|(_, name)| name.starts_with(SAGA) && name.contains(".timer."))
        {
            let fix = "this is a saga's timer, whose instance would wait for it for ever; end the instance";
            return Err(Error::Refused(fix.to_owned()));
        }
        store.cancel(id).await
    }
}
