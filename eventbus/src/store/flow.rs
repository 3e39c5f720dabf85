//! What flow control asks of an engine. The rules are in [`crate::scheduler`].

use std::time::Duration;

use async_trait::async_trait;

use super::{Heads, Lanes};
use crate::consumer::progress::{Lease, LoadedDelivery};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::permits::{Ask, Grant};

/// For so long after its last reserved start, a rate counts as holding work back, and keeps its row.
pub(crate) const STILL_LIMITING: Duration = Duration::from_secs(2);

/// Changes the `flow` of some consumers, and says whether running nodes have to notice.
pub(crate) type FlowChange<'a> = &'a (dyn Fn(&mut [ConsumerState]) -> Result<bool> + Sync);

#[async_trait]
pub(crate) trait FlowStore {
    /// [Decides](crate::scheduler::permits::decide) each, in order. `None` means that another node is
    /// doing so for one of the scopes; ask again.
    async fn exchange(&self, asks: &[Ask]) -> Result<Option<Vec<Grant>>>;

    async fn change_flow(&self, change: FlowChange<'_>) -> Result<()>;

    /// The next tenants, in an order of the store's, that have a row which is first in its group.
    async fn tenants_with_rows(
        &self,
        consumer: ConsumerKey,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>>;

    /// Up to `each` of every tenant's [heads](super::Deliveries::heads), in the order of the tenants.
    /// It fills only `rows` and `more`.
    async fn heads_of(&self, lanes: Lanes<'_>, tenants: &[&str], each: usize) -> Result<Heads>;

    /// The lane's next rows, dead or not, in log order.
    async fn rows_after(&self, lane: Lease, after: Position) -> Result<Vec<LoadedDelivery>>;

    /// Gives each of these rows the group with this hash, if the lease is good.
    async fn regroup_rows(&self, lane: Lease, rows: &[(&LoadedDelivery, i64)]) -> Result<()>;
}
