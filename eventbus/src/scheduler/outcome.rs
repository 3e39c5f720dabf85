//! What the end of an attempt means for its event.

use std::time::{Duration, SystemTime};

use super::group::Entry;
use super::interest::Subscription;
use crate::consumer::config::Config;
use crate::consumer::dead_letter::FailedAttempt;
use crate::consumer::failure::{Disposition, Failure};
use crate::consumer::progress::History;
use crate::time::LONGEST_WAIT;

const ERRORS_KEPT: usize = 20;

/// Stored histories are searched for this text, so it is part of the stored format.
const INTERRUPTED: &str = "the process died or lost its lease during this attempt";

/// What becomes of the events of a job.
#[derive(Debug)]
pub(crate) enum Outcome {
    Handled,
    /// They did not run, or an outage or a shutdown spoiled the call. No attempt is spent.
    Again,
    /// They run again with no attempt spent, and with one more of their [`Entry::reruns`] used.
    Rerun,
    /// They failed together. They run again in jobs of at most this many, with no attempt spent.
    Narrow(usize),
    /// Each has spent an attempt.
    Failed(Vec<Verdict>),
    /// They wait for this long. No attempt is spent.
    Snoozed(Duration),
    /// What the handler depends on is down, with this error. No attempt is spent.
    Unavailable(String),
    /// The one event waits for a release that can read it. No attempt is spent.
    SetAside(Verdict),
}

#[derive(Debug)]
pub(crate) struct Verdict {
    /// With the failed attempt in it.
    pub history: History,
    /// `None` parks the event.
    pub retry_after: Option<Duration>,
}

/// What a verdict depends on, besides the failure.
#[derive(Clone, Copy)]
pub(crate) struct FailureContext {
    pub at: SystemTime,
    pub error_bytes: usize,
    /// From 0 to 1: how much of its jitter a retry delay gets.
    pub chance: f64,
}

/// What a failure of one call means for its events.
///
/// A batch is halved until one event fails alone. But a batch that asks to wait does so whole, and
/// each event spends an attempt, as it would alone. No event is parked for that unless it is alone.
pub(crate) fn judge(
    config: &Config,
    entries: &[Entry],
    failure: &Failure,
    context: FailureContext,
) -> Outcome {
    match failure.disposition {
        Disposition::Snooze(delay) => return Outcome::Snoozed(delay.min(LONGEST_WAIT)),
        Disposition::Unavailable => return unavailable(failure, context),
        _ => {}
    }
    let has_attempts_left = |it: &Entry| {
        it.history.attempts.saturating_add(1) < config.attempts
            && !time_left(config, &it.history, context.at).is_zero()
    };
    let waits_whole = matches!(failure.disposition, Disposition::RetryAfter(_))
        && entries.iter().all(has_attempts_left);
    if entries.len() > 1 && !waits_whole {
        return Outcome::Narrow(entries.len() / 2);
    }
    let verdict = |it: &Entry| spend_attempt(config, it.history.clone(), failure, context);
    Outcome::Failed(entries.iter().map(verdict).collect())
}

pub(crate) fn unavailable(failure: &Failure, context: FailureContext) -> Outcome {
    // Every node reads it with each snapshot.
    const MOST_BYTES: usize = 1000;
    Outcome::Unavailable(storable_text(&failure.message, context.error_bytes.min(MOST_BYTES)))
}

/// Where the failures since the event was last resubmitted begin.
fn first_failure(history: &History) -> Option<usize> {
    history.errors.iter().rposition(|failed| failed.attempt == 1).filter(|_| history.attempts > 0)
}

/// What is left of `retry_for`.
fn time_left(config: &Config, history: &History, now: SystemTime) -> Duration {
    let Some(time) = config.retry_for else { return Duration::MAX };
    // An event that failed under `attempts` may have lost the note of its first failure.
    let first =
        history.errors.get(first_failure(history).unwrap_or(0)).filter(|_| history.attempts > 0);
    time.saturating_sub(first.and_then(|it| now.duration_since(it.at).ok()).unwrap_or_default())
}

