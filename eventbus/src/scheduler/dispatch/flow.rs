//! Flow control: which of the ready groups may start, and which permits to fetch for the others.
//!
//! Its time is the store's kind of time, which the test kit can stop. So it keeps its own, and a
//! caller [ticks](Scheduler::tick) it while [`Scheduler::has_flow_control`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::tenants::{TenantRules, Tenants};
use super::throttle::{Demand, OutageNews, Throttle};
use super::{Entry, Job, Scheduler};
use crate::consumer::config::Ordering;
use crate::consumer::flow::{FlowLimits, interval_of, tenant_of};
use crate::consumer::progress::{GroupId, LaneId};
use crate::scheduler::gates::ASK_EVERY;
use crate::scheduler::group::{Blocked, OrderingGroup};
use crate::scheduler::lane::{Lane, Ownership};
use crate::scheduler::membership::ConsumerKey;
use crate::scheduler::outcome::Outcome;
use crate::scheduler::permits::{Ask, Grant, Limit};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FlowRules {
    pub consumer: ConsumerKey,
    pub limits: FlowLimits,
    pub paused_tenants: BTreeSet<String>,
    /// For a broadcast consumer, whose outages are each node's own.
    pub only_node: Option<Arc<str>>,
}

#[derive(Debug)]
pub(super) struct FlowControl {
    pub rules: FlowRules,
    pub now: Instant,
    pub throttle: Throttle,
    /// While this is set, ready groups pass from the scheduler's one line to their tenant's.
    pub tenants: Option<Tenants>,
    pause_after: Option<u32>,
    swept_at: Instant,
}

impl FlowControl {
    pub fn new(pause_after: Option<u32>, now: Instant) -> Self {
        let (rules, throttle, tenants) = Default::default();
        Self { rules, now, throttle, tenants, pause_after, swept_at: now }
    }
}

fn is_ready<'s>(
    groups: &'s HashMap<GroupId, OrderingGroup>,
    lanes: &'s BTreeMap<LaneId, Lane>,
) -> impl Fn(i64, GroupId, &str) -> bool + 's {
    move |turn, id, tenant| {
        groups.get(&id).is_some_and(|it| it.listed == Some(turn) && it.tenant() == Some(tenant))
            && lanes.get(&id.lane).is_some_and(|lane| lane.ownership == Ownership::Held)
    }
}

impl Scheduler {
    pub fn has_flow_control(&self) -> bool {
        self.flow.throttle.is_active()
            || self.tells_tenants_apart()
            || self.flow.throttle.shares_at().is_some()
    }

    pub fn tells_tenants_apart(&self) -> bool {
        self.flow.tenants.is_some()
    }

    /// `now` is the time of the scheduler's other methods.
    pub fn set_rules(&mut self, rules: FlowRules, now: Instant) {
        if self.flow.rules == rules {
            return;
        }
        let (limits, flow) = (&rules.limits, &mut self.flow);
        flow.throttle.set_interval(limits.rate.as_deref().and_then(interval_of));
        flow.throttle.concurrency = limits.concurrency;
        if limits.tells_tenants_apart() || !rules.paused_tenants.is_empty() {
            let tenants = flow.tenants.get_or_insert_default();
            tenants.set_rules(TenantRules {
                fair: limits.fair,
                interval: limits.rate_per_tenant.as_deref().and_then(interval_of),
                concurrency: limits.concurrency_per_tenant,
                workers: self.workers,
            });
        } else {
            flow.tenants = None;
        }
        flow.rules = rules;
        // Each group is listed anew, and so comes to its tenant's line, or is found to be paused.
        self.ready.clear();
        self.groups.values_mut().for_each(|group| group.listed = None);
        self.with_tenants(|tenants, now, is_ready| tenants.sweep(now, is_ready));
        Vec::from_iter(self.groups.keys().copied()).into_iter().for_each(|id| self.review(id));
        if self.has_lanes() {
            self.request_load(now);
        }
    }

