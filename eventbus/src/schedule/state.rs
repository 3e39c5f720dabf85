//! What is stored of a schedule, and how that changes. Times are microseconds since 1970.

use serde::{Deserialize, Serialize};

use super::timetable::{Timetable, When};
use crate::error::{Error, Result};

/// A stored time that is this late belongs to a release which no longer runs.
const ABANDONED_AFTER: i64 = 10_000_000;

/// Its JSON is part of the stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// The [`When`] of the node that wrote last.
    pub when: String,
    /// The name of the event that that node publishes.
    pub event: String,
    /// No time up to this one will be published any more.
    pub through: i64,
    pub next: Option<i64>,
    pub last: Option<i64>,
    pub paused: bool,
    /// When an operator asked for a run that has not happened yet.
    pub requested: Option<i64>,
    /// Why the last try made no event.
    pub error: Option<String>,
}

impl State {
    pub fn decode(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| {
            Error::StoredFormat(format!("a stored schedule is unreadable: {error}"))
        })
    }

    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The times that passed during the pause are skipped, even if no node ran.
    pub fn resume(&mut self, now: i64) {
        if std::mem::take(&mut self.paused) {
            self.through = self.through.max(now);
        }
    }

    /// Since when it has had something to publish, or will have.
    pub fn due(&self) -> Option<i64> {
        self.next.filter(|_| !self.paused).into_iter().chain(self.requested).min()
    }
}

#[derive(Debug)]
pub(crate) struct Schedule {
    when: String,
    event: &'static str,
    pub timetable: Timetable,
    /// How many of the times that it has missed are published.
    catch_up: usize,
}

/// The state to store, and the due time to publish with it.
pub(crate) type Step = (State, Option<i64>);

impl Schedule {
    pub fn new(when: When, catch_up: usize, event: &'static str) -> Result<Self, String> {
        Ok(Self { when: when.to_string(), event, timetable: Timetable::new(when)?, catch_up })
    }

    /// What a node that has run since `started` should do now, if anything.
    ///
    /// While releases with different timetables run side by side, each publishes its own times. One
    /// that finds another's timetable stored makes up for none of its own from before it started.
    pub fn step(&self, stored: Option<&State>, started: i64, now: i64) -> Option<Step> {
        let passed = |through, state: &State| State {
            when: self.when.clone(),
            event: self.event.to_owned(),
            through,
            next: self.timetable.after(through),
            error: None,
            ..state.clone()
        };
        let Some(stored) = stored else { return Some((passed(now, &State::default()), None)) };
        if let Some(at) = stored.requested {
            return Some((
                State { requested: None, last: Some(at), error: None, ..stored.clone() },
                Some(at),
            ));
        }
        let is_own = stored.when == self.when;
        let from = if is_own { stored.through } else { stored.through.max(started) };
        let missed_by_other =
            stored.next.filter(|it| !is_own && (stored.through + 1..=started).contains(it));
        match missed_by_other.or_else(|| self.timetable.first_of_last(self.catch_up, from, now)) {
            Some(_) if stored.paused => Some((passed(now, stored), None)),
            Some(due) => {
                Some((State { last: Some(due), ..passed(from.max(due), stored) }, Some(due)))
            }
            None => {
                let is_stale = match is_own {
                    true => stored.next.is_some_and(|it| it <= stored.through),
                    false => {
                        stored.through < started
                            || stored.next.is_some_and(|it| it + ABANDONED_AFTER < now)
                    }
                };
                is_stale.then(|| (passed(from, stored), None))
            }
        }
    }
}
