//! Nodes, their leases, and the lanes that they hold.

use async_trait::async_trait;

use super::connection::Row;
use super::deliveries::given_leases;
use super::session::{LOCK_PATIENCE, Session};
use super::{SqlStore, codec};
use crate::engine::partition::{OnKafka, Partition, PartitionId};
use crate::engine::roster::{ConsumerState, Declaration, LaneState, Member};
use crate::engine::store::{Pulse, Roster};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::{ClaimedLane, Lease};
use crate::vocabulary::record::Position;

#[async_trait]
impl Roster for SqlStore {
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        super::registration::register(self, declarations, join).await
    }

    async fn renew(&self, leaving: bool) -> Result<()> {
        let mut session = self.begin_on(&self.pools.lease, LOCK_PATIENCE).await?;
        session.run(self.renewal(leaving)).await?;
        if leaving { session.commit_revision().await } else { session.commit().await }
    }

    async fn depart(&self) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/delete_node").bind(&*self.tenancy.node)).await?;
        forget_nodes(session, &[self.tenancy.node.to_string()]).await
    }

    async fn bury_expired(&self) -> Result<()> {
        let mut session = self.begin().await?;
        let buried = query!("statements/delete_expired_nodes").bind(&*self.tenancy.node);
        let buried = session.fetch(buried).await?;
        let buried = buried.into_iter().map(|mut row| row.text().map(str::to_owned));
        let buried = buried.collect::<Result<Vec<_>>>()?;
        if buried.is_empty() {
            return session.commit().await;
        }
        for node in &buried {
            tracing::warn!(node, "a node's lease has run out; its work passes to the others");
            // A frozen node keeps its locks, which would hold up whoever takes over.
            if let Err(error) = self.backend.evict(self, node).await {
                tracing::warn!(node, %error, "could not end the node's open transactions");
            }
        }
        forget_nodes(session, &buried).await
    }

    async fn survey(&self) -> Result<Vec<ConsumerState>> {
        let mut session = self.quick_reader().await?;
        let survey = survey(&mut session).await?;
        session.commit().await.map(|()| survey)
    }

    async fn claim(
        &self,
        seen: &[Lease],
        window: Position,
        pulse: &Pulse,
    ) -> Result<Vec<ClaimedLane>> {
        let node = &*self.tenancy.node;
        let mut session = self.begin().await?;
        let free = query!("statements/lock_free_lanes").bind(node).bind(&*pulse.incarnation);
        let free = given_leases(free, seen);
        let (mut claimed, mut changes) = (Vec::new(), Vec::new());
        for mut row in session.fetch(free).await? {
            let lease = Lease { lane: row.int()?, token: row.int()? + 1 };
            let (number, cursor, mut suspect_through) = (row.count()?, row.int()?, row.int()?);
            let abandoned = row.optional_text()?.is_some_and(|holder| holder != node);
            let head = row.optional_int()?.unwrap_or(pulse.head);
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
    pub(super) fn renewal(&self, leaving: bool) -> super::statement::Query<'_> {
        query!("statements/renew_node")
            .bind(&*self.tenancy.node)
            .bind(self.tenancy.lease)
            .bind(leaving)
    }
}

/// Deletes what belonged to the nodes alone. The dead letters of their broadcast lanes stay.
async fn forget_nodes(mut session: Session<'_>, nodes: &[String]) -> Result<()> {
    let of_nodes =
        |query: super::statement::Query<'static>| query.given_list("gone", nodes.to_vec());
    session.run(of_nodes(query!("statements/delete_members"))).await?;
    let lanes = session.fetch(of_nodes(query!("statements/delete_private_lanes"))).await?;
    let lanes = lanes.into_iter().map(|mut row| row.int()).collect::<Result<Vec<_>>>()?;
    session.run(query!("statements/delete_live_rows").given_list("lane", lanes.clone())).await?;
    session.run(query!("statements/delete_acknowledgements").given_list("lane", lanes)).await?;
    session.commit_revision().await
}

pub(crate) async fn survey(session: &mut Session<'_>) -> Result<Vec<ConsumerState>> {
    let mut consumers = Vec::new();
    for mut row in session.fetch(query!("statements/list_consumers")).await? {
        consumers.push(ConsumerState {
            key: row.int()?,
            id: row.text()?.to_owned(),
            formerly: row.optional_text()?.map(str::to_owned),
            ordering: codec::ordering(&mut row)?,
            broadcast: row.flag()?,
            paused: row.flag()?,
            takes: codec::from_json(&mut row)?,
            rows_revision: row.int()?,
            kafka: on_kafka(&mut row)?,
            members: Vec::new(),
            lanes: Vec::new(),
        });
    }
    let keys: Vec<_> = consumers.iter().map(|consumer| consumer.key).collect();
    for mut row in session.fetch(query!("statements/list_members")).await? {
        let Ok(at) = keys.binary_search(&row.int()?) else { continue };
        consumers[at].members.push(Member {
            node: row.text()?.to_owned(),
            takes: codec::from_json(&mut row)?,
            leaving: row.flag()?,
            expired: row.flag()?,
        });
    }
    for mut row in session.fetch(query!("statements/list_lanes")).await? {
        let Ok(at) = keys.binary_search(&row.int()?) else { continue };
        consumers[at].lanes.push(LaneState {
            lease: Lease { lane: row.int()?, token: row.int()? },
            cursor: row.int()?,
            holder: row.optional_text()?.map(str::to_owned),
            void: row.optional_flag()?.unwrap_or(false),
            private_to: row.optional_text()?.map(str::to_owned),
            partition: partition(&mut row)?,
        });
    }
    Ok(consumers)
}

fn on_kafka(row: &mut Row) -> Result<Option<OnKafka>> {
    let (reads_kafka, seek) = (row.flag()?, codec::from_optional_json(row)?);
    Ok(reads_kafka.then_some(OnKafka { seek }))
}

fn partition(row: &mut Row) -> Result<Option<Partition>> {
    let Some(topic) = row.optional_text()?.map(Into::into) else { return Ok(None) };
    let id = PartitionId { topic, number: row.count()? };
    let (base, end) = (row.int()?, row.int()?);
    Ok(Some(Partition { id, base, end, floor: codec::from_json(row)? }))
}
