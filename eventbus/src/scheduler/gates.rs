//! The permits that a node has in hand, and when it asks for more.

use std::time::{Duration, Instant};

use super::permits::{Grant, LOOKAHEAD, Request};

/// How often a node that holds slots finds out whether others want some.
const SHARE_EVERY: Duration = Duration::from_millis(250);
/// How often one that lacks slots asks again.
pub(super) const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gate {
    Open,
    ClosedUntil(Instant),
    /// The store has to be asked.
    Closed,
}

/// A block of starts. Those that are not used in time are lost, or they would add up to a burst.
#[derive(Debug, Default)]
pub(super) struct Tokens {
    left: u32,
    granted: u32,
    valid: Option<(Instant, Instant)>,
}

impl Tokens {
    pub fn none_until(time: Instant) -> Self {
        Self { valid: Some((time, time)), ..Self::default() }
    }

    pub fn gate(&self, now: Instant) -> Gate {
        match self.valid {
            Some((from, _)) if now < from => Gate::ClosedUntil(from),
            Some((_, until)) if now <= until && self.left > 0 => Gate::Open,
            _ => Gate::Closed,
        }
    }

    pub fn take(&mut self) {
        self.left = self.left.saturating_sub(1);
    }

    pub fn refund(&mut self) {
        self.left = (self.left + 1).min(self.granted);
    }

    /// As many as it is likely to use: more than last time if it used them all.
    pub fn request(&self, interval: Duration, at_once: usize, waiting: usize) -> Request {
        let used = (self.granted - self.left) as usize;
        let wanted = at_once.max(if self.left == 0 { 2 * used } else { used }).min(waiting).max(1);
        Request::Starts { interval, wanted: u32::try_from(wanted).unwrap_or(u32::MAX) }
    }

    /// `chance`, from 0 to 1, keeps one node from always asking first.
    pub fn receive(&mut self, grant: Grant, lasts: Duration, now: Instant, chance: f64) {
        let Grant::Starts { count, after } = grant else { return };
        let from = now + after + LOOKAHEAD.mul_f64(if count == 0 { chance / 2.0 } else { 0.0 });
        *self = Self { left: count, granted: count, valid: Some((from, from + lasts)) };
    }
}

/// Calls that may run at once. A slot is used again and again, until it is given back.
#[derive(Debug, Default)]
pub(super) struct Slots {
    /// What the store has in the node's name, and what it knows the node to want.
    held: u32,
    told: u32,
    /// How many of those it uses.
    usable: u32,
    /// `None` if the store has no row of the node, and none may be on its way.
    ask_at: Option<Instant>,
}

impl Slots {
    pub fn is_open(&self, running: u32) -> bool {
        running < self.usable
    }

    pub fn ask_at(&self) -> Option<Instant> {
        self.ask_at
    }

    pub fn must_ask(&self, running: u32, wanted: u32, now: Instant) -> bool {
        let can_give_back = self.held > self.usable.max(running);
        wanted > self.told || can_give_back || self.ask_at.is_some_and(|at| at <= now)
    }

    pub fn request(&mut self, limit: u32, running: u32, wanted: u32, now: Instant) -> Request {
        (self.usable, self.ask_at) = (self.usable.min(wanted), Some(now));
        Request::Slots { limit, kept: self.usable.max(running), wanted }
    }

    pub fn receive(&mut self, request: Request, grant: Grant, now: Instant) {
        let (Request::Slots { limit, wanted, .. }, Grant::Slots { held, share }) = (request, grant)
        else {
            return;
        };
        let usable = held.min(share);
        let wait = if usable < wanted.min(limit) { ASK_EVERY } else { SHARE_EVERY };
        *self =
            Self { held, told: wanted, usable, ask_at: (held + wanted > 0).then(|| now + wait) };
    }

    /// The node was taken for dead, so others may have its slots.
    pub fn forfeit(&mut self, now: Instant) {
        *self = Self { ask_at: self.ask_at.map(|_| now), ..Self::default() };
    }
}

/// One more than the limit tells the store that work is held back.
pub(super) fn slots_wanted(limit: u32, workers: usize, running: u32, waiting: usize) -> u32 {
    ((running as usize + waiting).min(workers) as u32).min(limit.saturating_add(1))
}
