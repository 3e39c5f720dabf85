//! The checker can fail: each test spoils a sound history in one way, and names what it must find.

use eventbus_tests::bank::Observer::{Fifo, Keyed, Unordered};
use eventbus_tests::bank::Outcome::{Compensated, Confirmed, CreditedLate};
use eventbus_tests::bank::{Audit, Fault, Line, NodeId, Note, Observer, Serial};

use super::Violation::{self, *};
use super::repeats::{AFTERMATH, LONGEST_UNSAVED};
use super::{History, Order, Rule, check};
use crate::round::history::Booking;

const WORKER: NodeId = 1;
const PEER: NodeId = 2;

/// One transaction publishes 1 and 2. Another publishes 3 while that is open, and a third waits for
/// the account of 1 and publishes 4. Then 5 is rolled back, and 6 committed. 1 and 4 move money.
fn sound() -> History {
    let order = |serial, transaction, account, sequence, cents| Order {
        serial,
        transaction,
        account,
        sequence,
        payee: 1,
        cents,
    };
    let booking = |serial, account, cents| Booking { serial, account, cents };
    let mut history = History {
        journal: Vec::new(),
        orders: vec![
            order(1, 1, 0, 1, 30),
            order(2, 1, 1, 1, 0),
            order(3, 3, 2, 1, 0),
            order(4, 4, 0, 2, 5),
            order(6, 6, 3, 1, 0),
        ],
        bookings: vec![booking(1, 0, -30), booking(4, 0, -5), booking(1, 1, 30), booking(4, 1, 5)],
        balances: vec![-35, 35],
        outcomes: vec![(1, Confirmed), (4, Compensated)],
        forwarded: false,
    };
    let published = [1, 2, 3, 4, 5].map(|serial| Note::Publishing(vec![serial]));
    let committed = [vec![3], vec![1, 2], vec![4]].map(Note::Committed);
    let last = [Note::Publishing(vec![6]), Note::Committed(vec![6])];
    for note in published.into_iter().chain(committed).chain(last) {
        history.note(0, 0, note);
    }
    for observer in Observer::ALL {
        history.deliver(observer, &[1, 2, 3, 4, 6]);
    }
    history
}

impl History {
    fn note(&mut self, node: NodeId, at: u64, note: Note) {
        self.journal.push(Line { node, at, note });
    }

    /// Replaces the observer's deliveries.
    fn deliver(&mut self, observer: Observer, serials: &[Serial]) {
        self.journal.retain(|line| !matches!(line.note, Note::Handled(by, _) if by == observer));
        for serial in serials {
            self.note(WORKER, 0, Note::Handled(observer, *serial));
        }
    }

    fn fault(&mut self, at: u64, fault: Fault, victim: Option<NodeId>) {
        self.note(0, at, Note::FaultBegins(fault, victim));
        self.note(0, at, Note::FaultEnds);
    }

    fn repeat(&mut self, node: NodeId, at: u64) {
        self.note(node, at, Note::Handled(Fifo, 6));
    }
}

#[track_caller]
fn assert_finds(expected: &[Violation], spoil: impl FnOnce(&mut History)) {
    let mut history = sound();
    spoil(&mut history);
    assert_eq!(check(&history).violations, expected);
}

#[test]
fn a_sound_history_passes_in_any_order_that_the_guarantees_allow() {
    assert_finds(&[], |_| ());
    assert_finds(&[], |it| it.deliver(Fifo, &[3, 1, 4, 2, 6]));
    assert_finds(&[], |it| it.deliver(Keyed, &[6, 3, 2, 1, 4]));
    assert_finds(&[], |it| it.deliver(Unordered, &[6, 4, 3, 2, 1]));
}

#[test]
fn a_lost_event_is_found() {
    for observer in Observer::ALL {
        assert_finds(&[Lost(observer, 3)], |it| it.deliver(observer, &[1, 2, 4, 6]));
    }
    assert_finds(&[CommitVanished(5)], |it| it.note(0, 0, Note::Committed(vec![5])));
}

#[test]
fn a_delivery_of_a_rolled_back_event_is_found() {
    for observer in Observer::ALL {
        assert_finds(&[Phantom(observer, 5)], |it| it.deliver(observer, &[1, 2, 3, 4, 5, 6]));
    }
}

#[test]
fn each_kind_of_reordering_is_found() {
    assert_finds(&[Overtaken(Fifo, 1, Rule::Transaction)], |it| it.deliver(Fifo, &[2, 1, 3, 4, 6]));
    assert_finds(&[Overtaken(Fifo, 1, Rule::Account)], |it| it.deliver(Fifo, &[4, 1, 2, 3, 6]));
    assert_finds(&[Overtaken(Fifo, 3, Rule::RealTime)], |it| it.deliver(Fifo, &[1, 2, 4, 6, 3]));
    assert_finds(&[Overtaken(Keyed, 1, Rule::Account)], |it| it.deliver(Keyed, &[4, 1, 2, 3, 6]));
}

#[test]
fn a_repeat_passes_when_a_fault_explains_it() {
    for (fault, victim) in [(Fault::KillWorker, Some(WORKER)), (Fault::CrashDatabase, None)] {
        let mut history = sound();
        history.fault(1, fault, victim);
        history.repeat(PEER, 60_000);
        let verdict = check(&history);
        assert_eq!((verdict.violations, verdict.repeats), (vec![], [(fault, 1)].into()));
    }
}

