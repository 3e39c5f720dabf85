//! What the gate reports.

use std::fmt;
use std::path::{Path, PathBuf};

pub(super) const ACCEPT: &str = "EVENTBUS_ACCEPT";

/// How much harm a change can do, from none to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// The new type reads every old payload, and the old type every new one.
    Compatible,
    /// The new type reads every old payload, but a consumer built with the old type may refuse a
    /// new one, or lose part of it.
    UnsafeForOldConsumers,
    /// The gate cannot tell.
    CannotJudge,
    /// Events that are already stored may be refused, misread or put out of order.
    Breaking,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Compatible => "compatible",
            Self::UnsafeForOldConsumers => "unsafe for old consumers",
            Self::CannotJudge => "cannot be judged",
            Self::Breaking => "breaking",
        })
    }
}

/// One difference between an event and its entry in the lock file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The event's name.
    pub event: String,
    /// The place in its payload, such as `site.tags[]` or `reason::Lost`. `None` for the whole.
    pub field: Option<String>,
    /// How much harm it can do.
    pub verdict: Verdict,
    /// What changed, in a sentence.
    pub description: String,
    /// What to do about it.
    pub way_out: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}: {}", self.event, self.verdict, self.description)
    }
}

/// Why the gate did not pass. `Debug` prints the same text as `Display`, so that `unwrap` and `?`
/// read well in a test.
pub struct GateError {
    lock: PathBuf,
    cause: Cause,
}

pub(super) enum Cause {
    Changes(Vec<Change>),
    Unusable(String),
}

impl GateError {
    pub(super) fn new(lock: &Path, cause: Cause) -> Self {
        Self { lock: std::path::absolute(lock).unwrap_or_else(|_| lock.to_owned()), cause }
    }

    /// The changes that were not accepted. None if the gate could not get as far as comparing.
    pub fn changes(&self) -> &[Change] {
        match &self.cause {
            Cause::Changes(changes) => changes,
            Cause::Unusable(_) => &[],
        }
    }
}

impl fmt::Display for GateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lock = self.lock.display();
        let changes = match &self.cause {
            Cause::Changes(changes) => changes,
            Cause::Unusable(why) => {
                return write!(f, "cannot check the events against {lock}: {why}");
            }
        };
        write!(f, "the events differ from {lock}")?;
        for of_event in changes.chunk_by(|one, next| one.event == next.event) {
            write!(f, "\n\n{}", of_event[0].event)?;
            for change in of_event {
                write!(f, "\n  {}: {}", change.verdict, change.description)?;
            }
            let worst = of_event.iter().max_by_key(|change| change.verdict);
            write!(f, "\n  way out: {}", worst.map_or("", |change| &change.way_out))?;
        }
        Ok(())
    }
}

impl fmt::Debug for GateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for GateError {}
