//! Naming the handlers that run for long and have no timeout to end them.

use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::node::Node;
use crate::consumer::definition::is_internal;
use crate::scheduler::membership::SlowCall;
use crate::time;

/// A call is noticed at most this share of the limit late.
const LOOKS_PER_LIMIT: u32 = 6;
/// How many calls of one consumer are named.
const MOST_NAMED: usize = 8;

fn look_at(consumer: &Consumer, limit: Duration) -> Vec<SlowCall> {
    let id = &consumer.definition.id;
    let mut calls = consumer.running_attempts();
    calls.retain(|(_, lasted)| *lasted >= limit);
    calls.sort_by_key(|(_, lasted)| std::cmp::Reverse(*lasted));
    let known = consumer.slow_calls.lock().clone();
    let named = calls.iter().take(MOST_NAMED).map(|(record, lasted)| {
        let (event, event_id) = (record.envelope.name(), record.envelope.id());
        known.iter().find(|it| it.id == event_id.as_str()).cloned().unwrap_or_else(|| {
            tracing::warn!(
                consumer = id, event, id = ?event_id, ?lasted,
                "a handler has been running for long; a `timeout` would end it"
            );
            let since_micros = time::to_micros(time::now() - *lasted);
            SlowCall { name: event.to_owned(), id: event_id.to_string(), since_micros }
        })
    });
    let named: Vec<_> = named.collect();
    consumer.slow_calls.lock().clone_from(&named);
    named
}

/// Names each attempt that the stop timeout is about to cancel.
pub(super) fn log_cancelled_attempts(node: &Node, limit: Duration) {
    for consumer in node.consumers.all() {
        for (record, _) in consumer.running_attempts() {
            tracing::warn!(
                consumer = consumer.definition.id, event = record.envelope.name(),
                id = ?record.envelope.id(), ?limit,
                "a handler was still running at the stop timeout, and is cancelled"
            );
        }
    }
}

pub(super) async fn watch(node: Arc<Node>) {
    let interval = node.settings.slow_handler / LOOKS_PER_LIMIT;
    loop {
        tokio::time::sleep(interval).await;
        let mut changes = Vec::new();
        for consumer in node.consumers.all() {
            if consumer.definition.config.timeout.is_some() || is_internal(&consumer.definition.id)
            {
                continue;
            }
            let (calls, assignment) =
                (look_at(&consumer, node.settings.slow_handler), consumer.assignment());
            if assignment.member.as_ref().is_some_and(|stored| stored.slow_calls != calls) {
                changes.push((assignment.key, calls));
            }
        }
        let report = async {
            for (key, calls) in &changes {
                // The next look tries again, and whoever needs the store reports the outage.
                let _ = node.store.report_slow(*key, calls).await;
            }
        };
        let _ = tokio::time::timeout(interval.max(Duration::from_secs(1)), report).await;
    }
}
