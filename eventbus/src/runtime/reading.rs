//! Where a consumer's new events come from.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::consumer::Consumer;
use super::node::Node;
use super::troubles::Concern;
use crate::policy::routing::{lane_number, strand_hash};
use crate::policy::scheduler::Want;
use crate::vocabulary::error::Result;
use crate::vocabulary::message::Selection;
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::{Position, Record};

/// All the events that a consumer takes from a lane, from where it stood up to `through`.
pub(super) struct Stretch {
    pub lane: LaneId,
    /// Each with the hash of its strand.
    pub events: Vec<(i64, Arc<Record>)>,
    pub through: Position,
}

#[async_trait]
pub(super) trait Source: Send {
    /// Some of what is wanted and has arrived. Each stretch moves its lane forward.
    async fn read(&mut self, wants: &[Want]) -> Result<Vec<Stretch>>;

    /// Resolves when more may have arrived since the last read.
    async fn changed(&mut self);
}

pub(super) fn source(node: &Arc<Node>, consumer: &Arc<Consumer>) -> Box<dyn Source> {
    #[cfg(kafka)]
    if let Some(store) = node.kafka_for(consumer) {
        return Box::new(super::kafka::KafkaSource::new(node, consumer, store));
    }
    let head = node.watch.head.subscribe();
    Box::new(LogSource { node: node.clone(), consumer: consumer.clone(), head })
}

/// What a consumer does with an event, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interest {
    Takes,
    Skips,
    /// Another version of the consumer takes it, so it is left for that one.
    Defers,
}

impl Consumer {
    pub fn interest(&self, name: &str, wanted: &Selection) -> Interest {
        if self.takes.takes(name) {
            Interest::Takes
        } else if wanted.takes(name) {
            Interest::Defers
        } else {
            Interest::Skips
        }
    }

    /// Reports the event that reading has stopped at, if any.
    pub fn note_deferral(&self, node: &Node, deferred: Option<&Record>) {
        let id = &self.definition.id;
        let Some(record) = deferred else { return node.troubles.clear(Concern::Version, id) };
        let name = record.envelope.name();
        let cause = format!("it has reached a `{name}`, which only another version of it takes");
        node.troubles.report(Concern::Version, id, &cause);
    }
}

struct LogSource {
    node: Arc<Node>,
    consumer: Arc<Consumer>,
    head: watch::Receiver<Position>,
}

#[async_trait]
impl Source for LogSource {
    async fn read(&mut self, wants: &[Want]) -> Result<Vec<Stretch>> {
        // The head comes first, so that the assignment is at least as new as its events.
        let head = *self.head.borrow_and_update();
        let assignment = self.consumer.assignment();
        let ordering = self.consumer.definition.config.ordering;
        let Some(after) = wants.iter().map(|want| want.after).min().filter(|after| *after < head)
        else {
            self.consumer.note_deferral(&self.node, None);
            return Ok(Vec::new());
        };
        let page = self.node.page(after, head).await?;
        let mut end = page.last().map_or(after, |last| last.position).min(head);
        end = end.min(wants.iter().map(|want| want.through).max().unwrap_or(end));

        let lanes = assignment.lanes.len();
        let mut events = vec![Vec::new(); wants.len()];
        let mut wanted_at = vec![None; lanes.max(1)];
        for (at, want) in wants.iter().enumerate() {
            wanted_at.get_mut(want.number as usize).into_iter().for_each(|slot| *slot = Some(at));
        }
        let mut deferred = None;
        let first = page.partition_point(|record| record.position <= after);
        for record in page[first..].iter().take_while(|record| record.position <= end) {
            let (position, envelope) = (record.position, &record.envelope);
            let interest = self.consumer.interest(envelope.name(), &assignment.wanted);
            if interest == Interest::Skips {
                continue;
            }
            let hash = strand_hash(ordering, position, envelope.key());
            let number = if lanes > 1 { lane_number(hash, lanes as u32) } else { 0 };
            let at = wanted_at[number as usize];
            let Some(at) =
                at.filter(|&at| (wants[at].after + 1..=wants[at].through).contains(&position))
            else {
                continue;
            };
            if interest == Interest::Defers {
                deferred = Some(&**record);
                break;
            }
            events[at].push((hash, record.clone()));
        }
        self.consumer.note_deferral(&self.node, deferred);
        let end = deferred.map_or(end, |record| record.position - 1);
        let moved = wants.iter().zip(events).filter(|(want, _)| want.after < end);
        Ok(moved
            .map(|(want, events)| Stretch {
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
