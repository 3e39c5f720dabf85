//! Seeing and steering schedules.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::Admin;
use super::status::whole_seconds;
use crate::error::{Error, Result};
use crate::schedule::state::State;
use crate::time;

/// One schedule's part of a [`Status`](crate::Status).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its ID.
    pub id: String,
    /// Its timetable, such as `0 3 * * * Europe/Berlin` or `every 10m`.
    pub when: String,
    /// The name of the event that it publishes.
    pub event: String,
    /// The due time of the last event that it published.
    #[serde(serialize_with = "rfc_3339")]
    pub last: Option<SystemTime>,
    /// When it publishes next.
    #[serde(serialize_with = "rfc_3339")]
    pub next: Option<SystemTime>,
    /// For how long that time has been past.
    #[serde(rename = "overdue_seconds", serialize_with = "whole_seconds")]
    pub overdue: Duration,
    /// An operator has paused it.
    pub paused: bool,
    /// Why its function makes no event.
    pub error: Option<String>,
}

impl Admin {
    /// In order of ID.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let (now, stored) = self.store()?.schedules().await?;
        let describe = |(id, text): (String, String)| {
            let state = State::decode(&text)?;
            let (last, next) =
                (state.last.map(time::from_micros), state.due().map(time::from_micros));
            let overdue = next.and_then(|it| now.duration_since(it).ok()).unwrap_or_default();
            let State { when, event, paused, error, .. } = state;
            Ok(ScheduleStatus { id, when, event, last, next, overdue, paused, error })
        };
        stored.into_iter().map(describe).collect()
    }

    /// Skips the schedule's times until it is resumed, even across restarts.
    pub async fn pause_schedule(&self, id: &str) -> Result<()> {
        self.change_schedule(id, |state, _| Some(State { paused: true, ..state })).await
    }

    /// Lets a paused schedule go on, from its next time.
    pub async fn resume_schedule(&self, id: &str) -> Result<()> {
        self.change_schedule(id, |mut state, now| {
            state.resume(now);
            Some(state)
        })
        .await
    }

    /// Has a node publish the schedule's event once more, within seconds, even if it is paused.
    pub async fn run_schedule(&self, id: &str) -> Result<()> {
        self.change_schedule(id, |state, now| Some(State { requested: Some(now), ..state })).await
    }

    /// Forgets a schedule that was removed from the code. A node that still has it stores it anew.
    pub async fn delete_schedule(&self, id: &str) -> Result<()> {
        self.change_schedule(id, |_, _| None).await
    }

    async fn change_schedule(
        &self,
        id: &str,
        change: fn(State, i64) -> Option<State>,
    ) -> Result<()> {
        let store = self.store_for_writing()?;
        loop {
            let (now, stored) = store.schedules().await?;
            let old = stored.get(id).ok_or_else(|| Error::UnknownSchedule(id.to_owned()))?;
            let new = change(State::decode(old)?, time::to_micros(now)).map(|it| it.encode());
            if store.swap_schedule(id, Some(old), new.as_deref(), None).await? {
                return Ok(());
            }
        }
    }
}

fn rfc_3339<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
    time.and_then(|it| Timestamp::try_from(it).ok()).map(|it| it.to_string()).serialize(serializer)
}
