//! What counts as unhealthy, and what to do about it.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::flow::Unavailable;
use super::schedules::ScheduleStatus;
use super::status::{ConsumerStatus, SlowHandler, Status, UnreadableEvents};
use crate::health::SourceProblem;
use crate::text::{counted, span};

/// A working relay takes milliseconds, and a node that dies hands it on within a lease.
const RELAY_STALLED: Duration = Duration::from_secs(30);
/// Longer than the default retries of one event take.
const BEHIND: Duration = Duration::from_secs(2 * 60);
const FAR_BEHIND: Duration = Duration::from_secs(10 * 60);
const OVERDUE: Duration = Duration::from_secs(60);
/// A wait that was asked for is worth a look after this long.
const LONG_BY_DESIGN: Duration = Duration::from_secs(60 * 60);

/// How urgently something needs an operator. Worse compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// Nothing is wrong.
    Healthy,
    /// Someone should look.
    Warning,
    /// Events are not being delivered.
    Failing,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Healthy => "healthy",
            Self::Warning => "warning",
            Self::Failing => "failing",
        })
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What it is, for programs.
    pub kind: ProblemKind,
    /// How urgent it is.
    pub health: Health,
    /// The ID of the consumer that has it, unless it is a schedule's or the whole store's.
    pub consumer: Option<String>,
    /// The ID of the schedule that has it, if one does.
    pub schedule: Option<String>,
    /// What it is, in a sentence with figures.
    pub summary: String,
    /// What to do.
    pub advice: String,
}

/// The kinds of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// A committed event has been waiting to enter the log for 30 seconds.
    RelayStalled,
    /// No node runs a consumer. It is failing once events wait for it, unless it is paused.
    Orphaned,
    /// A dead letter holds back its key or its queue.
    Held,
    /// A running consumer's oldest event has waited 2 minutes. At 10, it is failing. If a limit
    /// holds it back, it is a warning after an hour.
    Behind,
    /// An operator has paused a consumer, or some of its tenants.
    Paused,
    /// A consumer has dead letters.
    DeadLetters,
    /// Events wait for a release of a consumer that can read them. It is failing until they are parked.
    Unreadable,
    /// A handler without a timeout has been running for long. At 10 minutes, it is failing.
    SlowHandler,
    /// A broadcast consumer has missed events on a node that was cut off.
    MissedEvents,
    /// A node has trouble with a broker, a topic or a permission. It is failing if events wait for that.
    Source,
    /// What a handler depends on has been down for 2 minutes. At 10, it is failing.
    Unavailable,
    /// An event that is over an hour old is still being snoozed.
    Snoozed,
    /// A schedule is paused, or a minute overdue. It is failing if its function makes no event.
    Schedule,
}

impl ProblemKind {
    fn advice(self) -> &'static str {
        match self {
            Self::RelayStalled => "Start a node that is not publish-only, or check its log.",
            Self::Orphaned => {
                "Start a node that has it, take it over with renamed_from, or delete it."
            }
            Self::Held => "Resubmit or discard its dead letters to free what waits behind them.",
            Self::Behind => {
                "Look at its retries. If it has none, it needs more workers or nodes, or a higher limit."
            }
            Self::Paused => "Resume it when it may go on.",
            Self::DeadLetters => "Fix the cause and resubmit them, or discard them.",
            Self::Unreadable => {
                "Deploy a release that takes them. One that `ignores` them drops them."
            }
            Self::SlowHandler => "If it hangs, restart its node. Give the consumer a timeout.",
            Self::MissedEvents => "Restart each node whose health check fails.",
            Self::Unavailable => "Mend what it depends on. It then goes on by itself.",
            Self::Snoozed => "Find out what its handler waits for.",
            Self::Schedule => {
                "Start a worker that has it, or delete it if it was removed on purpose."
            }
            Self::Source => "Remove the cause. The work then goes on by itself.",
        }
    }

    fn of(self, consumer: Option<&str>, failing: bool, summary: String) -> Problem {
        let health = if failing { Health::Failing } else { Health::Warning };
        let consumer = consumer.map(str::to_owned);
        let advice = self.advice().to_owned();
        Problem { kind: self, health, consumer, schedule: None, summary, advice }
    }
}

/// One for each activity, however many nodes report it.
pub(super) fn of_source(reported: &[SourceProblem]) -> Vec<Problem> {
    let mut reported: Vec<_> = reported.iter().collect();
    reported.sort_by_key(|it| (&it.activity, Reverse(it.failing)));
    reported.dedup_by_key(|it| &it.activity);
    let summary = |it: &SourceProblem| format!("Trouble {}: {}.", it.activity, it.cause);
    reported.iter().map(|it| ProblemKind::Source.of(None, it.failing, summary(it))).collect()
}

/// Fills in the problems, and each health.
pub(super) fn judge(mut status: Status) -> Status {
    if let Some(lag) = status.relay_lag.filter(|lag| *lag >= RELAY_STALLED) {
        let (waiting, lag) = (counted(status.unrelayed, "event"), span(lag));
        let summary = format!("The relay has stalled, with {waiting} waiting for up to {lag}.");
        status.problems.push(ProblemKind::RelayStalled.of(None, true, summary));
    }
    for consumer in &mut status.consumers {
        let problems = problems_of(consumer);
        consumer.health = worst(&problems);
        status.problems.extend(problems);
    }
    status.problems.extend(status.schedules.iter().filter_map(problem_of_schedule));
    status.problems.sort_by_key(|problem| Reverse(problem.health));
    status.health = worst(&status.problems);
    status
}

