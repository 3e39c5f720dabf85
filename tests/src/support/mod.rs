//! What the test binaries share: throwaway databases, signals to wait on, logs and child processes.
//!
//! Everything here panics on failure, with a message that says what it was waiting for.

mod child;
mod logs;
#[cfg(feature = "postgres")]
mod postgres;
mod recorder;
mod server;
mod sqlite;
mod waiting;

pub use self::child::Child;
pub use self::logs::Logs;
#[cfg(feature = "postgres")]
pub use self::postgres::{PostgresDatabase, postgres_program};
pub use self::recorder::Recorder;
pub use self::server::{Server, output_of};
pub use self::sqlite::SqliteFile;
pub use self::waiting::{Gate, TEST_TIMEOUT, eventually, within};

/// One of the variables that `tests/run` exports.
pub fn server_variable(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run this through `tests/run`"))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
