//! A consumer's options, and their defaults.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::flow::{FlowLimits, RATE_FORM, interval_of};
use crate::error::DecodeError;
use crate::event::envelope::Envelope;
use crate::event::message::{Message, Selection};
use crate::event::message_type::{MessageType, view};
use crate::event::record::Record;
use crate::time::LONGEST_WAIT;

const DEFAULT_ATTEMPTS: u32 = 5;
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

/// The isolation level of a transactional handler. SQLite is always serializable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// Each statement sees what was committed before it began.
    ReadCommitted,
    /// The transaction sees what was committed before it began.
    RepeatableRead,
    /// Transactions behave as if they ran one after another.
    Serializable,
}

/// How long an event waits between attempts.
#[derive(Clone)]
pub struct RetryDelay {
    delay: Arc<dyn Fn(u32) -> Duration + Send + Sync>,
    /// The largest share by which a wait is lengthened at random.
    jitter: f64,
}

impl RetryDelay {
    /// The same wait every time.
    pub fn fixed(delay: Duration) -> Self {
        Self::from_fn(move |_| delay)
    }

    /// `first`, then twice as long each time, up to `cap`. Each wait is lengthened by up to a
    /// fifth, at random, so that events which failed together do not return together.
    pub fn doubling(first: Duration, cap: Duration) -> Self {
        let delay = move |spent| first.saturating_mul(2u32.saturating_pow(spent - 1)).min(cap);
        Self { jitter: 0.2, ..Self::from_fn(delay) }
    }

    /// What `delay` returns for the attempt just spent, counted from 1.
    pub fn from_fn(delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        Self { delay: Arc::new(delay), jitter: 0.0 }
    }

    /// `chance` is from 0 to 1. A user's function that panics must not lose the event, so the
    /// default stands in for it.
    pub(crate) fn after(&self, spent: u32, chance: f64) -> Duration {
        let delay = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.delay)(spent)));
        let delay = delay.unwrap_or_else(|_| (Self::default().delay)(spent)).min(LONGEST_WAIT);
        delay + delay.mul_f64(self.jitter * chance)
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

type FindKey = dyn Fn(&Record) -> Result<String, DecodeError> + Send + Sync;

#[derive(Clone)]
pub(crate) struct OwnKey {
    find: Arc<FindKey>,
    pub takes: TypeId,
    pub type_name: &'static str,
}

impl OwnKey {
    /// `None` if the event does not decode, or the user's function panics.
    pub fn of(&self, record: &Record) -> Option<String> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.find)(record))).ok()?.ok()
    }
}