fn problem_of_schedule(schedule: &ScheduleStatus) -> Option<Problem> {
    let ScheduleStatus { id, overdue, paused, error, .. } = schedule;
    let problem = |failing, what: &str, advice: &str| Problem {
        schedule: Some(id.clone()),
        advice: advice.to_owned(),
        ..ProblemKind::Schedule.of(None, failing, format!("The schedule {id} {what}."))
    };
    match error {
        _ if *paused => Some(problem(false, "is paused", ProblemKind::Paused.advice())),
        Some(error) => Some(problem(
            true,
            &format!("makes no event: {error}"),
            "Deploy a fix. Its time stays due.",
        )),
        None if *overdue < OVERDUE => None,
        None => Some(problem(
            false,
            &format!("is {} overdue", span(*overdue)),
            ProblemKind::Schedule.advice(),
        )),
    }
}

fn worst(problems: &[Problem]) -> Health {
    problems.iter().map(|problem| problem.health).max().unwrap_or(Health::Healthy)
}

fn problems_of(consumer: &ConsumerStatus) -> Vec<Problem> {
    let ConsumerStatus { backlog, paused, orphaned, held, .. } = *consumer;
    let mut problems = Vec::new();
    let mut note = |kind: ProblemKind, failing, summary| {
        problems.push(kind.of(Some(&consumer.id), failing, summary));
    };
    let (waiting, dead) =
        (counted(backlog, "event"), counted(consumer.dead_letters, "dead letter"));
    let flow = &consumer.flow;
    let age = flow.oldest_unexplained.unwrap_or_default();
    let after_seek = if consumer.seek_pending { " after its seek" } else { "" };
    if orphaned {
        let summary = format!("No node runs it, with {waiting} waiting{after_seek}.");
        note(ProblemKind::Orphaned, backlog > 0 && !paused, summary);
    }
    if paused {
        note(ProblemKind::Paused, false, format!("Paused, with {waiting} waiting{after_seek}."));
    }
    if !flow.paused_tenants.is_empty() {
        note(
            ProblemKind::Paused,
            false,
            format!("Paused for {}.", counted(flow.paused_tenants.len() as u64, "tenant")),
        );
    }
    let outage = flow.unavailable.as_ref().filter(|_| backlog > 0);
    if let Some(Unavailable { lasted, last_error, .. }) = outage.filter(|it| it.lasted >= BEHIND) {
        let error = last_error.lines().next().unwrap_or_default();
        let summary = format!(
            "Unavailable for {}, with {waiting} waiting. Last error: {error}",
            span(*lasted)
        );
        note(ProblemKind::Unavailable, *lasted >= FAR_BEHIND && !paused, summary);
    }
    if let Some(oldest) = flow.oldest_snoozed.filter(|it| *it >= LONG_BY_DESIGN) {
        let summary = format!(
            "Has snoozed {}, the oldest from {} ago.",
            counted(flow.snoozed, "event"),
            span(oldest)
        );
        note(ProblemKind::Snoozed, false, summary);
    }
    let mut explained = 0;
    for UnreadableEvents { name, waiting, parked } in &consumer.unreadable {
        let summary = match (*waiting, *parked) {
            (_, 0) => format!("Waits for a release that can read {name}."),
            (_, parked) => {
                format!("Has parked {} until a release can read {name}.", counted(parked, "event"))
            }
        };
        note(ProblemKind::Unreadable, *waiting > 0 && !paused, summary);
        explained += parked;
    }
    if let Some(SlowHandler { event, event_id, running_for }) = consumer.slow_handlers.first() {
        let summary = format!(
            "Its handler has been running for {}, on {event} {event_id}.",
            span(*running_for)
        );
        note(ProblemKind::SlowHandler, *running_for >= FAR_BEHIND, summary);
    }
    if consumer.nodes_with_missed_events > 0 {
        let summary = format!(
            "Has missed events on {}.",
            counted(consumer.nodes_with_missed_events as u64, "node")
        );
        note(ProblemKind::MissedEvents, true, summary);
    }
    if held {
        note(ProblemKind::Held, backlog > 0, format!("Held by {dead}, with {waiting} waiting."));
    } else if consumer.dead_letters > explained {
        note(ProblemKind::DeadLetters, false, format!("Has {dead}."));
    }
    // The others already say why events wait.
    let cannot_read = consumer.unreadable.iter().any(|it| it.waiting > 0);
    let (patience, why) =
        if flow.limited { (LONG_BY_DESIGN, " for its limit") } else { (BEHIND, "") };
    if age >= patience && !(orphaned || paused || held || cannot_read || outage.is_some()) {
        let summary = format!("Behind by {}, with {waiting} waiting{why}.", span(age));
        note(ProblemKind::Behind, age >= FAR_BEHIND && !flow.limited, summary);
    }
    problems
}
