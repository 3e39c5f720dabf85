//! Every repeated delivery needs a fault of its own to explain it.

use std::collections::{HashMap, HashSet};

use eventbus_tests::bank::{Fault, LEASE, Line, NodeId, Note, Observer};

use super::{History, Verdict, Violation};

/// A delivery that is this many milliseconds old should have been saved, even on a slow machine.
pub const LONGEST_UNSAVED: u64 = 10_000;

/// How long after a fault a node may still work, unaware that it has lost its lease.
pub const AFTERMATH: u64 = LEASE.as_millis() as u64;

struct Incident {
    fault: Fault,
    victim: Option<NodeId>,
    began: u64,
    ended: Option<u64>,
}

impl Incident {
    fn lasted_until(&self, moment: u64) -> bool {
        self.ended.is_none_or(|ended| moment <= ended + AFTERMATH)
    }

    /// How many repeats of an event it explains; it is asked only if it began before the `repeat`.
    /// A consumer that it set back reads all the `copies` again, and a forwarder adds one.
    fn allowance(&self, earlier: &Line, repeat: &Line, copies: usize, resends: bool) -> usize {
        let hits = |line: &Line| self.victim.is_none_or(|victim| victim == line.node);
        let hit_a_consumer = self.lasted_until(earlier.at) && (hits(earlier) || hits(repeat));
        let is_recent = earlier.at + LONGEST_UNSAVED >= self.began;
        usize::from(is_recent) * (usize::from(hit_a_consumer) * copies + usize::from(resends))
    }
}

pub fn check(observer: Observer, history: &History, verdict: &mut Verdict) {
    let mut incidents: Vec<Incident> = Vec::new();
    let (mut last_delivery, mut used) = (HashMap::new(), HashSet::new());
    let mut forwarded_since = HashMap::new();
    for line in &history.journal {
        match line.note {
            Note::Publishing(ref serials) if history.forwarded => {
                forwarded_since.extend(serials.iter().map(|serial| (*serial, line.at)));
            }
            Note::FaultBegins(fault, victim) => {
                incidents.push(Incident { fault, victim, began: line.at, ended: None });
            }
            Note::FaultEnds => incidents.last_mut().unwrap().ended = Some(line.at),
            Note::Handled(by, serial) if by == observer => {
                let Some(earlier) = last_delivery.insert(serial, line) else { continue };
                let mut copies = 1;
                let cause = incidents.iter().enumerate().find(|(number, incident)| {
                    // Any node may be the one that forwards to Kafka, and could have sent the
                    // event at any time since it was published.
                    let since = forwarded_since.get(&serial);
                    let resends = since.is_some_and(|since| incident.lasted_until(*since));
                    let allowance = incident.allowance(earlier, line, copies, resends);
                    copies += usize::from(resends);
                    (0..allowance).any(|nth| used.insert((*number, nth, serial)))
                });
                match cause {
                    Some((_, cause)) => *verdict.repeats.entry(cause.fault).or_default() += 1,
                    None => verdict.violations.push(Violation::UnexplainedRepeat(observer, serial)),
                }
            }
            _ => {}
        }
    }
}
