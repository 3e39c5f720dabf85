//! The metrics that describe the store, and not this process: [`Admin::status`] as gauges.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use metrics::{Gauge, Unit};
use tokio::time::Instant;

use super::admin::{Admin, ConsumerStatus, Status};
use crate::runtime::node::Node;
use crate::runtime::telemetry::Marks;

const BACKLOG: &str = "eventbus_backlog";
const OLDEST: &str = "eventbus_oldest_waiting_seconds";
const DEAD_LETTERS: &str = "eventbus_dead_letters";
const RELAY_LAG: &str = "eventbus_relay_lag_seconds";

/// Ages grow this often, by the node's own clock.
const TICK: Duration = Duration::from_secs(1);
/// The store is asked at most this often, and less if answering takes over a share of the time.
const ASK_EVERY: Duration = Duration::from_secs(5);
const SHARE_OF_TIME: u32 = 20;
const LONGEST_GAP: Duration = Duration::from_secs(30);

pub(super) async fn report(node: Arc<Node>) {
    let (admin, watches) = (Admin::of(&node), !node.settings.publish_only);
    let mut gauges = Gauges::new(watches);
    let (mut marks, mut last, mut must_ask) = (Marks::default(), None, true);
    let mut next_question = Instant::now();
    loop {
        let now = Instant::now();
        if now >= next_question && (node.has_moved(&mut marks) || must_ask) {
            // The watcher reports an outage. Meanwhile, what was waiting keeps growing older.
            let answer = admin.status().await.ok();
            must_ask = answer.as_ref().is_none_or(|status| may_move_unheard(status, watches));
            last = answer.map(|status| (status, Instant::now())).or(last);
            next_question = now + (now.elapsed() * SHARE_OF_TIME).clamp(ASK_EVERY, LONGEST_GAP);
        }
        if let Some((status, taken)) = &last {
            gauges.show(status, taken.elapsed());
        }
        tokio::time::sleep(TICK).await;
    }
}

/// Other nodes work a backlog off without a word. But resuming or starting a consumer is heard by
/// each node that watches the store.
fn may_move_unheard(status: &Status, watches: bool) -> bool {
    let is_still = |it: &ConsumerStatus| it.backlog == 0 || watches && (it.paused || it.orphaned);
    status.unrelayed > 0 || !status.consumers.iter().all(is_still)
}

struct Gauges {
    watches: bool,
    relay_lag: Gauge,
    /// Backlog, oldest waiting, and dead letters.
    consumers: HashMap<String, [Gauge; 3]>,
}

impl Gauges {
    fn new(watches: bool) -> Self {
        metrics::describe_gauge!(
            BACKLOG,
            "Events that the consumer has neither handled nor parked."
        );
        metrics::describe_gauge!(
            OLDEST,
            Unit::Seconds,
            "The age of the oldest event of the backlog."
        );
        metrics::describe_gauge!(DEAD_LETTERS, "Dead letters that wait for an operator.");
        metrics::describe_gauge!(
            RELAY_LAG,
            Unit::Seconds,
            "The age of the oldest unrelayed event."
        );
        Self { watches, relay_lag: metrics::gauge!(RELAY_LAG), consumers: HashMap::default() }
    }

    fn show(&mut self, status: &Status, since: Duration) {
        let aged = |age: Option<Duration>| age.map_or(0.0, |age| (age + since).as_secs_f64());
        self.relay_lag.set(aged(status.relay_lag));
        // A series cannot be withdrawn, so that of a deleted consumer is left at zero.
        self.consumers.retain(|id, gauges| {
            let exists = status.consumers.iter().any(|consumer| consumer.id == *id);
            gauges.iter().filter(|_| !exists).for_each(|gauge| gauge.set(0));
            exists
        });
        for consumer in &status.consumers {
            let gauges = self.consumers.entry(consumer.id.clone());
            let [backlog, oldest, dead_letters] = gauges.or_insert_with_key(|id| {
                let gauge = |name| metrics::gauge!(name, "consumer" => id.clone());
                // A node that only publishes would not hear of their being discarded.
                let dead_letters = if self.watches { gauge(DEAD_LETTERS) } else { Gauge::noop() };
                [gauge(BACKLOG), gauge(OLDEST), dead_letters]
            });
            backlog.set(consumer.backlog as f64);
            oldest.set(aged(consumer.oldest_waiting));
            dead_letters.set(consumer.dead_letters as f64);
        }
    }
}
