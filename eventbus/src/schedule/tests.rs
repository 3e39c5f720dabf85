use std::time::Duration;

use jiff::Timestamp;

use super::state::{Schedule, State};
use super::timetable::When;

const HOUR: i64 = 3_600_000_000;

fn at(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_microsecond()
}

fn hourly(hours: u64, catch_up: usize) -> Schedule {
    Schedule::new(When::Every(Duration::from_secs(3600 * hours)), catch_up, "due.v1").unwrap()
}

/// Takes all the steps there are, and returns the times that were published.
fn run(schedule: &Schedule, state: &mut Option<State>, started: i64, now: i64) -> Vec<i64> {
    let steps = std::iter::from_fn(|| {
        let (new, due) = schedule.step(state.as_ref(), started, now)?;
        assert_ne!(state.replace(new), *state, "a step changes the state");
        Some(due)
    });
    steps.flatten().collect()
}

#[test]
fn a_daily_time_runs_once_on_each_day_of_a_year_however_the_clocks_change() {
    for (expression, zone, daily) in [
        ("30 2 * * *", "Europe/Berlin", 1),
        ("30 2,14 * * *", "Europe/Berlin", 2),
        ("30 1 * * *", "America/New_York", 1),
        ("15 2 * * *", "Australia/Lord_Howe", 1),
        ("0 0 * * *", "America/Havana", 1),
    ] {
        let schedule = Schedule::new(When::Cron(expression, zone), 1, "due.v1").unwrap();
        let (start, mut state) = (at("2027-01-01T09:07Z"), None);
        let times =
            (0..=365 * 96).flat_map(|it| run(&schedule, &mut state, start, start + it * HOUR / 4));
        let day = |time| Timestamp::from_microsecond(time).unwrap().in_tz(zone).unwrap().date();
        let days = Vec::from_iter(times.map(day));
        assert_eq!(days.len(), 365 * daily, "{expression} in {zone}");
        assert!(days.chunk_by(PartialEq::eq).all(|it| it.len() <= daily), "{expression} in {zone}");
    }
}

#[test]
fn missed_times_are_merged_or_caught_up_within_the_bound() {
    for (catch_up, hours) in [(1, &[900_000][..]), (3, &[899_998, 899_999, 900_000])] {
        let (schedule, mut state, now) = (hourly(1, catch_up), None, 900_000 * HOUR + 1);
        assert_eq!(run(&schedule, &mut state, 0, 0), [0; 0]);
        assert_eq!(
            run(&schedule, &mut state, now, now),
            Vec::from_iter(hours.iter().map(|it| it * HOUR))
        );
    }
}

#[test]
fn a_changed_timetable_invents_no_past_time_and_drops_no_missed_one() {
    for (deployed, expected) in [(5 * HOUR + 1, &[][..]), (7 * HOUR + 1, &[6 * HOUR])] {
        let mut state = None;
        run(&hourly(6, 1), &mut state, 0, 0);
        assert_eq!(run(&hourly(1, 9), &mut state, deployed, deployed), expected);
        assert_eq!(state.unwrap().next, Some(deployed - 1 + HOUR));
    }
}

#[test]
fn a_pause_skips_its_times_even_if_no_node_runs_meanwhile() {
    let (schedule, mut state) = (hourly(1, 9), None);
    run(&schedule, &mut state, 0, 0);
    state.as_mut().unwrap().paused = true;
    assert_eq!(run(&schedule, &mut state, 0, 2 * HOUR), [0; 0]);
    state.as_mut().unwrap().resume(4 * HOUR + 1);
    assert_eq!(run(&schedule, &mut state, 0, 4 * HOUR + 2), [0; 0]);
    assert_eq!(state.as_ref().unwrap().due(), Some(5 * HOUR));
    assert_eq!(run(&schedule, &mut state, 0, 5 * HOUR), [5 * HOUR]);
}

#[test]
fn releases_that_restart_in_any_order_publish_each_shared_time_once() {
    let releases = [hourly(2, 1), hourly(3, 1)];
    for seed in 0..200 {
        let (mut rng, mut state, mut times) = (fastrand::Rng::with_seed(seed), None, Vec::new());
        let mut nodes = [(0, 0); 3];
        for now in (0..=48 * 4).map(|it| it * HOUR / 4) {
            if rng.u8(..4) == 0 {
                nodes[rng.usize(..3)] = (rng.usize(..2), now - 1);
            }
            rng.shuffle(&mut nodes);
            times.extend(
                nodes.iter().flat_map(|&(release, started)| {
                    run(&releases[release], &mut state, started, now)
                }),
            );
        }
        assert!(times.is_sorted_by(|a, b| a < b), "seed {seed}: {times:?}");
        assert!((1..=8).all(|it| times.contains(&(6 * it * HOUR))), "seed {seed}: {times:?}");
    }
}
