//! Writing consumers and their lanes into the store.

use super::connection::only_row;
use super::session::Session;
use super::{SqlStore, codec, roster};
use crate::engine::roster::{ConsumerKey, ConsumerState, Declaration, Enrolment};
use crate::policy::routing::{lane_number, strand_hash};
use crate::vocabulary::config::{Ordering, Start};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::progress::LaneId;
use crate::vocabulary::record::Position;

/// The most nodes that can share a keyed or unordered consumer.
const LANES: u32 = 32;

pub(super) async fn register(store: &SqlStore, all: &[Declaration], join: bool) -> Result<()> {
    let mut registrar = Registrar::begin(store.begin().await?, join).await?;
    let survey = roster::survey(&mut registrar.session).await?;
    for (declared, plan) in all.iter().zip(Declaration::plan_all(all, &survey)?) {
        registrar.enrol_on_log(declared, plan).await?;
    }
    registrar.session.commit_revision().await
}

/// A transaction that no other registration overlaps.
pub(crate) struct Registrar<'s> {
    pub session: Session<'s>,
    pub pruned: Position,
    pub head: Position,
    pub join: bool,
}

impl<'s> Registrar<'s> {
    pub async fn begin(mut session: Session<'s>, join: bool) -> Result<Self> {
        if join {
            let store = session.store;
            session.run(store.renewal(false)).await?;
        }
        let (pruned, head) = lock_log_bounds(&mut session).await?;
        Ok(Self { session, pruned, head, join })
    }

    pub async fn enrol_on_log(
        &mut self,
        declared: &Declaration,
        plan: Enrolment<'_>,
    ) -> Result<ConsumerKey> {
        let Self { session, pruned, head, join } = self;
        if let Some(known) = plan.known().filter(|known| known.kafka.is_some()) {
            // A publisher that has yet to be moved only means to keep the consumer's backlog.
            return if *join { Err(Error::setup(declared.left_the_log())) } else { Ok(known.key) };
        }
        let start = match declared.start {
            Start::Latest => *head,
            Start::Earliest => *pruned,
        };
        let key = match plan {
            Enrolment::Alias(known) => known.key,
            Enrolment::Known(known) => describe(session, declared, Some(known)).await?,
            Enrolment::Reshaped(former) => reshape(session, declared, former, start).await?,
            Enrolment::New => {
                let key = describe(session, declared, None).await?;
                add_shared_lanes(session, declared, key, start).await?;
                key
            }
        };
        if *join && declared.broadcast {
            let node = &*session.store.tenancy.node;
            session
                .run(query!("statements/add_private_lane").bind(key).bind(node).bind(*head))
                .await?;
        }
        self.admit(declared, key).await.map(|()| key)
    }

    /// Makes this node a member of the consumer, if it joins.
    pub async fn admit(&mut self, declared: &Declaration, key: ConsumerKey) -> Result<()> {
        if self.join {
            let member =
                query!("statements/put_member").bind(key).bind(&*self.session.store.tenancy.node);
            self.session.run(member.bind(codec::to_json(&declared.takes))).await?;
        }
        Ok(())
    }
}

/// The last pruned position and the head. Nothing is pruned until the session ends.
pub(super) async fn lock_log_bounds(session: &mut Session<'_>) -> Result<(Position, Position)> {
    let pruned = only_row(session.fetch(query!("statements/lock_meta")).await?)?.int()?;
    let last =
        only_row(session.fetch(query!("statements/find_last_position")).await?)?.optional_int()?;
    Ok((pruned, last.unwrap_or(pruned)))
}

pub(crate) async fn describe(
    session: &mut Session<'_>,
    declared: &Declaration,
    known: Option<&ConsumerState>,
) -> Result<ConsumerKey> {
    // The former ID stays reserved for as long as the code names it.
    let formerly = match known {
        Some(known) if known.id != declared.id => Some(known.id.as_str()),
        Some(known) => {
            known.formerly.as_deref().filter(|_| known.formerly == declared.renamed_from)
        }
        None => None,
    };
    let query = match known {
        Some(_) => query!("statements/update_consumer"),
        None => query!("statements/add_consumer"),
    };
    let query = query
        .bind(declared.id.as_str())
        .bind(formerly)
        .bind(declared.ordering.as_str())
        .bind(declared.broadcast)
        .bind(declared.holds)
        .bind(codec::to_json(&declared.takes))
        .bind(known.map(|known| known.key));
    only_row(session.fetch(query).await?)?.int()
}

/// Returns their IDs in order of their numbers.
async fn add_shared_lanes(
    session: &mut Session<'_>,
    declared: &Declaration,
    key: ConsumerKey,
    cursor: Position,
) -> Result<Vec<LaneId>> {
    let count = match declared.ordering {
        _ if declared.broadcast => 0,
        Ordering::Fifo => 1,
        Ordering::Keyed | Ordering::Unordered => LANES,
    };
    let add = query!("statements/add_lanes").bind(key).bind(cursor).given_list("number", 0..count);
    let lanes = session.fetch(add).await?.into_iter().map(|mut row| Ok((row.int()?, row.int()?)));
    let mut lanes = lanes.collect::<Result<Vec<_>>>()?;
    lanes.sort_unstable();
    Ok(lanes.into_iter().map(|(_, id)| id).collect())
}

/// Replaces the lanes of a consumer at rest, and sorts its dead letters into the new ones.
async fn reshape(
    session: &mut Session<'_>,
    declared: &Declaration,
    former: &ConsumerState,
    start: Position,
) -> Result<ConsumerKey> {
    let key = describe(session, declared, Some(former)).await?;
    let shared = former.lanes.iter().find(|lane| lane.private_to.is_none());
    session.run(query!("statements/delete_consumer_acknowledgements").bind(key)).await?;
    session.run(query!("statements/delete_lanes").bind(key)).await?;
    let lanes =
        add_shared_lanes(session, declared, key, shared.map_or(start, |it| it.cursor)).await?;

    let mut moves = Vec::new();
    let mut moved = std::collections::HashSet::new();
    for mut row in session.fetch(query!("statements/list_row_keys").bind(key)).await? {
        let (dead, lane, position) = (row.flag()?, row.int()?, row.int()?);
        if !dead {
            return Err(Error::setup(declared.unsettled(former)));
        }
        let hash = strand_hash(declared.ordering, position, row.optional_text()?);
        // Several nodes may have parked one broadcast event. One takes the place, and the others
        // stay strays.
        let new_lane = lanes.get(lane_number(hash, lanes.len() as u32) as usize);
        let new_lane = new_lane.filter(|_| moved.insert(position)).copied().unwrap_or(lane);
        moves.push([lane.into(), position.into(), new_lane.into(), hash.into()]);
    }
    let columns = ["old_lane", "place", "new_lane", "new_strand"];
    session.run(query!("statements/move_rows").given(&columns, moves)).await?;
    Ok(key)
}
