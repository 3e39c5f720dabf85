//! Each transfer is booked exactly once, in its account's order.

use std::collections::HashMap;

use super::{History, Orders, Violation, overtaken};

pub fn check(history: &History, orders: &Orders) -> Vec<Violation> {
    let mut owed: HashMap<_, i32> = HashMap::new();
    let mut balances = vec![0; history.balances.len()];
    for order in history.orders.iter().filter(|order| order.cents != 0) {
        for (account, cents) in [(order.account, -order.cents), (order.payee, order.cents)] {
            owed.insert((order.serial, account, cents), 1);
            balances[account as usize] += cents;
        }
    }
    let (mut debits, mut credits) = (Vec::new(), Vec::new());
    for booking in &history.bookings {
        *owed.entry((booking.serial, booking.account, booking.cents)).or_default() -= 1;
        let side = if booking.cents < 0 { &mut debits } else { &mut credits };
        side.extend(orders.get(&booking.serial).copied());
    }

    let misbooked = owed.into_iter().filter(|(_, count)| *count != 0);
    let mut violations: Vec<_> =
        misbooked.map(|((serial, ..), _)| Violation::Misbooked(serial)).collect();
    // Debits publish the credits, so those from one payer reach a payee in the payer's order.
    let late_debits = overtaken(&debits, |order| (order.account, order.sequence));
    let late_credits = overtaken(&credits, |order| ((order.account, order.payee), order.sequence));
    let late = late_debits.into_iter().chain(late_credits);
    violations.extend(late.map(|order| Violation::BookedOutOfOrder(order.serial)));
    let wrong =
        (0..balances.len()).filter(|&account| balances[account] != history.balances[account]);
    violations.extend(wrong.map(|account| Violation::WrongBalance { account }));
    violations
}
