//! One walk through all that holds events. It follows them as they move, from the delayed ones to
//! the log and on to consumers' rows, so none is missed on its way.

use std::sync::Arc;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::{EraseFilter, Erasure};
use crate::consumer::dead_letter::Bookmark;
use crate::consumer::definition::RESERVED;
use crate::consumer::parked::Parked;
use crate::consumer::saga::unwrap_early;
use crate::error::Result;
use crate::event::Event as _;
use crate::event::record::{ERASED, Position, Record};
use crate::runtime::poller::relay_backlog;
use crate::store::Store;
use crate::store::inspect::{Direction, Span};
use crate::store::inspection::EventFilter;
use crate::store::sagas::{Changes, Found, Lookup, SagaInstance};

/// One step looks at no more positions than this, and changes no more events than that.
const STEP: Position = 32_768;
const PAGE: usize = 1000;

/// The library's own events come second, since they go if the event that they tell of has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Whose {
    Applications,
    Librarys,
}

/// How a notice or a saga's history, which do not know an event's source, refer to it.
fn trace(id: &str, name: &str) -> String {
    if uuid::Uuid::try_parse(id).is_ok() { id.to_owned() } else { format!("\0{name}\0{id}") }
}

pub(super) struct Pass<'a> {
    store: &'a dyn Store,
    filter: &'a EraseFilter,
    erases: bool,
    progress: &'a mut (dyn FnMut(f64) + Send),
    pub found: Erasure,
    /// How far it has been through the log, for each [`Whose`].
    searched: [Position; 2],
    /// Hashes of the identities that the store would remember, if this only counts.
    counted: HashSet<u128>,
}

impl<'a> Pass<'a> {
    pub fn new(
        store: &'a dyn Store,
        filter: &'a EraseFilter,
        erases: bool,
        progress: &'a mut (dyn FnMut(f64) + Send),
    ) -> Self {
        Self {
            store,
            filter,
            erases,
            progress,
            found: Erasure::default(),
            searched: [0; 2],
            counted: HashSet::default(),
        }
    }

    pub async fn run(&mut self) -> Result<()> {
        for whose in [Whose::Applications, Whose::Librarys] {
            self.events(whose).await?;
            self.rows(whose).await?;
        }
        self.instances().await
    }

    /// The first part of a run, which frees nothing that waits.
    pub async fn begin(&mut self) -> Result<()> {
        self.events(Whose::Applications).await
    }

    async fn events(&mut self, whose: Whose) -> Result<()> {
        let narrowing = match whose {
            Whose::Applications => self.filter.events.clone(),
            Whose::Librarys => EventFilter::all().name(format!("{RESERVED}*")),
        };
        self.delayed(whose, &narrowing).await?;
        relay_backlog(self.store).await?;
        let through = self.log(whose, &narrowing).await?;
        self.searched[whose as usize] = match whose {
            Whose::Applications => through,
            // A later one may tell of an event that has yet to be looked at.
            Whose::Librarys => through.min(self.searched[Whose::Applications as usize]),
        };
        Ok(())
    }

