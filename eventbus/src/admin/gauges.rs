//! The metrics that describe the store, and not this process: [`Admin::status`] as gauges.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use foldhash::HashMap;
use metrics::{Gauge, Unit};
use tokio::time::Instant;

use crate::admin::{Admin, ConsumerStatus, Status};
use crate::event::record::Position;
use crate::runtime::node::Node;

const BACKLOG: &str = "eventbus_backlog";
const OLDEST: &str = "eventbus_oldest_waiting_seconds";
const DEAD_LETTERS: &str = "eventbus_dead_letters";
const UNREADABLE: &str = "eventbus_unreadable_events";
const SLOW_HANDLERS: &str = "eventbus_slow_handlers";
const LIMITED: &str = "eventbus_limited";
const SNOOZED: &str = "eventbus_snoozed_events";
const UNAVAILABLE: &str = "eventbus_unavailable_seconds";
const OVERDUE: &str = "eventbus_schedule_overdue_seconds";
const OPEN_INSTANCES: &str = "eventbus_saga_open_instances";
const IGNORED: &str = "eventbus_saga_ignored_events";
const RELAY_LAG: &str = "eventbus_relay_lag_seconds";

/// Ages grow this often, by the node's own clock.
const TICK: Duration = Duration::from_secs(1);
/// The store is asked at most this often, and less if answering takes over a share of the time.
const ASK_EVERY: Duration = Duration::from_secs(5);
const SHARE_OF_TIME: u32 = 20;
const LONGEST_GAP: Duration = Duration::from_secs(30);

pub(crate) async fn report(node: Arc<Node>) {
    while !node.telemetry.has_recorder() {
        tokio::time::sleep(TICK).await;
    }
    let (admin, watches) = (Admin::of(&node), node.settings.role.polls());
    let mut gauges = Gauges::new(watches);
    let (mut seen, mut last, mut must_ask) = (Seen::default(), None::<(Status, Instant)>, true);
    let (mut next_question, mut next_schedules) = (Instant::now(), Instant::now());
    loop {
        let now = Instant::now();
        if now >= next_question && (may_have_changed(&node, &mut seen) || must_ask) {
            // The poller reports an outage. Meanwhile, what was waiting keeps growing older.
            let answer = admin.status().await.ok();
            must_ask = answer.as_ref().is_none_or(|status| may_move_unheard(status, watches));
            last = answer.map(|status| (status, Instant::now())).or(last);
            next_question = now + (now.elapsed() * SHARE_OF_TIME).clamp(ASK_EVERY, LONGEST_GAP);
        }
        // Nothing announces that a schedule is overdue.
        if let Some((status, _)) =
            last.as_mut().filter(|(it, _)| !it.schedules.is_empty() && now >= next_schedules)
        {
            status.schedules = admin.schedules().await.unwrap_or_else(|_| status.schedules.clone());
            next_schedules = now + ASK_EVERY;
        }
        if let Some((status, taken)) = &last {
            gauges.show(status, taken.elapsed());
        }
        tokio::time::sleep(TICK).await;
    }
}

/// What the node last knew of the store.
#[derive(Default, PartialEq)]
struct Seen {
    head: Position,
    revision: i64,
}

/// It brings `seen` up to date. A node with a problem cannot rule a change out.
fn may_have_changed(node: &Node, seen: &mut Seen) -> bool {
    let now =
        Seen { head: *node.poller.head.borrow(), revision: node.poller.revision.load(SeqCst) };
    let was_active = node.telemetry.was_active();
    std::mem::replace(seen, now) != *seen || was_active || node.health().worst().is_some()
}

/// Other nodes work a backlog off without a word. But resuming or starting a consumer is heard by
/// each node that watches the store.
fn may_move_unheard(status: &Status, watches: bool) -> bool {
    let is_still = |it: &ConsumerStatus| it.backlog == 0 || watches && (it.paused || it.orphaned);
    // Nor does anything announce the records that others write to a source.
    status.unrelayed > 0
        || status.consumers.iter().any(|it| it.partitioned)
        || !status.consumers.iter().all(is_still)
}

struct Gauges {
    watches: bool,
    relay_lag: Gauge,
    consumers: HashMap<String, [Gauge; 10]>,
    schedules: HashMap<String, Gauge>,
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
        metrics::describe_gauge!(UNREADABLE, "Events that wait for a release that can read them.");
        metrics::describe_gauge!(SLOW_HANDLERS, "Calls that have no timeout and are taking long.");
        metrics::describe_gauge!(LIMITED, "1 while a rate or a concurrency holds events back.");
        metrics::describe_gauge!(SNOOZED, "Events that the handler has put off.");
        metrics::describe_gauge!(
            UNAVAILABLE,
            Unit::Seconds,
            "For how long what the handler depends on has been down."
        );
        metrics::describe_gauge!(
            RELAY_LAG,
            Unit::Seconds,
            "The age of the oldest unrelayed event."
        );
        metrics::describe_gauge!(
            OVERDUE,
            Unit::Seconds,
            "For how long a schedule's next time has been past."
        );
        metrics::describe_gauge!(
            OPEN_INSTANCES,
            "A saga's instances that have started and are not over."
        );
        metrics::describe_gauge!(
            IGNORED,
            "Events that no step of a saga took, among its stored instances."
        );
        let (consumers, schedules) = Default::default();
        Self { watches, relay_lag: metrics::gauge!(RELAY_LAG), consumers, schedules }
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
        for schedule in &status.schedules {
            let gauge = |id: &String| metrics::gauge!(OVERDUE, "schedule" => id.clone());
            self.schedules.entry(schedule.id.clone()).or_insert_with_key(gauge);
        }
        for (id, gauge) in &self.schedules {
            let found = status.schedules.iter().find(|it| it.id == *id);
            gauge.set(found.map(|it| it.overdue).unwrap_or_default());
        }
        for consumer in &status.consumers {
            let gauges = self.consumers.entry(consumer.id.clone());
            let [
                backlog,
                oldest,
                dead_letters,
                unreadable,
                slow,
                limited,
                snoozed,
                unavailable,
                open,
                ignored,
            ] = gauges.or_insert_with_key(|id| {
                let gauge = |name| metrics::gauge!(name, "consumer" => id.clone());
                // A node that only publishes would not hear when these change.
                let watched = |name| if self.watches { gauge(name) } else { Gauge::noop() };
                let of_saga =
                    |name| if consumer.saga.is_some() { watched(name) } else { Gauge::noop() };
                [
                    gauge(BACKLOG),
                    gauge(OLDEST),
                    watched(DEAD_LETTERS),
                    watched(UNREADABLE),
                    watched(SLOW_HANDLERS),
                    gauge(LIMITED),
                    gauge(SNOOZED),
                    gauge(UNAVAILABLE),
                    of_saga(OPEN_INSTANCES),
                    of_saga(IGNORED),
                ]
            });
            backlog.set(consumer.backlog as f64);
            oldest.set(aged(consumer.oldest_waiting));
            dead_letters.set(consumer.dead_letters as f64);
            unreadable.set(
                consumer.unreadable.iter().map(|it| it.waiting + it.parked).sum::<u64>() as f64,
            );
            limited.set(u8::from(consumer.flow.limited));
            snoozed.set(consumer.flow.snoozed as f64);
            unavailable.set(aged(consumer.flow.unavailable.as_ref().map(|it| it.lasted)));
            slow.set(consumer.slow_handlers.len() as f64);
            if let Some(saga) = &consumer.saga {
                open.set(saga.open as f64);
                ignored.set(saga.ignored as f64);
            }
        }
    }
}
