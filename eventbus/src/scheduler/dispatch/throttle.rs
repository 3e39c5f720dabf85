//! The limits on a consumer as a whole: its rate, its concurrency, and an outage of what it depends on.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::consumer::progress::LaneId;
use crate::event::record::Position;
use crate::scheduler::gates::{Gate, Slots, Tokens, slots_wanted};
use crate::scheduler::permits::{Grant, Limit, Request};

/// With the size of a block, this bounds a burst.
const TOKENS_LAST: Duration = Duration::from_millis(50);
/// Probes are half as far apart as the outage is old, within these bounds.
const FIRST_PROBE: Duration = Duration::from_secs(1);
const LONGEST_BETWEEN_PROBES: Duration = Duration::from_secs(30);

/// What the store has yet to hear.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum OutageNews {
    /// It has begun or goes on, with this error.
    Down(String),
    Over,
}

/// How much the node could start.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub workers: usize,
    pub running: u32,
    /// At most so many groups, and so many events, are ready.
    pub groups: usize,
    pub events: usize,
}

#[derive(Debug, Default)]
pub(super) struct Throttle {
    interval: Option<Duration>,
    pub concurrency: Option<u32>,
    tokens: Tokens,
    slots: Slots,

    down_since: Option<Instant>,
    probe_tokens: Tokens,
    probe_slots: Slots,
    probes_running: u32,
    pub news: Option<OutageNews>,
    /// The different events that have failed since the last success.
    failures: HashSet<(LaneId, Position)>,
}

impl Throttle {
    pub fn is_active(&self) -> bool {
        self.interval.is_some() || self.concurrency.is_some() || self.is_down()
    }

    pub fn is_down(&self) -> bool {
        self.down_since.is_some()
    }

    pub fn set_interval(&mut self, interval: Option<Duration>) {
        if std::mem::replace(&mut self.interval, interval) != interval {
            self.tokens = Tokens::default();
        }
    }

    /// The first limit that keeps a job from starting. A later one's permit is fetched only after
    /// the earlier ones, so that it does not lapse meanwhile.
    fn obstacle(&self, running: u32, now: Instant) -> Option<(Limit, Gate)> {
        let slots =
            |it: &Slots, running| if it.is_open(running) { Gate::Open } else { Gate::Closed };
        let gates = [
            self.down_since.map(|_| (Limit::ProbeRate, self.probe_tokens.gate(now))),
            self.down_since
                .map(|_| (Limit::ProbeConcurrency, slots(&self.probe_slots, self.probes_running))),
            self.concurrency.map(|_| (Limit::Concurrency, slots(&self.slots, running))),
            self.interval.map(|_| (Limit::Rate, self.tokens.gate(now))),
        ];
        gates.into_iter().flatten().find(|(_, gate)| *gate != Gate::Open)
    }

    pub fn is_open(&self, running: u32, now: Instant) -> bool {
        !self.is_active() || self.obstacle(running, now).is_none()
    }

    /// When a permit that it waits for becomes good.
    pub fn opens_at(&self, running: u32, now: Instant) -> Option<Instant> {
        let (_, Gate::ClosedUntil(time)) = self.obstacle(running, now)? else { return None };
        Some(time)
    }

    pub fn shares_at(&self) -> Option<Instant> {
        self.slots.ask_at().into_iter().chain(self.probe_slots.ask_at()).min()
    }

    /// Says whether the job is a probe.
    pub fn start(&mut self) -> bool {
        self.tokens.take();
        self.probe_tokens.take();
        self.probes_running += u32::from(self.is_down());
        self.is_down()
    }

    /// A job that did not call the handler gets its permits back.
    pub fn end(&mut self, is_probe: bool, refunds: bool) {
        self.probes_running -= u32::from(is_probe);
        if refunds {
            self.tokens.refund();
        }
        if refunds && is_probe {
            self.probe_tokens.refund();
        }
    }

