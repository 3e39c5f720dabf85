//! How a handler says that an attempt failed.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use crate::error::BoxError;

/// A failed attempt, with what should happen next. `?` turns any error into one that is retried
/// after the consumer's usual delay. It keeps its meaning inside another error, such as
/// `anyhow!(failure)`.
#[derive(Debug)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) disposition: Disposition,
    source: Option<BoxError>,
}

thread_local! {
    /// Left by the outermost `Failure` that is displayed. A `Failure` cannot be an `Error`, so
    /// wrappers such as `anyhow::Error` keep it as a message, and displaying it is all that they allow.
    static DISPLAYED: Cell<Option<Disposition>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Retry,
    RetryAfter(Duration),
    Park,
    Snooze(Duration),
    Unavailable,
    /// The cause lies outside the handler, so the attempt is not counted.
    Again,
}

impl Failure {
    /// Retrying cannot help: the event is parked as a dead letter at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { disposition: Disposition::Park, ..Self::from(error) }
    }

    /// The next attempt, if the budget has one, comes after `delay`.
    pub fn retry_after(delay: Duration, error: impl Into<BoxError>) -> Self {
        Self { disposition: Disposition::RetryAfter(delay), ..Self::from(error) }
    }

    /// This event is not ready yet. It comes again after `delay`, and no attempt is spent.
    pub fn snooze(delay: Duration) -> Self {
        Self {
            message: format!("snoozed for {delay:?}"),
            disposition: Disposition::Snooze(delay),
            source: None,
        }
    }

    /// What the handler depends on is down. The consumer stops on all nodes, and tries one event at a
    /// time, at most 30 seconds apart, until the handler answers otherwise. No attempt is spent.
    pub fn unavailable(error: impl Into<BoxError>) -> Self {
        Self { disposition: Disposition::Unavailable, ..Self::from(error) }
    }

    /// The error that it was made from, unless that was not `Send` and `Sync`.
    pub fn source(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.source.as_deref()
    }

    /// An attempt that an outage or a shutdown spoiled.
    #[cfg_attr(not(kafka), expect(dead_code))]
    pub(crate) fn refunded(error: impl Into<BoxError>) -> Self {
        Self { disposition: Disposition::Again, ..Self::from(error) }
    }

    /// The error's text, followed by each cause that it does not already spell out.
    pub(crate) fn of(error: &dyn std::error::Error) -> Self {
        const MOST_CAUSES: usize = 32;
        DISPLAYED.set(None);
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |e| e.source()).take(MOST_CAUSES) {
            let cause = cause.to_string();
            if !message.ends_with(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self { message, disposition: DISPLAYED.take().unwrap_or(Disposition::Retry), source: None }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        let source = error.into();
        let failure = Self::of(&*source);
        Self { source: Some(source), ..failure }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DISPLAYED.set(DISPLAYED.get().or(Some(self.disposition)));
        f.write_str(&self.message)
    }
}

/// What a handler may return: `()`, or `Result<(), E>` where `E` is a [`Failure`] or converts
/// into a boxed error. `Kind` only keeps the implementations apart. Never implement it by hand.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "unsupported return type",
    note = "return `()` or `Result<(), E>`, where `E` is an error or `eventbus::Failure`"
)]
pub trait HandlerResult<Kind> {
    #[doc(hidden)]
    fn __into_result(self) -> Result<(), Failure>;
}

#[diagnostic::do_not_recommend]
impl HandlerResult<()> for () {
    fn __into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<Failure>> HandlerResult<Failure> for Result<(), E> {
    fn __into_result(self) -> Result<(), Failure> {
        self.map_err(Into::into)
    }
}

#[diagnostic::do_not_recommend]
impl HandlerResult<Self> for Result<(), Box<dyn std::error::Error>> {
    fn __into_result(self) -> Result<(), Failure> {
        self.map_err(|error| Failure::of(&*error))
    }
}
