//! The deploy check: could this binary take over what waits in a live store?

mod backlog;
mod report;

use std::sync::Arc;

use self::backlog::{Backlogs, Forwarded, Whereabouts};
pub use self::report::DeployReport;
use crate::consumer::definition::Definition;
use crate::consumer::definition::is_internal;
use crate::engine::Kind;
use crate::error::{Error, Result};
use crate::runtime::source::Source;
use crate::scheduler::membership::ConsumerState;
use crate::store::inspect::{Direction, Inspect as _, Span};
use crate::store::inspection::EventFilter;
use crate::store::sagas::SagaStore as _;
use crate::store::sql::SqlStore;
use crate::store::{Membership as _, NodeConfig, Store as _};

const PAGE: usize = 1000;
const NEEDS_SOURCE: &str = "this store has a backlog that is in Kafka; give `check_deploy` the same \
                            `Kafka::new(…)` as `run`";

/// `linked` are all of the binary's consumers, whether or not it is to run them.
pub(crate) async fn check(
    engine: Kind,
    consumers: &[Definition],
    linked: &[Definition],
) -> Result<DeployReport> {
    if matches!(engine, Kind::Memory) {
        let no_backlog = "the memory engine starts empty, so it has no backlog to check";
        return Err(Error::Refused(no_backlog.to_owned()));
    }
    let (store, open_source) = match engine {
        Kind::WithSource(store, open_source) => (*store, Some(open_source)),
        store => (store, None),
    };
    let mut sql = store.open_sql(NodeConfig::fresh(), false).await?;
    let prepared = sql.prepare_to_read().await;
    let sql = Arc::new(sql);
    let report = async {
        prepared?;
        let source = open_source.map(|open| open(sql.clone())).transpose()?;
        examine(&sql, source.as_deref(), consumers, linked).await
    };
    let report = report.await;
    sql.close().await;
    report
}

async fn examine(
    sql: &SqlStore,
    source: Option<&dyn Source>,
    consumers: &[Definition],
    linked: &[Definition],
) -> Result<DeployReport> {
    let (mut snapshot, published) = (sql.snapshot().await?, sql.still_published().await?);
    let forwarder = snapshot.extract_if(.., |it| is_internal(&it.id)).next();
    let forwarded = Forwarded {
        through: forwarder.and_then(|it| Some(it.lanes.first()?.cursor)).unwrap_or(0),
        set_aside: sql.unforwarded().await?.into_iter().map(|it| (it.name, it.after)).collect(),
    };
    let partitioned: Vec<_> = snapshot.iter().filter(|it| it.partitioned.is_some()).collect();
    if !partitioned.is_empty() && source.is_none() {
        return Err(Error::Refused(NEEDS_SOURCE.to_owned()));
    }

    let mut backlogs = Backlogs::new(consumers, linked, &snapshot, &published, &forwarded);

    // Events move through these places in this order, so one that moves meanwhile is not missed.
    sql.each_delayed(|record| backlogs.meet(record, Whereabouts::BeforeLog)).await?;
    sql.each_unrelayed(|record| backlogs.meet(record, Whereabouts::BeforeLog)).await?;
    let log = sql.extent().await?;
    let mut unread = Span { after: backlogs.lowest_cursor(), ..log }.within(log);
    while !unread.is_empty() {
        let page = sql.scan(&EventFilter::all(), unread, Direction::OldestFirst, PAGE).await?;
        let Some(last) = page.records.last() else { break };
        unread.after = last.position;
        page.records.iter().for_each(|record| backlogs.meet(record, Whereabouts::Log));
    }
    if let Some(source) = source {
        source.prepare().await?;
        for consumer in partitioned {
            let place = Whereabouts::Source(consumer.key);
            source.each_waiting(consumer, &mut |record| backlogs.meet(record, place)).await?;
        }
    }
    sql.each_row(|row, record| backlogs.meet(record, Whereabouts::Row(row))).await?;
    for definition in consumers.iter().filter(|it| it.saga.is_some()) {
        let Some(saga) =
            ConsumerState::find(&snapshot, &definition.id).filter(|it| it.flow.is_saga)
        else {
            continue;
        };
        let mut page = sql.instances_after(saga.key, None).await?;
        while !page.is_empty() {
            page.iter().for_each(|instance| backlogs.meet_instance(saga.key, instance));
            page = sql.instances_after(saga.key, page.last()).await?;
        }
    }
    for saga in snapshot.iter().filter(|it| it.flow.is_saga) {
        backlogs.note_open_instances(saga.key, sql.count_instances(saga.key).await?.open);
    }
    Ok(backlogs.report())
}
