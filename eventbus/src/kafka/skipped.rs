//! Counting the records that are no event of any consumer's.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::source::KafkaSource;
use crate::consumer::progress::LaneId;
use crate::error::Result;
use crate::event::message::Selection;
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::store::sql::query;

const METRIC: &str = "eventbus_skipped_total";

/// Whose count it is: a consumer's key and ID, a topic, and a reason.
pub(super) type Counter = (ConsumerKey, String, Arc<str>, &'static str);

#[derive(Default)]
pub(super) struct Skipped {
    /// What any consumer of the store takes or ignores.
    known: Mutex<Arc<Selection>>,
    /// A lane that is opened again reads some records twice.
    counted_through: Mutex<HashMap<LaneId, Position>>,
    unsaved: Mutex<BTreeMap<Counter, i64>>,
}

impl Skipped {
    pub fn notice(&self, snapshot: &[ConsumerState]) {
        let readers =
            snapshot.iter().filter(|it| it.partitioned.is_some()).map(|it| &it.subscription);
        *self.known.lock() = Arc::new(
            readers.flat_map(|it| it.takes.entries().chain(it.ignores.entries())).collect(),
        );
    }

    pub fn known(&self) -> Arc<Selection> {
        self.known.lock().clone()
    }

    /// Counts the records at these positions of a lane, each for its reason.
    pub fn count(
        &self,
        lane: LaneId,
        records: &[(Position, &'static str)],
        counter: impl Fn(&'static str) -> Counter,
    ) {
        let Some((last, _)) = records.last() else { return };
        let mut all = self.counted_through.lock();
        let (through, mut counts) = (all.entry(lane).or_default(), BTreeMap::<_, i64>::new());
        for (_, reason) in records.iter().filter(|(position, _)| position > through) {
            *counts.entry(*reason).or_default() += 1;
        }
        *through = (*through).max(*last);
        self.add(counts.into_iter().map(|(reason, count)| (counter(reason), count)));
    }

    fn add(&self, counts: impl IntoIterator<Item = (Counter, i64)>) {
        let mut unsaved = self.unsaved.lock();
        counts
            .into_iter()
            .for_each(|(counter, count)| *unsaved.entry(counter).or_default() += count);
    }
}

impl KafkaSource {
    pub(super) async fn save_skipped(&self) -> Result<()> {
        let counts = std::mem::take(&mut *self.skipped.unsaved.lock());
        if counts.is_empty() {
            return Ok(());
        }
        let rows = counts.iter().map(|((key, _, topic, reason), count)| {
            [(*key).into(), (**topic).into(), (*reason).into(), (*count).into()]
        });
        let add = query!("statements/add_skipped")
            .given(&["consumer", "topic", "reason", "records"], rows);
        let saved = async {
            let mut session = self.sql.begin().await?;
            session.run(add).await?;
            session.commit().await
        };
        if let Err(error) = saved.await {
            self.skipped.add(counts);
            return Err(error);
        }
        metrics::describe_counter!(
            METRIC,
            "Records in Kafka that were no event of any consumer's."
        );
        for ((_, consumer, topic, reason), count) in counts {
            metrics::counter!(METRIC, "consumer" => consumer, "topic" => topic, "reason" => reason)
                .increment(count.unsigned_abs());
        }
        Ok(())
    }
}
