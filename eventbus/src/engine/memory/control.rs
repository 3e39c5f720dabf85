use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;

use super::rows::Rows;
use super::{MemoryStore, State};
use crate::engine::roster::{ConsumerKey, ConsumerState};
use crate::engine::store::{Control, Seek};
use crate::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::{Row, RowState};

impl MemoryStore {
    fn key_of(&self, state: &State, id: &str) -> Result<ConsumerKey> {
        ConsumerState::require(&state.survey(&self.tenancy.node), id).map(|consumer| consumer.key)
    }

    /// Takes out the dead letters, hands each to `then`, and counts them.
    fn take_dead(&self, references: &[&str], then: impl Fn(&mut Rows, Row)) -> Result<usize> {
        let references: HashSet<_> = references.iter().copied().collect();
        self.revise(|state| {
            let mut taken = 0;
            for consumer in state.consumers.values_mut() {
                let chosen = consumer.rows.dead().filter(|(_, it, _)| references.contains(it));
                for place in chosen.map(|(place, ..)| place).collect::<Vec<_>>() {
                    if let Some(row) = consumer.rows.remove(place) {
                        then(&mut consumer.rows, row);
                        consumer.rows_revision += 1;
                        taken += 1;
                    }
                }
            }
            Ok(taken)
        })
    }
}

#[async_trait]
impl Control for MemoryStore {
    async fn set_paused(&self, consumer: &str, paused: bool) -> Result<()> {
        self.revise(|state| {
            let key = self.key_of(state, consumer)?;
            state.consumers.entry(key).and_modify(|consumer| consumer.paused = paused);
            Ok(())
        })
    }

    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        self.revise(|state| {
            let key = self.key_of(state, consumer)?;
            let first_since =
                if let Seek::Time(time) = to { state.log.first_since(time) } else { None };
            let cursor = to.cursor(state.log.pruned, state.log.head(), first_since);
            state.consumers.entry(key).and_modify(|consumer| {
                let backward = cursor < consumer.cursor;
                consumer.rows.retain(|position, dead| position <= cursor && (dead || backward));
                (consumer.cursor, consumer.token) = (cursor, consumer.token + 1);
            });
            Ok(())
        })
    }

    async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        self.revise(|state| {
            let survey = state.survey(&self.tenancy.node);
            let consumer = ConsumerState::require(&survey, consumer)?;
            consumer.check_deletable()?;
            state.consumers.remove(&consumer.key);
            Ok(())
        })
    }

    async fn dead_letters(
        &self,
        filter: &DeadLetterFilter,
        limit: usize,
    ) -> Result<Vec<DeadLetter>> {
        let state = self.state.lock();
        let letters = state.parked(filter).into_iter().take(limit).map(|it| {
            let (record, history) = (it.row.record.clone(), it.row.history.clone());
            DeadLetter::new(it.reference.into(), it.consumer.into(), it.rank.lane, record, history)
        });
        Ok(letters.collect())
    }

    async fn resubmit(&self, references: &[&str]) -> Result<usize> {
        self.take_dead(references, |rows, mut row| {
            (row.history.attempts, row.state) = (0, RowState::RetryAfter(Duration::ZERO));
            rows.put(row, self.tenancy.clock.instant());
        })
    }

    async fn discard(&self, references: &[&str]) -> Result<usize> {
        self.take_dead(references, |_, _| {})
    }
}
