//! Compares what was committed with what was delivered. It knows nothing of the engine's tables.

mod ledger;
mod order;
mod repeats;
mod saga;
pub mod status;
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use eventbus_tests::bank::{Audit, Fault, Note, Observer, Serial};

use super::history::{History, Order};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Violation {
    /// The publisher saw its commit succeed, and the database does not have it.
    CommitVanished(Serial),
    Lost(Observer, Serial),
    /// It was delivered, but never committed.
    Phantom(Observer, Serial),
    /// It was first delivered after an event that it should have come before.
    Overtaken(Observer, Serial, Rule),
    UnexplainedRepeat(Observer, Serial),
    FalseStatus(Audit),
    /// A transfer does not have exactly one debit and one credit, or a booking has no transfer.
    Misbooked(Serial),
    BookedOutOfOrder(Serial),
    /// Its saga did not end exactly once, or did not hear of the credit exactly once.
    WronglyConcluded(Serial),
    WrongBalance {
        account: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// Events of one transaction keep their order.
    Transaction,
    /// Events of one account come in the order in which they locked its row.
    Account,
    /// What was committed before another event was published comes first.
    RealTime,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    /// Repeated deliveries, by the kind of fault that explains them.
    pub repeats: BTreeMap<Fault, usize>,
}

type Orders<'h> = HashMap<Serial, &'h Order>;

pub fn check(history: &History) -> Verdict {
    let orders: Orders = history.orders.iter().map(|order| (order.serial, order)).collect();
    let mut verdict = Verdict::default();
    for line in &history.journal {
        if let Note::Committed(serials) = &line.note {
            let vanished = serials.iter().filter(|serial| !orders.contains_key(serial));
            verdict.violations.extend(vanished.copied().map(Violation::CommitVanished));
        }
        if let Note::Status(audit) = line.note
            && !status::is_true(&audit, &history.journal)
        {
            verdict.violations.push(Violation::FalseStatus(audit));
        }
    }
    for observer in Observer::ALL {
        let mut delivered = HashSet::new();
        let mut firsts = Vec::new();
        for line in &history.journal {
            if let Note::Handled(by, serial) = line.note
                && by == observer
                && delivered.insert(serial)
            {
                match orders.get(&serial) {
                    Some(order) => firsts.push(*order),
                    None => verdict.violations.push(Violation::Phantom(observer, serial)),
                }
            }
        }
        let lost = history.orders.iter().filter(|order| !delivered.contains(&order.serial));
        verdict.violations.extend(lost.map(|order| Violation::Lost(observer, order.serial)));
        verdict.violations.extend(order::check(observer, &firsts, &history.journal));
        repeats::check(observer, history, &mut verdict);
    }
    verdict.violations.extend(ledger::check(history, &orders));
    verdict.violations.extend(saga::check(history));
    verdict
}

/// The items whose rank is below that of an earlier one in their group.
fn overtaken<'o, Group: std::hash::Hash + Eq>(
    orders: &[&'o Order],
    group_and_rank: impl Fn(&Order) -> (Group, i64),
) -> Vec<&'o Order> {
    let mut highest = HashMap::new();
    let is_late = |order: &&Order| {
        let (group, rank) = group_and_rank(order);
        let highest = highest.entry(group).or_insert(rank);
        *highest = rank.max(*highest);
        rank < *highest
    };
    orders.iter().copied().filter(is_late).collect()
}
