//! What live nodes say besides their consumers: the retention, the events that they publish,
//! and their problems with a source.

use std::collections::BTreeSet;
use std::time::Duration;

use super::session::Session;
use super::{SqlStore, codec};
use crate::error::Result;
use crate::scheduler::retention::Retention;
use crate::store::row::only_row;
use crate::store::{PRESENCE_LASTS, Presence};

pub(super) async fn announce(store: &SqlStore, presence: Option<&Presence>) -> Result<()> {
    let (mut session, node) = (store.begin().await?, &*store.node_config.node);
    let Some(Presence { retention, retention_by_name, publishes, problems }) = presence else {
        session.run(query!("statements/delete_presence").bind(node)).await?;
        return session.commit().await;
    };
    let sets_retention = retention.is_some() || !retention_by_name.is_empty();
    if sets_retention {
        // No step of pruning that began under a shorter retention outlasts this.
        session.run(query!("statements/lock_meta")).await?;
    }
    let put = query!("statements/put_presence").bind(node).bind(PRESENCE_LASTS);
    let micros = retention.map(|it| i64::try_from(it.as_micros()).unwrap_or(i64::MAX));
    let put = put.bind(micros).bind(codec::to_json(publishes)).bind(codec::to_json(problems));
    session.run(put.bind(codec::to_json(retention_by_name))).await?;
    if sets_retention {
        settle_retention(&mut session).await?;
    }
    session.commit().await
}

/// The retention in force, its default in microseconds, and whether it is the stored one.
async fn read(session: &mut Session<'_>) -> Result<(Retention, Option<i64>, bool)> {
    let rows = session.fetch(query!("statements/read_retention")).await?;
    let nodes = rows
        .iter()
        .filter_map(|row| row.json("of_node").transpose())
        .collect::<Result<Vec<_>>>()?;
    let row = only_row(rows)?;
    let (stored, micros): (Retention, Option<i64>) = (row.json("by_name")?, row.get("in_force")?);
    let mut in_force = stored.clone();
    in_force.settle(micros.map(|it| Duration::from_micros(it.unsigned_abs())), nodes);
    let is_stored = in_force == stored;
    Ok((in_force, micros, is_stored))
}

pub(super) async fn retention(session: &mut Session<'_>) -> Result<Retention> {
    Ok(read(session).await?.0)
}

/// Stores the retention that is in force, and returns it.
pub(super) async fn settle_retention(session: &mut Session<'_>) -> Result<Retention> {
    let (in_force, micros, is_stored) = read(session).await?;
    if !is_stored {
        session
            .run(query!("statements/set_retention").bind(micros).bind(codec::to_json(&in_force)))
            .await?;
    }
    Ok(in_force)
}

impl SqlStore {
    /// The names of the events that the live nodes have published since they started.
    pub async fn still_published(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for row in self.read_rows(query!("statements/list_published")).await? {
            names.append(&mut row.json("publishes")?);
        }
        Ok(names)
    }
}
