//! The one administration layer, under the library, the command line and the dashboard.

use std::fmt;
use std::sync::Arc;

use super::engines::{Engine, Kind};
use crate::engine::roster::ConsumerState;
use crate::engine::store::{Seek, Store, Tenancy};
use crate::runtime::node::Node;
use crate::runtime::watcher::relay_backlog;
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::time;

/// Dead letters are read and changed this many at a time.
const PAGE: usize = 1000;

/// An operator's commands. All are safe while nodes are running, and apply to every node. It needs
/// none of the application's types.
#[derive(Clone)]
pub struct Admin {
    store: Arc<dyn Store>,
    /// The broker that it came from, if any.
    node: Option<Arc<Node>>,
}

impl Admin {
    pub(super) fn of(node: &Arc<Node>) -> Self {
        Self { store: node.store.clone(), node: Some(node.clone()) }
    }

    /// Opens a store without running anything in it. It never creates or migrates one.
    pub async fn connect(engine: impl Engine) -> Result<Self> {
        let engine = engine.__choice().0?;
        if matches!(engine, Kind::Memory) {
            return Err(Error::setup(
                "the memory engine exists only in its broker; use `Broker::admin`",
            ));
        }
        let store = engine.open(Tenancy::fresh(), false).await?;
        store.prepare(false).await?;
        Ok(Self { store, node: None })
    }

    pub(crate) fn store(&self) -> Result<&dyn Store> {
        self.node.as_deref().map_or(Ok(()), Node::check_open)?;
        Ok(&*self.store)
    }

    /// Returns once this process's own consumers have heard of a command. Other nodes hear of it
    /// at their next poll.
    async fn announce<T>(&self, answer: T) -> Result<T> {
        if let Some(node) = &self.node {
            node.take_notice().await;
        }
        Ok(answer)
    }

    /// Starts no more of the consumer's handlers until it is resumed, even across restarts.
    pub async fn pause(&self, consumer: &str) -> Result<()> {
        self.announce(self.store()?.set_paused(consumer, true).await?).await
    }

    /// Lets a paused consumer go on.
    pub async fn resume(&self, consumer: &str) -> Result<()> {
        self.announce(self.store()?.set_paused(consumer, false).await?).await
    }

    /// Moves a consumer back, to handle events again, or forward, to skip events and their retries.
    /// Dead letters before the new place stay; those after it are delivered anew.
    pub async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        let to = if let Seek::Time(at) = to { Seek::Time(time::clamped(at)) } else { to };
        relay_backlog(self.store()?).await?;
        self.announce(self.store()?.seek(consumer, to).await?).await
    }

    /// Deletes a consumer that no node runs, with its retries and dead letters.
    pub async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        self.store()?.delete_consumer(consumer).await
    }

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
    pub async fn resubmit_all(&self, filter: &DeadLetterFilter) -> Result<usize> {
        self.change_all(filter, Change::Resubmit, &mut |_| {}).await
    }

    /// Discards each dead letter that the filter selects, and counts them.
    pub async fn discard_all(&self, filter: &DeadLetterFilter) -> Result<usize> {
        self.change_all(filter, Change::Discard, &mut |_| {}).await
    }

    /// Goes from the oldest on, so one that is parked again meanwhile is not met twice. `progress`
    /// is told the count so far.
    pub(crate) async fn change_all(
        &self,
        filter: &DeadLetterFilter,
        change: Change,
        progress: &mut (dyn FnMut(usize) + Send),
    ) -> Result<usize> {
        let (mut filter, mut changed) = (self.resolve(filter).await?, 0);
        loop {
            let page = self.store()?.dead_letters(&filter, PAGE).await?;
            let Some(last) = page.last() else { return self.announce(changed).await };
            filter = filter.after(last);
            let references: Vec<_> = page.iter().map(|letter| letter.reference.as_str()).collect();
            changed += match change {
                Change::Resubmit => self.store()?.resubmit(&references).await?,
                Change::Discard => self.store()?.discard(&references).await?,
            };
            progress(changed);
        }
    }

    /// Puts in the consumer's stored ID, so that a mistyped one is an error and not an empty list.
    async fn resolve(&self, filter: &DeadLetterFilter) -> Result<DeadLetterFilter> {
        let store = self.store()?;
        let Some(id) = &filter.consumer else { return Ok(filter.clone()) };
        Ok(filter.clone().consumer(&ConsumerState::require(&store.survey().await?, id)?.id))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change {
    Resubmit,
    Discard,
}

/// No reference holds NUL, and PostgreSQL refuses to look for one that does.
fn possible(reference: &str) -> Option<&str> {
    (!reference.contains('\0')).then_some(reference)
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("engine", &self.store.traits().name).finish_non_exhaustive()
    }
}
