//! What the `eventbus` binary shares with the library, beyond the public API.

pub use crate::wiring::admin::words::{backlog, counted, number, ordering, span, state};
pub use crate::wiring::admin::{Change, times};
use crate::{Admin, DeadLetterFilter, Error, Postgres};

/// The engine at a URL, before its options are set.
pub async fn connect_to_postgres(url: &str) -> Result<Postgres, Error> {
    Postgres::connect(url).await
}

/// Resubmits or discards by filter, and tells `progress` the count so far.
pub async fn change_all(
    admin: &Admin,
    filter: &DeadLetterFilter,
    change: Change,
    progress: &mut (dyn FnMut(usize) + Send),
) -> Result<usize, Error> {
    admin.change_all(filter, change, progress).await
}

/// Waits for Ctrl-C or SIGTERM.
pub async fn signal() -> std::io::Result<()> {
    crate::wiring::broker::signal().await
}
