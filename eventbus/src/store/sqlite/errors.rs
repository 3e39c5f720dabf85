//! What SQLite's result codes mean.

use sqlx::sqlite::SqliteError;

use crate::store::errors::ErrorKind;
use crate::store::sql::on_sqlx;

pub(crate) fn classify(error: &(dyn std::error::Error + 'static)) -> Option<ErrorKind> {
    // The lowest byte of an extended code is the primary one.
    on_sqlx::classify::<SqliteError>(error, super::NAME, |code| {
        match code.parse::<i32>().map(|it| it & 0xff) {
            // Busy, and locked.
            Ok(5 | 6) => ErrorKind::Busy,
            // Out of memory, read-only, I/O error, and full.
            Ok(7 | 8 | 10 | 13) => ErrorKind::Unavailable,
            _ => ErrorKind::Rejected,
        }
    })
}
