//! What a seed decides before a run: the consumer, its events, and what may go wrong.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use crate::consumer::config::{Config, OnExhausted, Ordering, RetryDelay};
use crate::consumer::progress::GroupId;
use crate::event::envelope::{Envelope, Lineage};
use crate::event::record::{Payload, Position, Record};
use crate::scheduler::interest::Subscription;
use crate::scheduler::routing::{group_hash, lane_number};

/// The largest event of a heavy log, which alone is more than a scheduler wants to hold.
pub const GIANT: usize = 33 << 20;

pub const OLD_VERSION: &str = "model.happened.v1";
pub const NEW_VERSION: &str = "model.happened.v2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Innocent,
    /// Fails so many times in all.
    Fails(u32),
    /// Fails permanently the first time.
    Refuses,
    /// Puts the event off the first time.
    Snoozes,
    Kills,
    /// Succeeds, but only after everything that need not wait for it.
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Resubmit,
    Discard,
    Pause,
    AwaitCursors,
    Outage,
    /// A node stops in good order, and another starts.
    Handover,
    /// A lane's token is raised under its holder.
    VoidLease,
    /// A node is taken for dead, and carries on unaware.
    Expiry,
    Crash,
    /// The first nodes, which cannot read [`NEW_VERSION`], stop.
    Upgrade,
}

pub struct Event {
    pub record: Arc<Record>,
    pub group: GroupId,
    pub behaviour: Behaviour,
    pub takes: Duration,
}

impl Event {
    pub fn position(&self) -> Position {
        self.record.position
    }
}

pub struct Scenario {
    pub config: Config,
    pub job_limit: usize,
    pub lanes: u32,
    pub nodes: usize,
    /// In log order. The positions in between belong to other consumers.
    pub events: Vec<Event>,
    pub faults: Vec<Fault>,
    /// A tenant is paused at first.
    pub has_pause: bool,
    /// What the handler depends on is down for a while.
    pub has_outage: bool,
}

impl Scenario {
    /// A run in which every handler succeeds and nothing goes wrong.
    pub fn faultless(rng: &mut Rng) -> Self {
        let count = rng.usize(1..=60);
        Self::with_events(rng, count)
    }

    pub fn with_events(rng: &mut Rng, count: usize) -> Self {
        let widest_gap = pick(rng, &[1, 20, 600]);
        let mut position = 0;
        let records = (0..count).map(|_| {
            position += rng.i64(1..=widest_gap);
            record(position, 0)
        });
        let records = records.collect();
        Self::of(rng, records)
    }

    /// Its log weighs several times what a scheduler may hold.
    pub fn heavy(rng: &mut Rng) -> Self {
        static LOG: LazyLock<Vec<Arc<Record>>> = LazyLock::new(|| {
            (1..=100).map(|at| record(at, if at == 90 { GIANT } else { 1 << 20 })).collect()
        });
        let count = pick(rng, &[80, 100]);
        Self::of(rng, LOG[..count].to_vec())
    }

    fn of(rng: &mut Rng, records: Vec<Arc<Record>>) -> Self {
        let mut config = match rng.u8(..4) {
            0 => Config::fifo(),
            1 => Config::unordered().workers(rng.usize(1..=4)),
            _ => Config::keyed().workers(rng.usize(1..=4)),
        };
        if config.ordering != Ordering::Unordered && rng.bool() {
            config = config.on_exhausted(OnExhausted::Hold);
        }
        let delay = Duration::from_millis(pick(rng, &[0, 10, 700, 5000]));
        let config = config.attempts(rng.u32(1..=4)).retry_delay(RetryDelay::fixed(delay));
        let lanes = if config.ordering == Ordering::Fifo { 1 } else { rng.u32(1..=4) };
        let (keys, slowest) = (pick(rng, &[1, 3, 8, 1000]), pick(rng, &[0, 3, 60]));
        let events = records.into_iter().map(|record| {
            let key = rng.u32(..keys).to_string();
            let hash = group_hash(config.ordering, record.position, Some(&key));
            let group = GroupId { lane: lane_number(hash, lanes).into(), hash };
            let millis = if rng.u8(..40) == 0 { rng.u64(..1500) } else { rng.u64(..=slowest) };
            Event {
                record,
                group,
                behaviour: Behaviour::Innocent,
                takes: Duration::from_millis(millis),
            }
        });
        let events = events.collect();
        let job_limit = pick(rng, &[1, 1, 3, 16]);
        Self {
            config,
            job_limit,
            lanes,
            nodes: 1,
            events,
            faults: Vec::new(),
            has_pause: false,
            has_outage: false,
        }
    }

    pub fn with_failures(mut self, rng: &mut Rng) -> Self {
        use Behaviour::{Fails, Refuses};
        let one_in = pick(rng, &[2, 8, 25]);
        for event in &mut self.events {
            if rng.u8(..one_in) == 0 {
                event.behaviour =
                    pick(rng, &[Fails(1), Fails(2), Fails(5), Fails(u32::MAX), Refuses]);
            }
        }
        self
    }

    pub fn with_one(mut self, rng: &mut Rng, behaviour: Behaviour) -> Self {
        let at = rng.usize(..self.events.len().div_ceil(2));
        self.events[at].behaviour = behaviour;
        self
    }

    pub fn with_a_new_version(mut self, rng: &mut Rng) -> Self {
        for event in self.events.iter_mut().filter(|_| rng.u8(..4) == 0) {
            Arc::get_mut(&mut event.record).expect("its own record").envelope.name =
                NEW_VERSION.into();
        }
        self.faults.push(Fault::Upgrade);
        self
    }

    pub fn subscription_of(&self, node: usize) -> Subscription {
        let versions =
            if node < self.nodes { &[OLD_VERSION][..] } else { &[OLD_VERSION, NEW_VERSION] };
        Subscription::of(versions, &[])
    }

    pub fn with_nodes(self, rng: &mut Rng) -> Self {
        Self { nodes: rng.usize(1..=3), ..self }
    }

    pub fn with_faults(self, rng: &mut Rng, kinds: &[Fault]) -> Self {
        Self { faults: (0..rng.usize(1..=14)).map(|_| pick(rng, kinds)).collect(), ..self }
    }

    pub fn index_of(&self, position: Position) -> usize {
        self.events.binary_search_by_key(&position, Event::position).expect("an event of the log")
    }

    pub fn event(&self, position: Position) -> &Event {
        &self.events[self.index_of(position)]
    }

    /// The events that must come before this one.
    pub fn before<'a>(&'a self, event: &'a Event) -> impl Iterator<Item = &'a Event> {
        let earlier = &self.events[..self.index_of(event.position())];
        earlier.iter().filter(|it| it.group == event.group)
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn record(position: Position, bytes: usize) -> Arc<Record> {
    let at = SystemTime::UNIX_EPOCH;
    let envelope = Envelope {
        id: "id".into(),
        name: OLD_VERSION.into(),
        key: None,
        occurred_at: at,
        lineage: Lineage::default(),
    };
    // Zeroed pages take no memory.
    let payload = Payload::json(String::from_utf8(vec![0; bytes]).expect("NUL is UTF-8"));
    Arc::new(Record { position, ..Record::unplaced(envelope, payload, at) })
}
