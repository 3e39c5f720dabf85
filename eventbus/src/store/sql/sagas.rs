//! Saga instances, a row each. The JSON of their lists is part of the stored format.

use std::time::SystemTime;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::inspect::sought;
use super::statement::Query;
use super::{SqlStore, codec};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::ConsumerKey;
use crate::store::connection::Connection;
use crate::store::errors::answered;
use crate::store::inspect::Span;
use crate::store::row::{Row, corrupt, only_row};
use crate::store::sagas::{
    Changes, Decide, Found, InstanceCounts, Lookup, SagaEffect, SagaFilter, SagaInstance, SagaStep,
    SagaStore, SagaTimer, StepNeeds,
};
use crate::store::transactions::Transactions as _;
use crate::time;

const PAGE: usize = 1000;

/// What users' text is indexed by, since an index entry must be short.
pub(super) fn digest(text: &str) -> String {
    format!("{:.32x}", Sha256::digest(text))
}

fn scope(tenant: Option<&str>) -> String {
    tenant.map(digest).unwrap_or_default()
}

fn addressed<'a>(query: Query<'a>, Lookup { saga, key, tenant }: Lookup<'_>) -> Query<'a> {
    query.bind(saga).bind(digest(key)).bind(scope(tenant))
}

impl SqlStore {
    pub(super) async fn lock_instances(
        &self,
        on: &mut dyn Connection,
        lookup: Lookup<'_>,
        needs: Option<StepNeeds>,
    ) -> Result<Found> {
        // With one writer, reading them is enough.
        let lock =
            Query::new("statements/lock_instances", include_str!("statements/find_instances.sql"));
        let rows = self.rows_on(on, addressed(lock, lookup)).await?;
        let instances = instances(&rows)?;
        let now = only_row(rows)?.get("now")?;
        let mut found = Found { now, instances, early: Vec::new(), failed_elsewhere: false };
        let Some(StepNeeds { group, early_events, other_lanes, has_failed }) = needs else {
            return Ok(found);
        };
        if early_events {
            let ids = found.instances.iter().flat_map(|it| &it.early).map(|id| id.as_str());
            let rows = self
                .rows_on(on, query!("statements/lock_delayed").given_list("wanted", ids))
                .await?;
            found.early = rows.iter().map(codec::record).collect::<Result<_>>()?;
        }
        if other_lanes {
            let find = query!("statements/find_failed_elsewhere").bind(lookup.saga);
            found.failed_elsewhere = !self
                .rows_on(on, find.bind(group.lane).bind(group.hash).bind(has_failed))
                .await?
                .is_empty();
        }
        Ok(found)
    }

    pub(super) async fn write_instances(
        &self,
        on: &mut dyn Connection,
        lookup: Lookup<'_>,
        Changes { remove, put, cancel, publish }: &Changes,
    ) -> Result<()> {
        for tenant in remove {
            let lookup = Lookup { tenant: tenant.as_deref(), ..lookup };
            self.rows_on(on, addressed(query!("statements/delete_instance"), lookup)).await?;
        }
        if let Some(instance) = put {
            self.rows_on(on, putting(lookup, instance)).await?;
        }
        for id in cancel {
            self.cancel_in(on, id).await?;
        }
        for publication in publish {
            self.append_in(on, publication).await?;
        }
        Ok(())
    }

    async fn read_instances(&self, query: Query<'_>) -> Result<Vec<SagaInstance>> {
        let weighed = |row: &Row| {
            let instance = instance(row)?;
            let weight = instance.json.as_ref().map_or(0, String::len);
            Ok((instance, weight))
        };
        Ok(self.reader().await?.finish_with_events(query, weighed).await?.0)
    }
}

fn putting<'a>(lookup: Lookup<'_>, it: &'a SagaInstance) -> Query<'a> {
    let timers =
        it.timers.iter().map(|it| (&it.name, time::to_micros(it.due_at), it.event.as_str()));
    let history =
        it.history.iter().map(|it| (time::to_micros(it.at), &it.cause, &it.event_id, it.effect));
    addressed(query!("statements/put_instance"), Lookup { tenant: it.tenant.as_deref(), ..lookup })
        .bind(&*it.key)
        .bind(it.tenant.as_deref())
        .bind(&*it.correlation_id)
        .bind(it.phase.to_string())
        .bind(it.json.as_deref())
        .bind(codec::to_json(&Vec::from_iter(timers)))
        .bind(codec::to_json(&Vec::from_iter(it.early.iter().map(|id| id.as_str()))))
        .bind(codec::to_json(&Vec::from_iter(history)))
        .bind(it.ignored.cast_signed())
        .bind(it.started_at)
        .bind(it.updated_at)
        .bind(it.expires_at)
}

