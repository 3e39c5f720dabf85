//! The store's account of each partition: its history, and where the forwarder has put our events.
//! The log keeps an event for as long as the ledger has it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::history::{History, Placement};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::partition::PartitionId;
use crate::store::inspect::Arrivals;
use crate::store::row::only_row;
use crate::store::sql::session::Session;
use crate::store::sql::source_overview::partition_id;
use crate::store::sql::{SqlStore, codec, query};

/// Events that one batch has put into one partition, at rising offsets, and so into one log.
pub(super) struct Written {
    /// How many the topic's keys were spread over.
    pub partitions: u32,
    /// Each one's offset and position.
    pub places: Vec<(i64, Position)>,
    /// Of the last.
    pub digest: u32,
}

/// A row of the ledger that no node has yet found in Kafka.
#[derive(Clone, Copy)]
pub(super) struct Unverified {
    pub id: i64,
    pub first_offset: i64,
    pub last_offset: i64,
    pub digest: u32,
}

/// What the store has on a partition.
#[derive(Clone, Default)]
pub(super) struct Watermark {
    /// The history as it was read, or empty if there was none.
    stored: String,
    pub history: History,
    pub arrivals: Arrivals,
    pub gone: bool,
    pub verified_through: i64,
    pub unverified: Vec<Unverified>,
}

impl Watermark {
    pub fn is_blank(&self) -> bool {
        self.history == History::default() && self.unverified.is_empty()
    }

    pub fn is_new(&self) -> bool {
        self.stored.is_empty()
    }

    /// The last row of the ledger that it has.
    pub fn last_row(&self) -> i64 {
        self.unverified.last().map_or(self.verified_through, |it| it.id)
    }

    /// Writes it, and deletes the verified rows that end below `passed`. It says whether the
    /// store still had the history that was read.
    pub async fn save(
        &self,
        session: &mut Session<'_>,
        id: &PartitionId,
        passed: i64,
    ) -> Result<bool> {
        if self.is_new() {
            add_watermarks(session, [id]).await?;
        }
        let replace = query!("statements/replace_watermark").bind(&*id.topic).bind(id.number);
        let replace = replace.bind(&*self.stored).bind(codec::to_json(&self.history));
        let replace = replace.bind(self.history.end).bind(self.verified_through);
        if session.run(replace.bind(codec::to_json(&self.arrivals)).bind(self.gone)).await? == 0 {
            return Ok(false);
        }
        let prune = query!("statements/prune_forwarded").bind(&*id.topic).bind(id.number);
        session.run(prune.bind(self.verified_through).bind(passed)).await.map(|_| true)
    }
}

pub(super) async fn watermarks(store: &SqlStore) -> Result<BTreeMap<PartitionId, Watermark>> {
    let (mut session, mut all) = (store.reader().await?, BTreeMap::new());
    for row in session.fetch(query!("statements/list_watermarks")).await? {
        // Format 1 knew only the end.
        let end = row.get("end_offset")?;
        let watermark = Watermark {
            stored: row.get::<Option<String>>("history")?.unwrap_or_default(),
            history: row
                .json::<Option<History>>("history")?
                .unwrap_or(History { end, ..History::default() }),
            arrivals: row.json("arrivals")?,
            gone: row.get("gone")?,
            verified_through: row.get("verified_through")?,
            unverified: Vec::new(),
        };
        all.insert(partition_id(&row)?, watermark);
    }
    for row in session.fetch(query!("statements/list_unverified")).await? {
        all.entry(partition_id(&row)?).or_default().unverified.push(Unverified {
            id: row.get("id")?,
            first_offset: row.get("first_offset")?,
            last_offset: row.get("last_offset")?,
            digest: row.get("digest")?,
        });
    }
    session.commit().await.map(|()| all)
}

async fn add_watermarks<'a>(
    session: &mut Session<'_>,
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Result<()> {
    let rows = partitions.into_iter().map(|it| [(*it.topic).into(), it.number.into()]);
    let add = query!("statements/add_watermarks").given(&["topic", "number"], rows);
    session.run(add).await.map(drop)
}

pub(super) async fn note(
    session: &mut Session<'_>,
    all: &BTreeMap<PartitionId, Vec<Written>>,
) -> Result<()> {
    add_watermarks(session, all.keys()).await?;
    let runs = all.iter().flat_map(|(id, runs)| runs.iter().map(move |run| (id, run)));
    let rows = runs.map(|(id, Written { partitions, places, digest })| {
        let (offsets, positions) = (places.iter().map(|it| it.0), places.iter().map(|it| it.1));
        [
            (*id.topic).into(),
            id.number.into(),
            (*partitions).into(),
            offsets.min().into(),
            places.last().map(|it| it.0).into(),
            positions.clone().min().into(),
            positions.max().into(),
            (*digest).into(),
            codec::to_json(places),
        ]
    });
    let columns = [
        "topic",
        "number",
        "partitions",
        "first_offset",
        "last_offset",
        "first_position",
        "last_position",
        "digest",
        "places",
    ];
    session.run(query!("statements/add_forwarded").given(&columns, rows)).await.map(drop)
}

/// The partition's events in the order of writing, and the last row that they come from.
pub(super) async fn placements(
    session: &mut Session<'_>,
    id: &PartitionId,
    verified_through: i64,
) -> Result<(Vec<Placement>, i64)> {
    let (mut all, mut last_row) = (Vec::new(), verified_through);
    for row in
        session.fetch(query!("statements/list_forwarded").bind(&*id.topic).bind(id.number)).await?
    {
        let row_id: i64 = row.get("id")?;
        let (places, verified) =
            (row.json::<Vec<(i64, Position)>>("places")?, row_id <= verified_through);
        all.extend(places.into_iter().map(|(offset, position)| Placement {
            offset,
            position,
            verified,
        }));
        last_row = last_row.max(row_id);
    }
    Ok((all, last_row))
}

/// What decides over how many of a topic's partitions its events go.
pub(super) struct Routing {
    /// Whether any of its consumers has this ordering.
    pub fifo: bool,
    pub keyed: bool,
    /// Of the newest events that some consumer has yet to pass.
    pub partitions: Option<u32>,
    /// For how long the oldest of those has been in Kafka.
    pub waited: Duration,
}

pub(super) async fn routing(store: &SqlStore, topic: &str) -> Result<Routing> {
    let row = only_row(store.read_rows(query!("statements/read_routing").bind(topic)).await?)?;
    let (now, oldest): (SystemTime, Option<SystemTime>) = (row.get("now")?, row.get("oldest")?);
    let waited = oldest.and_then(|it| now.duration_since(it).ok()).unwrap_or_default();
    Ok(Routing {
        fifo: row.get("fifo")?,
        keyed: row.get("keyed")?,
        partitions: row.get("partitions")?,
        waited,
    })
}
