//! What a database's errors mean. Each back end sorts its own codes into these kinds.

#![cfg_attr(not(sql), allow(dead_code))]

use std::error::Error as StdError;
use std::time::Duration;

use super::row::Corrupt;
use crate::error::{BoxError, Error, Result};

/// A server that says nothing for this long is taken to be gone.
pub(crate) const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ErrorKind {
    #[error("the database is locked")]
    Busy,
    #[error("the other end has closed the connection")]
    Disconnected,
    #[error("the server takes no writes")]
    ReadOnly,
    #[error("the database is out of reach, or out of resources")]
    Unavailable,
    #[error("the transaction conflicts with another, and can be run again")]
    Conflict,
    #[error("a lock was not free in time")]
    LockTimeout,
    #[error("the statement was cancelled")]
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Interrupted,
    #[error("the role lacks a privilege")]
    Denied,
    #[error("a table or a function does not exist")]
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Missing,
    #[error("the database refused the statement")]
    Rejected,
    #[error("the settings or the tables are wrong")]
    Invalid,
}

impl ErrorKind {
    /// Whether the database refused what the transaction held, as opposed to being out of reach.
    pub fn is_rejection(self) -> bool {
        use ErrorKind::*;
        matches!(self, Conflict | LockTimeout | Interrupted | Denied | Missing | Rejected)
    }

    pub fn is_retryable(self) -> bool {
        !matches!(self, Self::Denied | Self::Missing | Self::Rejected | Self::Invalid)
    }

    /// The kind of the first of the error and its causes that has one. `of_library` knows a
    /// database library's errors.
    pub fn find(error: &(dyn StdError + 'static), of_library: Classifier) -> Option<Self> {
        causes(error).find_map(|error| {
            let own = error.downcast_ref().copied();
            own.or(error.is::<Corrupt>().then_some(Self::Invalid)).or_else(|| of_library(error))
        })
    }
}

pub(crate) type Classifier = fn(&(dyn StdError + 'static)) -> Option<ErrorKind>;

/// The error, and then its causes.
pub(crate) fn causes<'e>(
    error: &'e (dyn StdError + 'static),
) -> impl Iterator<Item = &'e (dyn StdError + 'static)> {
    const MOST_CAUSES: usize = 32;
    std::iter::successors(Some(error), |error| cause_of(*error)).take(MOST_CAUSES)
}

/// What a database said, as a library other than the engine's own has reported it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Coded {
    pub database: &'static str,
    pub code: String,
    pub message: String,
}

impl Coded {
    /// The code, if the error is one of these and comes from this kind of database.
    pub fn code_of<'e>(error: &'e (dyn StdError + 'static), database: &str) -> Option<&'e str> {
        error.downcast_ref::<Self>().filter(|it| it.database == database).map(|it| &*it.code)
    }
}

/// Our own errors print their causes, and so do not give them as sources.
fn cause_of<'e>(error: &'e (dyn StdError + 'static)) -> Option<&'e (dyn StdError + 'static)> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Error::Storage(cause)), _) | (_, Some(Explained { cause, .. })) => Some(&**cause),
        _ => error.source(),
    }
}

/// A library's error, in a message that also says what was being done.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Explained {
    message: String,
    cause: BoxError,
}

/// `message` must include the cause's own.
pub(crate) fn explained(message: String, cause: impl Into<BoxError>) -> Error {
    Error::Storage(Box::new(Explained { message, cause: cause.into() }))
}

pub(crate) async fn answered<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let silent =
        |_| Error::Storage(format!("the database gave no answer for {ANSWER_TIMEOUT:?}").into());
    tokio::time::timeout(ANSWER_TIMEOUT, request).await.map_err(silent)?
}