/// Rows without a key only tell the time.
fn instances(rows: &[Row]) -> Result<Vec<SagaInstance>> {
    rows.iter()
        .filter(|row| !matches!(row.get::<Option<&str>>("key"), Ok(None)))
        .map(instance)
        .collect()
}

fn instance(row: &Row) -> Result<SagaInstance> {
    let timers = row.json::<Vec<(String, i64, String)>>("timers")?.into_iter();
    let history = row.json::<Vec<(i64, String, String, SagaEffect)>>("history")?.into_iter();
    Ok(SagaInstance {
        key: row.get("key")?,
        tenant: row.get("tenant")?,
        correlation_id: row.get("correlation_id")?,
        phase: serde_json::from_value(row.get::<&str>("phase")?.into()).map_err(corrupt)?,
        json: row.get("state")?,
        timers: timers
            .map(|(name, due, event)| SagaTimer {
                name,
                due_at: time::from_micros(due),
                event: event.into(),
            })
            .collect(),
        history: history
            .map(|(at, cause, event_id, effect)| SagaStep {
                at: time::from_micros(at),
                cause,
                event_id,
                effect,
            })
            .collect(),
        ignored: row.get("ignored")?,
        started_at: row.get("started_at")?,
        updated_at: row.get("updated_at")?,
        early: row.json::<Vec<String>>("early")?.into_iter().map(Into::into).collect(),
        expires_at: row.get("expires_at")?,
    })
}

fn groups(rows: &[Row]) -> Result<Vec<(Position, i64)>> {
    rows.iter().map(|row| Ok((row.get("position")?, row.get("strand")?))).collect()
}

#[async_trait]
impl SagaStore for SqlStore {
    async fn find_instances(&self, lookup: Lookup<'_>) -> Result<Vec<SagaInstance>> {
        instances(&self.read_rows(addressed(query!("statements/find_instances"), lookup)).await?)
    }

    async fn change_instances(&self, lookup: Lookup<'_>, decide: Decide<'_>) -> Result<bool> {
        let mut session = self.begin().await?;
        let changes =
            decide(&answered(self.lock_instances(session.connection()?, lookup, None)).await?)?;
        answered(self.write_instances(session.connection()?, lookup, &changes)).await?;
        session.commit().await.map(|()| changes.put.is_some() || !changes.remove.is_empty())
    }

    async fn list_instances(
        &self,
        saga: ConsumerKey,
        filter: &SagaFilter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<SagaInstance>> {
        let list = query!("statements/list_instances")
            .bind(saga)
            .bind(filter.phase.map(|it| it.to_string()))
            .bind(sought(filter.tenant.as_deref()))
            .bind(filter.started_before.map(time::clamped))
            .bind(sought(filter.text.as_deref()))
            .bind(filter.has_ignored);
        self.read_instances(list.bind(limit).bind(skip)).await
    }

    async fn instances_after(
        &self,
        saga: ConsumerKey,
        after: Option<&SagaInstance>,
    ) -> Result<Vec<SagaInstance>> {
        let page = query!("statements/page_instances");
        let page = match after {
            Some(it) => {
                addressed(page, Lookup { saga, key: &it.key, tenant: it.tenant.as_deref() })
            }
            None => page.bind(saga).bind("").bind(""),
        };
        self.read_instances(page.bind(PAGE)).await
    }

    async fn count_instances(&self, saga: ConsumerKey) -> Result<InstanceCounts> {
        let row = only_row(self.read_rows(query!("statements/count_instances").bind(saga)).await?)?;
        Ok(InstanceCounts {
            open: row.get("open")?,
            oldest_open: row.get::<Option<SystemTime>>("oldest_open")?,
            waiting: row.get("waiting")?,
            ignored: row.get("ignored")?,
        })
    }

    async fn agree_on_groups(
        &self,
        saga: ConsumerKey,
        proposed: &[(Position, i64)],
    ) -> Result<Vec<(Position, i64)>> {
        let (Some((first, _)), Some((last, _))) = (proposed.first(), proposed.last()) else {
            return Ok(Vec::new());
        };
        let mut session = self.begin().await?;
        let rows = proposed.iter().map(|&(position, hash)| [position.into(), hash.into()]);
        session
            .run(query!("statements/add_routes").bind(saga).given(&["position", "strand"], rows))
            .await?;
        let agreed = session
            .fetch(query!("statements/list_routes").bind(saga).bind(first - 1).bind(*last))
            .await?;
        session.commit().await?;
        groups(&agreed)
    }

    async fn agreed_groups(&self, saga: ConsumerKey, span: Span) -> Result<Vec<(Position, i64)>> {
        groups(
            &self
                .read_rows(
                    query!("statements/list_routes").bind(saga).bind(span.after).bind(span.through),
                )
                .await?,
        )
    }
}
