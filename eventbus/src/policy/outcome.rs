//! What the end of an attempt means for its event.

use std::time::{Duration, SystemTime};

use crate::vocabulary::config::Config;
use crate::vocabulary::dead_letter::FailedAttempt;
use crate::vocabulary::failure::{Failure, Next};
use crate::vocabulary::progress::History;
use crate::vocabulary::time::LONGEST_WAIT;

const ERRORS_KEPT: usize = 20;

/// What becomes of a job that has run.
#[derive(Debug)]
pub(crate) struct Outcome {
    /// How many of its events, from the first, were handled.
    pub handled: usize,
    pub rest: Rest,
}

/// What becomes of the events of a job that were not handled.
#[derive(Debug)]
pub(crate) enum Rest {
    /// They run again, with no attempt spent.
    Again,
    /// They failed together. They run again in jobs of at most this many, with no attempt spent.
    Narrow(usize),
    /// The first of them spent an attempt, and the others did not run.
    Failed(Verdict),
}

impl Outcome {
    pub fn handled(handled: usize) -> Self {
        Self { handled, rest: Rest::Again }
    }
}

#[derive(Debug)]
pub(crate) struct Verdict {
    /// With the failed attempt in it.
    pub history: History,
    /// `None` parks the event.
    pub retry_after: Option<Duration>,
}

/// Spends an attempt on `failure`.
pub(crate) fn judge(
    config: &Config,
    mut history: History,
    failure: &Failure,
    error_bytes: usize,
    at: SystemTime,
) -> Verdict {
    history.attempts = history.attempts.saturating_add(1);
    note_error(&mut history, storable_text(&failure.message, error_bytes), at);
    let retry_after = match failure.next {
        _ if history.attempts >= config.attempts => None,
        Next::Park => None,
        Next::RetryAfter(delay) => Some(delay),
        Next::Retry | Next::Again => Some(config.retry_delay.after(history.attempts)),
    };
    Verdict { history, retry_after: retry_after.map(|delay| delay.min(LONGEST_WAIT)) }
}

/// Gives a reason to an attempt that the store counted when its node died.
pub(crate) fn note_interruption(history: &mut History, at: SystemTime) {
    note_error(history, "the process died or lost its lease during this attempt".to_owned(), at);
}

fn note_error(history: &mut History, error: String, at: SystemTime) {
    if history.errors.len() >= ERRORS_KEPT {
        history.errors.remove(0);
    }
    history.errors.push(FailedAttempt { attempt: history.attempts, error, at });
}

/// PostgreSQL's text cannot hold NUL.
fn storable_text(message: &str, most_bytes: usize) -> String {
    const CUT: &str = "…";
    let mut text = message.replace('\0', "\u{FFFD}");
    if text.len() > most_bytes {
        text.truncate(text.floor_char_boundary(most_bytes.saturating_sub(CUT.len())));
        text.push_str(CUT);
    }
    text
}
