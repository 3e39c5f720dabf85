//! What the broker's own operations can report.

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the broker itself. A handler's failure never surfaces here: it is retried, and
/// then parked as a [`DeadLetter`](crate::DeadLetter).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The broker has been stopped.
    #[error("the broker has stopped; start a new one with `eventbus::run`")]
    Stopped,

    /// Every mistake found in the set-up. Nothing was started.
    #[error("the event bus is set up wrongly:\n- {}", problems.join("\n- "))]
    #[non_exhaustive]
    Setup {
        /// One sentence per mistake, with its fix.
        problems: Vec<String>,
    },

    /// The event cannot be published as it is. Nothing was written.
    #[error("cannot publish `{name}`: {reason}")]
    #[non_exhaustive]
    InvalidEvent {
        /// The event's name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },

    /// One of the [`Limits`](crate::Limits) would be passed. Nothing was written.
    #[error("{what} is {size}, over the limit of {limit}; {fix}")]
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
    },

    /// The store has no consumer with this ID.
    #[error("there is no consumer {0:?} in this store")]
    UnknownConsumer(String),

    /// The engine cannot do this, or not in its present state.
    #[error("{0}")]
    Refused(String),

    /// The store's tables are missing, or in a format that this binary cannot work with.
    #[error("{0}")]
    StoredFormat(String),

    /// The store failed or could not be reached. If sqlx reported it, the source is a `sqlx::Error`.
    #[error("the event store failed: {0}")]
    Storage(#[source] BoxError),

    /// What [`Broker::health`](crate::Broker::health) found wrong.
    #[error("the broker is unhealthy: {0}")]
    Unhealthy(String),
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

    /// Whether an error's text includes that of one of these.
    pub(crate) fn is_told_in(error: &str) -> bool {
        error.contains("cannot decode `")
    }
}
