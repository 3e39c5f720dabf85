//! Finding, resubmitting and discarding dead letters.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::Admin;
use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::error::Result;
use crate::scheduler::membership::ConsumerState;
use crate::store::inspection::DeadLetterGroup;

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

    /// The dead letters by consumer and cause: up to `limit` groups, largest first, after `skip`.
    pub async fn dead_letter_groups(
        &self,
        filter: &DeadLetterFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<DeadLetterGroup>> {
        self.store()?.dead_letter_groups(&self.resolve(filter).await?, skip, limit).await
    }

    /// [`Self::dead_letters`] in a few megabytes at most. Large payloads make a page shorter; only an
    /// empty one is the end.
    pub async fn page_of_dead_letters(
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
        self.announce(self.store_for_writing()?.resubmit(possible(reference).as_slice()).await? > 0)
            .await
    }

    /// Deletes a dead letter for good, which frees what it holds back. `false` means that the
    /// reference is unknown.
    pub async fn discard(&self, reference: &str) -> Result<bool> {
        self.announce(self.store_for_writing()?.discard(possible(reference).as_slice()).await? > 0)
            .await
    }

    /// Resubmits each dead letter that the filter selects, once, and counts them.
    pub async fn resubmit_all(&self, filter: &DeadLetterFilter) -> Result<u64> {
        self.change_dead_letters(
            &self.select_dead_letters(filter).await?,
            DeadLetterChange::Resubmit,
            |_| {},
        )
        .await
    }

    /// Discards each dead letter that the filter selects, and counts them. An event that this frees
    /// and that is then parked stays.
    pub async fn discard_all(&self, filter: &DeadLetterFilter) -> Result<u64> {
        self.change_dead_letters(
            &self.select_dead_letters(filter).await?,
            DeadLetterChange::Discard,
            |_| {},
        )
        .await
    }

    /// Resubmits or discards those of the selected dead letters that are still there, and counts
    /// them. It tells `progress` the count so far.
    pub async fn change_dead_letters(
        &self,
        selection: &DeadLetterSelection,
        change: DeadLetterChange,
        mut progress: impl FnMut(u64) + Send,
    ) -> Result<u64> {
        let mut changed = 0;
        for page in selection.0.chunks(PAGE) {
            let references: Vec<_> = page.iter().map(String::as_str).collect();
            changed += match change {
                DeadLetterChange::Resubmit => {
                    self.store_for_writing()?.resubmit(&references).await?
                }
                DeadLetterChange::Discard => self.store_for_writing()?.discard(&references).await?,
            } as u64;
            progress(changed);
        }
        self.announce(changed).await
    }

    /// The dead letters that the filter selects now, to count and then to [change](Self::change_dead_letters).
    pub async fn select_dead_letters(
        &self,
        filter: &DeadLetterFilter,
    ) -> Result<DeadLetterSelection> {
        let (mut filter, mut found) = (self.resolve(filter).await?, Vec::new());
        loop {
            let page = self.store()?.dead_references(&filter, PAGE).await?;
            let Some((last, _)) = page.last() else { return Ok(DeadLetterSelection(found.into())) };
            filter.after = Some(*last);
            found.extend(page.into_iter().map(|(_, reference)| reference));
        }
    }

    /// Puts in the consumer's stored ID, so that a mistyped one is an error and not an empty list.
    async fn resolve(&self, filter: &DeadLetterFilter) -> Result<DeadLetterFilter> {
        let store = self.store()?;
        let Some(id) = &filter.consumer else { return Ok(filter.clone()) };
        Ok(filter.clone().consumer(&ConsumerState::require(&store.snapshot().await?, id)?.id))
    }
}

/// Some very dead letters. One that is parked later is not among them, even if a change frees its
/// event, or it is the same event again.
#[derive(Clone, Debug)]
pub struct DeadLetterSelection(Arc<[String]>);

impl DeadLetterSelection {
    /// How many there are.
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// Text for a URL, which is the same for two selections only if they have the same dead letters.
    pub fn digest(&self) -> String {
        format!("{:032x}", self.0.iter().fold(0, |all, it| all ^ xxh3_128(it.as_bytes())))
    }
}

/// What to do with dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeadLetterChange {
    /// Run them again.
    Resubmit,
    /// Delete them.
    Discard,
}

/// No reference holds NUL, and PostgreSQL refuses to look for one that does.
fn possible(reference: &str) -> Option<&str> {
    (!reference.contains('\0')).then_some(reference)
}
