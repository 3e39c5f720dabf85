//! What erasure asks of an engine. Each change is one transaction, which also remembers the
//! [identities](Record::identity) of its events.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashSet;

use crate::consumer::progress::{GroupId, LaneId, Progress};
use crate::error::Result;
use crate::event::record::{Publication, Record};

/// How long an identity is remembered, so that a copy in a node or in Kafka is not delivered.
pub(crate) const ERASURES_KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone)]
pub(crate) struct StoredRow {
    pub group: GroupId,
    pub dead: bool,
    pub record: Arc<Record>,
}

#[async_trait]
pub(crate) trait Erase {
    /// Leaves what [`Record::erased`] does in their places.
    async fn erase_in_log(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()>;

    async fn erase_delayed(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()>;

    /// Deletes the rows, which frees what waits behind them.
    async fn erase_rows(&self, rows: &[StoredRow], identities: &[String]) -> Result<()>;

    /// Deletes what the tenant's rates have stored.
    async fn erase_rates(&self, tenant: &str) -> Result<()>;

    /// The next few rows of all consumers, each before those that it waits behind. So deleting
    /// them in this order frees none that is yet to go.
    async fn all_rows_after(&self, after: Option<&StoredRow>) -> Result<Vec<StoredRow>>;

    async fn erased_among(&self, identities: Vec<String>) -> Result<HashSet<String>>;
}

/// A save from a node that had read some of its events before they were erased. Those count as
/// finished, and no notice tells of them.
pub(crate) fn without_erased(
    mut progress: Progress,
    mut notices: Vec<(LaneId, Publication)>,
    is_erased: impl Fn(&Record) -> bool,
) -> (Progress, Vec<(LaneId, Publication)>) {
    let mut erased = HashSet::default();
    for row in progress.rows.extract_if(.., |row| is_erased(&row.record)) {
        progress.finished.push((row.group, row.record.position));
        erased.insert(row.record.envelope.id.to_string());
    }
    let tells_of_one =
        |it: &Record| it.envelope.causation_id().is_some_and(|id| erased.contains(id));
    notices.retain(|(_, notice)| !notice.records.iter().any(tells_of_one));
    (progress, notices)
}
