//! Nodes, their leases, and the lanes that they hold.

use async_trait::async_trait;

use super::deliveries::given_leases;
use super::session::{LOCK_TIMEOUT, Session};
use super::snapshot::snapshot;
use super::{SqlStore, codec};
use crate::consumer::progress::{ClaimedLane, LaneId, Lease};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::SlowCall;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::registration::Declaration;
use crate::store::{Membership, PollResult, Presence};

#[async_trait]
impl Membership for SqlStore {
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        super::registration::register(self, declarations, join).await
    }

    async fn renew(&self, leaving: bool) -> Result<()> {
        let mut session = self.begin_on(&self.pools.lease, LOCK_TIMEOUT).await?;
        session.run(self.renewal(leaving)).await?;
        if leaving { session.commit_revision().await } else { session.commit().await }
    }

    async fn depart(&self) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/delete_node").bind(&*self.node_config.node)).await?;
        let lanes = forget_nodes(&mut session, &[self.node_config.node.to_string()]).await?;
        abandon_lanes(&mut session, lanes).await?;
        session.commit_revision().await
    }

    async fn reap_expired_nodes(&self) -> Result<()> {
        let mut session = self.begin().await?;
        let reaped = query!("statements/delete_expired_nodes").bind(&*self.node_config.node);
        let reaped = session.fetch(reaped).await?;
        let reaped = reaped.iter().map(|row| row.value()).collect::<Result<Vec<String>>>()?;
        if reaped.is_empty() {
            return session.commit().await;
        }
        for node in &reaped {
            tracing::warn!(node, "a node's lease has run out; its work passes to the others");
            // A frozen node keeps its locks, which would hold up whoever takes over.
            if let Err(error) = self.handlers().evict(self, node).await {
                tracing::warn!(node, %error, "could not end the node's open transactions");
            }
        }
        // A node may only be cut off, and will then want to go on where it stopped.
        session.run(query!("statements/lapse_lanes").given_list("gone", reaped.clone())).await?;
        let lanes = forget_nodes(&mut session, &reaped).await?;
        session.run(query!("statements/set_rows_aside").given_list("lane", lanes)).await?;
        session.commit_revision().await
    }

    async fn announce(&self, presence: Option<&Presence>) -> Result<()> {
        super::presence::announce(self, presence).await
    }

    async fn report_slow(&self, consumer: ConsumerKey, calls: &[SlowCall]) -> Result<()> {
        let mut session = self.begin().await?;
        let set = query!("statements/set_slow_calls").bind(consumer).bind(&*self.node_config.node);
        session.run(set.bind(codec::to_json(&calls))).await?;
        session.commit_revision().await
    }

    async fn reorganise(&self, consumer: ConsumerKey) -> Result<bool> {
        super::regrouping::reorganise(self, consumer).await
    }

    async fn snapshot(&self) -> Result<Vec<ConsumerState>> {
        let mut session = self.quick_reader().await?;
        let snapshot = snapshot(&mut session).await?;
        session.commit().await.map(|()| snapshot)
    }

    async fn claim(
        &self,
        seen: &[Lease],
        window: Position,
        polled: &PollResult,
    ) -> Result<Vec<ClaimedLane>> {
        let node = &*self.node_config.node;
        let mut session = self.begin().await?;
        let free = query!("statements/lock_free_lanes").bind(node).bind(&*polled.server_epoch);
        let free = given_leases(free, seen);
        let (mut claimed, mut changes) = (Vec::new(), Vec::new());
        for row in &session.fetch(free).await? {
            let lease = Lease { lane: row.get("id")?, token: row.get::<i64>("token")? + 1 };
            let (number, cursor): (_, Position) = (row.get("number")?, row.get("cursor")?);
            let mut suspect_through: Position = row.get("suspect_through")?;
            let abandoned = row.get::<Option<&str>>("holder")?.is_some_and(|it| it != node);
            let head = row.get::<Option<Position>>("partition_head")?.unwrap_or(polled.head);
            if abandoned {
                suspect_through = suspect_through.max(head.min(cursor + window)).max(cursor);
            }
            claimed.push(ClaimedLane { lease, number, cursor, suspect_through });
            changes.push([lease.lane.into(), suspect_through.into(), abandoned.into()]);
        }
        if claimed.is_empty() {
            return session.commit().await.map(|()| claimed);
        }
        let columns = ["lane", "suspect", "abandoned"];
        session
            .run(query!("statements/take_lanes").bind(node).given(&columns, changes.clone()))
            .await?;
        session.run(query!("statements/settle_running_rows").given(&columns, changes)).await?;
        session.commit_revision().await.map(|()| claimed)
    }
}

impl SqlStore {
    pub(crate) fn renewal(&self, leaving: bool) -> super::statement::Query<'_> {
        query!("statements/renew_node")
            .bind(&*self.node_config.node)
            .bind(self.node_config.lease)
            .bind(leaving)
    }
}

/// Deletes the nodes' memberships and broadcast lanes, and returns the IDs of those lanes.
async fn forget_nodes(session: &mut Session<'_>, nodes: &[String]) -> Result<Vec<LaneId>> {
    session.run(query!("statements/delete_members").given_list("gone", nodes.to_vec())).await?;
    session
        .numbers(query!("statements/delete_private_lanes").given_list("gone", nodes.to_vec()))
        .await
}

/// Deletes what was left to do in broadcast lanes that are gone for good. Their dead letters stay.
pub(super) async fn abandon_lanes(session: &mut Session<'_>, lanes: Vec<LaneId>) -> Result<()> {
    session.run(query!("statements/delete_live_rows").given_list("lane", lanes.clone())).await?;
    session
        .run(query!("statements/delete_acknowledgements").given_list("lane", lanes))
        .await
        .map(drop)
}
