//! Which events have been published lately, and which have caused which.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use super::Admin;
use crate::error::Result;
use crate::event::record::{ERASED, Position};

const SAMPLE: Position = 4096;

/// What [`Admin::traffic`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Traffic {
    /// Events per second, by name. It is 0 for a name that was last published before the window.
    pub per_second: BTreeMap<String, f64>,
    /// The name of each event that has caused another, with that one's name.
    pub causes: BTreeSet<(String, String)>,
}

impl Admin {
    /// The traffic of the last `window`. It is an estimate from the last 4,096 events.
    pub async fn traffic(&self, window: Duration) -> Result<Traffic> {
        let store = self.store()?;
        let ((now, _), log) = (store.schedules().await?, store.extent().await?);
        let events = store.headings(&[log.last(SAMPLE)]).await?;
        let age = |at| now.duration_since(at).unwrap_or_default();
        let sampled =
            events.iter().map(|it| age(it.published_at)).max().filter(|_| log.last(SAMPLE) != log);
        let window = sampled.map_or(window, |it| it.min(window)).max(Duration::from_millis(1));
        let names: HashMap<_, _> =
            events.iter().map(|it| (it.envelope.id().as_str(), it.envelope.name())).collect();
        let mut traffic = Traffic::default();
        for event in events.iter().filter(|it| it.envelope.name() != ERASED) {
            let name = event.envelope.name();
            let share =
                if age(event.published_at) <= window { window.as_secs_f64().recip() } else { 0.0 };
            *traffic.per_second.entry(name.to_owned()).or_default() += share;
            let cause = event
                .envelope
                .causation_id()
                .and_then(|id| names.get(id))
                .filter(|it| **it != ERASED);
            traffic.causes.extend(cause.map(|cause| ((*cause).to_owned(), name.to_owned())));
        }
        Ok(traffic)
    }
}
