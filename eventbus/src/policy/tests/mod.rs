//! Property tests of the scheduler, in a simulation that one seed decides.
//!
//! Every run checks every property in [`ledger`] and [`world`]; the tests differ in what they let
//! happen. `EVENTBUS_MODEL_SEEDS=17..18` repeats a seed, and a wider range searches further.

mod clock;
mod keeper;
mod ledger;
mod scenario;
mod store;
mod upsets;
mod worker;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use self::scenario::Upset::{
    AwaitCursors, Crash, Discard, Expiry, Handover, Outage, Pause, Resubmit, VoidLease,
};
use self::scenario::{Nature, Scenario};
use crate::vocabulary::config::Ordering;

fn chosen_seeds() -> Option<Range<u64>> {
    let range = std::env::var("EVENTBUS_MODEL_SEEDS").ok()?;
    let (first, end) = range.split_once("..").expect("a range of seeds, such as 0..1000");
    Some(first.parse().expect("a first seed")..end.parse().expect("an end"))
}

#[track_caller]
fn check(seeds: u64, scenario: impl Fn(&mut Rng) -> Scenario) {
    for seed in chosen_seeds().unwrap_or(0..seeds) {
        let mut rng = Rng::with_seed(seed);
        let scenario = scenario(&mut rng);
        let passed = catch_unwind(AssertUnwindSafe(|| world::run(&scenario, rng))).is_ok();
        let Scenario { config, job_limit, lanes, nodes, upsets, .. } = scenario;
        assert!(
            passed,
            "EVENTBUS_MODEL_SEEDS={seed}..{} repeats this: {config:?}, jobs of {job_limit}, \
             {lanes} lanes, {nodes} nodes, {upsets:?}",
            seed + 1,
        );
    }
}

fn failing(rng: &mut Rng) -> Scenario {
    Scenario::calm(rng).with_failures(rng)
}

/// Draws until some worker can be free beside an event that hangs.
fn with_a_hang(rng: &mut Rng, draw: impl Fn(&mut Rng) -> Scenario) -> Scenario {
    loop {
        let scenario = draw(rng);
        if scenario.config.ordering != Ordering::Fifo && scenario.config.workers > 1 {
            return scenario.with_one(rng, Nature::Hangs);
        }
    }
}

#[test]
fn each_event_runs_once_and_in_the_order_of_its_strand() {
    check(100, Scenario::calm);
}

#[test]
fn only_the_guilty_spend_attempts_and_their_strands_wait_for_them() {
    check(150, failing);
}

#[test]
fn resubmitted_events_take_their_old_place_and_discarded_ones_free_it() {
    check(300, |rng| failing(rng).with_upsets(rng, &[Resubmit, Resubmit, Discard, Pause]));
}

#[test]
fn a_slow_event_holds_up_no_other_strand() {
    check(100, |rng| with_a_hang(rng, failing));
}

#[test]
fn an_outage_costs_no_attempt_and_repeats_nothing() {
    check(150, |rng| failing(rng).with_upsets(rng, &[Outage, Outage, AwaitCursors]));
}

#[test]
fn lanes_change_hands_without_a_repeat() {
    check(150, |rng| failing(rng).with_nodes(rng).with_upsets(rng, &[Handover, Resubmit]));
}

#[test]
fn lost_leases_and_crashes_lose_nothing() {
    check(150, |rng| failing(rng).with_nodes(rng).with_upsets(rng, &[VoidLease, Expiry, Crash]));
}

#[test]
fn an_event_that_kills_its_node_is_parked_and_its_neighbours_are_not() {
    check(50, |rng| failing(rng).with_one(rng, Nature::Kills));
    check(200, |rng| {
        Scenario::with_events(rng, 3).with_one(rng, Nature::Kills).with_upsets(rng, &[Outage])
    });
    check(150, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_one(rng, Nature::Kills);
        scenario.with_upsets(rng, &[Handover, Pause, Outage])
    });
}

#[test]
fn memory_is_bounded_whatever_waits() {
    check(30, |rng| Scenario::heavy(rng).with_failures(rng).with_upsets(rng, &[Resubmit]));
    check(15, |rng| with_a_hang(rng, Scenario::heavy));
}

#[test]
fn more_retries_than_are_loaded_at_once_all_run() {
    check(6, |rng| Scenario::with_events(rng, 500).with_failures(rng));
}

#[test]
fn everything_may_go_wrong_at_once() {
    let upsets =
        [Resubmit, Discard, Pause, AwaitCursors, Outage, Handover, VoidLease, Expiry, Crash];
    check(300, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_upsets(rng, &upsets);
        if rng.bool() { scenario.with_one(rng, Nature::Kills) } else { scenario }
    });
}
