//! Property tests of the scheduler, in a simulation that one seed decides.
//!
//! Every run checks every property in [`ledger`] and [`world`]; the tests differ in what they let
//! happen. `EVENTBUS_MODEL_SEEDS=17..18` repeats a seed, and a wider range searches further.

mod clock;
mod deploys;
mod driver;
mod faults;
mod flow;
mod ledger;
mod scenario;
mod store;
mod worker;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use self::scenario::Fault::{
    AwaitCursors, Crash, Discard, Expiry, Handover, Outage, Pause, Resubmit, VoidLease,
};
use self::scenario::{Behaviour, Scenario};
use crate::consumer::config::Ordering;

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
        let Scenario { config, job_limit, lanes, nodes, faults, .. } = scenario;
        assert!(
            passed,
            "EVENTBUS_MODEL_SEEDS={seed}..{} repeats this: {config:?}, jobs of {job_limit}, \
             {lanes} lanes, {nodes} nodes, {faults:?}",
            seed + 1,
        );
    }
}

fn failing(rng: &mut Rng) -> Scenario {
    Scenario::faultless(rng).with_failures(rng)
}

/// Draws until some worker can be free beside an event that hangs.
fn with_a_hang(rng: &mut Rng, draw: impl Fn(&mut Rng) -> Scenario) -> Scenario {
    loop {
        let scenario = draw(rng);
        if scenario.config.ordering != Ordering::Fifo && scenario.config.workers > 1 {
            return scenario.with_one(rng, Behaviour::Hangs);
        }
    }
}

#[test]
fn each_event_runs_once_and_in_the_order_of_its_group() {
    check(100, Scenario::faultless);
}

#[test]
fn only_the_guilty_spend_attempts_and_their_groups_wait_for_them() {
    check(150, failing);
}

#[test]
fn resubmitted_events_take_their_old_place_and_discarded_ones_free_it() {
    check(300, |rng| failing(rng).with_faults(rng, &[Resubmit, Resubmit, Discard, Pause]));
}

#[test]
fn a_slow_event_holds_up_no_other_group() {
    check(100, |rng| with_a_hang(rng, failing));
}

#[test]
fn an_outage_costs_no_attempt_and_repeats_nothing() {
    check(150, |rng| failing(rng).with_faults(rng, &[Outage, Outage, AwaitCursors]));
}

#[test]
fn lanes_change_hands_without_a_repeat() {
    check(150, |rng| failing(rng).with_nodes(rng).with_faults(rng, &[Handover, Resubmit]));
}

#[test]
fn lost_leases_and_crashes_lose_nothing() {
    check(150, |rng| failing(rng).with_nodes(rng).with_faults(rng, &[VoidLease, Expiry, Crash]));
}

#[test]
fn an_event_that_kills_its_node_is_parked_and_its_neighbours_are_not() {
    check(50, |rng| failing(rng).with_one(rng, Behaviour::Kills));
    check(200, |rng| {
        Scenario::with_events(rng, 3).with_one(rng, Behaviour::Kills).with_faults(rng, &[Outage])
    });
    check(150, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_one(rng, Behaviour::Kills);
        scenario.with_faults(rng, &[Handover, Pause, Outage])
    });
}

#[test]
fn what_a_release_cannot_read_waits_in_its_place_for_the_next() {
    check(200, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_faults(rng, &[Pause, Outage, Resubmit]);
        scenario.with_a_new_version(rng)
    });
}

#[test]
fn memory_is_bounded_whatever_waits() {
    check(30, |rng| Scenario::heavy(rng).with_failures(rng).with_faults(rng, &[Resubmit]));
    check(15, |rng| with_a_hang(rng, Scenario::heavy));
}

#[test]
fn more_retries_than_are_loaded_at_once_all_run() {
    check(6, |rng| Scenario::with_events(rng, 500).with_failures(rng));
}

#[test]
fn limits_hold_over_all_nodes_and_cost_no_attempt_or_order() {
    check(150, |rng| Scenario::faultless(rng).with_nodes(rng).with_limits(rng));
    check(250, |rng| {
        let faults = [Resubmit, Discard, Pause, AwaitCursors, Outage, Handover, VoidLease, Crash];
        failing(rng).with_nodes(rng).with_limits(rng).with_faults(rng, &faults)
    });
}

#[test]
fn snoozes_and_outages_of_a_dependency_cost_no_attempt_or_order() {
    check(200, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_faults(rng, &[Handover, Pause, Crash]);
        if rng.bool() { scenario.with_limits(rng) } else { scenario }.with_waits(rng)
    });
}

#[test]
fn everything_may_go_wrong_at_once() {
    let faults =
        [Resubmit, Discard, Pause, AwaitCursors, Outage, Handover, VoidLease, Expiry, Crash];
    check(300, |rng| {
        let scenario = failing(rng).with_nodes(rng).with_faults(rng, &faults);
        if rng.bool() { scenario.with_one(rng, Behaviour::Kills) } else { scenario }
    });
}
