//! The events that wait for a release that can read them.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::SqlStore;
use super::deliveries::given_leases;
use super::session::Session;
use crate::consumer::progress::{Lease, Progress};
use crate::error::Result;
use crate::scheduler::membership::ConsumerKey;

const RECALL_STEP: usize = 10_000;

/// It is part of the stored format.
fn hash(name: &str) -> i64 {
    xxh3_64(name.as_bytes()).cast_signed()
}

/// Records the names of the rows that are set aside, and says whether any is new.
pub(super) async fn note(session: &mut Session<'_>, progress: &Progress) -> Result<bool> {
    let rows = progress.rows.iter().filter(|row| row.unreadable);
    let Some(first) = rows.clone().next() else { return Ok(false) };
    let names = rows.map(|row| row.record.envelope.name());
    // In the order of their hashes, so that rival saves cannot deadlock.
    let names: BTreeMap<_, _> = names.map(|name| (hash(name), name)).collect();
    let names = names.into_iter().map(|(hash, name)| [hash.into(), name.into()]);
    let note = query!("statements/note_unreadable").bind(first.group.lane);
    let noted = session.fetch(note.given(&["name_hash", "name"], names)).await?;
    noted.iter().try_fold(false, |any, is_new| Ok(any | is_new.value::<bool>()?))
}

pub(super) async fn recall(
    store: &SqlStore,
    consumer: ConsumerKey,
    name: &str,
    leases: &[Lease],
) -> Result<bool> {
    let mut session = store.begin().await?;
    let held =
        session.numbers(given_leases(query!("statements/lock_leased_lanes"), leases)).await?;
    session.run(query!("statements/lock_unreadable").bind(consumer).bind(hash(name))).await?;
    let recall = query!("statements/recall_rows").bind(consumer).bind(name).bind(RECALL_STEP);
    let recalled = session.run(recall.given_list("lane", held)).await?;
    let forget = query!("statements/forget_unreadable").bind(consumer).bind(hash(name)).bind(name);
    if session.run(forget).await? > 0 {
        session.commit_revision().await?;
    } else {
        session.commit().await?;
    }
    Ok(recalled > 0)
}
