//! Registering consumers that read Kafka.
//!
//! Kafka is asked first, and the store is written afterwards, in a transaction that waits on no
//! one. What was asked may be stale by then, but only so that a lane starts earlier than it must.

use std::collections::{BTreeSet, HashMap};

use super::cluster::{Layout, Offsets};
use super::lanes::{self, NewLane, has_lane, partitions_of};
use super::moving;
use super::store::{Declared, KafkaStore};
use super::topics::check_name;
use super::watch::Sight;
use crate::engine::partition::{FORWARDER, Floor, PartitionId};
use crate::engine::roster::{ConsumerKey, ConsumerState, Declaration, Enrolment};
use crate::engine::sql::registration::{Registrar, describe};
use crate::engine::sql::{codec, query, roster};
use crate::engine::store::Roster as _;
use crate::vocabulary::config::{Ordering, Start};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::time;

/// What Kafka said.
#[derive(Default)]
struct Findings {
    /// By consumer ID.
    lanes: HashMap<String, Vec<NewLane>>,
    ends: Offsets,
}

impl KafkaStore {
    pub(super) async fn register_on_kafka(&self, all: &[Declaration], join: bool) -> Result<()> {
        let since = time::now();
        let survey = self.sql.survey().await?;
        let plans = all.iter().zip(Declaration::plan_all(all, &survey)?);
        let readers: Vec<_> = plans.filter(|(it, plan)| reads_kafka(it, plan, join)).collect();
        self.check_declarations(&readers)?;
        let findings = match self.find_lanes(&readers, join).await {
            Err(error @ Error::Storage(_))
                if readers.iter().all(|(it, plan)| can_wait(it, plan)) =>
            {
                self.cluster.link.report(super::watch::ACTIVITY, Some(&error));
                Findings::default()
            }
            findings => findings?,
        };

        let mut session = self.sql.begin().await?;
        // Lanes are locked before the store as a whole, in the order that a save locks them.
        if let Some(forwarder) = ConsumerState::find(&survey, FORWARDER) {
            session.run(query!("../sql/statements/lock_lanes").bind(forwarder.key)).await?;
        }
        let mut registrar = Registrar::begin(session, join).await?;
        let survey = roster::survey(&mut registrar.session).await?;
        let (mut declared, mut moved_from) = (Vec::new(), None);
        for (declaration, plan) in all.iter().zip(Declaration::plan_all(all, &survey)?) {
            if !reads_kafka(declaration, &plan, join) {
                registrar.enrol_on_log(declaration, plan).await?;
                continue;
            }
            let left_behind = plan.known().and_then(moving::log_cursor);
            moved_from = moved_from.into_iter().chain(left_behind).min();
            let new = findings.lanes.get(&declaration.id).map_or(&[][..], Vec::as_slice);
            let key = enrol(self, &mut registrar, declaration, plan, new).await?;
            let (declaration, floor) = (declaration.clone(), Floor::at(registrar.head));
            declared.push((key, Declared { declaration, join, since, floor }));
        }
        moving::cover_log(&mut registrar, &survey, moved_from).await?;
        lanes::note_ends(&mut registrar.session, &findings.ends).await?;
        registrar.session.commit_revision().await?;
        self.declared.lock().extend(declared);
        Ok(())
    }

    /// Registers consumers that stay on the log, beside a forwarder of chosen events.
    pub(super) async fn register_on_log(&self, all: &[Declaration], join: bool) -> Result<()> {
        let survey = self.sql.survey().await?;
        if let Some(reader) = survey.iter().find(|consumer| consumer.kafka.is_some()) {
            return Err(Error::setup(format!(
                "consumer {:?} reads Kafka and needs every event there; remove `forward_only`, or \
                 delete the consumer",
                reader.id
            )));
        }
        self.sql.register(all, join).await
    }

