//! Which group and lane an event belongs to. Both are part of the stored format.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::consumer::config::Ordering;
use crate::consumer::definition::Definition;
use crate::consumer::saga::{is_overdue, unwrap_early};
use crate::event::record::{Position, Record};

/// Two keys whose hashes collide share a group, which only orders them more strictly.
pub(crate) fn group_hash(ordering: Ordering, position: Position, key: Option<&str>) -> i64 {
    match ordering {
        Ordering::Fifo => 0,
        Ordering::Unordered => position,
        Ordering::Keyed => key_hash(key.unwrap_or_default()),
    }
}

/// The same, as the node that runs the consumer knows it. It may call the user's `key` function.
pub(crate) fn group_hash_for(Definition { config, saga, .. }: &Definition, record: &Record) -> i64 {
    let own = match saga {
        // In a group of its own, it does not hold up a start that comes after it was parked.
        Some(_) if is_overdue(&record.envelope) => Some(record.envelope.id.as_str().into()),
        Some(saga) => {
            saga.target_of(record).ok().map(|it| it.key).or_else(|| saga.likely_key(record))
        }
        None => config.key.as_ref().and_then(|key| key.of(record)).map(Into::into),
    };
    group_hash(config.ordering, record.position, own.as_deref().or(record.envelope.key()))
}

/// An event from a source as the consumer takes it, after the hash of its group.
pub(crate) fn admitted(definition: &Definition, record: Arc<Record>) -> (i64, Arc<Record>) {
    let early = definition.saga.as_ref().and_then(|_| unwrap_early(&record));
    let record = early.map_or(record, Arc::new);
    (group_hash_for(definition, &record), record)
}

fn key_hash(key: &str) -> i64 {
    xxh3_64(key.as_bytes()).cast_signed()
}

/// The hash is mixed again so that an event type which comes at every n-th position of the log
/// still spreads over all lanes.
pub(crate) fn lane_number(group_hash: i64, lanes: u32) -> u32 {
    (xxh3_64(&group_hash.to_le_bytes()) % u64::from(lanes.max(1))) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_that_stores_rely_on_never_change() {
        // The first figure is XXH3's published value for empty input.
        assert_eq!(key_hash("").cast_unsigned(), 0x2D06_8005_38D3_94C2);
        let lanes = ["", "7", "account-42", "ключ"].map(|key| lane_number(key_hash(key), 32));
        assert_eq!(lanes, [25, 17, 17, 19]);
    }
}
