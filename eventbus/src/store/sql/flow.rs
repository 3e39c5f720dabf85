//! Permits, and rows by tenant.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::deliveries::{given_leases, loaded_row, of_lanes};
use super::regrouping::{move_rows, promote_heads};
use super::snapshot::snapshot;
use super::{SqlStore, codec};
use crate::consumer::progress::{GroupId, Lease, LoadedDelivery};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::ConsumerKey;
use crate::scheduler::permits::{Ask, Grant, Permit, decide};
use crate::store::flow::{FlowChange, FlowStore};
use crate::store::row::Row;
use crate::store::{Heads, Lanes};
use crate::time;

const PAGE: usize = 2000;

#[async_trait]
impl FlowStore for SqlStore {
    async fn exchange(&self, asks: &[Ask]) -> Result<Option<Vec<Grant>>> {
        let (mut session, node) = (self.begin().await?, &*self.node_config.node);
        // Waiting for a node that has frozen would tie up the connections of every other consumer.
        let scopes: BTreeSet<_> = asks.iter().map(|it| &*it.scope).collect();
        if session.run(query!("statements/lock_scopes").given_list("scope", scopes)).await? > 0 {
            return session.rollback().await.map(|()| None);
        }
        let keys = asks.iter().map(|it| [(*it.scope).into(), (*it.tenant).into()]);
        let (mut now, mut stored) = (0, vec![Vec::new(); asks.len()]);
        for row in session
            .fetch(query!("statements/load_permits").given(&["scope", "tenant"], keys))
            .await?
        {
            now = time::to_micros(row.get("now")?);
            stored[row.get::<usize>("ordinal")? - 1].extend(permit(&row)?);
        }
        let (mut grants, mut written, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (Ask { scope, tenant, request, .. }, rows) in asks.iter().zip(&stored) {
            let (grant, new) = decide(node, now, *request, rows);
            grants.push(grant);
            if new.is_empty() {
                deleted.push([(**scope).into(), (**tenant).into()]);
            } else if !rows.iter().any(|it| it.says_the_same_as(&new)) {
                let Permit { node, held, wanted, micros, interval_nanos } = new;
                let at = time::from_micros(micros);
                written.push([
                    (**scope).into(),
                    (**tenant).into(),
                    node.into(),
                    held.into(),
                    wanted.into(),
                    at.into(),
                    interval_nanos.into(),
                ]);
            }
        }
        let columns = ["scope", "tenant", "node", "held", "wanted", "at", "interval_nanos"];
        session.run(query!("statements/put_permits").given(&columns, written)).await?;
        session
            .run(
                query!("statements/delete_permits").bind(node).given(&["scope", "tenant"], deleted),
            )
            .await?;
        session.commit().await.map(|()| Some(grants))
    }

    async fn change_flow(&self, change: FlowChange<'_>) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/lock_meta")).await?;
        let before = snapshot(&mut session).await?;
        let mut after = before.clone();
        let is_news = change(&mut after)?;
        for (_, new) in before.iter().zip(&after).filter(|(old, new)| old.flow != new.flow) {
            session
                .run(query!("statements/set_flow").bind(new.key).bind(codec::to_json(&new.flow)))
                .await?;
        }
        if is_news { session.commit_revision().await } else { session.commit().await }
    }

    async fn tenants_with_rows(
        &self,
        consumer: ConsumerKey,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let list = query!("statements/list_tenants").bind(consumer).bind(after.unwrap_or_default());
        let rows = self.read_rows(list.bind(limit + 1)).await?;
        let names = rows.iter().map(Row::value).collect::<Result<Vec<String>>>()?;
        Ok(names.into_iter().filter(|it| Some(&**it) != after).take(limit).collect())
    }

    async fn heads_of(&self, lanes: Lanes<'_>, tenants: &[&str], each: usize) -> Result<Heads> {
        let heads = of_lanes(query!("statements/load_tenant_heads"), lanes)
            .bind(each)
            .bind(codec::to_json(&tenants));
        let (rows, more) = self.reader().await?.finish_with_events(heads, loaded_row).await?;
        Ok(Heads { rows, more, ..Heads::default() })
    }

    async fn rows_after(&self, lane: Lease, after: Position) -> Result<Vec<LoadedDelivery>> {
        let page = query!("statements/load_lane_rows").bind(lane.lane).bind(after).bind(PAGE);
        Ok(self.reader().await?.finish_with_events(page, loaded_row).await?.0)
    }

    async fn regroup_rows(&self, lease: Lease, rows: &[(&LoadedDelivery, i64)]) -> Result<()> {
        let (mut session, lane) = (self.begin().await?, lease.lane);
        if session.run(given_leases(query!("statements/lock_leased_lanes"), &[lease])).await? > 0 {
            let moves = rows
                .iter()
                .map(|&(row, hash)| ((lane, row.record.position), GroupId { lane, hash }));
            move_rows(&mut session, &Vec::from_iter(moves)).await?;
            promote_heads(&mut session, rows.iter().map(|(row, _)| row.group).collect()).await?;
        }
        session.commit().await
    }
}

fn permit(row: &Row) -> Result<Option<Permit>> {
    let Some(node) = row.get("node")? else { return Ok(None) };
    Ok(Some(Permit {
        node,
        held: row.get("held")?,
        wanted: row.get("wanted")?,
        micros: time::to_micros(row.get("at")?),
        interval_nanos: row.get("interval_nanos")?,
    }))
}
