//! The order of first deliveries.

use std::collections::HashMap;

use eventbus_tests::bank::{Line, Note, Observer};

use super::{Order, Rule, Violation, overtaken};

pub fn check(observer: Observer, firsts: &[&Order], journal: &[Line]) -> Vec<Violation> {
    let rules: &[Rule] = match observer {
        Observer::Fifo => &[Rule::Transaction, Rule::Account, Rule::RealTime],
        Observer::Keyed => &[Rule::Account],
        Observer::Unordered => &[],
    };
    let broken = |&rule| {
        let late = match rule {
            Rule::Transaction => overtaken(firsts, |order| (order.transaction, order.serial)),
            Rule::Account => overtaken(firsts, |order| (order.account, order.sequence)),
            Rule::RealTime => overtaken_in_real_time(firsts, journal),
        };
        late.into_iter().map(move |order| Violation::Overtaken(observer, order.serial, rule))
    };
    rules.iter().flat_map(broken).collect()
}

fn overtaken_in_real_time<'o>(firsts: &[&'o Order], journal: &[Line]) -> Vec<&'o Order> {
    let (mut published, mut committed) = (HashMap::new(), HashMap::new());
    for (moment, line) in journal.iter().enumerate() {
        match &line.note {
            Note::Publishing(serials) => published.extend(serials.iter().map(|it| (*it, moment))),
            Note::Committed(serials) => committed.extend(serials.iter().map(|it| (*it, moment))),
            _ => {}
        }
    }
    let mut latest_published = 0;
    let is_late = |order: &&Order| {
        latest_published = published[&order.serial].max(latest_published);
        // A publisher that died or lost its connection may never have seen its commit.
        committed.get(&order.serial).is_some_and(|moment| *moment < latest_published)
    };
    firsts.iter().copied().filter(is_late).collect()
}
