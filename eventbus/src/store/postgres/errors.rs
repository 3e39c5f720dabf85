//! What PostgreSQL's error codes mean.

use sqlx::postgres::PgDatabaseError;

use crate::error::Error;
use crate::store::errors::{Coded, ErrorKind};
use crate::store::sql::on_sqlx;

pub(crate) fn classify(error: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    on_sqlx::classify::<PgDatabaseError>(error, super::NAME, |code| {
        let in_class = |classes: [&str; 2]| classes.iter().any(|class| code.starts_with(class));
        match code {
            "25006" => ErrorKind::ReadOnly,
            // A serialization failure, and a deadlock.
            "40001" | "40P01" => ErrorKind::Conflict,
            "57014" => ErrorKind::Interrupted,
            "42501" => ErrorKind::Denied,
            "3F000" | "42P01" | "42883" => ErrorKind::Missing,
            "55P03" => ErrorKind::LockTimeout,
            // The two timeouts that end a session.
            "25P03" | "25P04" => ErrorKind::Unavailable,
            // Connection exceptions, and an operator's intervention.
            _ if in_class(["08", "57P"]) => ErrorKind::Disconnected,
            // Insufficient resources, and system errors.
            _ if in_class(["53", "58"]) => ErrorKind::Unavailable,
            _ => ErrorKind::Rejected,
        }
    })
}

/// The SQLSTATE, if the error came from the server.
pub(super) fn code_of(error: &Error) -> Option<&str> {
    let Error::Storage(cause) = error else { return None };
    if let Some(code) = Coded::code_of(&**cause, super::NAME) {
        return Some(code);
    }
    let error = cause.downcast_ref::<sqlx::Error>()?.as_database_error()?;
    Some(error.try_downcast_ref::<PgDatabaseError>()?.code())
}