    /// Says whether the failure counts as an outage.
    pub fn note_failure(&mut self, event: (LaneId, Position), pause_after: u32) -> bool {
        if !self.is_down() {
            self.failures.insert(event);
        }
        self.is_down() || self.failures.len() >= pause_after as usize
    }

    pub fn note_success(&mut self, is_probe: bool) {
        if !self.failures.is_empty() {
            self.failures.clear();
        }
        if is_probe && self.down_since.take().is_some() {
            self.news = Some(OutageNews::Over);
        }
    }

    pub fn note_outage(&mut self, error: String, now: Instant) {
        self.begin_outage(Duration::ZERO, now);
        self.news = Some(OutageNews::Down(error));
    }

    fn begin_outage(&mut self, lasted: Duration, now: Instant) {
        if !self.is_down() {
            self.down_since =
                Some(now.checked_sub(lasted.min(2 * LONGEST_BETWEEN_PROBES)).unwrap_or(now));
            self.probe_tokens = Tokens::none_until(now + FIRST_PROBE);
            self.failures.clear();
        }
    }

    /// Takes the store's word that an outage has lasted so long, or is over, unless it knows better.
    pub fn follow_outage(&mut self, lasted: Option<Duration>, now: Instant) {
        match lasted {
            _ if self.news.is_some() => {}
            Some(lasted) => self.begin_outage(lasted, now),
            None => self.down_since = None,
        }
    }

    pub fn forfeit(&mut self, now: Instant) {
        self.slots.forfeit(now);
        self.probe_slots.forfeit(now);
    }

    pub fn requests(&mut self, demand: Demand, now: Instant) -> Vec<(Limit, Request)> {
        let Demand { workers, running, groups, events } = demand;
        let idle = workers.saturating_sub(running as usize);
        let obstacle = self.obstacle(running, now).filter(|_| groups > 0 && idle > 0);
        let mut requests = Vec::new();
        if let Some(limit) = self.concurrency {
            let wanted = slots_wanted(limit, workers, running, groups);
            if self.slots.must_ask(running, wanted, now) {
                requests
                    .push((Limit::Concurrency, self.slots.request(limit, running, wanted, now)));
            }
        }
        let would_probe = self.is_down() && groups > 0 && self.probe_tokens.gate(now) == Gate::Open;
        let (probes, wanted) = (self.probes_running, self.probes_running.max(would_probe.into()));
        if self.probe_slots.must_ask(probes, wanted, now) {
            requests
                .push((Limit::ProbeConcurrency, self.probe_slots.request(1, probes, wanted, now)));
        }
        match (obstacle, self.down_since, self.interval) {
            (Some((Limit::ProbeRate, Gate::Closed)), Some(since), _) if probes == 0 => {
                let interval = ((now - since) / 2).clamp(FIRST_PROBE, LONGEST_BETWEEN_PROBES);
                requests.push((Limit::ProbeRate, Request::Starts { interval, wanted: 1 }));
            }
            (Some((Limit::Rate, Gate::Closed)), _, Some(interval)) => {
                requests.push((Limit::Rate, self.tokens.request(interval, idle, events)));
            }
            _ => {}
        }
        requests
    }

    pub fn receive(
        &mut self,
        limit: Limit,
        (request, grant): (Request, Grant),
        now: Instant,
        chance: f64,
    ) {
        match (limit, request) {
            (Limit::Rate, Request::Starts { interval, .. }) => {
                self.tokens.receive(grant, TOKENS_LAST.max(interval / 2), now, chance);
            }
            // It must outlast a wait for the consumer's rate, and the slot keeps probes apart.
            (Limit::ProbeRate, Request::Starts { interval, .. }) => {
                self.probe_tokens.receive(
                    grant,
                    interval / 2 + self.interval.unwrap_or_default(),
                    now,
                    chance,
                );
            }
            (Limit::ProbeConcurrency, _) => self.probe_slots.receive(request, grant, now),
            _ => self.slots.receive(request, grant, now),
        }
    }
}
