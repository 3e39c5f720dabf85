//! What the `eventbus` binary shares with the library, beyond the public API.

pub use crate::wiring::admin::words::{backlog, counted, number, ordering, span, state};
pub use crate::wiring::admin::{Change, times};
use crate::{Error, Postgres};

/// The engine at a URL, before its options are set.
pub async fn connect_to_postgres(url: &str) -> Result<Postgres, Error> {
    Postgres::connect(url).await
}

/// Waits for Ctrl-C or SIGTERM.
pub async fn signal() -> std::io::Result<()> {
    crate::wiring::broker::signal().await
}
