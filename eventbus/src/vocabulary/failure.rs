//! How a handler says that an attempt failed.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use super::error::BoxError;

/// A failed attempt, with what should happen next. `?` turns any error into one that is retried
/// after the consumer's usual delay.
#[derive(Debug)]
pub struct Failure {
    pub(crate) message: String,
    pub(crate) next: Next,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Retry,
    RetryAfter(Duration),
    Park,
    /// The cause lies outside the handler, so the attempt is not counted.
    Again,
}

impl Failure {
    /// Retrying cannot help: the event is parked as a dead letter at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { next: Next::Park, ..Self::from(error) }
    }

    /// The next attempt, if the budget has one, comes after `delay`.
    pub fn retry_after(delay: Duration, error: impl Into<BoxError>) -> Self {
        Self { next: Next::RetryAfter(delay), ..Self::from(error) }
    }

    /// An attempt that an outage or a shutdown spoiled.
    #[cfg(kafka)]
    pub(crate) fn excused(error: impl Into<BoxError>) -> Self {
        Self { next: Next::Again, ..Self::from(error) }
    }

    /// The error's text, followed by each cause that it does not already spell out.
    pub(crate) fn of(error: &dyn std::error::Error) -> Self {
        const MOST_CAUSES: usize = 32;
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |e| e.source()).take(MOST_CAUSES) {
            let cause = cause.to_string();
            if !message.ends_with(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self { message, next: Next::Retry }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::of(&*error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(a value that is not text)").to_owned()
}
