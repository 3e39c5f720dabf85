//! Backlogs over time. A store knows only the present one, so the dashboard takes samples.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Site;
use super::plot::WINDOW;
use eventbus::Status;

const WATCHED: Duration = Duration::from_millis(1500);
const UNWATCHED: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<Sample>>);

struct Sample {
    at: SystemTime,
    /// Only those above zero.
    backlogs: HashMap<String, u64>,
}

impl History {
    pub fn note(&self, status: &Status) {
        let mut samples = self.0.lock();
        samples.retain(|it| status.at.duration_since(it.at).is_ok_and(|age| age <= WINDOW));
        if samples.back().is_none_or(|last| last.at + WATCHED <= status.at) {
            let behind = status.consumers.iter().filter(|consumer| consumer.backlog > 0);
            let backlogs = behind.map(|it| (it.id.clone(), it.backlog)).collect();
            samples.push_back(Sample { at: status.at, backlogs });
        }
    }

    /// One consumer's backlog or the sum of all, oldest first, each with its age `now`.
    pub fn backlog(&self, consumer: Option<&str>, now: SystemTime) -> Vec<(Duration, f64)> {
        let point = |Sample { at, backlogs }: &Sample| {
            let chosen = backlogs.iter().filter(|(id, _)| consumer.is_none_or(|it| it == *id));
            let events: u64 = chosen.map(|(_, events)| events).sum();
            (now.duration_since(*at).unwrap_or_default(), events as f64)
        };
        self.0.lock().iter().map(point).collect()
    }
}

/// Samples for as long as the router lives, so that the plot has a past when someone comes to look.
/// A router that was made outside a runtime has only the samples of its visits.
pub(super) fn keep_sampling(site: &Arc<Site>) {
    let (site, Ok(runtime)) = (Arc::downgrade(site), tokio::runtime::Handle::try_current()) else {
        return;
    };
    runtime.spawn(async move {
        while let Some(site) = site.upgrade() {
            // An outage leaves the plot without a sample, and the pages report it.
            if let Ok(status) = site.admin.status().await {
                site.history.note(&status);
            }
            drop(site);
            tokio::time::sleep(UNWATCHED).await;
        }
    });
}