    pub fn tick(&mut self, now: Instant) {
        self.flow.now = self.flow.now.max(now);
        if self.with_tenants(|tenants, now, is_ready| tenants.wake(now, is_ready))
            && self.store_may_have_rows
        {
            self.request_load(self.last_save);
        }
    }

    fn with_tenants<T: Default>(
        &mut self,
        act: impl FnOnce(&mut Tenants, Instant, super::tenants::IsReady<'_>) -> T,
    ) -> T {
        let Some(tenants) = &mut self.flow.tenants else { return T::default() };
        act(tenants, self.flow.now, &is_ready(&self.groups, &self.lanes))
    }

    /// The tenant whose turn it is, among those that may start.
    pub(super) fn first_tenant(&mut self) -> Option<Arc<str>> {
        while let Some(id) = self.first_ready() {
            let (Reverse(listed), group) = (self.ready.pop()?, self.groups.get(&id)?);
            let name = group.tenant()?;
            if !self.flow.rules.paused_tenants.contains(name) {
                let is_ready = is_ready(&self.groups, &self.lanes);
                self.flow.tenants.as_mut()?.add(name, listed, self.flow.now, &is_ready);
            } else if self.ordering != Ordering::Fifo {
                self.defer_to_store(id, Blocked::Yes);
            }
        }
        self.with_tenants(|tenants, now, is_ready| tenants.first(now, is_ready))
    }

    pub(super) fn first_group_of(&mut self, tenant: &Arc<str>) -> Option<GroupId> {
        self.with_tenants(|tenants, now, is_ready| tenants.first_group_of(tenant, now, is_ready))
    }

    /// Whether some group could start, if the limits on the whole consumer let it.
    pub(super) fn has_candidate(&mut self) -> bool {
        if self.tells_tenants_apart() {
            self.first_tenant().is_some()
        } else {
            self.first_ready().is_some()
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.flow.throttle.is_open(self.running_jobs as u32, self.flow.now)
    }

    pub(super) fn take_permits(&mut self, job: &mut Job) {
        job.is_probe = self.flow.throttle.start();
        if let Some(name) = &job.tenant {
            self.with_tenants(|tenants, now, is_ready| tenants.start(name, now, is_ready));
        }
    }

    pub(super) fn return_permits(&mut self, job: &mut Job, outcome: &Outcome) {
        let (is_spared, throttle) =
            (std::mem::take(job.is_spared.get_mut()), &mut self.flow.throttle);
        throttle.end(job.is_probe, is_spared);
        match outcome {
            _ if is_spared => {}
            Outcome::Handled => throttle.note_success(job.is_probe),
            // The handler can tell an outage, and says that this is none.
            Outcome::Failed(_) if self.flow.pause_after.is_none() => {
                throttle.note_success(job.is_probe)
            }
            Outcome::Unavailable(error) => {
                throttle.note_outage(error.clone(), self.flow.now);
                self.urgent = true;
            }
            _ => {}
        }
        if let Some(name) = job.tenant.take() {
            self.with_tenants(|tenants, now, is_ready| {
                tenants.end(&name, is_spared, now, is_ready)
            });
        }
    }

    /// Takes note of an event that has failed alone, and says whether that counts as an outage.
    pub fn trips_on(&mut self, entry: &Entry) -> bool {
        let event = (entry.group.lane, entry.position());
        self.flow.pause_after.is_some_and(|events| self.flow.throttle.note_failure(event, events))
    }

    /// Takes the store's word that an outage has lasted so long, or is over.
    pub fn follow_outage(&mut self, lasted: Option<Duration>) {
        self.flow.throttle.follow_outage(lasted, self.flow.now);
    }

    pub fn outage_news(&self) -> Option<OutageNews> {
        self.flow.throttle.news.clone()
    }

    pub fn outage_reported(&mut self, news: &OutageNews) {
        self.flow.throttle.news.take_if(|it| it == news);
    }

    /// The node was taken for dead, or the store has restarted, so others may have its slots.
    pub fn forfeit_permits(&mut self) {
        self.flow.throttle.forfeit(self.flow.now);
        self.with_tenants(|tenants, now, _| tenants.forfeit(now));
    }

    /// Whether the driver should hear of a job that has just started or ended.
    pub fn may_need_permits(&mut self) -> bool {
        self.flow.throttle.news.is_some()
            || self.has_flow_control()
                && (!self.has_ready() || self.flow.tenants.as_ref().is_some_and(Tenants::has_wants))
    }

    /// What to ask the store for now. Each that gets no [answer](Self::receive) is asked again.
    pub fn take_asks(&mut self) -> Vec<Ask> {
        let (now, may_start) = (self.flow.now, !self.paused && !self.outage);
        let is_ready = self.has_candidate() && may_start;
        if now - self.flow.swept_at >= ASK_EVERY {
            self.flow.swept_at = now;
            self.with_tenants(|tenants, now, is_ready| tenants.sweep(now, is_ready));
            self.unload_sleepers();
        }
        let groups = if is_ready { self.groups.len() } else { 0 };
        let events =
            self.groups.values().take(self.workers).map(|it| it.queue.len()).sum::<usize>();
        let events =
            groups + events + self.lanes.values().map(|it| it.open.len()).sum::<usize>() / 2;
        let demand =
            Demand { workers: self.workers, running: self.running_jobs as u32, groups, events };
        let own = self
            .flow
            .throttle
            .requests(demand, now)
            .into_iter()
            .map(|(limit, it)| (limit, "".into(), it));
        let of_tenants =
            self.with_tenants(|tenants, now, is_ready| tenants.requests(may_start, now, is_ready));
        let FlowRules { consumer, limits, only_node, .. } = &self.flow.rules;
        let ask = |(limit, tenant, request): (Limit, Arc<str>, _)| {
            let is_probe = matches!(limit, Limit::ProbeRate | Limit::ProbeConcurrency);
            let tenant = only_node.clone().filter(|_| is_probe).unwrap_or(tenant);
            Ask {
                limit,
                scope: limit.scope(*consumer, limits.rate_group.as_deref()).into(),
                tenant,
                request,
            }
        };
        own.chain(of_tenants).map(ask).collect()
    }

    /// `chance` is from 0 to 1.
    pub fn receive(&mut self, Ask { limit, tenant, request, .. }: &Ask, grant: Grant, chance: f64) {
        if matches!(limit, Limit::TenantRate | Limit::TenantConcurrency) {
            self.with_tenants(|all, now, is_ready| {
                all.receive(tenant, (*request, grant), now, chance, is_ready)
            });
        } else {
            self.flow.throttle.receive(*limit, (*request, grant), self.flow.now, chance);
        }
    }

    /// When work that waits for a rate or a probe may go on.
    pub fn resumes_at(&mut self) -> Option<Instant> {
        let own = self.flow.throttle.opens_at(self.running_jobs as u32, self.flow.now);
        let own = own.filter(|_| self.has_candidate());
        let tenant = self.flow.tenants.as_ref().and_then(Tenants::next_waking);
        own.into_iter().chain(tenant).min().filter(|_| !self.paused)
    }

    /// When [`Self::take_asks`] may next have something, if nothing else happens.
    pub fn asks_at(&mut self) -> Option<Instant> {
        let sweep = self
            .flow
            .tenants
            .as_ref()
            .filter(|it| !it.is_empty())
            .map(|_| self.flow.swept_at + ASK_EVERY);
        [self.resumes_at(), self.flow.throttle.shares_at(), sweep].into_iter().flatten().min()
    }
}

impl OrderingGroup {
    /// That of its next event.
    pub(super) fn tenant(&self) -> Option<&str> {
        self.queue.front().map(|entry| tenant_of(&entry.record.envelope))
    }
}
