//! Measures that need a connection of their own to PostgreSQL, beside the contestant's.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};

use crate::throughput::{deal, write};
use crate::{Contestant, Event, Scenario, Tally, fill, finish};

/// Compares business transactions, handled as they come, before and after the scenario's events
/// have passed through while a snapshot kept every deleted row from being vacuumed.
pub(crate) async fn snapshot<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    const SAMPLE: usize = 10_000;
    let all = 3 * SAMPLE + scenario.events;
    let tally = Tally::new(&Scenario { events: all, ..scenario.clone() });
    let contestant = Arc::new(C::open(scenario).await?);
    contestant.consume(tally.clone()).await?;
    let seconds = async |ids: Range<usize>| {
        let shares = deal(ids.clone(), scenario.writers);
        let start = Instant::now();
        write(&contestant, shares).await?;
        tally.reach(ids.end).await?;
        anyhow::Ok(start.elapsed().as_secs_f64())
    };
    let _warm_up = seconds(0..SAMPLE).await?;

    let mut reader = PgConnection::connect(&scenario.url).await?;
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM orders").await?;
    let before = seconds(SAMPLE..2 * SAMPLE).await?;
    fill(&*contestant, 2 * SAMPLE..all - SAMPLE).await?;
    tally.reach(all - SAMPLE).await?;
    let after = seconds(all - SAMPLE..all).await?;
    finish(&*contestant, &tally).await?;
    reader.execute("COMMIT").await?;
    Ok(json!({ "rate_kept": before / after }))
}

/// Counts the statements of a node that has nothing to do, `BEGIN` and `COMMIT` included.
pub(crate) async fn idle<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    const CALMING_DOWN: Duration = Duration::from_secs(5);
    const WATCHING: Duration = Duration::from_secs(10);
    const CALLS: &str = "SELECT coalesce(sum(calls), 0)::bigint FROM pg_stat_statements \
        WHERE query NOT LIKE '%pg_stat_statements%'";
    let tally = Tally::new(scenario);
    let contestant = C::open(scenario).await?;
    contestant.consume(tally.clone()).await?;
    let mut observer = PgConnection::connect(&scenario.url).await?;
    tokio::time::sleep(CALMING_DOWN).await;
    let before: i64 = sqlx::query_scalar(CALLS).fetch_one(&mut observer).await?;
    tokio::time::sleep(WATCHING).await;
    let after: i64 = sqlx::query_scalar(CALLS).fetch_one(&mut observer).await?;

    // To prove that the node was alive.
    for id in 0..scenario.events {
        contestant.publish(Event::new(id)).await?;
    }
    finish(&contestant, &tally).await?;
    Ok(json!({ "statements_per_second": (after - before) as f64 / WATCHING.as_secs_f64() }))
}
