//! A consumer's options, and their defaults.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::error::DecodeError;
use super::message::{Message, Selection};
use super::record::Record;
use super::time::LONGEST_WAIT;

const DEFAULT_WORKERS: usize = 8;
const MOST_WORKERS: usize = 4096;

/// The order in which a consumer takes its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// One at a time, in log order, across all nodes.
    Fifo,
    /// Concurrently.
    Unordered,
    /// In log order per key, and concurrently across keys.
    Keyed,
}

impl Ordering {
    /// Its name in `#[consumer]`, which is also how it is stored.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Unordered => "unordered",
            Self::Keyed => "keyed",
        }
    }
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Where a consumer that the store has never seen begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// With the events published after its first registration.
    Latest,
    /// With the oldest event that the store still has.
    Earliest,
}

/// What a dead letter means for the events behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnExhausted {
    /// They go on without it.
    CarryOn,
    /// Those of its key, or all of a FIFO queue, wait until it is resubmitted or discarded.
    Hold,
}

/// How long an event waits between attempts.
#[derive(Clone)]
pub struct RetryDelay(Arc<dyn Fn(u32) -> Duration + Send + Sync>);

impl RetryDelay {
    /// The same wait every time.
    pub fn fixed(delay: Duration) -> Self {
        Self::from_fn(move |_| delay)
    }

    /// `first`, then twice as long each time, up to `cap`.
    pub fn doubling(first: Duration, cap: Duration) -> Self {
        Self::from_fn(move |spent| first.saturating_mul(2u32.saturating_pow(spent - 1)).min(cap))
    }

    /// What `delay` returns for the attempt just spent, counted from 1.
    pub fn from_fn(delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(delay))
    }

    /// A user's function that panics must not lose the event, so the default stands in for it.
    pub(crate) fn after(&self, spent: u32) -> Duration {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.0)(spent)))
            .unwrap_or_else(|_| (Self::default().0)(spent))
    }
}

impl Default for RetryDelay {
    /// Doubling from 5 seconds to 5 minutes.
    fn default() -> Self {
        Self::doubling(Duration::from_secs(5), Duration::from_secs(5 * 60))
    }
}

impl fmt::Debug for RetryDelay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryDelay").finish_non_exhaustive()
    }
}

type Keep = dyn Fn(&Record) -> Result<bool, DecodeError> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Filter {
    pub keep: Arc<Keep>,
    pub takes: TypeId,
    pub type_name: &'static str,
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.type_name)
    }
}

/// The arguments of [`#[consumer]`](macro@crate::consumer), for consumers registered at run time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) ordering: Ordering,
    pub(crate) attempts: u32,
    pub(crate) retry_delay: RetryDelay,
    pub(crate) workers: usize,
    pub(crate) broadcast: bool,
    pub(crate) renamed_from: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) filter: Option<Filter>,
    pub(crate) pattern: Option<String>,
    /// What one of the library's own consumers takes, in place of a pattern or a type.
    pub(crate) selection: Option<Selection>,
    pub(crate) start: Start,
    pub(crate) batch: Option<usize>,
    pub(crate) on_exhausted: OnExhausted,
}

impl Default for Config {
    fn default() -> Self {
        Self::fifo()
    }
}

impl Config {
    /// One event at a time, in log order.
    pub fn fifo() -> Self {
        Self {
            ordering: Ordering::Fifo,
            attempts: 5,
            retry_delay: RetryDelay::default(),
            workers: 1,
            broadcast: false,
            renamed_from: None,
            timeout: None,
            filter: None,
            pattern: None,
            selection: None,
            start: Start::Latest,
            batch: None,
            on_exhausted: OnExhausted::CarryOn,
        }
    }

    /// Several events at once, in no order.
    pub fn unordered() -> Self {
        Self { ordering: Ordering::Unordered, workers: DEFAULT_WORKERS, ..Self::fifo() }
    }

    /// In log order per key, and several keys at once.
    pub fn keyed() -> Self {
        Self { ordering: Ordering::Keyed, ..Self::unordered() }
    }

    /// Attempts before an event is parked as a dead letter. Default: 5.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The wait between attempts. Default: doubling from 5 seconds to 5 minutes.
    pub fn retry_delay(self, retry_delay: RetryDelay) -> Self {
        Self { retry_delay, ..self }
    }

    /// Events in flight per node, unless FIFO. Default: 8.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// One delivery per running node instead of one per consumer.
    pub fn broadcast(self) -> Self {
        Self { broadcast: true, ..self }
    }

    /// Takes over the position, retries and dead letters of the consumer with this ID.
    pub fn renamed_from(self, id: impl Into<String>) -> Self {
        Self { renamed_from: Some(id.into()), ..self }
    }

    /// A slower attempt is cancelled and counts as failed.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout.min(LONGEST_WAIT)), ..self }
    }

    /// Skips the events that `keep` rejects. `M` must be the type that the consumer takes.
    pub fn filter<M: Message>(self, keep: impl Fn(&M) -> bool + Send + Sync + 'static) -> Self {
        let keep = Arc::new(move |record: &Record| Ok(keep(&*record.shared()?)));
        let filter = Filter { keep, takes: TypeId::of::<M>(), type_name: type_name::<M>() };
        Self { filter: Some(filter), ..self }
    }

    /// The names that a consumer of [`RawEvent`](crate::RawEvent) takes, such as `device.*`.
    pub fn pattern(self, pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Where the consumer begins if the store has never seen it. Default: [`Start::Latest`].
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// The most events in one call of a handler given to
    /// [`Registration::batched`](crate::Registration::batched).
    pub fn batch(self, events: usize) -> Self {
        Self { batch: Some(events), ..self }
    }

    /// What a dead letter means for the events behind it. Default: [`OnExhausted::CarryOn`].
    pub fn on_exhausted(self, on_exhausted: OnExhausted) -> Self {
        Self { on_exhausted, ..self }
    }

    pub(crate) fn holds(&self) -> bool {
        self.on_exhausted == OnExhausted::Hold
    }

    /// The options that make no sense, alone or together.
    pub(crate) fn mistakes(&self) -> impl Iterator<Item = &'static str> {
        let is = |ordering| self.ordering == ordering;
        [
            (self.attempts == 0, "`attempts` must be at least 1"),
            (!(1..=MOST_WORKERS).contains(&self.workers), "`workers` must be from 1 to 4096"),
            (is(Ordering::Fifo) && self.workers > 1, "`workers` needs `keyed` or `unordered`"),
            (self.batch == Some(0), "`batch` must be at least 1"),
            (self.timeout == Some(Duration::ZERO), "`timeout` must be longer than zero"),
            (
                is(Ordering::Unordered) && self.holds(),
                "`on_exhausted = hold` has no order to hold; use `fifo` or `keyed`",
            ),
            (
                self.broadcast && self.start == Start::Earliest,
                "`broadcast` starts with its node; remove `start = earliest`",
            ),
        ]
        .into_iter()
        .filter_map(|(wrong, mistake)| wrong.then_some(mistake))
    }
}
