//! Publishing the events of a node's schedules.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Broker;
use super::hooks::Hooks;
use super::publisher::Publisher;
use super::registry::{self, LinkedSchedule};
use crate::error::{Error, Result, panic_message};
use crate::runtime::node::Node;
use crate::schedule::Tick;
use crate::schedule::state::{Schedule, State, Step};
use crate::scheduler::outcome::storable_text;
use crate::time;

/// Nothing announces an operator's run, or that a schedule has been deleted.
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct OwnSchedule {
    linked: &'static LinkedSchedule,
    schedule: Schedule,
    /// The store's time at this node's first look.
    started: OnceLock<i64>,
}

/// The linked schedules with these IDs, or all. Adds what is wrong with them to the `problems`.
pub(super) fn choose(only: Option<&[String]>, problems: &mut Vec<String>) -> Vec<OwnSchedule> {
    let (mut chosen, now) = (Vec::<OwnSchedule>::new(), time::to_micros(time::now()));
    let is_chosen =
        |it: &&LinkedSchedule| only.is_none_or(|only| only.iter().any(|id| id == it.id));
    for linked in registry::schedules().into_iter().filter(is_chosen) {
        let id = linked.id;
        if chosen.last().is_some_and(|it| it.linked.id == id) {
            problems.push(format!("two schedules have the ID {id:?}; give one `id = \"…\"`"));
            continue;
        }
        match Schedule::new(linked.when, linked.catch_up, (linked.event)()) {
            Ok(schedule) if schedule.timetable.after(now).is_none() => {
                problems.push(format!("schedule {id:?} is never due; check its day and month"));
            }
            Ok(schedule) => chosen.push(OwnSchedule { linked, schedule, started: OnceLock::new() }),
            Err(mistake) => problems.push(format!("schedule {id:?}: {mistake}")),
        }
    }
    chosen
}

pub(super) async fn keep_publishing(node: Arc<Node>) {
    loop {
        let wait = node.health().retry_forever("schedules", || publish_due(&node)).await;
        tokio::time::sleep(wait.map_or(LOOK_EVERY, |it| it.min(LOOK_EVERY))).await;
    }
}

/// Returns how long it is until the next due time.
pub(crate) async fn publish_due(node: &Arc<Node>) -> Result<Option<Duration>> {
    let mut open = Vec::from_iter(&Hooks::of(node).schedules);
    let mut waits = Vec::new();
    while !open.is_empty() && !node.shutdown.is_stopping() {
        let (now, stored) = node.store.schedules().await?;
        let now = time::to_micros(now);
        for own in std::mem::take(&mut open) {
            let text = stored.get(own.linked.id).map(String::as_str);
            let state = text.map(State::decode).transpose()?;
            let step = own.schedule.step(state.as_ref(), *own.started.get_or_init(|| now), now);
            if let Some(step) = step
                && own.take(node, text, state.unwrap_or_default(), step).await?
            {
                open.push(own);
            } else {
                waits.extend(own.schedule.timetable.after(now).map(|it| it.abs_diff(now)));
            }
        }
    }
    Ok(waits.into_iter().min().map(Duration::from_micros))
}

impl OwnSchedule {
    /// Says whether there may be more to do at once. If no event can be made, its time stays due.
    async fn take(
        &self,
        node: &Arc<Node>,
        old: Option<&str>,
        mut state: State,
        step: Step,
    ) -> Result<bool> {
        let (id, store) = (self.linked.id, &node.store);
        let Some(mistake) = self.publish(node, old, step).await? else { return Ok(true) };
        let mistake = storable_text(&mistake, node.settings.node_config.limits.error_bytes);
        if state.error.replace(mistake) != state.error {
            tracing::error!(schedule = id, error = state.error, "a schedule cannot make its event");
            store.swap_schedule(id, old, Some(&state.encode()), None).await?;
        }
        Ok(false)
    }

    /// Stores the step with its event, unless the state is no longer `old`. It returns why no event
    /// could be made, if so.
    async fn publish(
        &self,
        node: &Arc<Node>,
        old: Option<&str>,
        (new, due): Step,
    ) -> Result<Option<String>> {
        let (new, broker) = (new.encode(), Broker(Publisher::new(node.clone())));
        let swap = |event| node.store.swap_schedule(self.linked.id, old, Some(&new), event);
        let Some(due) = due.map(time::from_micros) else { return swap(None).await.map(|_| None) };
        let publish = match catch_unwind(AssertUnwindSafe(|| {
            (self.linked.publish)(&broker, Tick::at(due))
        })) {
            Ok(publish) => publish.occurred_at(due),
            Err(panic) => {
                return Ok(Some(format!("its function panicked: {}", panic_message(&*panic))));
            }
        };
        let stored = publish.store_with(|event| {
            let (ids, swapping) = (event.ids(), swap(Some(event)));
            // A node that has lost the race counts as the second with an idempotency key does.
            Box::pin(async move { Ok((!swapping.await?).then_some(ids)) })
        });
        match stored.await {
            Err(error @ (Error::InvalidEvent { .. } | Error::LimitExceeded { .. })) => {
                Ok(Some(error.to_string()))
            }
            Err(Error::Stopped) => Ok(None),
            other => other.map(|()| None),
        }
    }
}
