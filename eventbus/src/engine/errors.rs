//! The part of [`Error`] that needs to know the databases.

use crate::error::Error;
use crate::store::errors::{Classifier, ErrorKind};

const DATABASES: &[Classifier] = &[
    #[cfg(feature = "postgres")]
    crate::store::postgres::errors::classify,
    #[cfg(feature = "sqlite")]
    crate::store::sqlite::errors::classify,
];

impl Error {
    /// Whether the same call may succeed later with nothing changed: after an outage, a conflict
    /// with another transaction, or a full backlog. Inside a transaction, repeat all of that.
    ///
    /// A publish that met an outage may have been stored, so give it an
    /// [idempotency key](crate::Publish::idempotency_key).
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Storage(_) => self.kind().is_none_or(ErrorKind::is_retryable),
            Self::LimitExceeded { temporary, .. } => *temporary,
            other => matches!(other, Self::Unhealthy(_)),
        }
    }

    fn kind(&self) -> Option<ErrorKind> {
        DATABASES.iter().find_map(|classify| ErrorKind::find(self, *classify))
    }
}

impl std::error::Error for Error {
    /// The message has the cause already. Only a conflict has a source, by which the bus knows it
    /// inside a handler's own error type.
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let is_conflict = matches!(self, Self::Storage(_)) && self.kind()? == ErrorKind::Conflict;
        is_conflict.then_some(&ErrorKind::Conflict)
    }
}
