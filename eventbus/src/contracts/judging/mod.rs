//! Compares an event's locked contract with its present one.

mod gap;
mod rules;
mod untagged;
mod walk;
mod wording;

use std::collections::BTreeMap;

use self::gap::GapKind;
use self::walk::gaps;
use super::change::Verdict;
use super::contract::Contract;
use super::contract::path::Path;

/// A verdict, and what changed, as the rest of a sentence about its place.
pub type Finding = (Verdict, String);

/// The worst finding at each place in the payload.
pub fn compare(old: &Contract, new: &Contract) -> BTreeMap<Path, Finding> {
    // Where the old version could not read all that it wrote, that is no change.
    let as_before = gaps(old.writes(), &old.reads);
    let since =
        |sender, taker| gaps(sender, taker).into_iter().filter(|it| !as_before.contains(it));
    let is_unsent = |kind: &GapKind| matches!(kind, GapKind::NeverSent { .. });

    // All that the old version could read may be in the store, written by its own predecessors.
    let backward = gaps(&old.reads, &new.reads).into_iter().chain(since(old.writes(), &new.reads));
    let forward = since(new.writes(), &old.reads);
    // Consumers in other languages may use a field that this type writes and never reads.
    let unwritten = gaps(new.writes(), old.writes()).into_iter().filter(|it| is_unsent(&it.kind));
    let relaxed = gaps(&new.reads, &old.reads);

    let backward = backward.map(|gap| (gap.path, wording::of_old_payloads(gap.kind)));
    let forward =
        forward.chain(unwritten).map(|gap| (gap.path, wording::of_new_payloads(gap.kind)));
    let relaxed = relaxed.into_iter().map(|gap| (gap.path, wording::of_new_reader(gap.kind)));
    let custom = old.custom_code.symmetric_difference(&new.custom_code);
    let custom =
        custom.map(|path| (path.clone(), wording::of_custom_code(new.custom_code.contains(path))));

    let mut worst = BTreeMap::<Path, Finding>::new();
    for (path, mut finding) in backward.chain(forward).chain(relaxed).chain(custom) {
        if finding.0 == Verdict::Compatible && new.custom_code.iter().any(|it| it.holds(&path)) {
            finding = wording::untried(&finding.1);
        }
        if worst.get(&path).is_none_or(|known| known.0 < finding.0) {
            worst.insert(path, finding);
        }
    }
    worst
}

/// Drops `writes` where `reads` can stand in for it, which is nearly everywhere.
pub fn abridge(mut contract: Contract) -> Contract {
    if gaps(contract.writes(), &contract.reads).is_empty() {
        contract.writes = None;
    }
    contract
}