impl fmt::Debug for OwnKey {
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
    pub(crate) ignores: Selection,
    pub(crate) start: Start,
    pub(crate) batch: Option<usize>,
    pub(crate) on_exhausted: OnExhausted,
    pub(crate) isolation: Option<Isolation>,
    pub(crate) retry_for: Option<Duration>,
    pub(crate) pause_after: Option<u32>,
    pub(crate) limits: FlowLimits,
    pub(crate) key: Option<OwnKey>,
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
            attempts: DEFAULT_ATTEMPTS,
            retry_delay: RetryDelay::default(),
            workers: 1,
            broadcast: false,
            renamed_from: None,
            timeout: None,
            filter: None,
            pattern: None,
            selection: None,
            ignores: Selection::default(),
            start: Start::Latest,
            batch: None,
            on_exhausted: OnExhausted::CarryOn,
            isolation: None,
            retry_for: None,
            pause_after: None,
            limits: FlowLimits::default(),
            key: None,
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
        Self { attempts, retry_for: None, ..self }
    }

    /// Retries an event for this long after its first failure, in place of [`Self::attempts`].
    pub fn retry_for(self, time: Duration) -> Self {
        Self { attempts: u32::MAX, retry_for: Some(time.min(LONGEST_WAIT)), ..self }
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
        self.filter_of(M::__TYPE, keep)
    }

    /// `takes` is the type of `M`.
    pub(crate) fn filter_of<M: 'static>(
        self,
        takes: MessageType,
        keep: impl Fn(&M) -> bool + Send + Sync + 'static,
    ) -> Self {
        let keep = Arc::new(move |record: &Record| Ok(keep(view(&*record.shared_of(&takes)?))));
        Self { filter: Some(Filter { keep, takes: takes.id, type_name: takes.name() }), ..self }
    }

    /// The names that a consumer of [`RawEvent`](crate::RawEvent) takes, such as `device.*`.
    pub fn pattern(self, pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Skips the events whose names fit this pattern, on purpose: a version that is published
    /// beside the consumer's own, or a type that it used to take. Without it, such events wait for
    /// a release that takes them. Each call adds a pattern.
    pub fn ignores(self, pattern: impl Into<String>) -> Self {
        let pattern = pattern.into();
        Self { ignores: self.ignores.entries().chain([pattern.as_str()]).collect(), ..self }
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

    /// The isolation level of a handler that takes a connection. Default: the database's. A handler
    /// whose transaction conflicts with another runs again at once, up to 20 times per attempt.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// When so many different events fail in a row on one node, that counts as
    /// [`Failure::unavailable`](crate::Failure::unavailable). So does each failure until one succeeds.
    pub fn pause_after(self, events: u32) -> Self {
        Self { pause_after: Some(events), ..self }
    }

    /// The most starts of the handler over all nodes, such as `10/s` or `500/15m`. They are spread evenly.
    pub fn rate(mut self, rate: impl Into<String>) -> Self {
        self.limits.rate = Some(rate.into());
        self
    }

    /// [`Self::rate`] for each tenant.
    pub fn rate_per_tenant(mut self, rate: impl Into<String>) -> Self {
        self.limits.rate_per_tenant = Some(rate.into());
        self
    }

    /// Consumers that name one group share its [`Self::rate`].
    pub fn rate_group(mut self, name: impl Into<String>) -> Self {
        self.limits.rate_group = Some(name.into());
        self
    }

    /// The most calls of the handler that run at once, over all nodes.
    pub fn concurrency(mut self, calls: u32) -> Self {
        self.limits.concurrency = Some(calls);
        self
    }

    /// [`Self::concurrency`] for each tenant.
    pub fn concurrency_per_tenant(mut self, calls: u32) -> Self {
        self.limits.concurrency_per_tenant = Some(calls);
        self
    }

    /// Tenants take turns, so that one's backlog does not hold up the others.
    pub fn fair(mut self) -> Self {
        self.limits.fair = true;
        self
    }

    /// Orders a keyed consumer's events by this key, in place of their own. Such a consumer runs on
    /// one node at a time. `M` must be the type that it takes.
    pub fn key<M: Message, Key: fmt::Display>(
        self,
        key: impl Fn(&M, &Envelope) -> Key + Send + Sync + 'static,
    ) -> Self {
        self.key_of(M::__TYPE, key)
    }

    /// `takes` is the type of `M`.
    pub(crate) fn key_of<M: 'static, Key: fmt::Display>(
        self,
        takes: MessageType,
        key: impl Fn(&M, &Envelope) -> Key + Send + Sync + 'static,
    ) -> Self {
        let find = Arc::new(move |record: &Record| {
            Ok(key(view(&*record.shared_of(&takes)?), &record.envelope).to_string())
        });
        Self { key: Some(OwnKey { find, takes: takes.id, type_name: takes.name() }), ..self }
    }

    /// The ordering that its lanes are made for. No store can work out a `key` function, so such a
    /// consumer has the one lane of a queue, and only the node that holds it knows its groups.
    pub(crate) fn lane_ordering(&self) -> Ordering {
        if self.key.is_some() { Ordering::Fifo } else { self.ordering }
    }

    /// How often an event may be running at the death of a node before it is parked.
    pub(crate) fn most_deaths(&self) -> usize {
        if self.retry_for.is_some() { DEFAULT_ATTEMPTS as usize } else { usize::MAX }
    }

    pub(crate) fn holds(&self) -> bool {
        self.on_exhausted == OnExhausted::Hold
    }

    /// The options that make no sense, alone or together.
    pub(crate) fn mistakes(&self) -> impl Iterator<Item = &'static str> {
        let is = |ordering| self.ordering == ordering;
        let FlowLimits {
            rate,
            rate_per_tenant,
            rate_group,
            concurrency,
            concurrency_per_tenant,
            ..
        } = &self.limits;
        [
            ([rate, rate_per_tenant].into_iter().flatten().any(|it| interval_of(it).is_none()), RATE_FORM),
            (rate_group.is_some() && rate.is_none(), "`rate_group` shares a `rate`; add one"),
            (
                rate_group.as_ref().is_some_and(|it| !(1..=255).contains(&it.len()) || it.contains(char::is_control)),
                "`rate_group` must have 1 to 255 bytes and no control character",
            ),
            ([concurrency, concurrency_per_tenant].contains(&&Some(0)), "a `concurrency` must be at least 1"),
            (self.pause_after.is_some_and(|it| it < 2), "`pause_after` must be at least 2"),
            (self.retry_for == Some(Duration::ZERO), "`retry_for` must be longer than zero"),
            (self.key.is_some() && !is(Ordering::Keyed), "`key` needs `keyed`"),
            (
                is(Ordering::Fifo)
                    && (self.limits.tells_tenants_apart() || concurrency.is_some() || self.pause_after.is_some()),
                "`fair`, `pause_after`, `concurrency` and limits per tenant need `keyed` or `unordered`",
            ),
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