#[test]
fn a_repeat_that_no_fault_explains_is_found() {
    let found = &[UnexplainedRepeat(Fifo, 6)];
    assert_finds(found, |it| it.repeat(WORKER, 1));
    // The fault came afterwards.
    assert_finds(found, |it| {
        it.repeat(PEER, 1);
        it.fault(2, Fault::CrashDatabase, None);
    });
    // It hit another node.
    assert_finds(found, |it| {
        it.fault(1, Fault::KillWorker, Some(PEER));
        it.repeat(WORKER, 2);
    });
    // The first delivery should have been saved long before it.
    assert_finds(found, |it| {
        it.fault(LONGEST_UNSAVED + 1, Fault::KillWorker, Some(WORKER));
        it.repeat(PEER, LONGEST_UNSAVED + 2);
    });
    // It was long over.
    assert_finds(found, |it| {
        it.deliver(Fifo, &[1, 2, 3, 4]);
        it.fault(0, Fault::CrashDatabase, None);
        it.repeat(WORKER, AFTERMATH + 1);
        it.repeat(WORKER, AFTERMATH + 2);
    });
    // It already explains another repeat of this event.
    assert_finds(found, |it| {
        it.fault(1, Fault::CrashDatabase, None);
        it.repeat(PEER, 2);
        it.repeat(PEER, 3);
    });
}

#[test]
fn on_kafka_a_fault_of_any_node_explains_a_repeat_of_an_event_published_before_its_end() {
    let repeat_after_fault = |it: &mut History, published| {
        it.forwarded = true;
        let is_publishing = |line: &&mut Line| matches!(line.note, Note::Publishing(_));
        it.journal.iter_mut().rfind(is_publishing).unwrap().at = published;
        it.fault(1, Fault::KillWorker, Some(PEER));
        it.repeat(WORKER, published + 2);
    };
    assert_finds(&[], |it| repeat_after_fault(it, 0));
    assert_finds(&[UnexplainedRepeat(Fifo, 6)], |it| repeat_after_fault(it, 2 * AFTERMATH));
}

#[test]
fn on_kafka_a_fault_explains_two_repeats_of_an_event_and_no_more() {
    let repeated = |it: &mut History, times| {
        it.forwarded = true;
        it.fault(1, Fault::CrashDatabase, None);
        (0..times).for_each(|_| it.repeat(WORKER, 2));
    };
    assert_finds(&[], |it| repeated(it, 2));
    assert_finds(&[UnexplainedRepeat(Fifo, 6)], |it| repeated(it, 3));
}

#[test]
fn on_kafka_a_kill_explains_its_setback_and_its_resend_whichever_nodes_they_reach() {
    assert_finds(&[], |it| {
        it.forwarded = true;
        it.fault(1, Fault::KillWorker, Some(WORKER));
        it.repeat(PEER, 2);
        it.repeat(PEER, 3);
    });
}

#[test]
fn a_status_that_is_not_true_is_found() {
    let (observer, lines) = (Unordered, sound().journal.len());
    let truth = Audit {
        observer,
        lines,
        placed: 5,
        backlog: 0,
        dead_letters: 0,
        failing: false,
        paused: false,
    };
    let waiting = Audit { placed: 6, backlog: 1, failing: true, ..truth };
    for audit in [truth, waiting] {
        assert_finds(&[], |it| it.note(0, 0, Note::Status(audit)));
    }
    for lie in [
        Audit { placed: 6, ..truth },
        Audit { placed: 6, dead_letters: 1, ..truth },
        Audit { failing: true, ..truth },
        Audit { failing: false, ..waiting },
    ] {
        assert_finds(&[FalseStatus(lie)], |it| it.note(0, 0, Note::Status(lie)));
    }
}

#[test]
fn a_transfer_that_is_not_booked_exactly_once_is_found() {
    assert_finds(&[Misbooked(4)], |it| it.bookings.push(it.bookings[3]));
    assert_finds(&[Misbooked(4)], |it| it.bookings.truncate(3));
    assert_finds(&[Misbooked(5)], |it| {
        it.bookings.push(Booking { serial: 5, account: 0, cents: -1 })
    });
    assert_finds(&[WrongBalance { account: 1 }], |it| it.balances[1] += 1);
}

#[test]
fn bookings_out_of_their_accounts_order_are_found() {
    assert_finds(&[BookedOutOfOrder(1)], |it| it.bookings.swap(0, 1));
    assert_finds(&[BookedOutOfOrder(1)], |it| it.bookings.swap(2, 3));
}

#[test]
fn a_saga_that_does_not_end_exactly_once_is_found() {
    assert_finds(&[], |it| drop(it.outcomes.splice(..1, [(1, Compensated), (1, CreditedLate)])));
    for outcome in [Confirmed, Compensated, CreditedLate] {
        for serial in [1, 2, 4] {
            assert_finds(&[WronglyConcluded(serial)], |it| it.outcomes.push((serial, outcome)));
        }
    }
    assert_finds(&[WronglyConcluded(4)], |it| it.outcomes.truncate(1));
    // The credit was lost, or never announced.
    assert_finds(&[WronglyConcluded(1)], |it| it.outcomes[0].1 = Compensated);
    assert_finds(&[WronglyConcluded(4)], |it| it.outcomes[1].1 = Confirmed);
}