    async fn delayed(&mut self, whose: Whose, narrowing: &EventFilter) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.store.delayed(narrowing, after, PAGE).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(Bookmark::of(0, last));
            let (chosen, identities) = self.choose(whose, page, |it| it).await?;
            if self.erases && !chosen.is_empty() {
                self.store.erase_delayed(&chosen, &identities).await?;
            }
            self.found.delayed += chosen.len() as u64;
        }
    }

    /// Returns how far it has come.
    async fn log(&mut self, whose: Whose, narrowing: &EventFilter) -> Result<Position> {
        let log = self.store.extent().await?;
        let mut rest = Span { after: self.searched[whose as usize], ..log }.within(log);
        while !rest.is_empty() {
            let page =
                self.store.scan(narrowing, rest.first(STEP), Direction::OldestFirst, PAGE).await?;
            rest.after = page
                .records
                .last()
                .filter(|_| page.cut)
                .map_or(rest.first(STEP).through, |it| it.position);
            let (chosen, identities) = self.choose(whose, page.records, |it| it).await?;
            if self.erases && !chosen.is_empty() {
                self.store.erase_in_log(&chosen, &identities).await?;
            }
            self.found.events += chosen.len() as u64;
            if self.searched[whose as usize] == 0 {
                let walks = f64::from(u8::from(whose == Whose::Librarys)) + 1.0
                    - rest.len() as f64 / log.len() as f64;
                (self.progress)(walks / 2.0);
            }
        }
        Ok(log.through)
    }

    async fn rows(&mut self, whose: Whose) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.store.all_rows_after(after.as_ref()).await?;
            after = page.last().cloned();
            if after.is_none() {
                return Ok(());
            }
            let (chosen, identities) = self.choose(whose, page, |it| &it.record).await?;
            if self.erases && !chosen.is_empty() {
                self.store.erase_rows(&chosen, &identities).await?;
            }
            let dead = chosen.iter().filter(|it| it.dead).count();
            self.found.dead_letters += dead as u64;
            self.found.retries += (chosen.len() - dead) as u64;
        }
    }

    /// Those of the items that have to go, and their events' identities.
    async fn choose<T: Send>(
        &mut self,
        whose: Whose,
        mut items: Vec<T>,
        record: fn(&T) -> &Arc<Record>,
    ) -> Result<(Vec<T>, Vec<String>)> {
        items.retain(|it| {
            let name = record(it).envelope.name();
            name != ERASED && name.starts_with(RESERVED) == (whose == Whose::Librarys)
        });
        let told_of = |it: &Record| {
            let json = (it.envelope.name() == Parked::NAME).then(|| it.json().ok())??;
            serde_json::from_str::<Parked>(&json).ok()
        };
        let notices = items.iter().filter_map(|it| told_of(record(it)));
        let gone = self
            .gone_among(notices.map(|it| trace(&it.event_id, &it.event_name)).collect())
            .await?;
        let mut identities = Vec::new();
        items.retain(|it| {
            let (record, early) = (record(it), unwrap_early(record(it)));
            let tells_of_one = |Parked { event_id: id, event_name: name, .. }| {
                gone.contains(&trace(&id, &name))
                    || self.filter.events.key.is_none()
                        && self.filter.fits_trace(&id, &name, record.envelope.tenant())
            };
            let goes = self.filter.fits(early.as_ref().unwrap_or(record))
                || told_of(record).is_some_and(tells_of_one);
            for it in early.iter().chain([&**record]).filter(|_| goes) {
                identities
                    .extend([it.identity(), trace(it.envelope.id.as_str(), it.envelope.name())]);
            }
            goes
        });
        identities.dedup();
        if !self.erases {
            self.counted.extend(identities.iter().map(|it| xxh3_128(it.as_bytes())));
        }
        Ok((items, identities))
    }

    /// Those that this erasure or an earlier one has chosen.
    async fn gone_among(&mut self, identities: Vec<String>) -> Result<HashSet<String>> {
        let (counted, others): (Vec<_>, Vec<_>) =
            identities.into_iter().partition(|it| self.counted.contains(&xxh3_128(it.as_bytes())));
        let mut gone = if others.is_empty() {
            HashSet::default()
        } else {
            self.store.erased_among(others).await?
        };
        gone.extend(counted);
        Ok(gone)
    }

    /// An instance's state may hold anything from the events that it has taken.
    async fn instances(&mut self) -> Result<()> {
        fn events(it: &SagaInstance) -> impl Iterator<Item = String> {
            let taken = it.history.iter().filter(|step| step.effect.ran_a_step());
            let timers = it.timers.iter().map(|timer| timer.event.to_string());
            taken.map(|step| trace(&step.event_id, &step.cause)).chain(timers)
        }
        for saga in
            self.store.snapshot().await?.iter().filter(|it| it.flow.is_saga).map(|it| it.key)
        {
            let mut page = self.store.instances_after(saga, None).await?;
            while !page.is_empty() {
                let gone = self.gone_among(page.iter().flat_map(events).collect()).await?;
                for instance in page.iter().filter(|it| {
                    self.filter.fits_instance(it) || events(it).any(|id| gone.contains(&id))
                }) {
                    let remove = |found: &Found| {
                        let own = found.instances.iter().filter(|it| it.tenant == instance.tenant);
                        let cancel = own
                            .clone()
                            .flat_map(|it| it.timers.iter().map(|it| &it.event).chain(&it.early))
                            .cloned()
                            .collect();
                        Ok(Changes {
                            remove: own.map(|it| it.tenant.clone()).collect(),
                            cancel,
                            ..Changes::default()
                        })
                    };
                    let lookup =
                        Lookup { saga, key: &instance.key, tenant: instance.tenant.as_deref() };
                    if !self.erases || self.store.change_instances(lookup, &remove).await? {
                        self.found.saga_instances += 1;
                    }
                }
                page = self.store.instances_after(saga, page.last()).await?;
            }
        }
        Ok(())
    }
}