    /// The mistakes that show without asking Kafka.
    fn check_declarations(&self, readers: &[(&Declaration, Enrolment<'_>)]) -> Result<()> {
        let mut problems = Vec::new();
        for (declared, plan) in readers {
            let reach = self.cluster.topics.reach(&declared.takes);
            problems.extend(reach.named.iter().filter_map(|topic| check_name(topic).err()));
            problems.extend(moving::obstacle(declared, plan));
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
        readers: &[(&Declaration, Enrolment<'_>)],
        join: bool,
    ) -> Result<Findings> {
        if readers.is_empty() {
            return Ok(Findings::default());
        }
        let reaches: Vec<_> =
            readers.iter().map(|(it, _)| self.cluster.topics.reach(&it.takes)).collect();
        let Sight { layout, ends, .. } = self.look(reaches.iter().cloned().collect()).await?;
        let mut problems = BTreeSet::new();
        for ((declared, plan), reach) in readers.iter().zip(&reaches) {
            let missing = reach.named.iter().filter(|topic| !layout.topics.contains_key(*topic));
            problems.extend(missing.map(|topic| self.cluster.missing(topic)));
            problems.extend(fifo_mistake(declared, plan, &layout.partitions(reach)));
        }
        Error::check(problems.into_iter().collect())?;

        let mut lanes = HashMap::new();
        for ((declared, plan), reach) in readers.iter().zip(&reaches) {
            if join || !declared.broadcast {
                let new =
                    self.starts(declared, plan, layout.partitions(reach), &layout, &ends).await?;
                lanes.insert(declared.id.clone(), new);
            }
        }
        Ok(Findings { lanes, ends })
    }

    /// Where the consumer begins in each of the partitions that it has no lane for.
    async fn starts(
        &self,
        declared: &Declaration,
        plan: &Enrolment<'_>,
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
        let known = plan.known().filter(|known| !known.broadcast);
        if let Some(cursor) = known.and_then(moving::log_cursor) {
            let offsets = self.offsets_to_move_to(cursor, at_end(&partitions)).await?;
            return Ok(NewLane::each(offsets, None).collect());
        }
        let node = &self.sql.tenancy.node;
        partitions.retain(|it| !known.is_some_and(|known| has_lane(known, node, it)));

        // Offsets that this store committed are those of a consumer that it has since deleted.
        let old: Vec<_> =
            partitions.iter().filter(|it| !layout.created.contains(&*it.topic)).cloned().collect();
        let committed = self.cluster.committed(&declared.id, &old, &self.identity()?).await?;
        partitions.retain(|it| !committed.contains_key(it));

        // All that is in a partition which it was meant to read already is news to it.
        let meant = known.map(|known| self.cluster.topics.reach(&known.takes)).unwrap_or_default();
        let (whole, rest): (Vec<_>, Vec<_>) = partitions.into_iter().partition(|it| {
            declared.start == Start::Earliest && known.is_none() || meant.includes(&it.topic)
        });
        let mut offsets = at_end(&rest);
        offsets.extend(self.cluster.starts(&whole).await?);
        let resumed = NewLane::each(committed, Some(Floor::default()));
        Ok(NewLane::each(offsets, None).chain(resumed).collect())
    }
}

/// A node that only publishes leaves a consumer on the log, where older workers may be running it.
fn reads_kafka(declared: &Declaration, plan: &Enrolment<'_>, join: bool) -> bool {
    declared.id != FORWARDER && (join || plan.known().is_none_or(|known| known.kafka.is_some()))
}

/// Whether the consumer can be registered while Kafka is down, and get any new lanes later.
fn can_wait(declared: &Declaration, plan: &Enrolment<'_>) -> bool {
    match plan {
        Enrolment::Known(known) | Enrolment::Alias(known) if known.kafka.is_some() => {
            declared.broadcast || known.takes.covers(&declared.takes)
        }
        _ => false,
    }
}

pub(super) fn fifo_mistake(
    declared: &Declaration,
    plan: &Enrolment<'_>,
    partitions: &[PartitionId],
) -> Option<String> {
    let id = &declared.id;
    let first = partitions.first().filter(|_| declared.ordering == Ordering::Fifo)?;
    if partitions.len() > 1 {
        return Some(format!(
            "consumer {id:?} is `fifo`, but Kafka topic {:?} has {} partitions, which share no \
             order; make it `keyed` or `unordered`, or send its events to a topic of one partition \
             with `Kafka::topic`",
            first.topic,
            partitions.len()
        ));
    }
    let shared = partitions_of(plan.known().filter(|known| !known.broadcast)?);
    let (_, unread) =
        shared.into_iter().find(|(lane, it)| it.id != *first && lane.cursor < it.head())?;
    Some(format!(
        "consumer {id:?} is `fifo`, and has yet to finish {} before it can go on to topic {:?}; \
         run the old binary until `settled` returns",
        unread.id, first.topic
    ))
}

async fn enrol(
    store: &KafkaStore,
    registrar: &mut Registrar<'_>,
    declared: &Declaration,
    plan: Enrolment<'_>,
    new: &[NewLane],
) -> Result<ConsumerKey> {
    Error::check(moving::obstacle(declared, &plan).into_iter().collect())?;
    let (session, known) = (&mut registrar.session, plan.known());
    let key = match plan {
        Enrolment::Alias(known) => known.key,
        _ => describe(session, declared, known).await?,
    };
    // It keeps its lanes, unless they are the log's or it becomes or stops being broadcast.
    let kept = known.filter(|it| it.kafka.is_some() && it.broadcast == declared.broadcast);
    let node = &*session.store.tenancy.node;
    let is_missing = |lane: &&NewLane| !kept.is_some_and(|it| has_lane(it, node, &lane.partition));
    let mut new: Vec<_> = new.iter().filter(is_missing).cloned().collect();

    if kept.is_none() {
        let floor = match (known.and_then(moving::log_floor), declared.start) {
            (Some(floor), _) => floor,
            (None, Start::Latest) => Floor::at(registrar.head),
            (None, Start::Earliest) => Floor::default(),
        };
        session.run(query!("statements/set_floor").bind(key).bind(codec::to_json(&floor))).await?;
    }
    match (known, kept) {
        (Some(known), None) => moving::replace_lanes(store, session, declared, known, &new).await?,
        _ if declared.broadcast => {}
        _ => drop(lanes::add_shared(session, key, &new, 0).await?),
    }
    if let (Enrolment::Reshaped(former), Some(_)) = (&plan, kept) {
        moving::reorder_rows(session, declared, former).await?;
    }
    if declared.broadcast {
        new.iter_mut().for_each(|lane| lane.floor = Some(Floor::at(registrar.head)));
        lanes::add_private(session, key, &new).await?;
    }
    registrar.admit(declared, key).await.map(|()| key)
}
