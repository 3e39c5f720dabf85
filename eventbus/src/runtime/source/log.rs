//! The store's own log as a source.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Mutex, watch};

use super::counts::{Counter, Waiting};
use super::feed::{self, Feed};
use super::{Goal, LaneEvents, Reader, Source, backlog};
use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::runtime::assignment::Assignment;
use crate::runtime::consumer::Consumer;
use crate::runtime::node::Node;
use crate::scheduler::dispatch::ReadRequest;
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::registration::Declaration;
use crate::scheduler::routing::{admitted, group_hash_for, lane_number};
use crate::scheduler::seeking::Seek;
use crate::store::Store;
use crate::store::inspect::Overview;

pub(in crate::runtime) struct LogSource {
    pub store: Arc<dyn Store>,
    pub feed: Feed,
    counter: Mutex<Counter>,
}

impl LogSource {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, feed: Feed::default(), counter: Mutex::default() }
    }
}

#[async_trait]
impl Source for LogSource {
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        self.store.register(declarations, join).await
    }

    fn reader(self: Arc<Self>, node: &Arc<Node>, consumer: &Arc<Consumer>) -> Box<dyn Reader> {
        let head = node.poller.head.subscribe();
        Box::new(LogReader { node: node.clone(), consumer: consumer.clone(), head })
    }

    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        self.store.seek(consumer, to).await
    }

    async fn lag(&self, consumers: &[&ConsumerState], at: &Overview) -> Result<Vec<Waiting>> {
        backlog::unreached(&*self.store, &mut *self.counter.lock().await, consumers, at).await
    }

    async fn goal(&self, through: Position) -> Result<Goal> {
        Ok(Goal::Log(through))
    }
}

struct LogReader {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    head: watch::Receiver<Position>,
}

impl LogReader {
    /// A saga's events, each after the hash of the group that all nodes give it.
    async fn routed(
        &self,
        assignment: &Assignment,
        records: impl Iterator<Item = &Arc<Record>>,
    ) -> Result<Vec<(i64, Arc<Record>)>> {
        let definition = &self.consumer.definition;
        let mut events: Vec<_> = records.map(|it| admitted(definition, it.clone())).collect();
        if assignment.lanes.len() > 1 {
            let proposed: Vec<_> = events.iter().map(|(hash, it)| (it.position, *hash)).collect();
            let agreed = self.node.store.agree_on_groups(assignment.key, &proposed).await?;
            // One that is missing has been pruned, so every lane has passed it.
            for (hash, record) in &mut events {
                let found = agreed.binary_search_by_key(&record.position, |it| it.0);
                *hash = found.map_or(*hash, |at| agreed[at].1);
            }
        }
        Ok(events)
    }
}

#[async_trait]
impl Reader for LogReader {
    async fn read(&mut self, wants: &[ReadRequest]) -> Result<Vec<LaneEvents>> {
        // The head comes first, so that the assignment is at least as new as its events.
        let head = *self.head.borrow_and_update();
        let assignment = self.consumer.assignment();
        let definition = &self.consumer.definition;
        // The driver has yet to act on a snapshot that pauses it, or that shows other lanes.
        if assignment.paused
            || !wants
                .iter()
                .all(|want| assignment.lanes.iter().any(|it| it.lease.lane == want.lane))
        {
            return Ok(Vec::new());
        }
        let Some(after) = wants.iter().map(|want| want.after).min().filter(|after| *after < head)
        else {
            return Ok(Vec::new());
        };
        let page = feed::page(&self.node, after, head).await?;
        let mut end = page.last().map_or(after, |last| last.position).min(head);
        end = end.min(wants.iter().map(|want| want.through).max().unwrap_or(end));

        let lanes = assignment.lanes.len();
        let mut events = vec![Vec::new(); wants.len()];
        let mut wanted_at = vec![None; lanes.max(1)];
        for (at, want) in wants.iter().enumerate() {
            wanted_at.get_mut(want.number as usize).into_iter().for_each(|slot| *slot = Some(at));
        }
        let first = page.partition_point(|record| record.position <= after);
        let wanted = page[first..].iter().take_while(|record| record.position <= end);
        let wanted = wanted.filter(|record| assignment.interest.wants(record.envelope.name()));
        // The index of the request that wants the event, if any does.
        let request_for = |hash, position| {
            let number = if lanes > 1 { lane_number(hash, lanes as u32) } else { 0 };
            wanted_at[number as usize]
                .filter(|&at| (wants[at].after + 1..=wants[at].through).contains(&position))
        };
        if definition.saga.is_some() {
            for (hash, record) in self.routed(&assignment, wanted).await? {
                let Some(at) = request_for(hash, record.position) else { continue };
                events[at].push((hash, record));
            }
        } else {
            for record in wanted {
                let hash = group_hash_for(definition, record);
                let Some(at) = request_for(hash, record.position) else { continue };
                events[at].push((hash, record.clone()));
            }
        }
        let moved = wants.iter().zip(events).filter(|(want, _)| want.after < end);
        Ok(moved
            .map(|(want, events)| LaneEvents {
                lane: want.lane,
                events,
                through: end.min(want.through),
            })
            .collect())
    }

    async fn changed(&mut self) {
        // The sender lives as long as the node.
        let _ = self.head.changed().await;
    }
}
