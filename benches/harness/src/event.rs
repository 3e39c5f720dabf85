use std::fmt::Write;

use serde::{Deserialize, Serialize};

pub(crate) const CUSTOMERS: usize = 1000;

/// About 200 bytes of JSON, a function of `id` alone.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Event {
    /// Counts from 0, in the order of publishing when there is one writer.
    pub id: i64,
    /// The key.
    pub customer: u32,
    pub sku: String,
    pub cents: i64,
    pub note: String,
}

impl Event {
    pub fn new(id: usize) -> Self {
        let mut bits = scramble(id as u64);
        let mut event = Self {
            id: id as i64,
            customer: (bits % CUSTOMERS as u64) as u32,
            sku: format!("sku-{:06}", (bits >> 10) % 1_000_000),
            cents: ((bits >> 30) % 100_000) as i64,
            note: String::with_capacity(160),
        };
        for _ in 0..6 + (bits >> 50) % 5 {
            bits = scramble(bits);
            write!(event.note, "{bits:016x}").expect("writing to a string cannot fail");
        }
        event
    }
}

/// SplitMix64, which is short enough to keep identical in Go.
fn scramble(seed: u64) -> u64 {
    let mut bits = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(id: usize) -> String {
        serde_json::to_string(&Event::new(id)).unwrap()
    }

    #[test]
    fn an_event_matches_the_sample_that_go_is_held_to() {
        assert_eq!(json(12345), include_str!("../sample.json").trim_end());
    }

    #[test]
    fn payloads_average_about_200_bytes() {
        let mean = (0..10_000).map(|id| json(id).len()).sum::<usize>() / 10_000;
        assert!((190..=210).contains(&mean), "{mean}");
    }
}
