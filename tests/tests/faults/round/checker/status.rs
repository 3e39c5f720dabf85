//! What `status` says of a quiet system is what the journal shows.

use std::collections::HashSet;

use eventbus_tests::bank::{Audit, Line, Note, Observer};

/// Each event is handled, parked or in the backlog, and a backlog that does not move is failing,
/// unless it is paused.
pub fn is_true(audit: &Audit, journal: &[Line]) -> bool {
    let (mut handled, mut refused) = (HashSet::new(), HashSet::new());
    for line in &journal[..audit.lines] {
        match line.note {
            Note::Handled(by, serial) if by == audit.observer => handled.extend([serial]),
            Note::Refused(serial) if audit.observer == Observer::Unordered => {
                refused.extend([serial])
            }
            _ => {}
        }
    }
    // One that is resubmitted may wait behind an event that cannot be read.
    let parked = refused.difference(&handled).count();
    let counts_parked =
        audit.dead_letters == parked || audit.failing && audit.dead_letters < parked;
    handled.len() + audit.dead_letters + audit.backlog == audit.placed
        && counts_parked
        && audit.failing == (audit.backlog > 0 && !audit.paused)
}
