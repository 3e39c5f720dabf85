//! Each transfer's saga ends exactly once, and hears of its credit exactly once.

use std::collections::BTreeMap;

use eventbus_tests::bank::Outcome::{Compensated, Confirmed, CreditedLate};
use eventbus_tests::bank::is_announced;

use super::{History, Violation};

pub fn check(history: &History) -> Vec<Violation> {
    let transfers = history.orders.iter().filter(|order| order.cents != 0);
    let mut outcomes = BTreeMap::from_iter(transfers.map(|order| (order.serial, (true, vec![]))));
    for &(serial, outcome) in &history.outcomes {
        outcomes.entry(serial).or_default().1.push(outcome);
    }
    let wrong = outcomes.into_iter().filter(|(serial, (is_transfer, outcomes))| {
        let is_sound = match outcomes[..] {
            [Confirmed] | [Compensated, CreditedLate] => is_announced(*serial),
            [Compensated] => !is_announced(*serial),
            _ => false,
        };
        !(*is_transfer && is_sound)
    });
    wrong.map(|(serial, _)| Violation::WronglyConcluded(serial)).collect()
}
