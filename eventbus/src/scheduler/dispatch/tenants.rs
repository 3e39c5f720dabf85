//! The ready groups by tenant, for a consumer that is fair, limits its tenants, or has paused some.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::consumer::progress::GroupId;
use crate::scheduler::gates::{Gate, Slots, Tokens, slots_wanted};
use crate::scheduler::permits::{Grant, Limit, Request};

/// Long enough to outlast a wait for the consumer's own permits.
const TOKENS_LAST: Duration = Duration::from_secs(2);
const MOST_ASKED_AT_ONCE: usize = 1000;

/// Whether a group is still ready, under this turn and for this tenant.
pub(super) type IsReady<'a> = &'a dyn Fn(i64, GroupId, &str) -> bool;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TenantRules {
    pub fair: bool,
    pub interval: Option<Duration>,
    pub concurrency: Option<u32>,
    pub workers: usize,
}

/// A tenant's place in line. The lowest rank goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    /// It has nothing ready, or waits for a slot.
    #[default]
    None,
    Runnable(i64),
    /// It needs a permit from the store.
    Wanting(i64),
    Asleep(Instant),
}

#[derive(Debug, Default)]
struct Tenant {
    ready: BinaryHeap<Reverse<(i64, GroupId)>>,
    place: Place,
    /// When it was last served, by [`Tenants::round`].
    round: i64,
    running: u32,
    tokens: Tokens,
    slots: Slots,
}

#[derive(Debug, Default)]
pub(super) struct Tenants {
    rules: TenantRules,
    all: HashMap<Arc<str>, Tenant>,
    runnable: BTreeSet<(i64, Arc<str>)>,
    wanting: BTreeSet<(i64, Arc<str>)>,
    asleep: BTreeSet<(Instant, Arc<str>)>,
    /// Those whose slots are due to be shared anew or given back.
    sharing: Vec<Arc<str>>,
    round: i64,
    /// The starts since the last sweep, and before it.
    starts: (usize, usize),
}

impl Tenant {
    fn slots_wanted(&self, limit: u32, rules: &TenantRules) -> u32 {
        slots_wanted(limit, rules.workers, self.running, self.ready.len())
    }

    fn find_place(&self, rules: &TenantRules, now: Instant) -> Place {
        let tokens = rules.interval.map_or(Gate::Open, |_| self.tokens.gate(now));
        if let Gate::ClosedUntil(time) = tokens {
            return Place::Asleep(time);
        }
        let Some(&Reverse((turn, _))) = self.ready.peek() else { return Place::None };
        let rank = if rules.fair { self.round } else { turn };
        match rules.concurrency.filter(|_| !self.slots.is_open(self.running)) {
            Some(limit)
                if !self.slots.must_ask(self.running, self.slots_wanted(limit, rules), now) =>
            {
                Place::None
            }
            None if tokens == Gate::Open => Place::Runnable(rank),
            _ => Place::Wanting(rank),
        }
    }
}

