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

    /// Whether it can have set a consumer back, from after `earlier` to before `repeat`.
    fn sets_back(&self, earlier: &Line, repeat: &Line) -> bool {
        let hits = |line: &Line| self.victim.is_none_or(|victim| victim == line.node);
        self.lasted_until(earlier.at)
            && (hits(earlier) || hits(repeat))
            && self.is_soon_after(earlier)
    }

    fn is_soon_after(&self, line: &Line) -> bool {
        line.at + LONGEST_UNSAVED >= self.began
    }
}

/// One repeat that a fault explains.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RepeatCause {
    /// The consumer reads this copy of the event again.
    Setback(usize),
    /// The forwarder has sent another copy.
    Resend,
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
                // Any node may be the one that forwards to Kafka, and could have sent the event at
                // any time since it was published.
                let since = forwarded_since.get(&serial);
                let resends = |it: &Incident| {
                    since.is_some_and(|since| it.lasted_until(*since)) && it.is_soon_after(earlier)
                };
                let mut take = |number, cause| used.insert((number, cause, serial));
                // A resend explains any repeat, and a setback only some, so it is spent last.
                let mut copies = 1;
                let setback = incidents.iter().enumerate().find(|(number, incident)| {
                    let read_again = if incident.sets_back(earlier, line) { copies } else { 0 };
                    copies += usize::from(resends(incident));
                    (0..read_again).any(|copy| take(*number, RepeatCause::Setback(copy)))
                });
                let cause = setback.or_else(|| {
                    incidents
                        .iter()
                        .enumerate()
                        .find(|(number, it)| resends(it) && take(*number, RepeatCause::Resend))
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
