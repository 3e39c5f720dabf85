//! Flow control in the simulation: its scenarios, the store's permits, and the limits as they really held.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::scenario::{Behaviour, Scenario, pick};
use super::store::NodeId;
use super::world::World;
use crate::consumer::config::Ordering;
use crate::consumer::flow::{interval_of, tenant_of};
use crate::scheduler::dispatch::{FlowRules, Job};
use crate::scheduler::permits::{Ask, Grant, Permit, decide};

/// In a scenario with a pause, this tenant is paused for so long from the start.
const PAUSED: &str = "0";
const PAUSE: Duration = Duration::from_secs(3);
/// In a scenario with waits, the dependency is down between these times.
const DOWN: [Duration; 2] = [Duration::from_millis(30), Duration::from_secs(20)];

impl Scenario {
    pub fn with_limits(mut self, rng: &mut Rng) -> Self {
        let tenants = pick(rng, &[1, 2, 5]);
        for event in &mut self.events {
            let record = Arc::get_mut(&mut event.record).expect("its own record");
            record.envelope.lineage.tenant = Some(rng.u8(..tenants).to_string().into());
        }
        let rates = [None, None, Some("1/2s"), Some("10/s"), Some("100/s")];
        let limits = &mut self.config.limits;
        limits.rate = pick(rng, &rates).map(Into::into);
        if self.config.ordering != Ordering::Fifo {
            limits.rate_per_tenant = pick(rng, &rates).map(Into::into);
            limits.concurrency = pick(rng, &[None, None, Some(1), Some(3)]);
            limits.concurrency_per_tenant = pick(rng, &[None, Some(1), Some(2)]);
            (limits.fair, self.has_pause) = (rng.bool(), rng.u8(..3) == 0);
        }
        self
    }

    pub fn with_waits(mut self, rng: &mut Rng) -> Self {
        self.has_outage = rng.bool();
        for event in self.events.iter_mut().filter(|_| rng.u8(..6) == 0) {
            event.behaviour = Behaviour::Snoozes;
        }
        self
    }
}

pub struct Flow {
    began: Instant,
    permits: BTreeMap<(Arc<str>, Arc<str>), Vec<Permit>>,
    starts: Vec<(Instant, String)>,
    running: Vec<(NodeId, String)>,
    calls_while_down: usize,
}

impl Flow {
    pub fn new(began: Instant) -> Self {
        Self {
            began,
            permits: BTreeMap::new(),
            starts: Vec::new(),
            running: Vec::new(),
            calls_while_down: 0,
        }
    }
}

impl World<'_> {
    pub fn pause_ends_at(&self) -> Option<Instant> {
        Some(self.flow.borrow().began + PAUSE)
            .filter(|end| self.scenario.has_pause && self.clock.now() < *end)
    }

    pub fn rules(&self) -> FlowRules {
        let paused_tenants = self.pause_ends_at().map(|_| PAUSED.to_owned()).into_iter().collect();
        FlowRules {
            limits: self.scenario.config.limits.clone(),
            paused_tenants,
            ..FlowRules::default()
        }
    }

    pub fn exchange(&self, node: NodeId, asks: &[Ask]) -> Vec<Grant> {
        let (flow, store) = (&mut *self.flow.borrow_mut(), self.store.borrow());
        let now = (self.clock.now() - flow.began).as_micros() as i64;
        let answer = |Ask { scope, tenant, request, .. }: &Ask| {
            let rows = flow.permits.entry((scope.clone(), tenant.clone())).or_default();
            rows.retain(|it| {
                it.node.parse().ok().is_none_or(|it| store.membership.nodes.contains_key(&it))
            });
            let (grant, new) = decide(&node.to_string(), now, *request, rows);
            rows.retain(|it| it.node != new.node);
            rows.extend(Some(new).filter(|it| !it.is_empty()));
            grant
        };
        asks.iter().map(answer).collect()
    }

    pub fn is_dependency_down(&self) -> bool {
        let flow = &mut *self.flow.borrow_mut();
        let is_down = self.scenario.has_outage
            && (DOWN[0]..DOWN[1]).contains(&(self.clock.now() - flow.began));
        flow.calls_while_down += usize::from(is_down);
        // Each node finds out for itself here, with all its workers. Then there is a probe a second.
        let most =
            self.nodes_ever.get() * self.scenario.config.workers + DOWN[1].as_secs() as usize;
        assert!(
            flow.calls_while_down <= most,
            "the dependency is called too often while it is down"
        );
        is_down
    }

    pub fn check_start(&self, node: NodeId, job: &Job) {
        let (limits, now) = (&self.scenario.config.limits, self.clock.now());
        let tenant = tenant_of(&job.entries[0].record.envelope);
        assert!(tenant != PAUSED || self.pause_ends_at().is_none(), "a paused tenant runs");
        let is_mixed = job.entries.iter().any(|it| tenant_of(&it.record.envelope) != tenant);
        assert!(!(is_mixed && limits.tells_tenants_apart()), "a batch has several tenants");

        let flow = &mut *self.flow.borrow_mut();
        flow.running.retain(|it| self.nodes.borrow().iter().any(|node| node.id == it.0));
        flow.running.push((node, tenant.to_owned()));
        let own = flow.running.iter().filter(|it| it.1 == tenant).count();
        for (running, limit) in
            [(flow.running.len(), limits.concurrency), (own, limits.concurrency_per_tenant)]
        {
            assert!(limit.is_none_or(|it| running <= it as usize), "{running} run at once");
        }

        flow.starts.push((now, tenant.to_owned()));
        let nodes = self.nodes_ever.get() as f64;
        for (rate, only, blocks) in
            [(&limits.rate, None, 1.0), (&limits.rate_per_tenant, Some(tenant), nodes + 1.0)]
        {
            let Some(per_second) =
                rate.as_deref().and_then(interval_of).map(|it| 1.0 / it.as_secs_f64())
            else {
                continue;
            };
            let counted =
                flow.starts.iter().rev().filter(|it| only.is_none_or(|name| it.1 == name));
            for (earlier, (time, _)) in counted.enumerate() {
                // A block may be used late, and its answer may have been slow.
                let late = 0.04 + (0.5 / per_second).max(0.05);
                let allowed = per_second * ((now - *time).as_secs_f64() + late)
                    + blocks * (per_second * 0.04).max(1.0);
                assert!(
                    earlier as f64 + 1.0 <= allowed + 0.001,
                    "{} start within {:?}",
                    earlier + 1,
                    now - *time
                );
            }
        }
    }

    pub fn note_end(&self, node: NodeId, job: &Job) {
        let (running, tenant) =
            (&mut self.flow.borrow_mut().running, tenant_of(&job.entries[0].record.envelope));
        running
            .iter()
            .position(|it| it.0 == node && it.1 == tenant)
            .map(|at| running.swap_remove(at));
    }
}
