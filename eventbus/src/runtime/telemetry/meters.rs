//! The counters and histograms, whose handles are registered once.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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
    stirred: AtomicBool,
}

/// The number 1, which notes that it was asked for.
struct Witness<'a>(&'a Cell<bool>);

impl IntoF64 for Witness<'_> {
    fn into_f64(self) -> f64 {
        self.0.set(true);
        1.0
    }
}

impl Meters {
    /// Counts a running broker. The facade does not say whether it has a recorder, but without one
    /// it never asks for a value.
    pub fn if_recorded() -> Option<Self> {
        let (brokers, is_recorded) = (metrics::gauge!(BROKERS), Cell::new(false));
        brokers.increment(Witness(&is_recorded));
        is_recorded.get().then(|| {
            describe();
            Self { brokers, published: RwLock::default(), stirred: AtomicBool::new(false) }
        })
    }

    pub fn stopped(&self) {
        self.brokers.decrement(1);
    }

    pub fn published(&self, name: &str, events: usize) {
        self.stir();
        if let Some(counter) = self.published.read().get(name) {
            return counter.increment(events as u64);
        }
        let counter = metrics::counter!(PUBLISHED, "event" => name.to_owned());
        counter.increment(events as u64);
        self.published.write().insert(name.to_owned(), counter);
    }

    /// It reads first, so that busy workers share the cache line instead of fighting over it.
    fn stir(&self) {
        if !self.stirred.load(Relaxed) {
            self.stirred.store(true, Relaxed);
        }
    }

    /// Whether an event was published, handled or failed here since the last call.
    pub fn was_stirred(&self) -> bool {
        self.stirred.swap(false, Relaxed)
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
        self.node.stir();
        self.handled.increment(published_at.len() as u64);
        let now = SystemTime::now();
        for at in published_at {
            self.delay.record(now.duration_since(at).unwrap_or_default());
        }
    }

    pub fn failed(&self, parked: bool) {
        self.node.stir();
        self.failed.increment(1);
        self.parked.increment(parked.into());
    }
}
