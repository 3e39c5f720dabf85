//! What counts as unhealthy, and what to do about it.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::status::{ConsumerStatus, Status};
use super::words::{counted, span};

/// A working relay takes milliseconds, and a node that dies hands it on within a lease.
const RELAY_STALLED: Duration = Duration::from_secs(30);
/// Longer than the default retries of one event take.
const BEHIND: Duration = Duration::from_secs(2 * 60);
const FAR_BEHIND: Duration = Duration::from_secs(10 * 60);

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
    /// The ID of the consumer that has it, unless it is the whole store's.
    pub consumer: Option<String>,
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
    /// A running consumer's oldest event has waited 2 minutes. At 10, it is failing.
    Behind,
    /// An operator has paused a consumer.
    Paused,
    /// A consumer has dead letters.
    DeadLetters,
}

impl ProblemKind {
    fn advice(self) -> &'static str {
        match self {
            Self::RelayStalled => "Start a node that is not publish-only, or check its log.",
            Self::Orphaned => {
                "Start a node that has it, take it over with renamed_from, or delete it."
            }
            Self::Held => "Resubmit or discard its dead letters to free what waits behind them.",
            Self::Behind => "Look at its retries. If it has none, it needs more workers or nodes.",
            Self::Paused => "Resume it when it may go on.",
            Self::DeadLetters => "Fix the cause and resubmit them, or discard them.",
        }
    }

    fn of(self, consumer: Option<&str>, failing: bool, summary: String) -> Problem {
        let health = if failing { Health::Failing } else { Health::Warning };
        let consumer = consumer.map(str::to_owned);
        Problem { kind: self, health, consumer, summary, advice: self.advice().to_owned() }
    }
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
    status.problems.sort_by_key(|problem| Reverse(problem.health));
    status.health = worst(&status.problems);
    status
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
    let age = consumer.oldest_waiting.unwrap_or_default();
    if orphaned {
        let summary = format!("No node runs it, with {waiting} waiting.");
        note(ProblemKind::Orphaned, backlog > 0 && !paused, summary);
    }
    if paused {
        note(ProblemKind::Paused, false, format!("Paused, with {waiting} waiting."));
    }
    if held {
        note(ProblemKind::Held, backlog > 0, format!("Held by {dead}, with {waiting} waiting."));
    } else if consumer.dead_letters > 0 {
        note(ProblemKind::DeadLetters, false, format!("Has {dead}."));
    }
    // The others already say why events wait.
    if age >= BEHIND && !(orphaned || paused || held) {
        let summary = format!("Behind by {}, with {waiting} waiting.", span(age));
        note(ProblemKind::Behind, age >= FAR_BEHIND, summary);
    }
    problems
}
