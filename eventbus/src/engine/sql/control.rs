//! An operator's commands.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::connection::{Row, only_row};
use super::deliveries::given_places;
use super::inspect::{choosing, query_with, sought};
use super::registration::lock_log_bounds;
use super::session::Session;
use super::statement::Query;
use super::{SqlStore, codec, roster};
use crate::engine::partition::{Floor, SeekRequest};
use crate::engine::roster::ConsumerState;
use crate::engine::store::{Control, Seek};
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::Position;
use crate::vocabulary::time;

#[async_trait]
impl Control for SqlStore {
    async fn set_paused(&self, consumer: &str, paused: bool) -> Result<()> {
        let mut session = self.begin().await?;
        let key = find(&mut session, consumer).await?.key;
        session.run(query!("statements/lock_meta")).await?;
        session.run(query!("statements/set_paused").bind(key).bind(paused)).await?;
        session.commit_revision().await
    }

    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        let mut session = self.begin().await?;
        let consumer = find(&mut session, consumer).await?;
        let key = consumer.key;
        session.run(query!("statements/lock_lanes").bind(key)).await?;
        let (pruned, head) = lock_log_bounds(&mut session).await?;
        let first_since = match to {
            Seek::Time(time) => {
                let first = query!("statements/find_first_since").bind(time);
                only_row(session.fetch(first).await?)?.optional_int()?
            }
            _ => None,
        };
        let cursor = to.cursor(pruned, head, first_since);
        if consumer.kafka.is_some() {
            return request_seek(session, &consumer, to, cursor, pruned).await;
        }
        session.run(query!("statements/seek_rows").bind(key).bind(cursor)).await?;
        session.run(query!("statements/seek_acknowledgements").bind(key)).await?;
        session.run(query!("statements/seek_lanes").bind(key).bind(cursor)).await?;
        session.commit_revision().await
    }

    async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        let mut session = self.begin().await?;
        // The lock keeps a node from joining between the check and the deletion.
        session.run(query!("statements/lock_meta")).await?;
        let consumer = find(&mut session, consumer).await?;
        consumer.check_deletable()?;
        for delete in [
            query!("statements/delete_consumer_acknowledgements"),
            query!("statements/delete_lanes"),
            query!("statements/delete_consumer_rows"),
            query!("statements/delete_consumer_members"),
            query!("statements/delete_consumer"),
        ] {
            session.run(delete.bind(consumer.key)).await?;
        }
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
            choosing(list, filter).bind(limit)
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
    /// `change` returns the `consumer, lane, position` of each row that it changed.
    async fn change_dead_letters(
        &self,
        change: Query<'_>,
        references: &[&str],
        deletes: bool,
    ) -> Result<usize> {
        let mut session = self.begin().await?;
        let change = change.given_list("wanted", references.iter().map(|it| sought(Some(it))));
        let (mut consumers, mut places) = (Vec::new(), Vec::new());
        for mut row in session.fetch(change).await? {
            consumers.push(row.int()?);
            places.push((row.int()?, row.int()?));
        }
        let changed = places.len();
        if changed == 0 {
            return session.commit().await.map(|()| 0);
        }
        if deletes {
            session
                .run(given_places(query!("statements/retract_acknowledgements"), places))
                .await?;
        }
        session.run(query!("statements/lock_meta")).await?;
        session
            .run(query!("statements/raise_rows_revision").given_list("changed", consumers))
            .await?;
        session.commit_revision().await.map(|()| changed)
    }
}

/// Only Kafka knows the offsets, so this stops the consumer and leaves the rest to a node that
/// can ask. `cursor` is where the seek would have come to in the log.
async fn request_seek(
    mut session: Session<'_>,
    consumer: &ConsumerState,
    to: Seek,
    cursor: Position,
    pruned: Position,
) -> Result<()> {
    let partitions = consumer.lanes.iter().filter_map(|lane| lane.partition.as_ref());
    let partitions: BTreeSet<_> = partitions.map(|partition| &partition.id).collect();
    let (request, floor) = match to {
        Seek::Earliest => (SeekRequest::Earliest, Floor::default()),
        Seek::Latest => {
            let now = only_row(session.fetch(query!("statements/read_clock")).await?)?.time()?;
            (SeekRequest::Latest { asked_at_micros: time::to_micros(now) }, Floor::at(cursor))
        }
        Seek::Time(time) => {
            // Kafka may have events since then that the log no longer does.
            let floor = if cursor > pruned { Floor::at(cursor) } else { Floor::default() };
            (SeekRequest::Time { micros: time::to_micros(time::clamped(time)) }, floor)
        }
        Seek::Position(position) if partitions.len() <= 1 => {
            (SeekRequest::Position(position.try_into().unwrap_or(Position::MAX)), Floor::default())
        }
        Seek::Position(_) => {
            return Err(Error::Refused(format!(
                "consumer {:?} reads {} Kafka partitions, and each has positions of its own; seek \
                 it to a time instead",
                consumer.id,
                partitions.len()
            )));
        }
    };
    let note = query!("statements/request_seek").bind(consumer.key);
    session.run(note.bind(codec::to_json(&floor)).bind(codec::to_json(&request))).await?;
    session.run(query!("statements/void_leases").bind(consumer.key)).await?;
    session.commit_revision().await
}

async fn find(session: &mut Session<'_>, id: &str) -> Result<ConsumerState> {
    ConsumerState::require(&roster::survey(session).await?, id).cloned()
}

fn dead_letter(mut row: Row) -> Result<(DeadLetter, usize)> {
    let (reference, consumer, lane) = (row.text()?.to_owned(), row.text()?.to_owned(), row.int()?);
    let (history, record) = (codec::history(&mut row)?, codec::record(&mut row)?);
    let weight = record.weight();
    Ok((DeadLetter::new(reference, consumer, lane, record, history), weight))
}
