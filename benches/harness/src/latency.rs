use std::process::Stdio;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::MissedTickBehavior;

use crate::{Contestant, Event, Scenario, Tally, finish};

const PACE: Duration = Duration::from_millis(10);

/// Microseconds on the wall clock, which two processes share.
pub(crate) fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is past 1970").as_micros() as i64
}

/// Consumes here what a second process of this program publishes.
pub(crate) async fn measure<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    let contestant = C::open(scenario).await?;
    let tally = Tally::new(scenario);
    contestant.consume(tally.clone()).await?;

    let mut command = Command::new(std::env::current_exe()?);
    command.arg("emit").args(std::env::args().skip(2)).stdout(Stdio::piped());
    let output = command.spawn()?.wait_with_output().await?;
    ensure!(output.status.success(), "the publishing process failed");
    let commits: Vec<i64> = serde_json::from_slice(&output.stdout)?;
    finish(&contestant, &tally).await?;

    let pairs = tally.arrivals().into_iter().zip(commits).skip(scenario.warm_up());
    let mut delays: Vec<i64> = pairs.map(|(arrival, commit)| arrival - commit).collect();
    delays.sort_unstable();
    let percentile = |rank: usize| delays[(delays.len() * rank).div_ceil(100) - 1] as f64 / 1000.0;
    Ok(json!({ "p50_ms": percentile(50), "p99_ms": percentile(99) }))
}

/// Publishes at a steady pace, and returns when each commit was acknowledged.
pub(crate) async fn emit<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    let contestant = C::open(scenario).await?;
    let mut pace = tokio::time::interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let mut commits = Vec::with_capacity(scenario.events);
    for id in 0..scenario.events {
        pace.tick().await;
        contestant.publish(Event::new(id)).await?;
        commits.push(now());
    }
    // A library may wake its consumers from a background task, which needs time for the last event.
    tokio::time::sleep(PACE * 10).await;
    Ok(json!(commits))
}
