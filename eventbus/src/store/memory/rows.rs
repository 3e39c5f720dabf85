//! One lane's rows, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, RangeInclusive};
use std::time::SystemTime;

use tokio::time::Instant;

use crate::consumer::flow::tenant_of;
use crate::consumer::progress::{DeliveryState, LoadedDelivery, PendingDelivery};
use crate::event::record::Position;
use crate::scheduler::seeking::Target;

/// A group's hash, then a position.
pub(super) type RowKey = (i64, Position);

/// When a row is due, its position, and its group's hash.
type Due = (Instant, Position, i64);

/// The rows that have a time.
#[derive(Default)]
struct Agenda {
    all: BTreeSet<Due>,
    by_tenant: BTreeMap<String, BTreeSet<Due>>,
}

impl Agenda {
    fn insert(&mut self, row: &PendingDelivery, time: Instant) {
        let due = (time, row.record.position, row.group.hash);
        self.all.insert(due);
        self.by_tenant.entry(tenant_of(&row.record.envelope).to_owned()).or_default().insert(due);
    }

    fn remove(&mut self, row: &PendingDelivery, time: Instant) {
        let (due, tenant) =
            ((time, row.record.position, row.group.hash), tenant_of(&row.record.envelope));
        self.all.remove(&due);
        if self.by_tenant.get_mut(tenant).is_some_and(|own| own.remove(&due) && own.is_empty()) {
            self.by_tenant.remove(tenant);
        }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    /// With when each is due. The first of each group always has a time.
    live: BTreeMap<RowKey, (PendingDelivery, Option<Instant>)>,
    dead: BTreeMap<RowKey, PendingDelivery>,
    by_due: Agenda,
    /// Since a seek was last asked for.
    pub resubmitted: BTreeSet<RowKey>,
    pub resubmitted_at: BTreeMap<RowKey, SystemTime>,
}

fn group_up_to(hash: i64, through: Position) -> RangeInclusive<RowKey> {
    (hash, Position::MIN)..=(hash, through)
}

fn loaded(row: &PendingDelivery, due: bool) -> LoadedDelivery {
    let (record, history) = (row.record.clone(), row.history.clone());
    LoadedDelivery { group: row.group, record, history, interrupted: false, due }
}

impl Rows {
    pub fn live_count(&self) -> usize {
        self.live.len()
    }

    /// With when each is due, if it has a time.
    pub fn live(&self) -> impl Iterator<Item = &(PendingDelivery, Option<Instant>)> {
        self.live.values()
    }

    pub fn all(&self) -> impl Iterator<Item = &PendingDelivery> {
        self.live.values().map(|(row, _)| row).chain(self.dead.values())
    }

    pub fn has(&self, place: RowKey) -> bool {
        self.live.contains_key(&place) || self.dead.contains_key(&place)
    }

    pub fn is_unreadable(&self, place: RowKey) -> bool {
        self.live.get(&place).is_some_and(|(row, _)| row.unreadable)
    }

    pub fn has_dead(&self) -> bool {
        !self.dead.is_empty()
    }

    pub fn dead(&self) -> impl Iterator<Item = (RowKey, &str, &PendingDelivery)> {
        self.dead.iter().filter_map(|(place, row)| match &row.state {
            DeliveryState::Dead { reference } => Some((*place, reference.as_str(), row)),
            _ => None,
        })
    }

    pub fn put(&mut self, row: PendingDelivery, now: Instant) {
        let place = (row.group.hash, row.record.position);
        self.take(place);
        match row.state {
            DeliveryState::Dead { .. } => drop(self.dead.insert(place, row)),
            DeliveryState::Queued | DeliveryState::Running => {
                drop(self.live.insert(place, (row, None)))
            }
            DeliveryState::RetryAfter(delay) | DeliveryState::Snoozed(delay) => {
                self.by_due.insert(&row, now + delay);
                self.live.insert(place, (row, Some(now + delay)));
            }
        }
    }

