//! Deleting what the store no longer has to keep.

use std::time::{Duration, SystemTime};

use super::inspect::query_with;
use super::membership::abandon_lanes;
use super::presence::settle_retention;
use super::session::Session;
use super::{SqlStore, codec};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::retention::Retention;
use crate::store::erasure::ERASURES_KEPT;
use crate::store::flow::STILL_LIMITING;
use crate::store::row::only_row;
use crate::store::{PRESENCE_LASTS, Pruned, STEP_BYTES};

const STEP: usize = 2000;
/// How long the broadcast lanes of a node that was taken for dead wait for it to come back.
const LAPSED_LANES_KEPT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) async fn prune(store: &SqlStore) -> Result<Option<Pruned>> {
    let mut session = store.begin().await?;
    // The lock keeps a seek or a registration from moving a cursor back meanwhile. Pruning does not
    // queue for it, so that it holds up no nodes that start or stop together.
    let Some(pruned) = session.numbers(query!("statements/try_lock_meta")).await?.pop() else {
        return session.commit().await.map(|()| None);
    };
    let mut retention = settle_retention(&mut session).await?;
    let mut more = sweep_log(&mut session, pruned, &mut retention).await?;
    more |= prune_log(&mut session, pruned, retention.longest()).await?;
    for expired in [
        query!("statements/prune_keys").bind(STEP),
        query!("statements/prune_receipts").bind(STEP),
        query!("statements/prune_permits").bind(STEP).bind(STILL_LIMITING),
        query!("statements/prune_erased").bind(STEP).bind(ERASURES_KEPT),
        query!("statements/prune_routes").bind(STEP),
        query!("statements/prune_instances").bind(STEP),
    ] {
        more |= session.run(expired).await? == STEP;
    }
    session.run(query!("statements/delete_lapsed_presence")).await?;
    session.run(query!("statements/lapse_presence").bind(PRESENCE_LASTS)).await?;
    let lapsed = query!("statements/delete_lapsed_lanes").bind(LAPSED_LANES_KEPT);
    let lapsed = session.numbers(lapsed).await?;
    abandon_lanes(&mut session, lapsed).await?;
    session.commit().await?;
    Ok(Some(Pruned { more, retention: retention.general() }))
}

struct Step {
    through: Position,
    youngest: SystemTime,
    /// By its number of events or of bytes, so there may be more.
    is_cut: bool,
}

/// How far one step beyond `pruned` may go among events with this retention.
async fn step(
    session: &mut Session<'_>,
    pruned: Position,
    retention: Duration,
) -> Result<Option<Step>> {
    let step_end = pruned.saturating_add(STEP as Position);
    let bounds = query!("statements/find_prunable").bind(pruned).bind(step_end).bind(retention);
    let row = only_row(session.fetch(bounds).await?)?;
    let bounds = ["cursor", "seek", "unforwarded", "forwarded", "retention", "step"];
    let bounds = bounds.into_iter().map(|column| row.get::<Option<Position>>(column));
    let limit = bounds.collect::<Result<Vec<_>>>()?.into_iter().flatten().min();
    let Some(limit) = limit.filter(|it| *it > pruned) else { return Ok(None) };
    let weigh = query!("statements/weigh_prunable").bind(pruned).bind(limit).bind(STEP_BYTES);
    let row = only_row(session.fetch(weigh).await?)?;
    let (through, youngest) = (row.get("through")?, row.get("youngest")?);
    Ok(Some(Step { through, youngest, is_cut: through < limit || through == step_end }))
}

/// Erases the events whose own retention is over, and says whether there may be more.
async fn sweep_log(
    session: &mut Session<'_>,
    pruned: Position,
    rules: &mut Retention,
) -> Result<bool> {
    let mut more = false;
    for (retention, swept) in rules.sweeps() {
        let after = swept.max(pruned);
        let Some(Step { through, is_cut, .. }) = step(session, after, retention).await? else {
            continue;
        };
        let tally = session.fetch(query!("statements/tally_log").bind(after).bind(through)).await?;
        let mut names = tally.iter().map(|row| row.get("name")).collect::<Result<Vec<&str>>>()?;
        names.retain(|name| rules.expires_after(name, retention));
        let erase = query_with!("statements/erase_in_log", "statements/where_expired")
            .bind(after)
            .bind(through);
        session.run(erase.given_list("expired", names.iter().copied())).await?;
        let now = only_row(session.fetch(query!("statements/read_clock")).await?)?.value()?;
        rules.note_swept(retention, through, names.into_iter(), now);
        session
            .run(query!("statements/set_retention").bind(None::<i64>).bind(codec::to_json(rules)))
            .await?;
        more |= is_cut;
    }
    Ok(more)
}

/// Says whether there may be more.
async fn prune_log(
    session: &mut Session<'_>,
    pruned: Position,
    retention: Duration,
) -> Result<bool> {
    let Some(Step { through, youngest, is_cut }) = step(session, pruned, retention).await? else {
        return Ok(false);
    };
    session.run(query!("statements/prune_log").bind(pruned).bind(through)).await?;
    session.run(query!("statements/note_pruned").bind(through)).await?;
    session.run(query!("statements/note_pruned_time").bind(through).bind(youngest)).await?;
    Ok(is_cut)
}
