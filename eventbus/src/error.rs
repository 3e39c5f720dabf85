//! What the broker's own operations can report.

use std::any::Any;
use std::fmt;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the broker itself. A handler's failure never surfaces here: it is retried, and
/// then parked as a [`DeadLetter`](crate::DeadLetter).
///
/// Its message includes its cause, and [`Self::is_retryable`] says whether to try again.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The broker has been stopped.
    Stopped,

    /// Every mistake found in the set-up. Nothing was started.
    #[non_exhaustive]
    Setup {
        /// One sentence per mistake, with its fix.
        problems: Vec<String>,
    },

    /// The event cannot be published as it is. Nothing was written.
    #[non_exhaustive]
    InvalidEvent {
        /// The event's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },

    /// One of the [`Limits`](crate::Limits) would be passed. Nothing was written.
    #[non_exhaustive]
    LimitExceeded {
        /// What was measured, with its unit.
        what: String,
        /// The measure.
        size: usize,
        /// The most that is allowed.
        limit: usize,
        /// The way out.
        fix: String,
        /// The limit is on a backlog, which consumers may work off.
        #[doc(hidden)]
        temporary: bool,
    },

    /// The store has no consumer with this ID.
    UnknownConsumer(String),

    /// The store has no schedule with this ID.
    UnknownSchedule(String),

    /// The store has no event with this ID.
    UnknownEvent(String),

    /// The engine cannot do this, or not in its present state.
    Refused(String),

    /// The store's tables are missing, or in a format that this binary cannot work with.
    StoredFormat(String),

    /// The store failed or could not be reached. If sqlx reported it, the value is a `sqlx::Error`.
    Storage(BoxError),

    /// What [`Broker::health`](crate::Broker::health) found wrong.
    Unhealthy(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => {
                f.write_str("the broker has stopped; start a new one with `eventbus::run`")
            }
            Self::Setup { problems } => {
                write!(f, "the event bus is set up wrongly:\n- {}", problems.join("\n- "))
            }
            Self::UnknownSchedule(id) => write!(f, "there is no schedule {id:?} in this store"),
            Self::UnknownEvent(id) => write!(
                f,
                "there is no event {id:?} in this store; it was never committed, or was cancelled, \
                 or retention has deleted it"
            ),
            Self::InvalidEvent { name, reason } => write!(f, "cannot publish `{name}`: {reason}"),
            Self::LimitExceeded { what, size, limit, fix, .. } => {
                write!(f, "{what} is {size}, over the limit of {limit}; {fix}")
            }
            Self::UnknownConsumer(id) => write!(f, "there is no consumer {id:?} in this store"),
            Self::Refused(reason) | Self::StoredFormat(reason) => f.write_str(reason),
            Self::Storage(cause) => write!(f, "the event store failed: {cause}"),
            Self::Unhealthy(cause) => write!(f, "the broker is unhealthy: {cause}"),
        }
    }
}

impl Error {
    pub(crate) fn setup(problem: impl Into<String>) -> Self {
        Self::Setup { problems: vec![problem.into()] }
    }

    /// Lists the `earlier` problems too, if this is a mistake in the set-up.
    pub(crate) fn after(mut self, earlier: &mut Vec<String>) -> Self {
        if let Self::Setup { problems } = &mut self {
            problems.splice(..0, earlier.drain(..));
        }
        self
    }

    /// Fails with all of `problems`, if there are any.
    pub(crate) fn check(problems: Vec<String>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Setup { problems }) }
    }

    /// What went wrong, without the words that say that it was the store.
    pub(crate) fn cause(&self) -> &dyn fmt::Display {
        if let Self::Storage(cause) = self { cause } else { self }
    }

    pub(crate) fn invalid_event(name: &str, reason: impl Into<String>) -> Self {
        Self::InvalidEvent { name: name.to_owned(), reason: reason.into() }
    }
}

#[cfg(sql)]
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Storage(Box::new(error))
    }
}

/// An event's payload could not be turned into the type asked for.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot decode `{name}`: {reason}")]
pub struct DecodeError {
    name: String,
    reason: String,
}

impl DecodeError {
    pub(crate) fn new(name: &str, reason: impl ToString) -> Self {
        Self { name: name.to_owned(), reason: reason.to_string() }
    }

    #[cfg(sql)]
    pub(crate) fn into_reason(self) -> String {
        self.reason
    }

    /// Whether one of these is quoted in a handler's error, of which only the text is kept.
    pub(crate) fn is_quoted_in(error: &str) -> bool {
        error.contains("cannot decode `")
    }
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(a value that is not text)").to_owned()
}
