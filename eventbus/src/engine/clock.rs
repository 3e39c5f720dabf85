//! The time by which an embedded store's retries, delays and idempotency keys fall due.

#[cfg(feature = "testing")]
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::vocabulary::time;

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

    pub fn advance(&self, by: Duration) {
        if let Some(reading) = &self.stopped {
            reading.lock().elapsed += by;
        }
    }
}
