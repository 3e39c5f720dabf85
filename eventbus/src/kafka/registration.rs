//! Registering consumers that read Kafka.
//!
//! Kafka is asked first, and the store is written afterwards, in a transaction that waits on no
//! one. What was asked may be stale by then, but only so that a lane starts earlier than it must.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use super::FORWARDER;
use super::cluster::{Layout, Offsets};
use super::lanes::{self, NewLane, has_lane};
use super::moving;
use super::placing::fifo_mistake;
use super::source::{Declared, KafkaSource};
use super::topics::{TopicSelection, check_name};
use super::watch::ClusterSnapshot;
use crate::consumer::config::{Ordering, Start};
use crate::error::{Error, Result};
use crate::event::message::Selection;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::partition::{LogFloor, PartitionId, TakenSince};
use crate::scheduler::registration::{Declaration, RegistrationPlan};
use crate::scheduler::seeking::LogBounds;
use crate::store::Membership as _;
use crate::store::row::only_row;
use crate::store::sql::registration::{Registrar, describe};
use crate::store::sql::{codec, query, seeking, snapshot};
use crate::time;

/// By consumer ID.
type NewLanes = HashMap<String, Vec<NewLane>>;

impl KafkaSource {
    pub(super) async fn register_on_kafka(&self, all: &[Declaration], join: bool) -> Result<()> {
        let since = time::now();
        let snapshot = self.snapshot_for_moving(all, join).await?;
        let plans =
            all.iter().zip(Declaration::plan_all(all, &snapshot, LogBounds::default(), join)?);
        let readers: Vec<_> = plans.filter(|(it, plan)| reads_kafka(it, plan, join)).collect();
        self.check_declarations(&readers)?;
        // A node that does not run them leaves Kafka alone, and notes from when they take events.
        let found = if join { self.find_lanes(&readers).await } else { Ok(NewLanes::new()) };
        let new_lanes = match found {
            Err(Error::Storage(cause)) if readers.iter().all(|(it, plan)| can_wait(it, plan)) => {
                self.reading.fails(&cause);
                NewLanes::new()
            }
            found => found?,
        };

        let mut session = self.sql.begin().await?;
        // Lanes are locked before the store as a whole, in the order that a save locks them.
        if let Some(forwarder) = ConsumerState::find(&snapshot, FORWARDER) {
            session.run(query!("../store/sql/statements/lock_lanes").bind(forwarder.key)).await?;
        }
        let mut registrar = Registrar::begin(session, join).await?;
        let snapshot = snapshot::snapshot(&mut registrar.session).await?;
        let (mut declared, mut moved_from) = (Vec::new(), None);
        for (declaration, plan) in all.iter().zip(registrar.plan(all, &snapshot).await?) {
            if !reads_kafka(declaration, &plan, join) {
                registrar.enrol_on_log(declaration, &plan).await?;
                continue;
            }
            let left_behind = plan.known.and_then(moving::log_cursor);
            moved_from = moved_from.into_iter().chain(left_behind).min();
            let new = new_lanes.get(&declaration.id).map_or(&[][..], Vec::as_slice);
            let key = enrol(self, &mut registrar, declaration, &plan, new).await?;
            if !join {
                note_taken_since(&mut registrar, declaration, plan.known, key).await?;
            }
            let (declaration, floor) = (declaration.clone(), LogFloor::at(registrar.log.head));
            declared.push((key, Declared { declaration, join, since, floor }));
        }
        moving::cover_log(&mut registrar, &snapshot, moved_from).await?;
        registrar.session.commit_revision().await?;
        self.declared.lock().extend(declared);
        Ok(())
    }

    /// A consumer leaves the log from where a pending seek puts it.
    async fn snapshot_for_moving(
        &self,
        all: &[Declaration],
        join: bool,
    ) -> Result<Vec<ConsumerState>> {
        let snapshot = self.sql.snapshot().await?;
        let known = all
            .iter()
            .filter(|it| join && it.id != FORWARDER)
            .filter_map(|it| it.stored_as(&snapshot));
        for seeker in known.filter(|it| it.seek.is_some() && !it.is_running()).collect::<Vec<_>>() {
            let mut session = self.sql.begin().await?;
            let (seeker, log) = seeking::lock(&mut session, &seeker.id).await?;
            seeking::carry_out(&mut session, &seeker, log).await?;
            session.commit_revision().await?;
        }
        self.sql.snapshot().await
    }

