//! The time by which a store's retries, delays and idempotency keys fall due.

#[cfg(feature = "testing")]
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::time;

/// The real time, unless the test kit has stopped it. Clones are the same clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    #[cfg(feature = "testing")]
    stopped: Option<Arc<parking_lot::Mutex<Reading>>>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    origin: (Instant, SystemTime),
    elapsed: Duration,
}

impl Clock {
    fn reading(&self) -> Option<Reading> {
        #[cfg(feature = "testing")]
        if let Some(reading) = &self.stopped {
            return Some(*reading.lock());
        }
        None
    }

    pub fn instant(&self) -> Instant {
        self.reading().map_or_else(Instant::now, |it| it.origin.0 + it.elapsed)
    }

    pub fn time(&self) -> SystemTime {
        self.stopped_at().unwrap_or_else(time::now)
    }

    /// [`Self::time`] for measuring a wait that was slept through. Where a test has paused tokio's
    /// clock, it counts what that has skipped.
    pub fn time_after_sleeps(&self) -> SystemTime {
        self.stopped_at().unwrap_or_else(|| {
            let skipped =
                Instant::now().into_std().saturating_duration_since(std::time::Instant::now());
            time::from_micros(time::to_micros(time::now() + skipped))
        })
    }

    /// How long to sleep for this clock to advance by `wait`. `None` if no sleep is long enough.
    pub fn sleep_for(&self, wait: Duration) -> Option<Duration> {
        Some(wait).filter(|_| wait.is_zero() || self.reading().is_none())
    }

    /// A share of a delay's jitter, from 0 to 1. On a stopped clock, delays are exact.
    pub fn jitter(&self) -> f64 {
        if self.reading().is_some() { 0.0 } else { fastrand::f64() }
    }

    pub fn stopped_at(&self) -> Option<SystemTime> {
        self.reading().map(|it| it.origin.1 + it.elapsed)
    }
}

#[cfg(feature = "testing")]
impl Clock {
    /// One that moves only when it is advanced.
    pub fn stopped() -> Self {
        let reading = Reading { origin: (Instant::now(), time::now()), elapsed: Duration::ZERO };
        Self { stopped: Some(Arc::new(reading.into())) }
    }

    pub fn elapsed(&self) -> Duration {
        self.reading().map_or(Duration::ZERO, |it| it.elapsed)
    }

    /// Moves its origin, so that it reads no earlier than `time`.
    #[cfg(feature = "postgres")]
    pub fn start_no_earlier_than(&self, time: SystemTime) {
        if let Some(reading) = &self.stopped {
            let origin = &mut reading.lock().origin.1;
            *origin = time.max(*origin);
        }
    }

    pub fn advance(&self, by: Duration) {
        if let Some(reading) = &self.stopped {
            reading.lock().elapsed += by;
        }
    }
}
