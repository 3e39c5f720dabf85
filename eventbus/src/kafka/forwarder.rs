//! Forwarding one batch of the log. The events of a topic that takes none are set aside, so that
//! the other topics go on, and [`catching_up`](super::catching_up) sends them later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::FORWARDER;
use super::sender::Sender;
use super::source::KafkaSource;
use crate::consumer::failure::Failure;
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::scheduler::membership::ConsumerKey;
use crate::store::sql::query;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// The forwarder's one lane, as the store has it.
pub(super) struct ForwarderLane {
    pub consumer: ConsumerKey,
    pub id: LaneId,
    pub cursor: Position,
    /// This node holds it, and it is not paused.
    pub runs_here: bool,
}

impl KafkaSource {
    pub(super) async fn forwarder_lane(&self) -> Result<Option<ForwarderLane>> {
        let rows = self.sql.read_rows(query!("statements/read_forwarder").bind(FORWARDER)).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let is_held = row.get::<Option<&str>>("holder")? == Some(&self.sql.node_config.node);
        let runs_here = is_held && !row.get::<bool>("paused")?;
        Ok(Some(ForwarderLane {
            consumer: row.get("key")?,
            id: row.get("id")?,
            cursor: row.get("cursor")?,
            runs_here,
        }))
    }
}

pub(crate) struct Forwarder {
    store: Arc<KafkaSource>,
    sender: Sender,
}

impl Forwarder {
    pub fn new(store: Arc<KafkaSource>, connect: bool) -> Result<Self> {
        Ok(Self { sender: Sender::new(store.clone(), connect)?, store })
    }

    /// Succeeds once every record is in Kafka or set aside. Only a refusal counts as an attempt.
    pub async fn forward(&mut self, records: &[&Record]) -> Result<(), Failure> {
        self.sender.turn_to(records);
        let outcome = self.send_or_set_aside(records).await;
        self.store.sending.report(&outcome);
        if let Err(error) = outcome {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            return Err(Failure::refunded(error));
        }
        let refusal = records.iter().find_map(|it| self.sender.answer(it)?.clone().err());
        if refusal.is_none() || records.len() == 1 {
            self.sender.forget_answers(records);
        }
        refusal.map_or(Ok(()), |refusal| Err(Failure::permanent(refusal)))
    }

    async fn send_or_set_aside(&mut self, records: &[&Record]) -> Result<()> {
        let (store, sender) = (&self.store, &mut self.sender);
        let _turn = store.forwarding.lock().await;
        let behind: BTreeSet<_> = store
            .sql
            .unforwarded()
            .await?
            .iter()
            .map(|it| store.cluster.topics.of(&it.name))
            .collect();
        // A resubmitted event is behind the cursor. It has no place in a range of the log, so it
        // is sent now or parked again.
        let cursor =
            async || store.forwarder_lane().await.map(|lane| lane.map_or(0, |it| it.cursor));
        let passed = if behind.is_empty() { 0 } else { cursor().await? };
        let may_go =
            |it: &&Record| it.position <= passed || !behind.contains(&*sender.topic_of(it));
        let going: Vec<_> = records.iter().copied().filter(may_go).collect();
        let blocked = sender.send(&going).await?;
        let unsent: Vec<_> = records.iter().filter(|it| sender.answer(it).is_none()).collect();
        if unsent.is_empty() {
            return Ok(());
        }

        let passed = cursor().await?;
        let mut ranges = BTreeMap::new();
        for record in unsent.iter().filter(|it| it.position > passed) {
            ranges.entry(record.envelope.name()).or_insert((record.position - 1, 0)).1 =
                record.position;
        }
        let rows = ranges
            .into_iter()
            .map(|(name, (after, through))| [name.into(), after.into(), through.into()]);
        let mut session = store.sql.begin().await?;
        session
            .run(
                query!("statements/set_aside")
                    .given(&["name", "after_position", "through_position"], rows),
            )
            .await?;
        session.commit().await?;
        for record in unsent {
            let cause = blocked.get(&*sender.topic_of(record)).cloned().flatten();
            let refusal = || {
                cause.unwrap_or_else(|| "its topic is gaining partitions; resubmit it".to_owned())
            };
            sender
                .set_answer(record, if record.position > passed { Ok(()) } else { Err(refusal()) });
        }
        if !blocked.is_empty() {
            store.set_aside.notify_one();
        }
        Ok(())
    }
}
