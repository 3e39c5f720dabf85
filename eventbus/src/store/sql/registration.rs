//! Writing consumers and their lanes into the store.

use super::session::Session;
use super::snapshot::snapshot;
use super::{SqlStore, codec};
use crate::consumer::config::Ordering;
use crate::consumer::progress::LaneId;
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::scheduler::membership::{ConsumerKey, ConsumerState};
use crate::scheduler::registration::{Declaration, RegistrationPlan};
use crate::scheduler::regrouping::lanes_of;
use crate::scheduler::seeking::LogBounds;
use crate::store::connection::Value;
use crate::store::row::only_row;

pub(super) async fn register(store: &SqlStore, all: &[Declaration], join: bool) -> Result<()> {
    let mut registrar = Registrar::begin(store.begin().await?, join).await?;
    let snapshot = snapshot(&mut registrar.session).await?;
    for (declared, plan) in all.iter().zip(registrar.plan(all, &snapshot).await?) {
        registrar.enrol_on_log(declared, &plan).await?;
    }
    registrar.session.commit_revision().await
}

/// A transaction that no other registration overlaps.
pub(crate) struct Registrar<'s> {
    pub session: Session<'s>,
    pub log: LogBounds,
    pub join: bool,
}

impl<'s> Registrar<'s> {
    pub async fn begin(mut session: Session<'s>, join: bool) -> Result<Self> {
        let store = session.store;
        if join {
            session.run(store.renewal(false)).await?;
        }
        let log = lock_log_bounds(&mut session).await?;
        if join {
            let revive = query!("statements/revive_lanes").bind(&*store.node_config.node);
            let lanes = session.numbers(revive).await?;
            session.run(query!("statements/revive_rows").given_list("lane", lanes.clone())).await?;
            session
                .run(query!("statements/delete_revived_lanes").given_list("lane", lanes))
                .await?;
        }
        Ok(Self { session, log, join })
    }

    /// Plans the registrations, and frees the IDs that they need.
    pub async fn plan<'a>(
        &mut self,
        all: &[Declaration],
        snapshot: &'a [ConsumerState],
    ) -> Result<Vec<RegistrationPlan<'a>>> {
        let plans = Declaration::plan_all(all, snapshot, self.log, self.join)?;
        for other in plans.iter().filter_map(|plan| plan.gives_up_id.as_ref()) {
            let set = query!("statements/set_former_ids").bind(other.key);
            let formerly = other.former_ids.last().map(String::as_str);
            self.session.run(set.bind(formerly).bind(codec::to_json(&other.former_ids))).await?;
        }
        Ok(plans)
    }

    pub async fn enrol_on_log(
        &mut self,
        declared: &Declaration,
        plan: &RegistrationPlan<'_>,
    ) -> Result<()> {
        let Self { session, log, join } = self;
        if plan.consumer.partitioned.is_some() {
            // A publisher that has yet to be moved only means to keep the consumer's backlog.
            return if *join { Err(left_the_log(&declared.id)) } else { Ok(()) };
        }
        let key = describe(session, &plan.consumer).await?;
        if plan.known.is_none() && !declared.broadcast {
            add_shared_lanes(session, key, declared.ordering, plan.start).await?;
        }
        let mut was_pruned = false;
        if *join && declared.broadcast {
            let node = &*session.store.node_config.node;
            let skip = query!("statements/skip_pruned").bind(key).bind(node).bind(log.pruned);
            was_pruned = session.run(skip).await? > 0;
            let add = query!("statements/add_private_lane").bind(key).bind(node).bind(log.head);
            session.run(add).await?;
        }
        self.admit(declared, plan, key, was_pruned).await
    }

    /// Makes this node a member of the consumer, if it joins. `was_pruned` says that retention has
    /// passed its broadcast lane.
    pub async fn admit(
        &mut self,
        declared: &Declaration,
        plan: &RegistrationPlan<'_>,
        key: ConsumerKey,
        was_pruned: bool,
    ) -> Result<()> {
        if !self.join {
            return Ok(());
        }
        let member = declared.as_member(&self.session.store.node_config.node);
        let lost_its_lanes =
            declared.resumes && plan.consumer.lanes_for(&member.node).next().is_none();
        // Nodes of format 1 leave no lanes to a peer that seems to take nothing.
        let stands_by = declared.ordering != plan.consumer.ordering;
        let put = query!("statements/put_member")
            .bind(key)
            .bind(member.node.as_str())
            .bind(if stands_by { "[]".into() } else { codec::to_json(&member.subscription.takes) })
            .bind(codec::to_json(&member.subscription.takes))
            .bind(codec::to_json(&member.subscription.ignores))
            .bind(member.ordering.map(Ordering::as_str))
            .bind(member.renamed_from.as_deref())
            .bind(declared.broadcast && (was_pruned || lost_its_lanes));
        self.session.run(put).await.map(drop)
    }
}

fn left_the_log(id: &str) -> Error {
    Error::setup(format!(
        "consumer {id:?} reads Kafka, and this binary would run it on the database's log; run it \
         with `Kafka::new(brokers, store)`, or delete the consumer to start it afresh"
    ))
}

/// Nothing is pruned until the session ends.
pub(super) async fn lock_log_bounds(session: &mut Session<'_>) -> Result<LogBounds> {
    let pruned = only_row(session.fetch(query!("statements/lock_meta")).await?)?.value()?;
    let last: Option<Position> =
        only_row(session.fetch(query!("statements/find_last_position")).await?)?.value()?;
    Ok(LogBounds { pruned, head: last.unwrap_or(pruned) })
}

/// Writes what releases have said of the consumer, and returns its key.
pub(crate) async fn describe(
    session: &mut Session<'_>,
    consumer: &ConsumerState,
) -> Result<ConsumerKey> {
    let (query, last) = match consumer.key {
        0 => (query!("statements/add_consumer"), consumer.broadcast.into()),
        key => (query!("statements/update_consumer"), Value::from(key)),
    };
    let query = query
        .bind(consumer.id.as_str())
        .bind(consumer.former_ids.last().map(String::as_str))
        .bind(codec::to_json(&consumer.former_ids))
        .bind(consumer.ordering.as_str())
        .bind(consumer.holds)
        .bind(codec::to_json(&consumer.subscription.takes))
        .bind(codec::to_json(&consumer.subscription.ignores))
        .bind(codec::to_json(&consumer.taken_after))
        .bind(codec::to_json(&consumer.flow))
        .bind(last);
    only_row(session.fetch(query).await?)?.value()
}

/// Returns their IDs in order of their numbers.
pub(super) async fn add_shared_lanes(
    session: &mut Session<'_>,
    key: ConsumerKey,
    ordering: Ordering,
    cursor: Position,
) -> Result<Vec<LaneId>> {
    let add = query!("statements/add_lanes").bind(key).bind(cursor);
    let lanes = session.fetch(add.given_list("number", 0..lanes_of(ordering))).await?;
    let lanes = lanes.iter().map(|row| Ok((row.get("number")?, row.get("id")?)));
    let mut lanes = lanes.collect::<Result<Vec<(u32, LaneId)>>>()?;
    lanes.sort_unstable();
    Ok(lanes.into_iter().map(|(_, id)| id).collect())
}