    /// Registers consumers that stay on the log, beside a forwarder of chosen events.
    pub(super) async fn register_on_log(&self, all: &[Declaration], join: bool) -> Result<()> {
        let snapshot = self.sql.snapshot().await?;
        if let Some(reader) = snapshot.iter().find(|consumer| consumer.partitioned.is_some()) {
            return Err(Error::setup(format!(
                "consumer {:?} reads Kafka and needs every event there; remove `forward_only`, or \
                 delete the consumer",
                reader.id
            )));
        }
        self.sql.register(all, join).await?;
        self.mirrored_from_log.lock().extend(all.iter().filter(|_| join).map(|it| it.id.clone()));
        Ok(())
    }

    /// The mistakes that show without asking Kafka.
    fn check_declarations(&self, readers: &[(&Declaration, RegistrationPlan<'_>)]) -> Result<()> {
        let mut problems = Vec::new();
        for (declared, plan) in readers {
            let reach = self.cluster.topics.reach(&declared.subscription.takes);
            problems.extend(reach.named.iter().filter_map(|topic| check_name(topic).err()));
            problems.extend(moving::blocker(declared, plan));
            if reach.named.len() <= 1 && reach.prefixes.is_empty() {
                continue;
            }
            let open = reach.prefixes.iter().map(|prefix| format!("{prefix}*"));
            let topics = reach.named.iter().cloned().chain(open).collect::<Vec<_>>().join(", ");
            match declared.ordering {
                Ordering::Fifo => problems.push(format!(
                    "consumer {:?} is `fifo`, but its events span Kafka topics ({topics}), which \
                     share no order; send them to one topic with `Kafka::topic`, or make it \
                     `keyed` or `unordered`",
                    declared.id
                )),
                Ordering::Keyed => tracing::warn!(
                    consumer = declared.id,
                    topics,
                    "a key's events keep their order only within a topic; `Kafka::topic` can send \
                     them all to one"
                ),
                Ordering::Unordered => {}
            }
        }
        Error::check(problems)
    }

    async fn find_lanes(
        &self,
        readers: &[(&Declaration, RegistrationPlan<'_>)],
    ) -> Result<NewLanes> {
        if readers.is_empty() {
            return Ok(NewLanes::new());
        }
        let reaches: Vec<_> = readers
            .iter()
            .map(|(it, _)| self.cluster.topics.reach(&it.subscription.takes))
            .collect();
        let reach: TopicSelection = reaches.iter().cloned().collect();
        let ClusterSnapshot { mut layout, ends, snapshot, .. } = self.look(reach.clone()).await?;
        if let Some((_, error)) =
            layout.refused.extract_if(.., |topic, _| reach.includes(topic)).next()
        {
            return Err(error);
        }
        let mut problems = BTreeSet::new();
        for ((declared, plan), reach) in readers.iter().zip(&reaches) {
            let missing = reach.named.iter().filter(|topic| !layout.topics.contains_key(*topic));
            // The watcher reports it for a known consumer, whose node has other work to do.
            let missing = missing.filter(|_| !can_wait(declared, plan));
            problems.extend(missing.map(|topic| self.cluster.missing(topic).cause().to_string()));
            let partitions = layout.partitions(reach);
            problems.extend(fifo_mistake(&declared.id, declared.ordering, plan.known, &partitions));
        }
        Error::check(problems.into_iter().collect())?;

        let mut lanes = HashMap::new();
        for ((declared, plan), reach) in readers.iter().zip(&reaches) {
            // The look may have given it lanes.
            let known = plan.known.and_then(|known| snapshot.iter().find(|it| it.key == known.key));
            let new =
                self.starts(declared, known, layout.partitions(reach), &layout, &ends).await?;
            lanes.insert(declared.id.clone(), new);
        }
        Ok(lanes)
    }

    /// Where the consumer begins in each of the partitions that it has no lane for.
    async fn starts(
        &self,
        declared: &Declaration,
        known: Option<&ConsumerState>,
        mut partitions: Vec<PartitionId>,
        layout: &Layout,
        ends: &Offsets,
    ) -> Result<Vec<NewLane>> {
        let at_end = |partitions: &[PartitionId]| -> Offsets {
            partitions.iter().map(|it| (it.clone(), ends.get(it).copied().unwrap_or(0))).collect()
        };
        if declared.broadcast {
            return Ok(NewLane::each(at_end(&partitions), None).collect());
        }
        let known = known.filter(|known| !known.broadcast);
        if let Some(cursor) = known.and_then(moving::log_cursor) {
            let offsets = self.offsets_to_move_to(cursor, at_end(&partitions)).await?;
            return Ok(NewLane::each(offsets, None).collect());
        }
        let node = &self.sql.node_config.node;
        partitions.retain(|it| !known.is_some_and(|known| has_lane(known, node, it)));

        // All that is in a partition which it was meant to read already is news to it.
        let mut lanes = Vec::new();
        if let Some(known) = known {
            let interest = known.interest_of(&known.subscription);
            let wanted =
                declared.subscription.takes.entries().filter(|entry| interest.wants(entry));
            let meant: Selection = known.subscription.takes.entries().chain(wanted).collect();
            let meant = self.cluster.topics.reach(&meant);
            let meant: Vec<_> = partitions.extract_if(.., |it| meant.includes(&it.topic)).collect();
            for of_topic in meant.chunk_by(|a, b| a.topic == b.topic) {
                lanes.extend(self.place(known, of_topic, layout).await?);
            }
        }
        let old = partitions.iter().filter(|it| !layout.created.contains(&*it.topic));
        lanes.extend(self.resumed(&declared.id, &old.cloned().collect::<Vec<_>>()).await?);
        partitions.retain(|it| lanes.iter().all(|lane| lane.partition != *it));
        let offsets = match (declared.start, known) {
            (Start::Earliest, None) => self.cluster.starts(&partitions).await?,
            _ => at_end(&partitions),
        };
        lanes.extend(NewLane::each(offsets, None));
        Ok(lanes)
    }
}

/// Records the present for each name that the consumer did not want before.
async fn note_taken_since(
    registrar: &mut Registrar<'_>,
    declared: &Declaration,
    known: Option<&ConsumerState>,
    key: ConsumerKey,
) -> Result<()> {
    let interest = known.map(|known| known.interest_of(&known.subscription));
    let entries = declared.subscription.takes.entries();
    let new: Vec<_> =
        entries.filter(|entry| !interest.as_ref().is_some_and(|it| it.wants(entry))).collect();
    if new.is_empty() || known.is_none() && declared.start == Start::Earliest {
        return Ok(());
    }
    let session = &mut registrar.session;
    let now: SystemTime =
        only_row(session.fetch(query!("../store/sql/statements/read_clock")).await?)?.value()?;
    let since = TakenSince { head: registrar.log.head, micros: time::to_micros(now) };
    let stored = known.and_then(|it| it.partitioned.as_ref());
    let mut all = stored.map(|it| it.taken_since.clone()).unwrap_or_default();
    all.extend(new.into_iter().map(|entry| (entry.to_owned(), since)));
    session
        .run(query!("statements/set_taken_since").bind(key).bind(codec::to_json(&all)))
        .await
        .map(drop)
}

/// A node that only publishes leaves a consumer on the log, where older workers may be running it.
fn reads_kafka(declared: &Declaration, plan: &RegistrationPlan<'_>, join: bool) -> bool {
    declared.id != FORWARDER && (join || plan.known.is_none_or(|known| known.partitioned.is_some()))
}

/// Whether the consumer can be registered while Kafka is down, and get any new lanes later.
fn can_wait(declared: &Declaration, plan: &RegistrationPlan<'_>) -> bool {
    plan.known.filter(|known| known.partitioned.is_some()).is_some_and(|known| {
        declared.broadcast
            || known.ordering == declared.ordering
                && known.subscription.takes.covers(&declared.subscription.takes)
    })
}

async fn enrol(
    store: &KafkaSource,
    registrar: &mut Registrar<'_>,
    declared: &Declaration,
    plan: &RegistrationPlan<'_>,
    new: &[NewLane],
) -> Result<ConsumerKey> {
    Error::check(moving::blocker(declared, plan).into_iter().collect())?;
    let (session, known) = (&mut registrar.session, plan.known);
    let key = describe(session, &plan.consumer).await?;
    // It keeps its lanes, unless they are the log's.
    let kept = known.filter(|it| it.partitioned.is_some());
    let node = &*session.store.node_config.node;
    let is_missing = |lane: &&NewLane| !kept.is_some_and(|it| has_lane(it, node, &lane.partition));
    let mut new: Vec<_> = new.iter().filter(is_missing).cloned().collect();

    if kept.is_none() {
        let floor = match (known.and_then(moving::log_floor), declared.start) {
            (Some(floor), _) => floor,
            (None, Start::Latest) => LogFloor::at(registrar.log.head),
            (None, Start::Earliest) => LogFloor::default(),
        };
        session.run(query!("statements/set_floor").bind(key).bind(codec::to_json(&floor))).await?;
    }
    match (known, kept) {
        (Some(known), None) => moving::replace_lanes(store, session, declared, known, &new).await?,
        _ if declared.broadcast => {}
        _ => drop(lanes::add_shared(session, key, &new, 0).await?),
    }
    if declared.broadcast {
        new.iter_mut().for_each(|lane| lane.floor = Some(LogFloor::at(registrar.log.head)));
        lanes::add_private(session, key, &new).await?;
    }
    registrar.admit(declared, plan, key, false).await.map(|()| key)
}