fn spend_attempt(
    config: &Config,
    mut history: History,
    failure: &Failure,
    FailureContext { at, error_bytes, chance }: FailureContext,
) -> Verdict {
    history.attempts = history.attempts.saturating_add(1);
    note_error(&mut history, storable_text(&failure.message, error_bytes), at, config.attempts);
    let left = time_left(config, &history, at);
    let retry_after = match failure.disposition {
        _ if history.attempts >= config.attempts || left.is_zero() => None,
        Disposition::Park => None,
        Disposition::RetryAfter(delay) => Some(delay),
        _ => Some(config.retry_delay.after(history.attempts, chance)),
    };
    Verdict { history, retry_after: retry_after.map(|delay| delay.min(left).min(LONGEST_WAIT)) }
}

/// What becomes of an event that this release has no handler for. Events of its name may wait in
/// their place for `wait_left` more.
pub(crate) fn pass_over(
    own: &Subscription,
    entry: &Entry,
    wait_left: Duration,
    at: SystemTime,
) -> Outcome {
    let (name, mut history) = (entry.record.envelope.name(), entry.history.clone());
    if own.knows(name) {
        return Outcome::Handled;
    }
    if wait_left.is_zero() {
        let error = format!("no running release of the consumer takes or ignores `{name}`");
        note_error(&mut history, error, at, 0);
    }
    Outcome::SetAside(Verdict { history, retry_after: Some(wait_left).filter(|it| !it.is_zero()) })
}

/// How many of its last attempts in a row ended with the death of a node.
pub(crate) fn interruptions(history: &History) -> usize {
    history.errors.iter().rev().take_while(|failed| failed.error == INTERRUPTED).count()
}

/// Gives a reason to an attempt that the store counted when its node died. The first such attempt
/// ran among others, any of which may be the cause, so it never uses up the budget.
pub(crate) fn note_interruption(history: &mut History, budget: u32, at: SystemTime) {
    let ran_alone = interruptions(history) > 0;
    note_error(history, INTERRUPTED.to_owned(), at, budget);
    if !ran_alone {
        history.attempts = history.attempts.min(budget - 1);
    }
}

/// Without a `budget` of attempts, the failure that `retry_for` counts from is always kept.
fn note_error(history: &mut History, error: String, at: SystemTime, budget: u32) {
    if history.errors.len() >= ERRORS_KEPT {
        let keeps_oldest = budget == u32::MAX && first_failure(history).unwrap_or(0) == 0;
        history.errors.remove(keeps_oldest.into());
    }
    history.errors.push(FailedAttempt { attempt: history.attempts, error, at });
}

/// PostgreSQL's text cannot hold NUL.
pub(crate) fn storable_text(message: &str, most_bytes: usize) -> String {
    const CUT: &str = "…";
    let mut text = message.replace('\0', "\u{FFFD}");
    if text.len() > most_bytes {
        text.truncate(text.floor_char_boundary(most_bytes.saturating_sub(CUT.len())));
        text.push_str(CUT);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_for_keeps_counting_from_one_failure_through_deaths_and_a_long_history() {
        let (hour, began) = (Duration::from_secs(3600), SystemTime::UNIX_EPOCH);
        let config = Config::fifo().retry_for(100 * hour);
        let mut history = History::default();
        for hours in 0..60 {
            history.attempts += 1;
            match hours % 25 {
                24 => note_interruption(&mut history, config.attempts, began + hours * hour),
                _ => note_error(&mut history, "no".into(), began + hours * hour, config.attempts),
            }
        }
        assert_eq!(
            (history.errors.len(), time_left(&config, &history, began + 60 * hour)),
            (ERRORS_KEPT, 40 * hour)
        );
    }
}
