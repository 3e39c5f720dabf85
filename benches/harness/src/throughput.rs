use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Contestant, Event, Scenario, Tally, finish};

pub(crate) async fn publish<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    let contestant = Arc::new(C::open(scenario).await?);
    let tally = Tally::new(scenario);
    let warm_up = scenario.warm_up();
    let timed = deal(warm_up..scenario.events, scenario.writers);

    if scenario.live {
        contestant.consume(tally.clone()).await?;
    }
    write(&contestant, deal(0..warm_up, scenario.writers)).await?;
    if scenario.live {
        tally.reach(warm_up).await?;
    }

    let start = Instant::now();
    write(&contestant, timed).await?;
    if scenario.live {
        finish(&*contestant, &tally).await?;
    }
    let result = rate(scenario.events - warm_up, start);

    if !scenario.live {
        // Off the clock, to prove that everything was stored.
        contestant.consume(tally.clone()).await?;
        finish(&*contestant, &tally).await?;
    }
    Ok(result)
}

pub(crate) async fn drain<C: Contestant>(scenario: &Scenario) -> Result<Value> {
    let tally = Tally::new(scenario);
    // Connecting is on the clock, because a library may start to read ahead as soon as it connects.
    let start = Instant::now();
    let contestant = C::open(scenario).await?;
    contestant.consume(tally.clone()).await?;
    finish(&contestant, &tally).await?;
    Ok(rate(scenario.events * scenario.consumers, start))
}

/// Builds each writer's events beforehand: in memory, building one costs more than sending it.
pub(crate) fn deal(ids: Range<usize>, writers: usize) -> Vec<Vec<Event>> {
    let share = |writer| ids.clone().skip(writer).step_by(writers).map(Event::new).collect();
    (0..writers).map(share).collect()
}

pub(crate) async fn write<C: Contestant>(
    contestant: &Arc<C>,
    shares: Vec<Vec<Event>>,
) -> Result<()> {
    let mut writers = JoinSet::new();
    for share in shares {
        let contestant = contestant.clone();
        writers.spawn(async move {
            for event in share {
                contestant.publish(event).await?;
            }
            anyhow::Ok(())
        });
    }
    while let Some(outcome) = writers.join_next().await {
        outcome??;
    }
    Ok(())
}

fn rate(count: usize, start: Instant) -> Value {
    let seconds = start.elapsed().as_secs_f64();
    json!({ "per_second": count as f64 / seconds, "seconds": seconds })
}
