//! Reads each stretch of the log once for all of a node's consumers.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::event::record::{Position, Record};
use crate::runtime::node::Node;
use crate::store::READ_BYTES;

const PAGE_EVENTS: Position = 2048;
/// With two, the store reads one page while the node decodes the other.
const PAGES_AHEAD: usize = 2;
/// A consumer that falls further behind the others than this reads for itself.
const KEPT_BYTES: usize = 12 << 20;
const KEPT_PAGES: usize = 64;

/// Consecutive events of the log. There is at least one.
pub(super) type Page = Arc<[Arc<Record>]>;

struct PageSlot {
    after: Position,
    through: Position,
    /// With its weight. Large events can end it before `through`.
    page: OnceCell<(Page, usize)>,
}

impl PageSlot {
    fn filled(page: Page) -> Option<Self> {
        let (after, through) = (page.first()?.position - 1, page.last()?.position);
        let weight = weigh(&page);
        Some(Self { after, through, page: OnceCell::from((page, weight)) })
    }

    /// The last position that it has, or is expected to have.
    fn end(&self) -> Position {
        self.page.get().and_then(|(page, _)| page.last()).map_or(self.through, |it| it.position)
    }

    fn has_next(&self, after: Position) -> bool {
        (self.after..self.end()).contains(&after)
    }
}

fn weigh(page: &Page) -> usize {
    page.iter().map(|record| record.weight()).sum()
}

#[derive(Default)]
pub(in crate::runtime) struct Feed(Mutex<Pages>);

#[derive(Default)]
struct Pages {
    server_epoch: String,
    erased_at: i64,
    /// Oldest first.
    slots: VecDeque<Arc<PageSlot>>,
    /// It joins the slots only once it is wanted, so as not to push out the pages of a backlog.
    offered: Option<PageSlot>,
    /// Set while events are so large that a full page would pass [`READ_BYTES`].
    events_that_fit: Option<Position>,
}

impl Feed {
    /// A server that has lost commits gives their positions to other events.
    pub fn follow(&self, server_epoch: &str) {
        let mut pages = self.0.lock();
        if pages.server_epoch != server_epoch {
            *pages = Pages { server_epoch: server_epoch.to_owned(), ..Pages::default() };
        }
    }

    /// Drops what it had read before an erasure.
    pub fn follow_erasure(&self, erased_at: i64) {
        let mut pages = self.0.lock();
        if std::mem::replace(&mut pages.erased_at, erased_at) != erased_at {
            (pages.slots, pages.offered) = Default::default();
        }
    }

    /// Spares a consumer that is waiting for these events a reading of the log.
    pub fn offer(&self, inline_events: Vec<Arc<Record>>) {
        if !inline_events.is_empty() {
            self.0.lock().offered = PageSlot::filled(inline_events.into());
        }
    }

    fn forget_through(&self, position: Position) {
        let mut pages = self.0.lock();
        let slots = std::mem::take(&mut pages.slots);
        let passed: VecDeque<_>;
        (passed, pages.slots) = slots.into_iter().partition(|slot| slot.end() <= position);
        drop(pages);
        drop(passed);
    }

    /// The slot for the event that follows `after`, and whether it is new.
    fn slot(&self, after: Position, head: Position) -> (Arc<PageSlot>, bool) {
        let mut pages = self.0.lock();
        if let Some(slot) = pages.slots.iter().rev().find(|slot| slot.has_next(after)) {
            return (slot.clone(), false);
        }
        let full = head.min(after + pages.events_that_fit.unwrap_or(PAGE_EVENTS));
        let later = pages.slots.iter().map(|slot| slot.after).filter(|start| *start > after);
        let through = later.fold(full, Position::min);
        let offered = pages.offered.take_if(|slot| slot.has_next(after));
        let slot = Arc::new(offered.unwrap_or(PageSlot { after, through, page: OnceCell::new() }));
        let weight = |slot: &Arc<PageSlot>| slot.page.get().map_or(0, |(_, weight)| *weight);
        let mut kept: usize = pages.slots.iter().map(weight).sum();
        let mut evicted = Vec::new();
        while (kept > KEPT_BYTES || pages.slots.len() >= KEPT_PAGES)
            && let Some(oldest) = pages.slots.pop_front()
        {
            kept = kept.saturating_sub(weight(&oldest));
            evicted.push(oldest);
        }
        pages.slots.push_back(slot.clone());
        // Users' events are dropped outside the lock.
        drop(pages);
        (slot, true)
    }
}

/// A page that has the event after `after`, which must not lie beyond `head`.
pub(super) async fn page(node: &Arc<Node>, after: Position, head: Position) -> Result<Page> {
    if !node.capabilities.durable {
        return read_page(node, after, head.min(after + PAGE_EVENTS)).await;
    }
    loop {
        let (slot, _) = find_slot(node, after, head);
        let page = fill(node, &slot).await?;
        if !slot.has_next(after) {
            continue;
        }
        read_ahead(node, page.last().map_or(head, |last| last.position), head);
        return Ok(page);
    }
}

/// A new slot takes the place of those that every consumer has passed.
fn find_slot(node: &Node, after: Position, head: Position) -> (Arc<PageSlot>, bool) {
    let (slot, is_new) = node.sources.log.feed.slot(after, head);
    if is_new {
        let running = node.consumers.all();
        let passed = running.iter().filter_map(|it| it.scheduler.lock().scanned_through());
        node.sources.log.feed.forget_through(passed.fold(after, Position::min));
    }
    (slot, is_new)
}

fn read_ahead(node: &Arc<Node>, mut after: Position, head: Position) {
    for _ in 0..PAGES_AHEAD {
        if after >= head {
            return;
        }
        let (slot, is_new) = find_slot(node, after, head);
        after = slot.end();
        if is_new {
            let reader = node.clone();
            // Whoever needs the page reads it again if this fails, and reports the error.
            node.shutdown.background.spawn(async move { drop(fill(&reader, &slot).await) });
        }
    }
}

async fn fill(node: &Node, slot: &PageSlot) -> Result<Page> {
    let read = || async {
        let page = read_page(node, slot.after, slot.through).await?;
        let weight = weigh(&page);
        let fit = (READ_BYTES * 3 / 4 / (weight / page.len())).max(1) as Position;
        node.sources.log.feed.0.lock().events_that_fit = (fit < PAGE_EVENTS).then_some(fit);
        Ok((page, weight))
    };
    let page = slot.page.get_or_try_init(read).await.map(|(page, _)| page.clone());
    // Its first events may have been pruned, which must not fail readers of its later ones.
    page.inspect_err(|_| {
        node.sources.log.feed.0.lock().slots.retain(|kept| !std::ptr::eq(&**kept, slot))
    })
}

async fn read_page(node: &Node, after: Position, through: Position) -> Result<Page> {
    let records = node.store.read(after, through).await?;
    if records.is_empty() {
        // The reader's lanes are stale, which the next snapshot will tell it.
        node.poller.ask_for_snapshot();
        return Err(Error::Storage(format!("the log has no event after position {after}").into()));
    }
    Ok(records.into())
}
