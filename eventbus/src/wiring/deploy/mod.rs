//! The deploy check: could this binary take over what waits in a live store?

mod backlog;
mod report;

use self::backlog::{Backlogs, Place};
pub use self::report::DeployReport;
use super::engines::Kind;
use super::registry;
use crate::engine::inspect::{Direction, Span};
use crate::engine::partition::RESERVED;
use crate::engine::roster::ConsumerState;
use crate::engine::store::{Store, Tenancy};
use crate::runtime::definition::Definition;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::inspection::EventFilter;

const PAGE: usize = 1000;

pub(super) async fn check(engine: Kind, consumers: &[Definition]) -> Result<DeployReport> {
    let store = engine.open(Tenancy::fresh(), false).await?;
    let report = examine(&*store, consumers).await;
    store.close().await;
    report
}

async fn examine(store: &dyn Store, consumers: &[Definition]) -> Result<DeployReport> {
    let no_backlog = "the memory engine starts empty, so it has no backlog to check";
    let sql = store.sql().ok_or_else(|| Error::Refused(no_backlog.into()))?;
    store.prepare(false).await?;
    let mut survey = store.survey().await?;
    survey.retain(|consumer| !consumer.id.starts_with(RESERVED));
    refuse_kafka(&survey)?;

    // A linked consumer that `only` leaves out is run by other nodes of the same binary.
    let (linked, _) = registry::choose(None);
    let linked: Vec<_> = linked.into_iter().map(|it| it.definition).collect();
    let mut backlogs = Backlogs::new(consumers, &linked, &survey);

    // Events move through these places in this order, so one that moves meanwhile is not missed.
    sql.each_delayed(|record| backlogs.meet(record, Place::BeforeLog)).await?;
    sql.each_unrelayed(|record| backlogs.meet(record, Place::BeforeLog)).await?;
    let log = store.extent().await?;
    let mut unread = Span { after: backlogs.lowest_cursor(), ..log }.within(log);
    while !unread.is_empty() {
        let page = store.scan(&EventFilter::all(), unread, Direction::OldestFirst, PAGE).await?;
        let Some(last) = page.records.last() else { break };
        unread.after = last.position;
        page.records.iter().for_each(|record| backlogs.meet(record, Place::Log));
    }
    sql.each_row(|row, record| backlogs.meet(record, Place::Row(row))).await?;
    Ok(backlogs.report())
}

/// The cursors of a consumer on Kafka are offsets, and mean nothing in the log.
fn refuse_kafka(survey: &[ConsumerState]) -> Result<()> {
    if survey.iter().all(|consumer| consumer.kafka.is_none()) {
        return Ok(());
    }
    Err(Error::Refused(
        "the deploy check cannot read a backlog that is in Kafka; rely on the contract gate, and \
         look for orphans with `eventbus status`"
            .into(),
    ))
}
