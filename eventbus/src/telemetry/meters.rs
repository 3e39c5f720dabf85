//! The counters and histograms, whose handles are registered once.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use metrics::{Counter, Gauge, Histogram, IntoF64, Unit};
use parking_lot::RwLock;

const BROKERS: &str = "eventbus_brokers_running";
const PUBLISHED: &str = "eventbus_published_total";
const HANDLED: &str = "eventbus_handled_total";
const FAILED: &str = "eventbus_failed_total";
const PARKED: &str = "eventbus_parked_total";
const DURATION: &str = "eventbus_handler_duration_seconds";
const DELAY: &str = "eventbus_delivery_delay_seconds";

pub(super) struct Meters {
    brokers: Gauge,
    published: RwLock<HashMap<String, Counter>>,
    /// This node has done something that the gauges may not show yet.
    active: AtomicBool,
}

/// The number 0, which notes that it was asked for.
struct RecorderProbe<'a>(&'a Cell<bool>);

impl IntoF64 for RecorderProbe<'_> {
    fn into_f64(self) -> f64 {
        self.0.set(true);
        0.0
    }
}

/// A node's meters, from when a recorder is installed, however late that is.
#[derive(Default)]
pub(super) struct LateMeters(OnceLock<Arc<Meters>>);

impl LateMeters {
    /// The facade does not say whether it has a recorder, but without one it never asks for a value.
    pub fn get(&self) -> Option<&Arc<Meters>> {
        if let Some(meters) = self.0.get() {
            return Some(meters);
        }
        let (brokers, is_recorded) = (metrics::gauge!(BROKERS), Cell::new(false));
        brokers.increment(RecorderProbe(&is_recorded));
        let start = || {
            describe();
            brokers.increment(1);
            Arc::new(Meters { brokers, published: RwLock::default(), active: false.into() })
        };
        is_recorded.get().then(|| self.0.get_or_init(start))
    }

    pub fn stopped(&self) {
        if let Some(meters) = self.0.get() {
            meters.brokers.decrement(1);
        }
    }
}

impl Meters {
    pub fn published(&self, name: &str, events: usize) {
        self.mark_active();
        if let Some(counter) = self.published.read().get(name) {
            return counter.increment(events as u64);
        }
        let counter = metrics::counter!(PUBLISHED, "event" => name.to_owned());
        counter.increment(events as u64);
        self.published.write().insert(name.to_owned(), counter);
    }

    /// It reads first, so that busy workers share the cache line instead of fighting over it.
    fn mark_active(&self) {
        if !self.active.load(Relaxed) {
            self.active.store(true, Relaxed);
        }
    }

    /// Whether an event was published, handled or failed here since the last call.
    pub fn was_active(&self) -> bool {
        self.active.swap(false, Relaxed)
    }
}

fn describe() {
    metrics::describe_gauge!(BROKERS, "Brokers that are running in this process.");
    metrics::describe_counter!(PUBLISHED, "Events that this process has published.");
    metrics::describe_counter!(HANDLED, "Events that the consumer has handled or filtered out.");
    metrics::describe_counter!(FAILED, "Attempts that failed, the last ones included.");
    metrics::describe_counter!(PARKED, "Events that were parked as dead letters.");
    metrics::describe_histogram!(DURATION, Unit::Seconds, "The length of a call of the handler.");
    metrics::describe_histogram!(DELAY, Unit::Seconds, "The time from publishing to handled.");
}

pub(super) struct ConsumerMeters {
    node: Arc<Meters>,
    handled: Counter,
    failed: Counter,
    parked: Counter,
    pub duration: Histogram,
    delay: Histogram,
}

impl ConsumerMeters {
    /// Events' names are no label here, since a consumer with a pattern can meet any number.
    pub fn new(node: Arc<Meters>, consumer: &str) -> Self {
        let labels = [("consumer", consumer.to_owned())];
        Self {
            node,
            handled: metrics::counter!(HANDLED, &labels),
            failed: metrics::counter!(FAILED, &labels),
            parked: metrics::counter!(PARKED, &labels),
            duration: metrics::histogram!(DURATION, &labels),
            delay: metrics::histogram!(DELAY, &labels),
        }
    }

    pub fn handled(&self, published_at: impl ExactSizeIterator<Item = SystemTime>) {
        self.node.mark_active();
        self.handled.increment(published_at.len() as u64);
        let now = SystemTime::now();
        for at in published_at {
            self.delay.record(now.duration_since(at).unwrap_or_default());
        }
    }

    pub fn parked(&self) {
        self.node.mark_active();
        self.parked.increment(1);
    }

    pub fn failed(&self, parked: bool) {
        self.node.mark_active();
        self.failed.increment(1);
        self.parked.increment(parked.into());
    }
}