impl Tenants {
    pub fn set_rules(&mut self, rules: TenantRules) {
        if std::mem::replace(&mut self.rules, rules).interval != rules.interval {
            self.all.values_mut().for_each(|it| it.tokens = Tokens::default());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has_wants(&self) -> bool {
        !self.wanting.is_empty()
    }

    pub fn is_asleep(&self, name: &str) -> bool {
        self.all.get(name).is_some_and(|it| matches!(it.place, Place::Asleep(_)))
    }

    pub fn next_waking(&self) -> Option<Instant> {
        self.asleep.first().map(|it| it.0)
    }

    /// Brings a tenant's place up to date after any change to it.
    fn place(&mut self, name: &Arc<str>, now: Instant, is_ready: IsReady<'_>) {
        let Some(tenant) = self.all.get_mut(name) else { return };
        while tenant.ready.peek().is_some_and(|&Reverse((turn, id))| !is_ready(turn, id, name)) {
            tenant.ready.pop();
        }
        let new = tenant.find_place(&self.rules, now);
        match std::mem::replace(&mut tenant.place, new) {
            old if old == new => return,
            Place::None => false,
            Place::Runnable(rank) => self.runnable.remove(&(rank, name.clone())),
            Place::Wanting(rank) => self.wanting.remove(&(rank, name.clone())),
            Place::Asleep(time) => self.asleep.remove(&(time, name.clone())),
        };
        match new {
            Place::None => false,
            Place::Runnable(rank) => self.runnable.insert((rank, name.clone())),
            Place::Wanting(rank) => self.wanting.insert((rank, name.clone())),
            Place::Asleep(time) => self.asleep.insert((time, name.clone())),
        };
    }

    pub fn add(&mut self, name: &str, group: (i64, GroupId), now: Instant, is_ready: IsReady<'_>) {
        let name =
            self.all.get_key_value(name).map_or_else(|| name.into(), |(name, _)| name.clone());
        let tenant = self
            .all
            .entry(name.clone())
            .or_insert_with(|| Tenant { round: self.round, ..Tenant::default() });
        tenant.ready.push(Reverse(group));
        self.place(&name, now, is_ready);
    }

    /// The tenant whose turn it is, among those that may start.
    pub fn first(&mut self, now: Instant, is_ready: IsReady<'_>) -> Option<Arc<str>> {
        loop {
            let first = self.runnable.first()?.clone();
            self.place(&first.1, now, is_ready);
            if self.runnable.first() == Some(&first) {
                return Some(first.1);
            }
        }
    }

    pub fn first_group_of(
        &mut self,
        name: &Arc<str>,
        now: Instant,
        is_ready: IsReady<'_>,
    ) -> Option<GroupId> {
        self.place(name, now, is_ready);
        self.all.get(name)?.ready.peek().map(|Reverse((_, id))| *id)
    }

    pub fn start(&mut self, name: &Arc<str>, now: Instant, is_ready: IsReady<'_>) {
        let Some(tenant) = self.all.get_mut(name) else { return };
        (self.round, self.starts.0) = (self.round + 1, self.starts.0 + 1);
        (tenant.round, tenant.running) = (self.round, tenant.running + 1);
        tenant.tokens.take();
        self.place(name, now, is_ready);
    }

    pub fn end(&mut self, name: &Arc<str>, refunds: bool, now: Instant, is_ready: IsReady<'_>) {
        let Some(tenant) = self.all.get_mut(name) else { return };
        tenant.running = tenant.running.saturating_sub(1);
        if refunds {
            tenant.tokens.refund();
        }
        self.place(name, now, is_ready);
    }

    /// Says whether any tenant has woken.
    pub fn wake(&mut self, now: Instant, is_ready: IsReady<'_>) -> bool {
        let mut any = false;
        while let Some((_, name)) = self.asleep.first().filter(|it| it.0 <= now).cloned() {
            self.place(&name, now, is_ready);
            any = true;
        }
        any
    }

    /// Looks at every tenant, and forgets those that have nothing left.
    pub fn sweep(&mut self, now: Instant, is_ready: IsReady<'_>) {
        self.starts = (0, self.starts.0);
        for name in Vec::from_iter(self.all.keys().cloned()) {
            self.place(&name, now, is_ready);
        }
        self.sharing.clear();
        self.all.retain(|name, it| {
            if it.slots.ask_at().is_some() && it.slots.must_ask(it.running, 0, now) {
                self.sharing.push(name.clone());
            }
            it.place != Place::None
                || !it.ready.is_empty()
                || it.running > 0
                || it.tokens.gate(now) == Gate::Open
                || it.slots.ask_at().is_some()
        });
    }

    pub fn forfeit(&mut self, now: Instant) {
        self.all.values_mut().for_each(|it| it.slots.forfeit(now));
    }

    /// Permits are fetched only for the tenants whose turn is near, so they are not left unused.
    pub fn requests(
        &mut self,
        may_start: bool,
        now: Instant,
        is_ready: IsReady<'_>,
    ) -> Vec<(Limit, Arc<str>, Request)> {
        let near =
            (self.rules.workers + 2 * self.starts.0.max(self.starts.1)).min(MOST_ASKED_AT_ONCE);
        let (mut ahead, mut count) = (self.runnable.iter().peekable(), 0);
        let next = self.wanting.iter().take_while(|wanting| {
            while count < near && ahead.next_if(|it| it < wanting).is_some() {
                count += 1;
            }
            count += 1;
            may_start && count <= near
        });
        let mut names: BTreeSet<_> = next.map(|it| it.1.clone()).collect();
        names.extend(self.sharing.drain(..));
        let mut requests = Vec::new();
        for name in names {
            self.place(&name, now, is_ready);
            let (Some(tenant), rules) = (self.all.get_mut(&name), &self.rules) else { continue };
            if let Some(limit) = rules.concurrency {
                let wanted =
                    if may_start { tenant.slots_wanted(limit, rules) } else { tenant.running };
                if tenant.slots.must_ask(tenant.running, wanted, now) {
                    let request = tenant.slots.request(limit, tenant.running, wanted, now);
                    requests.push((Limit::TenantConcurrency, name, request));
                    continue;
                }
            }
            if let (Some(interval), Place::Wanting(_), true) =
                (rules.interval, tenant.place, may_start)
            {
                requests.push((
                    Limit::TenantRate,
                    name,
                    tenant.tokens.request(interval, tenant.ready.len(), usize::MAX),
                ));
            }
        }
        requests
    }

    pub fn receive(
        &mut self,
        name: &Arc<str>,
        (request, grant): (Request, Grant),
        now: Instant,
        chance: f64,
        is_ready: IsReady<'_>,
    ) {
        let Some(tenant) = self.all.get_mut(name) else { return };
        match request {
            Request::Starts { interval, .. } => {
                tenant.tokens.receive(grant, TOKENS_LAST.max(interval / 2), now, chance)
            }
            Request::Slots { .. } => tenant.slots.receive(request, grant, now),
        }
        self.place(name, now, is_ready);
    }
}
