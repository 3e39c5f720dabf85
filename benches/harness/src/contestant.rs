use std::sync::Arc;

use anyhow::Result;

use crate::{Event, Scenario, Tally};

/// A library under test, or a floor.
pub trait Contestant: Sized + Send + Sync + 'static {
    /// Creates tables or topics, and registers consumers if they must exist before their events.
    fn install(scenario: &Scenario) -> impl Future<Output = Result<()>>;

    /// Connects, without consuming.
    fn open(scenario: &Scenario) -> impl Future<Output = Result<Self>>;

    /// Commits one business transaction: [`INSERT_ORDER`](crate::INSERT_ORDER), then the event. In
    /// memory there is only the event.
    fn publish(&self, event: Event) -> impl Future<Output = Result<()>> + Send;

    /// Adds to the backlog, in order, by the fastest means.
    fn fill(&self, events: Vec<Event>) -> impl Future<Output = Result<()>>;

    /// Moves the backlog from the outbox to the log, for a library that has both.
    fn relay(&self) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }

    /// Starts the scenario's consumers in the background. Each passes every event to [`Tally::record`].
    fn consume(&self, tally: Arc<Tally>) -> impl Future<Output = Result<()>>;

    /// Whether the store shows that every consumer has handled every event.
    fn settled(&self) -> impl Future<Output = Result<bool>>;
}
