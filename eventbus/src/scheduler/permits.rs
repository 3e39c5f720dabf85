//! How nodes share a limit. A node asks, and the store applies [`decide`] under a lock on the scope,
//! so nothing is counted first and claimed later. Permits go out in blocks, which spares most starts
//! a request.

use std::sync::Arc;
use std::time::Duration;

use super::membership::ConsumerKey;

/// One block has the starts of this much time, or one start.
const BLOCK: Duration = Duration::from_millis(40);
/// Starts are reserved no further ahead, since a node that stops takes its reservations with it.
pub(super) const LOOKAHEAD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Rate,
    Concurrency,
    TenantRate,
    TenantConcurrency,
    /// During an outage, these two let one event through now and then.
    ProbeRate,
    ProbeConcurrency,
}

impl Limit {
    /// What its permits are stored under, which is part of the stored format.
    pub fn scope(self, consumer: ConsumerKey, rate_group: Option<&str>) -> String {
        let kind = match (self, rate_group) {
            (Self::Rate, Some(group)) => return format!("group {group}"),
            (Self::Rate, None) => "rate",
            (Self::Concurrency, _) => "concurrency",
            (Self::TenantRate, _) => "tenant-rate",
            (Self::TenantConcurrency, _) => "tenant-concurrency",
            (Self::ProbeRate, _) => "probe-rate",
            (Self::ProbeConcurrency, _) => "probe-concurrency",
        };
        format!("{kind} {consumer}")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Ask {
    pub limit: Limit,
    pub scope: Arc<str>,
    /// Empty for a limit on the whole consumer.
    pub tenant: Arc<str>,
    pub request: Request,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    Starts {
        interval: Duration,
        wanted: u32,
    },
    /// The node will run no more than `kept` at once until it has the answer.
    Slots {
        limit: u32,
        kept: u32,
        wanted: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    /// So many may start after this long. With none, that is when to ask again.
    Starts { count: u32, after: Duration },
    /// The node should give back what it holds beyond its share.
    Slots { held: u32, share: u32 },
}

/// A rate's one row, or a node's row for a concurrency.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Permit {
    /// Empty for a rate.
    pub node: String,
    pub held: u32,
    /// More than `held` means that the limit holds work back.
    pub wanted: u32,
    /// For a rate, when the next start is free. Otherwise, when the node last held a slot.
    pub micros: i64,
    /// How much of `micros` is the wait after the last start.
    pub interval_nanos: i64,
}

impl Permit {
    /// Such a row need not be written again. The time of a node that holds slots is not used.
    #[cfg_attr(not(sql), expect(dead_code))]
    pub fn says_the_same_as(&self, new: &Self) -> bool {
        self == new
            || new.held > 0
                && (&self.node, self.held, self.wanted) == (&new.node, new.held, new.wanted)
    }

    /// Such a row is deleted.
    pub fn is_empty(&self) -> bool {
        !self.node.is_empty() && self.held == 0 && self.wanted == 0
    }
}

/// The answer, and the row to write. `rows` are those of the scope and tenant, without dead nodes'.
pub(crate) fn decide(
    node: &str,
    now_micros: i64,
    request: Request,
    rows: &[Permit],
) -> (Grant, Permit) {
    match request {
        Request::Starts { interval, wanted } => reserve(now_micros, interval, wanted, rows.first()),
        Request::Slots { limit, kept, wanted } => {
            let before = rows.iter().find(|it| it.node == node && it.held == 0);
            let micros = before.map_or(now_micros, |it| it.micros);
            let own =
                Permit { node: node.to_owned(), held: kept, wanted, micros, interval_nanos: 0 };
            let others: Vec<_> = rows.iter().filter(|it| it.node != node).collect();
            let share = share_of(&own, &others, limit);
            let free = others.iter().fold(limit, |free, it| free.saturating_sub(it.held));
            let held = kept.max(share.min(free));
            (Grant::Slots { held, share }, Permit { held, ..own })
        }
    }
}

fn reserve(now: i64, interval: Duration, wanted: u32, row: Option<&Permit>) -> (Grant, Permit) {
    let nanos = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX).max(1);
    let before =
        row.map_or(interval, |it| Duration::from_nanos(it.interval_nanos.max(1).unsigned_abs()));
    let owed = Duration::from_micros(row.map_or(0, |it| (it.micros - now).max(0)).unsigned_abs());
    // No more can be owed, unless the store's clock was set back.
    let owed = owed.min(LOOKAHEAD + BLOCK.max(before));
    // A higher rate shortens the wait after the last start. The starts before it keep their times.
    let owed = owed.saturating_sub(before.saturating_sub(interval));
    let block = u32::try_from(nanos(BLOCK) / nanos(interval)).unwrap_or(u32::MAX).max(1);
    let (count, after) =
        if owed <= LOOKAHEAD { (wanted.min(block), owed) } else { (0, owed - LOOKAHEAD) };
    let micros = now + (nanos(owed + interval * count) - 1) / 1000 + 1;
    let holds_back = count < wanted || !owed.is_zero();
    let permit = Permit {
        wanted: holds_back.into(),
        micros,
        interval_nanos: nanos(if count > 0 { interval } else { interval.min(before) }),
        ..Permit::default()
    };
    (Grant::Starts { count, after }, permit)
}

/// Nodes get even shares, up to what they want. If there are too few slots, the nodes that have gone
/// without for longest come first, so that all get their turn.
fn share_of(own: &Permit, others: &[&Permit], limit: u32) -> u32 {
    let mut all: Vec<_> = others.iter().copied().chain([own]).collect();
    all.sort_by_key(|it| (it.held > 0, if it.held > 0 { 0 } else { it.micros }, &it.node));
    let given = |level: u32| all.iter().map(|it| u64::from(it.wanted.min(level))).sum::<u64>();
    let most = all.iter().map(|it| it.wanted).max().unwrap_or(0);
    let level = (0..=most).take_while(|level| given(*level) <= limit.into()).last().unwrap_or(0);
    let left = u64::from(limit) - given(level);
    let mut topped_up = all.iter().filter(|it| it.wanted > level).take(left as usize);
    own.wanted.min(level) + u32::from(topped_up.any(|it| it.node == own.node))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_with_different_rates_together_keep_to_the_higher_one() {
        for slow in [Duration::from_millis(50), Duration::from_secs(3), Duration::from_secs(86_400)]
        {
            let (mut row, mut starts) = (None, 0);
            let mut nodes =
                [(slow, 0), (Duration::from_millis(20), 0), (Duration::from_millis(20), 0)];
            for now in (0..10_000_000).step_by(1000) {
                for (interval, asks_at) in nodes.iter_mut().filter(|it| it.1 <= now) {
                    let (Grant::Starts { count, after }, new) =
                        reserve(now, *interval, 8, row.as_ref())
                    else {
                        panic!()
                    };
                    (row, starts, *asks_at) =
                        (Some(new), starts + count, now + after.as_micros() as i64);
                }
            }
            assert!((450..=510).contains(&starts), "{starts} beside one every {slow:?}");
        }
    }
}
