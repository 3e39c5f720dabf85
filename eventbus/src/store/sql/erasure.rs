//! Removing events' content.

use std::sync::Arc;

use async_trait::async_trait;
use foldhash::{HashMap, HashSet};

use super::deliveries::given_keys;
use super::inspect::{given_ids, query_with, sought};
use super::regrouping::promote_heads;
use super::sagas::digest;
use super::session::Session;
use super::{SqlStore, codec};
use crate::consumer::progress::GroupId;
use crate::error::Result;
use crate::event::record::Record;
use crate::store::erasure::{Erase, StoredRow};
use crate::store::row::Row;

const PAGE: usize = 1000;

async fn remember(session: &mut Session<'_>, identities: &[String]) -> Result<()> {
    let add = query!("statements/add_erased")
        .given_list("identity", identities.iter().map(|it| digest(it)));
    session.run(add).await.map(drop)
}

pub(super) async fn erased_among(
    session: &mut Session<'_>,
    identities: Vec<String>,
) -> Result<HashSet<String>> {
    let mut asked: HashMap<_, _> = identities.into_iter().map(|it| (digest(&it), it)).collect();
    let rows = session
        .fetch(query!("statements/find_erased").given_list("wanted", asked.keys().cloned()))
        .await?;
    rows.iter()
        .filter_map(|row| row.value::<&str>().map(|it| asked.remove(it)).transpose())
        .collect()
}

#[async_trait]
impl Erase for SqlStore {
    async fn erase_in_log(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()> {
        let mut session = self.begin().await?;
        // Retention changes the same rows under this lock.
        session.run(query!("statements/lock_meta")).await?;
        remember(&mut session, identities).await?;
        let chosen = events.iter().map(|it| [it.position.into(), it.envelope.id.as_str().into()]);
        let erase = query_with!("statements/erase_in_log", "statements/where_chosen");
        session.run(erase.given(&["place", "chosen"], chosen)).await?;
        session.commit().await
    }

    async fn erase_delayed(&self, events: &[Arc<Record>], identities: &[String]) -> Result<()> {
        let mut session = self.begin().await?;
        remember(&mut session, identities).await?;
        let ids = Vec::from_iter(events.iter().map(|it| &it.envelope.id));
        session.run(given_ids(query!("statements/delete_delayed"), &ids)).await?;
        session.commit().await
    }

    async fn erase_rows(&self, rows: &[StoredRow], identities: &[String]) -> Result<()> {
        let mut session = self.begin().await?;
        // A save that is under way ends first, and a later one finds the identities.
        let lanes = query!("statements/lock_given_lanes")
            .given_list("lane", rows.iter().map(|it| it.group.lane));
        let consumers = session.numbers(lanes).await?;
        remember(&mut session, identities).await?;
        for delete in
            [query!("statements/delete_rows"), query!("statements/retract_acknowledgements")]
        {
            session
                .run(given_keys(delete, rows.iter().map(|it| (it.group.lane, it.record.position))))
                .await?;
        }
        promote_heads(&mut session, rows.iter().map(|it| it.group).collect()).await?;
        session.run(query!("statements/lock_meta")).await?;
        session
            .run(query!("statements/raise_rows_revision").given_list("changed", consumers))
            .await?;
        session.commit_revision().await
    }

    async fn erase_rates(&self, tenant: &str) -> Result<()> {
        let mut session = self.begin().await?;
        session.run(query!("statements/delete_tenant_rates").bind(sought(Some(tenant)))).await?;
        session.commit().await
    }

    async fn all_rows_after(&self, after: Option<&StoredRow>) -> Result<Vec<StoredRow>> {
        let (lane, position) =
            after.map_or((i64::MAX, 0), |it| (it.group.lane, it.record.position));
        let decode = |row: &Row| {
            let (group, record) = (
                GroupId { lane: row.get("lane")?, hash: row.get("strand")? },
                codec::record_with_origin(row)?,
            );
            let weight = record.weight();
            Ok((StoredRow { group, dead: row.get("dead")?, record }, weight))
        };
        let page = query!("statements/page_whole_rows").bind(lane).bind(position).bind(PAGE);
        Ok(self.reader().await?.finish_with_events(page, decode).await?.0)
    }

    async fn erased_among(&self, identities: Vec<String>) -> Result<HashSet<String>> {
        let mut session = self.reader().await?;
        let erased = erased_among(&mut session, identities).await?;
        session.commit().await.map(|()| erased)
    }
}
