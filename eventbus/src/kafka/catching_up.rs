//! Sending the events that the forwarder has set aside, once their topic takes them.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use super::client::{Problem, Problems};
use super::forwarder::ForwarderLane;
use super::repairing::copy_rows;
use super::sender::Sender;
use super::source::KafkaSource;
use super::watch::WATCH_EVERY;
use crate::consumer::config::Ordering;
use crate::consumer::progress::GroupId;
use crate::error::Result;
use crate::event::record::{Position, Record};
use crate::scheduler::WINDOW;
use crate::scheduler::routing::group_hash;
use crate::store::Log as _;
use crate::store::inspect::Inspect as _;
use crate::store::sql::query;
use crate::store::sql::source_overview::Unforwarded;

/// A topic that is behind. It has a producer of its own, which its failures may spoil.
struct Behind {
    sender: Sender,
    /// Its last step sent something.
    moves: bool,
    cause: Option<String>,
}

pub(super) async fn keep_catching_up(store: &Arc<KafkaSource>) {
    let (mut topics, mut problems) = (BTreeMap::<String, Behind>::new(), Problems::default());
    loop {
        if !topics.values().any(|it| it.moves) {
            let _ = tokio::time::timeout(WATCH_EVERY, store.set_aside.notified()).await;
        }
        if let Err(error) = round(store, &mut topics).await {
            tracing::debug!(%error, "could not read which events wait for their topic");
            topics.values_mut().for_each(|it| it.moves = false);
        }
        let problem = |(topic, it): (&String, &Behind)| {
            Some(Problem {
                activity: format!("forwarding to topic {topic:?}"),
                cause: it.cause.clone()?,
                failing: true,
            })
        };
        problems.replace(
            &store.cluster.clients,
            &topics.iter().filter_map(problem).collect::<Vec<_>>(),
        );
    }
}

/// Takes one step for each topic that moves, or for all if none does.
async fn round(store: &Arc<KafkaSource>, topics: &mut BTreeMap<String, Behind>) -> Result<()> {
    let Some(lane) = store.forwarder_lane().await?.filter(|it| it.runs_here) else {
        // Whichever node forwards now reports its own trouble.
        store.sending.works();
        topics.clear();
        return Ok(());
    };
    let waiting: Vec<_> =
        store.sql.unforwarded().await?.iter().map(|it| store.cluster.topics.of(&it.name)).collect();
    topics.retain(|topic, _| waiting.contains(topic));
    let any_moves = topics.values().any(|it| it.moves);
    for topic in waiting {
        if let Entry::Vacant(place) = topics.entry(topic) {
            place.insert(Behind {
                sender: Sender::new(store.clone(), false)?,
                moves: false,
                cause: None,
            });
        }
    }
    for (topic, behind) in topics.iter_mut().filter(|(_, it)| it.moves || !any_moves) {
        // The range cannot grow during this step then, and so can come to its end.
        let _turn = if behind.moves { Some(store.forwarding.lock().await) } else { None };
        if let Err(error) = step(store, &lane, topic, behind).await {
            (behind.moves, behind.cause) = (false, Some(error.cause().to_string()));
        }
    }
    Ok(())
}

async fn step(
    store: &KafkaSource,
    lane: &ForwarderLane,
    topic: &str,
    behind: &mut Behind,
) -> Result<()> {
    let mut ranges = store.sql.unforwarded().await?;
    ranges.retain(|it| store.cluster.topics.of(&it.name) == topic);
    // In the order in which the forwarder locks them.
    ranges.sort_by(|a, b| a.name.cmp(&b.name));
    let first = ranges.iter().map(|it| it.after).min().unwrap_or(0);
    // A node of format 1 prunes without regard for them.
    let after = first.max(store.sql.extent().await?.after);
    let end = ranges.iter().map(|it| it.through).max().unwrap_or(0).min(after + WINDOW);
    let page = if after < end { store.sql.read(after, end).await? } else { Vec::new() };
    let is_in = |record: &Record, it: &Unforwarded| {
        it.name == record.envelope.name() && (it.after + 1..=it.through).contains(&record.position)
    };
    let records =
        page.iter().map(|it| &**it).filter(|record| ranges.iter().any(|it| is_in(record, it)));
    let (records, sender): (Vec<_>, _) = (records.collect(), &mut behind.sender);
    sender.turn_to(&records);
    behind.cause = sender.send(&records).await?.remove(topic).flatten();

    // An event that Kafka refuses becomes a row of the forwarder, which parks it.
    let is_settled = |it: &&&Record| {
        sender.answer(it).is_some_and(|answer| answer.is_ok() || it.position <= lane.cursor)
    };
    let (settled, rest) = records.split_at(records.iter().take_while(is_settled).count());
    let through =
        rest.first().map_or(page.last().map_or(after, |it| it.position), |it| it.position - 1);
    let refused = settled.iter().filter(|it| sender.answer(it).is_some_and(Result::is_err));
    let refused: Vec<_> = refused.map(|it| it.position).collect();
    behind.moves = through > first;
    if behind.moves {
        advance(store, lane, &ranges, through, &refused).await?;
        sender.forget_answers(settled);
    }
    Ok(())
}

async fn advance(
    store: &KafkaSource,
    lane: &ForwarderLane,
    ranges: &[Unforwarded],
    through: Position,
    refused: &[Position],
) -> Result<()> {
    let mut session = store.sql.begin().await?;
    for Unforwarded { name, after, through: last } in ranges {
        let advance = query!("statements/advance_unforwarded").bind(&**name).bind(*after);
        session.run(advance.bind(through.min(*last).max(*after))).await?;
        session.run(query!("statements/delete_forwarded_names").bind(&**name)).await?;
    }
    if refused.is_empty() {
        return session.commit().await;
    }
    let row = |at: &Position| {
        (GroupId { lane: lane.id, hash: group_hash(Ordering::Fifo, *at, None) }, *at, *at)
    };
    session.run(query!("../store/sql/statements/lock_meta")).await?;
    copy_rows(&mut session, lane.consumer, None, &refused.iter().map(row).collect::<Vec<_>>())
        .await?;
    session
        .run(
            query!("../store/sql/statements/raise_rows_revision")
                .given_list("changed", [lane.consumer]),
        )
        .await?;
    session.commit_revision().await
}
