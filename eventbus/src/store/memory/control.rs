use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;

use super::rows::Rows;
use super::{Consumer, MemoryStore, State};
use crate::consumer::dead_letter::{DeadLetter, DeadLetterFilter};
use crate::consumer::progress::{DeliveryState, PendingDelivery};
use crate::error::{Error, Result};
use crate::scheduler::seeking::Seek;
use crate::store::Control;

impl Consumer {
    /// Says whether there was one that may be carried out.
    pub(super) fn carry_out_seek(&mut self) -> bool {
        let may_seek = self.stored.may_seek_now();
        let Some(target) = self.stored.seek.take_if(|_| may_seek) else { return false };
        self.rows.seek(target);
        let lane = self.lane();
        (lane.cursor, lane.lease.token) = (target.cursor, lane.lease.token + 1);
        true
    }
}

impl State {
    fn consumer(&mut self, id: &str) -> Result<&mut Consumer> {
        let found = self.consumers.values_mut().find(|consumer| consumer.stored.id == id);
        found.ok_or_else(|| Error::UnknownConsumer(id.to_owned()))
    }
}

impl MemoryStore {
    /// Takes out the dead letters, hands each to `then`, and counts them.
    fn take_dead(
        &self,
        references: &[&str],
        then: impl Fn(&mut Rows, PendingDelivery),
    ) -> Result<usize> {
        let references: HashSet<_> = references.iter().copied().collect();
        self.revise(|state| {
            let mut taken = 0;
            for consumer in state.consumers.values_mut() {
                let chosen = consumer.rows.dead().filter(|(_, it, _)| references.contains(it));
                for place in chosen.map(|(place, ..)| place).collect::<Vec<_>>() {
                    if let Some(row) = consumer.rows.remove(place) {
                        then(&mut consumer.rows, row);
                        consumer.stored.rows_revision += 1;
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
            let consumer = state.consumer(consumer)?;
            consumer.stored.paused = paused;
            consumer.carry_out_seek();
            Ok(())
        })
    }

    async fn seek(&self, consumer: &str, to: Seek) -> Result<()> {
        self.revise(|state| {
            let around =
                if let Seek::Time(time) = to { state.log.around(time) } else { Default::default() };
            let log = state.log.bounds();
            let retention = state.retention.clone();
            let consumer = state.consumer(consumer)?;
            retention.check_seek(&consumer.stored, to)?;
            consumer.stored.check_seekable()?;
            consumer.stored.seek = Some(to.target(&consumer.stored, log, around)?);
            consumer.rows.resubmitted.clear();
            consumer.carry_out_seek();
            Ok(())
        })
    }

    async fn delete_consumer(&self, consumer: &str) -> Result<()> {
        self.revise(|state| {
            let stored = &state.consumer(consumer)?.stored;
            let key = stored.check_deletable().map(|()| stored.key)?;
            state.consumers.remove(&key);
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
            DeadLetter::new(
                it.reference.into(),
                it.consumer.into(),
                it.bookmark.lane,
                record,
                history,
                it.resubmitted_at,
            )
        });
        Ok(letters.collect())
    }

    async fn resubmit(&self, references: &[&str]) -> Result<usize> {
        self.take_dead(references, |rows, mut row| {
            (row.history.attempts, row.state) = (0, DeliveryState::RetryAfter(Duration::ZERO));
            rows.resubmitted.insert((row.group.hash, row.record.position));
            rows.resubmitted_at
                .insert((row.group.hash, row.record.position), self.node_config.clock.time());
            rows.put(row, self.node_config.clock.instant());
        })
    }

    async fn discard(&self, references: &[&str]) -> Result<usize> {
        self.take_dead(references, |_, _| {})
    }
}
