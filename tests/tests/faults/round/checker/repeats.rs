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
    /// It is asked only if it began before the `repeat`. Any node may be the one that forwards to
    /// Kafka, and could have sent the event at any time since it was published (`forwarded_since`).
    fn explains(&self, earlier: &Line, repeat: &Line, forwarded_since: Option<u64>) -> bool {
        let hits = |line: &Line| self.victim.is_none_or(|victim| victim == line.node);
        let lasted_until = |moment| self.ended.is_none_or(|ended| moment <= ended + AFTERMATH);
        let hit_a_consumer = lasted_until(earlier.at) && (hits(earlier) || hits(repeat));
        earlier.at + LONGEST_UNSAVED >= self.began
            && (hit_a_consumer || forwarded_since.is_some_and(lasted_until))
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
                let since = forwarded_since.get(&serial).copied();
                let mut causes = incidents
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.explains(earlier, line, since));
                match causes.find(|(number, _)| used.insert((*number, serial))) {
                    Some((_, cause)) => *verdict.repeats.entry(cause.fault).or_default() += 1,
                    None => verdict.violations.push(Violation::UnexplainedRepeat(observer, serial)),
                }
            }
            _ => {}
        }
    }
}