    pub fn remove(&mut self, place: RowKey) -> Option<PendingDelivery> {
        self.resubmitted_at.remove(&place);
        self.take(place)
    }

    pub fn resubmitted_at(&self, row: &PendingDelivery) -> Option<SystemTime> {
        self.resubmitted_at.get(&(row.group.hash, row.record.position)).copied()
    }

    fn take(&mut self, place: RowKey) -> Option<PendingDelivery> {
        let Some((row, due)) = self.live.remove(&place) else { return self.dead.remove(&place) };
        if let Some(due) = due {
            self.by_due.remove(&row, due);
        }
        Some(row)
    }

    /// The live rows that a seek would keep.
    pub fn outlasting(&self, seek: Option<Target>) -> impl Iterator<Item = &PendingDelivery> {
        let live = self.live.iter().filter(move |(place, _)| {
            seek.is_none_or(|it| it.keeps(place.1, false, self.resubmitted.contains(place)))
        });
        live.map(|(_, (row, _))| row)
    }

    pub fn seek(&mut self, target: Target) {
        let resubmitted = std::mem::take(&mut self.resubmitted);
        let keeps = |place: RowKey, dead| target.keeps(place.1, dead, resubmitted.contains(&place));
        for (_, (row, due)) in self.live.extract_if(.., |place, _| !keeps(*place, false)) {
            due.into_iter().for_each(|due| self.by_due.remove(&row, due));
        }
        self.dead.retain(|place, _| keeps(*place, true));
        self.resubmitted_at
            .retain(|place, _| self.live.contains_key(place) || self.dead.contains_key(place));
    }

    /// Makes the group's first live row due, unless it has a time already.
    pub fn promote(&mut self, hash: i64, now: Instant) {
        let first = self.live.range_mut(group_up_to(hash, Position::MAX)).next();
        if let Some((_, (row, due @ None))) = first {
            *due = Some(now);
            self.by_due.insert(row, now);
        }
    }

    /// Whether a row up to `through` stands in the group's way.
    pub fn blocks(&self, hash: i64, through: Position, holds: bool) -> bool {
        self.live.range(group_up_to(hash, through)).next().is_some()
            || holds && self.dead.range(group_up_to(hash, through)).next().is_some()
    }

    /// The rows that are first in their groups, with when each is due, soonest first.
    pub fn heads(
        &self,
        holds: bool,
        tenant: Option<&str>,
    ) -> impl Iterator<Item = (Instant, LoadedDelivery)> + use<'_> {
        let chosen = tenant.map_or(Some(&self.by_due.all), |it| self.by_due.by_tenant.get(it));
        let first = chosen
            .into_iter()
            .flatten()
            .filter(move |(_, at, hash)| !self.blocks(*hash, at - 1, holds));
        first.filter_map(|(due, at, hash)| {
            Some((*due, loaded(&self.live.get(&(*hash, *at))?.0, true)))
        })
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.by_due.all.range((now, Position::MAX, i64::MAX)..).next().map(|due| due.0)
    }

    pub fn tenants_after(&self, after: Option<&str>) -> impl Iterator<Item = &str> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_due
            .by_tenant
            .range::<str, _>((from, Bound::Unbounded))
            .map(|(name, _)| name.as_str())
    }

    pub fn followers(
        &self,
        (hash, after): RowKey,
        holds: bool,
        now: Instant,
    ) -> impl Iterator<Item = LoadedDelivery> {
        let behind = (hash, after + 1)..=(hash, Position::MAX);
        let first_dead = self.dead.range(behind.clone()).next().filter(|_| holds);
        let before_dead = move |place: &RowKey| first_dead.is_none_or(|(dead, _)| place < dead);
        let live = self.live.range(behind).take_while(move |(place, _)| before_dead(place));
        live.map(move |(_, (row, due))| loaded(row, due.is_none_or(|due| due <= now)))
            .chain(first_dead.map(|(_, row)| loaded(row, false)))
    }
}
