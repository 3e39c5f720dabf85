//! Fetching permits, and telling the store and the other nodes of an outage.

use std::time::{Duration, Instant};

use super::ConsumerDriver;
use crate::consumer::flow::Outage;
use crate::error::Result;
use crate::runtime::assignment::Assignment;
use crate::runtime::now;
use crate::scheduler::dispatch::{FlowRules, OutageNews, Scheduler};
use crate::scheduler::membership::ConsumerState;
use crate::time;

/// The longest wait for a scope that another node is deciding, at first and if that goes on.
const CONTENDED: Duration = Duration::from_millis(3);
const LONGEST_CONTENDED: Duration = Duration::from_millis(100);

impl ConsumerDriver {
    fn flow_time(&self) -> Instant {
        self.node.settings.node_config.clock.instant().into_std()
    }

    pub(super) fn follow_flow(&self, scheduler: &mut Scheduler, old: &Assignment) {
        let (new, config) = (&self.assignment, &self.consumer.definition.config);
        let node_config = &self.node.settings.node_config;
        scheduler.tick(self.flow_time());
        let rules = FlowRules {
            consumer: new.key,
            limits: new.flow.applied_to(&config.limits),
            paused_tenants: new.flow.paused_tenants.clone(),
            only_node: config.broadcast.then(|| node_config.node.clone()),
        };
        scheduler.set_rules(rules, now());
        let standing =
            |it: &Assignment| (it.context.lapses, it.context.polled.server_epoch.clone());
        if standing(old) != standing(new) {
            scheduler.forfeit_permits();
        }
        // A snapshot may be older than what this node has seen, so only a change is news.
        let since = |it: &Assignment| it.flow.outage.as_ref().map(|it| it.since_micros);
        if since(old) != since(new) {
            let lasted = |since| node_config.clock.time().duration_since(time::from_micros(since));
            scheduler.follow_outage(since(new).map(|it| lasted(it).unwrap_or_default()));
        }
    }

    pub(super) async fn report_outage(&mut self) -> Result<bool> {
        let Some(news) = self.consumer.scheduler.lock().outage_news() else { return Ok(false) };
        let (id, key) = (&self.consumer.definition.id, self.assignment.key);
        let now = time::to_micros(self.node.settings.node_config.clock.time());
        let change = |all: &mut [ConsumerState]| {
            let Some(own) = all.iter_mut().find(|it| it.key == key) else { return Ok(false) };
            let since = own.flow.outage.take().map(|it| it.since_micros);
            if let OutageNews::Down(error) = &news {
                own.flow.outage =
                    Some(Outage { since_micros: since.unwrap_or(now), last_error: error.clone() });
            }
            Ok(since.is_some() != own.flow.outage.is_some())
        };
        if !self.consumer.definition.config.broadcast {
            self.node.store.change_flow(&change).await?;
        }
        if news == OutageNews::Over {
            tracing::info!(consumer = id, "what the handler depends on is back");
        }
        self.consumer.scheduler.lock().outage_reported(&news);
        Ok(true)
    }

    pub(super) async fn fetch_permits(&mut self) -> Result<bool> {
        if !self.consumer.scheduler.lock().has_flow_control() || !self.consumer.may_work(&self.node)
        {
            return Ok(false);
        }
        let time = self.flow_time();
        let asks = self.consumer.feed(|scheduler| {
            scheduler.tick(time);
            scheduler.take_asks()
        });
        if asks.is_empty() {
            return Ok(false);
        }
        let Some(grants) = self.node.store.exchange(&asks).await? else {
            self.contended += 1;
            let longest = (CONTENDED * self.contended.div_ceil(4)).min(LONGEST_CONTENDED);
            tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
            return Ok(true);
        };
        self.contended = 0;
        let (time, clock) = (self.flow_time(), &self.node.settings.node_config.clock);
        self.consumer.feed(|scheduler| {
            scheduler.tick(time);
            asks.iter()
                .zip(grants)
                .for_each(|(ask, grant)| scheduler.receive(ask, grant, clock.jitter()));
        });
        Ok(true)
    }

    /// When there may next be a permit to use or to fetch.
    pub(super) fn permits_due_at(&self) -> Option<Instant> {
        let at = self.consumer.feed(|it| it.has_flow_control().then(|| it.asks_at()).flatten())?;
        let wait = self
            .node
            .settings
            .node_config
            .clock
            .sleep_for(at.saturating_duration_since(self.flow_time()))?;
        Some(now() + if self.consumer.may_work(&self.node) { wait } else { LONGEST_CONTENDED })
    }
}
