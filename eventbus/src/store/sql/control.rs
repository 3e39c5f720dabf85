//! An operator's commands.

use async_trait::async_trait;

use super::deliveries::{given_keys, group};
use super::inspect::{query_with, sought};
use super::session::Session;
use super::snapshot::snapshot;
use super::statement::Query;
use super::{SqlStore, codec, seeking};
use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::consumer::progress::{GroupId, LaneId};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::seeking::Seek;
use crate::store::Control;
use crate::store::row::Row;

#[async_trait]
impl Control for SqlStore {
    async fn set_paused(&self, consumer: &str, paused: bool) -> Result<()> {
        let mut session = self.begin().await?;
        // Locking the lanes waits for the handlers' commits, which only a seek has to.
        let found = ConsumerState::require(&snapshot(&mut session).await?, consumer)?.clone();
        if paused || found.seek.is_none() {
            session.run(query!("statements/lock_meta")).await?;
        } else {
            let (found, log) = seeking::lock(&mut session, consumer).await?;
            seeking::carry_out_if_due(&mut session, &ConsumerState { paused, ..found }, log)
                .await?;
        }
        session.run(query!("statements/set_paused").bind(found.key).bind(paused)).await?;
        session.commit_revision().await
    }

    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        seeking::request(self, consumer, to).await
    }

    async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        let mut session = self.begin().await?;
        // The lock keeps a node from joining between the check and the deletion.
        let (consumer, _) = seeking::lock(&mut session, consumer).await?;
        consumer.check_deletable()?;
        if consumer.flow.is_saga {
            for delete in [
                query!("statements/delete_consumer_instances"),
                query!("statements/delete_consumer_routes"),
                query!("statements/delete_consumer_timers"),
            ] {
                session.run(delete.bind(consumer.key)).await?;
            }
        }
        delete(&mut session, consumer.key).await?;
        session.commit_revision().await
    }

    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<DeadLetter>> {
        let query = if let Some(reference) = &filter.reference {
            query!("statements/find_dead_letter").bind(sought(Some(reference)))
        } else {
            let list =
                query_with!("statements/choose_dead_letters", "statements/list_dead_letters");
            self.choosing(list, filter).bind(limit)
        };
        Ok(self.reader().await?.finish_with_events(query, dead_letter).await?.0)
    }

    async fn resubmit(&self, references: &[&str]) -> Result<usize> {
        let mut session = self.begin().await?;
        let changed = change_rows(&mut session, query!("statements/resubmit"), references).await?;
        // Each row itself, and the one behind it.
        let own = changed.places.iter().filter(|it| changed.locked.contains(&it.0.lane));
        let rows = own.flat_map(|&(it, at)| {
            [at - 1, at].map(|at| [it.lane.into(), it.hash.into(), at.into()])
        });
        let demote =
            query!("statements/demote_followers").given(&["lane", "strand", "position"], rows);
        changed.commit(session, demote).await
    }

    async fn discard(&self, references: &[&str]) -> Result<usize> {
        let mut session = self.begin().await?;
        let changed = change_rows(&mut session, query!("statements/discard"), references).await?;
        let keys = changed.places.iter().map(|(group, at)| (group.lane, *at));
        let retract = given_keys(query!("statements/retract_acknowledgements"), keys);
        changed.commit(session, retract).await
    }
}

/// The dead letters that a transaction has resubmitted or discarded.
struct ChangedRows {
    locked: Vec<LaneId>,
    consumers: Vec<ConsumerKey>,
    places: Vec<(GroupId, Position)>,
}

/// `change` returns the `consumer, lane, strand, position` of each row that it changed.
async fn change_rows<'a>(
    session: &mut Session<'_>,
    change: Query<'a>,
    references: &[&'a str],
) -> Result<ChangedRows> {
    let of_chosen =
        |query: Query<'a>| query.given_list("wanted", references.iter().map(|it| sought(Some(it))));
    // A save that is under way may change which row is the first of its group.
    let locked = session.numbers(of_chosen(query!("statements/lock_parking_lanes"))).await?;
    let (mut consumers, mut places) = (Vec::new(), Vec::new());
    for row in &session.fetch(of_chosen(change)).await? {
        consumers.push(row.get("consumer")?);
        places.push((group(row)?, row.get("position")?));
    }
    Ok(ChangedRows { locked, consumers, places })
}

impl ChangedRows {
    /// Runs `follow_up`, has the consumers load their rows again, and returns the number of rows.
    async fn commit(self, mut session: Session<'_>, follow_up: Query<'_>) -> Result<usize> {
        if self.places.is_empty() {
            return session.commit().await.map(|()| 0);
        }
        session.run(follow_up).await?;
        session.run(query!("statements/lock_meta")).await?;
        let raise = query!("statements/raise_rows_revision").given_list("changed", self.consumers);
        session.run(raise).await?;
        session.commit_revision().await.map(|()| self.places.len())
    }
}

pub(super) async fn delete(session: &mut Session<'_>, consumer: ConsumerKey) -> Result<()> {
    for delete in [
        query!("statements/delete_consumer_acknowledgements"),
        query!("statements/delete_lanes"),
        query!("statements/delete_consumer_rows"),
        query!("statements/delete_consumer_unreadable"),
        query!("statements/delete_consumer_skipped"),
        query!("statements/delete_consumer_members"),
        query!("statements/delete_consumer"),
    ] {
        session.run(delete.bind(consumer)).await?;
    }
    Ok(())
}

fn dead_letter(row: &Row) -> Result<(DeadLetter, usize)> {
    let (reference, consumer) = (row.get("reference")?, row.get("consumer_id")?);
    let (history, (record, weight)) = (codec::history(row)?, codec::weighed_record(row)?);
    Ok((
        DeadLetter::new(
            reference,
            consumer,
            row.get("lane")?,
            record,
            history,
            row.get("resubmitted_at")?,
        ),
        weight,
    ))
}
