//! Which strand and lane an event belongs to. Both are part of the stored format.

use xxhash_rust::xxh3::xxh3_64;

use crate::vocabulary::config::Ordering;
use crate::vocabulary::record::Position;

/// Two keys whose hashes collide share a strand, which only orders them more strictly.
pub(crate) fn strand_hash(ordering: Ordering, position: Position, key: Option<&str>) -> i64 {
    match ordering {
        Ordering::Fifo => 0,
        Ordering::Unordered => position,
        Ordering::Keyed => key_hash(key.unwrap_or_default()),
    }
}

fn key_hash(key: &str) -> i64 {
    xxh3_64(key.as_bytes()).cast_signed()
}

/// The hash is mixed again so that an event type which comes at every n-th position of the log
/// still spreads over all lanes.
pub(crate) fn lane_number(strand_hash: i64, lanes: u32) -> u32 {
    (xxh3_64(&strand_hash.to_le_bytes()) % u64::from(lanes.max(1))) as u32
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
