//! An operator's commands.

use async_trait::async_trait;

use super::deliveries::{given_keys, group};
use super::inspect::{query_with, sought};
use super::session::Session;
use super::snapshot::snapshot;
use super::statement::Query;
use super::{SqlStore, codec, seeking};
use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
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
        self.change_dead_letters(query!("statements/resubmit"), references, false).await
    }

    async fn discard(&self, references: &[&str]) -> Result<usize> {
        self.change_dead_letters(query!("statements/discard"), references, true).await
    }
}

impl SqlStore {
    /// `change` returns the `consumer, lane, strand, position` of each row that it changed.
    async fn change_dead_letters<'a>(
        &self,
        change: Query<'a>,
        references: &[&'a str],
        deletes: bool,
    ) -> Result<usize> {
        let mut session = self.begin().await?;
        let of_chosen = |query: Query<'a>| {
            query.given_list("wanted", references.iter().map(|it| sought(Some(it))))
        };
        // A save that is under way may change which row is the first of its group.
        let locked = session.numbers(of_chosen(query!("statements/lock_parking_lanes"))).await?;
        let (mut consumers, mut places) = (Vec::new(), Vec::new());
        for row in &session.fetch(of_chosen(change)).await? {
            consumers.push(row.get::<ConsumerKey>("consumer")?);
            places.push((group(row)?, row.get::<Position>("position")?));
        }
        let changed = places.len();
        if changed == 0 {
            return session.commit().await.map(|()| 0);
        }
        if deletes {
            let keys = places.iter().map(|(group, at)| (group.lane, *at));
            session.run(given_keys(query!("statements/retract_acknowledgements"), keys)).await?;
        } else {
            // Each row itself, and the one behind it.
            let own = places.iter().filter(|it| locked.contains(&it.0.lane));
            let rows = own.flat_map(|&(it, at)| {
                [at - 1, at].map(|at| [it.lane.into(), it.hash.into(), at.into()])
            });
            session
                .run(
                    query!("statements/demote_followers")
                        .given(&["lane", "strand", "position"], rows),
                )
                .await?;
        }
        session.run(query!("statements/lock_meta")).await?;
        session
            .run(query!("statements/raise_rows_revision").given_list("changed", consumers))
            .await?;
        session.commit_revision().await.map(|()| changed)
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
