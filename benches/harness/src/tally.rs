use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};

use crate::event::CUSTOMERS;
use crate::{Event, Order, Scenario, Work, latency};

pub(crate) const POLL: Duration = Duration::from_millis(1);

/// Checks that each consumer gets each event once, in the scenario's order.
pub struct Tally {
    events: usize,
    order: Order,
    consumers: Vec<Mutex<Deliveries>>,
    fault: OnceLock<String>,
}

struct Deliveries {
    count: usize,
    seen: Vec<bool>,
    latest_by_key: Vec<i64>,
    /// Empty unless latency is measured: reading the clock would show in the fastest runs.
    arrivals: Vec<i64>,
}

impl Tally {
    pub(crate) fn new(scenario: &Scenario) -> Arc<Self> {
        let Scenario { events, order, consumers, work, .. } = *scenario;
        Arc::new(Self::sized(events, order, consumers, work == Work::Latency))
    }

    fn sized(events: usize, order: Order, consumers: usize, timed: bool) -> Self {
        let deliveries = |_| {
            Mutex::new(Deliveries {
                count: 0,
                seen: vec![false; events],
                latest_by_key: vec![-1; CUSTOMERS],
                arrivals: vec![0; if timed { events } else { 0 }],
            })
        };
        let consumers = (0..consumers).map(deliveries).collect();
        Self { events, order, consumers, fault: OnceLock::new() }
    }

    /// Notes a delivery to the consumer with this index.
    pub fn record(&self, consumer: usize, event: &Event) {
        let id = event.id;
        let mut deliveries = self.deliveries(consumer);
        if let Some(arrival) = deliveries.arrivals.get_mut(id as usize) {
            *arrival = latency::now();
        }
        match deliveries.seen.get_mut(id as usize) {
            Some(seen @ false) => *seen = true,
            Some(true) => return self.fail(format!("consumer {consumer} got event {id} twice")),
            None => return self.fail(format!("event {id} was never published")),
        }
        deliveries.count += 1;

        let key = match self.order {
            Order::Fifo => 0,
            Order::Keyed => event.customer as usize,
            Order::Unordered | Order::Any => return,
        };
        let latest = std::mem::replace(&mut deliveries.latest_by_key[key], id);
        if latest > id {
            self.fail(format!("consumer {consumer} got event {id} after {latest}"));
        }
    }

    /// Runs a contestant's background task. Its error fails the run.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = Result<()>> + Send + 'static) {
        let tally = self.clone();
        tokio::spawn(async move {
            if let Err(error) = task.await {
                tally.fail(format!("{error:#}"));
            }
        });
    }

    /// Whether every consumer has had every event.
    pub fn is_complete(&self) -> bool {
        self.has_reached(self.events)
    }

    pub(crate) async fn complete(&self) -> Result<()> {
        self.reach(self.events).await
    }

    /// Waits until every consumer has had this many events. A lost event ends in the driver's timeout.
    pub(crate) async fn reach(&self, count: usize) -> Result<()> {
        while !self.has_reached(count) {
            self.verdict()?;
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    pub(crate) fn verdict(&self) -> Result<()> {
        match self.fault.get() {
            Some(fault) => bail!("{fault}"),
            None => Ok(()),
        }
    }

    pub(crate) fn arrivals(&self) -> Vec<i64> {
        self.deliveries(0).arrivals.clone()
    }

    fn has_reached(&self, count: usize) -> bool {
        (0..self.consumers.len()).all(|consumer| self.deliveries(consumer).count >= count)
    }

    fn fail(&self, fault: String) {
        self.fault.get_or_init(|| fault);
    }

    fn deliveries(&self, consumer: usize) -> MutexGuard<'_, Deliveries> {
        self.consumers[consumer].lock().expect("a handler panicked")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of three events, 0 and 2 share a key.
    fn passes(order: Order, ids: &[usize]) -> bool {
        let tally = Tally::sized(3, order, 1, false);
        for &id in ids {
            tally.record(0, &Event { customer: id as u32 % 2, ..Event::new(id) });
        }
        tally.is_complete() && tally.verdict().is_ok()
    }

    #[test]
    fn a_lost_repeated_or_invented_event_fails() {
        assert!(passes(Order::Any, &[2, 1, 0]));
        assert!(!passes(Order::Any, &[0, 1]));
        assert!(!passes(Order::Any, &[0, 1, 2, 1]));
        assert!(!passes(Order::Any, &[0, 1, 2, 3]));
    }

    #[test]
    fn only_the_promised_order_is_checked() {
        assert!(passes(Order::Fifo, &[0, 1, 2]));
        assert!(!passes(Order::Fifo, &[1, 0, 2]));
        assert!(passes(Order::Keyed, &[1, 0, 2]));
        assert!(!passes(Order::Keyed, &[2, 1, 0]));
    }
}
