//! What every Rust contestant shares: payloads, writers, clocks and checks.
//!
//! A contestant implements [`Contestant`] and calls [`run`]. `peers/go/harness` is the same in Go, and
//! the two must change together.

#[cfg(feature = "conditions")]
mod conditions;
mod contestant;
mod event;
mod latency;
mod scenario;
mod tally;
mod throughput;

use std::ops::Range;

use anyhow::{Result, bail};

pub use contestant::Contestant;
pub use event::Event;
pub use scenario::{Batch, Order, Scenario, Store, Work};
pub use tally::Tally;

/// The application's own write in a business transaction. Takes an event's `id` and `cents`.
pub const INSERT_ORDER: &str = "INSERT INTO orders (id, cents) VALUES ($1, $2)";

/// A transactional handler's write. Takes an event's `id` and `cents`.
pub const INSERT_EFFECT: &str = "INSERT INTO effects (id, cents) VALUES ($1, $2)";

const FILL_CHUNK: usize = 1000;

/// Performs the step named on the command line.
pub async fn run<C: Contestant>() -> Result<()> {
    let scenario = Scenario::from_arguments()?;
    let step = std::env::args().nth(1).unwrap_or_default();
    let output = match (step.as_str(), scenario.work) {
        ("prepare", _) => return prepare::<C>(&scenario).await,
        ("measure", Work::Publish) => throughput::publish::<C>(&scenario).await?,
        ("measure", Work::Drain) => throughput::drain::<C>(&scenario).await?,
        ("measure", Work::Latency) => latency::measure::<C>(&scenario).await?,
        #[cfg(feature = "conditions")]
        ("measure", Work::Snapshot) => conditions::snapshot::<C>(&scenario).await?,
        #[cfg(feature = "conditions")]
        ("measure", Work::Idle) => conditions::idle::<C>(&scenario).await?,
        ("emit", Work::Latency) => latency::emit::<C>(&scenario).await?,
        _ => bail!("this scenario has no step called {step}"),
    };
    println!("{output}");
    Ok(())
}

async fn prepare<C: Contestant>(scenario: &Scenario) -> Result<()> {
    C::install(scenario).await?;
    if scenario.work == Work::Drain {
        let contestant = C::open(scenario).await?;
        fill(&contestant, 0..scenario.events).await?;
        if scenario.relayed {
            contestant.relay().await?;
        }
    }
    Ok(())
}

async fn fill(contestant: &impl Contestant, ids: Range<usize>) -> Result<()> {
    for first in ids.clone().step_by(FILL_CHUNK) {
        let end = ids.end.min(first + FILL_CHUNK);
        contestant.fill((first..end).map(Event::new).collect()).await?;
    }
    Ok(())
}

/// Waits until the handlers have seen everything and the store says so too, then checks the deliveries.
async fn finish(contestant: &impl Contestant, tally: &Tally) -> Result<()> {
    tally.complete().await?;
    // The store is asked only now, so that the question takes nothing from the work.
    while !contestant.settled().await? {
        tokio::time::sleep(tally::POLL).await;
    }
    tally.verdict()
}
