//! Finding, resubmitting and discarding dead letters.

use super::{Admin, Console};
use crate::engine::roster::ConsumerState;
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::error::Result;
use crate::vocabulary::inspection::DeadLetterGroup;

/// Dead letters are read and changed this many at a time.
const PAGE: usize = 1000;

impl Admin {
    /// Up to `limit` dead letters, oldest first. [`DeadLetterFilter::after`] turns the page.
    pub async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<DeadLetter>> {
        let (mut filter, mut found) = (self.resolve(filter).await?, Vec::new());
        while found.len() < limit {
            let page = self.store()?.dead_letters(&filter, PAGE.min(limit - found.len())).await?;
            let Some(last) = page.last() else { break };
            filter = filter.after(last);
            found.extend(page);
        }
        Ok(found)
    }

    /// One read of up to `limit`, which large payloads cut short.
    #[cfg(feature = "dashboard")]
    pub(crate) async fn page_of_dead_letters(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<DeadLetter>> {
        self.store()?.dead_letters(&self.resolve(filter).await?, limit).await
    }

    /// How many dead letters the filter selects.
    pub async fn count_dead_letters(&self, filter: &DeadLetterFilter) -> Result<u64> {
        self.store()?.count_dead_letters(&self.resolve(filter).await?).await
    }

    /// The dead letter with this reference.
    pub async fn dead_letter(&self, reference: &str) -> Result<Option<DeadLetter>> {
        let store = self.store()?;
        let Some(reference) = possible(reference) else { return Ok(None) };
        let filter =
            DeadLetterFilter { reference: Some(reference.to_owned()), ..DeadLetterFilter::all() };
        Ok(store.dead_letters(&filter, 1).await?.pop())
    }

    /// The same as [`Broker::resubmit`](crate::Broker::resubmit).
    pub async fn resubmit(&self, reference: &str) -> Result<bool> {
        self.announce(self.store()?.resubmit(possible(reference).as_slice()).await? > 0).await
    }

    /// Deletes a dead letter for good, which frees what it holds back. `false` means that the
    /// reference is unknown.
    pub async fn discard(&self, reference: &str) -> Result<bool> {
        self.announce(self.store()?.discard(possible(reference).as_slice()).await? > 0).await
    }

    /// Resubmits each dead letter that the filter selects, once, and counts them.
    pub async fn resubmit_all(&self, filter: &DeadLetterFilter) -> Result<u64> {
        self.change_all(filter, Change::Resubmit, &mut |_| {}).await
    }

    /// Discards each dead letter that the filter selects, and counts them. An event that this frees
    /// and that is then parked stays.
    pub async fn discard_all(&self, filter: &DeadLetterFilter) -> Result<u64> {
        self.change_all(filter, Change::Discard, &mut |_| {}).await
    }

    /// Chooses them all before it changes any, since a change frees events that may be parked in
    /// turn, and nobody has seen those. `progress` is told the count so far.
    async fn change_all(
        &self,
        filter: &DeadLetterFilter,
        change: Change,
        progress: &mut (dyn FnMut(u64) + Send),
    ) -> Result<u64> {
        let mut changed = 0;
        for page in self.references(filter).await?.chunks(PAGE) {
            let references: Vec<_> = page.iter().map(String::as_str).collect();
            changed += match change {
                Change::Resubmit => self.store()?.resubmit(&references).await?,
                Change::Discard => self.store()?.discard(&references).await?,
            } as u64;
            progress(changed);
        }
        self.announce(changed).await
    }

    /// Of all that the filter selects, oldest first.
    async fn references(&self, filter: &DeadLetterFilter) -> Result<Vec<String>> {
        let (mut filter, mut found) = (self.resolve(filter).await?, Vec::new());
        loop {
            let page = self.store()?.dead_references(&filter, PAGE).await?;
            let Some((last, _)) = page.last() else { return Ok(found) };
            filter.after = Some(*last);
            found.extend(page.into_iter().map(|(_, reference)| reference));
        }
    }

    /// Puts in the consumer's stored ID, so that a mistyped one is an error and not an empty list.
    async fn resolve(&self, filter: &DeadLetterFilter) -> Result<DeadLetterFilter> {
        let store = self.store()?;
        let Some(id) = &filter.consumer else { return Ok(filter.clone()) };
        Ok(filter.clone().consumer(&ConsumerState::require(&store.survey().await?, id)?.id))
    }
}

impl Console {
    /// The dead letters by consumer and cause: up to `limit` groups, largest first, after `skip`.
    pub async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>> {
        self.store()?.dead_letter_groups(&self.resolve(filter).await?, skip, limit).await
    }

    /// Resubmits or discards by filter, and tells `progress` the count so far.
    pub async fn change_reporting(
        &self,
        filter: &DeadLetterFilter,
        change: Change,
        progress: &mut (dyn FnMut(u64) + Send),
    ) -> Result<u64> {
        self.change_all(filter, change, progress).await
    }
}

/// What to do with dead letters.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// Run them again.
    Resubmit,
    /// Delete them.
    Discard,
}

/// No reference holds NUL, and PostgreSQL refuses to look for one that does.
fn possible(reference: &str) -> Option<&str> {
    (!reference.contains('\0')).then_some(reference)
}
