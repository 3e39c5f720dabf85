//! Seeing and changing what holds a consumer back by design.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Admin;
use super::status::whole_seconds;
use crate::consumer::config::Ordering;
use crate::consumer::flow::{Flow, FlowLimits, RATE_FORM, interval_of, tenant_name};
use crate::error::{Error, Result};
use crate::scheduler::membership::ConsumerState;
use crate::scheduler::permits::Limit;
use crate::store::inspect::{Overview, RowCounts};
use crate::time;

/// Every node reads them with each snapshot.
const MOST_PAUSED_TENANTS: usize = 10_000;

/// A consumer's limits, and what waits by design.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FlowStatus {
    /// The rate in force, such as `10/s`.
    pub rate: Option<String>,
    /// The same for each tenant.
    pub rate_per_tenant: Option<String>,
    /// The group that shares `rate`.
    pub rate_group: Option<String>,
    /// An operator has set one of the rates in place of the code's.
    pub rate_overridden: bool,
    /// The most calls at once.
    pub concurrency: Option<u32>,
    /// The same for each tenant.
    pub concurrency_per_tenant: Option<u32>,
    /// Its tenants take turns.
    pub fair: bool,
    /// One of these limits is holding events back.
    pub limited: bool,
    /// The events that its handler has put off. They are in the backlog.
    pub snoozed: u64,
    /// The tenants that an operator has paused. The empty name stands for events without one.
    pub paused_tenants: Vec<String>,
    /// What its handler depends on is down.
    pub unavailable: Option<Unavailable>,
    #[serde(skip)]
    pub(super) oldest_snoozed: Option<Duration>,
    /// The age of the oldest event that no tenant's pause and no snooze explains.
    #[serde(skip)]
    pub(super) oldest_unexplained: Option<Duration>,
}

/// An outage of what a handler depends on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unavailable {
    /// When it began.
    #[serde(skip)]
    pub since: SystemTime,
    /// For how long it has lasted.
    #[serde(rename = "lasted_seconds", serialize_with = "whole_seconds")]
    pub lasted: Duration,
    /// What the handler said last.
    pub last_error: String,
}

impl FlowStatus {
    /// `unreached` is when the oldest event beyond its cursors was published.
    pub(super) fn of(
        consumer: &ConsumerState,
        rows: RowCounts,
        unreached: Option<SystemTime>,
        at: &Overview,
    ) -> Self {
        let (flow, age) =
            (&consumer.flow, |since| at.now.duration_since(since).unwrap_or_default());
        let FlowLimits {
            rate,
            rate_per_tenant,
            rate_group,
            concurrency,
            concurrency_per_tenant,
            fair,
        } = flow.applied_to(&flow.declared);
        let limits = [
            (Limit::Rate, rate.is_some()),
            (Limit::TenantRate, rate_per_tenant.is_some()),
            (Limit::Concurrency, concurrency.is_some()),
            (Limit::TenantConcurrency, concurrency_per_tenant.is_some()),
        ];
        let is_limiting = |(limit, is_set): (Limit, bool)| {
            is_set && at.limiting.contains(&limit.scope(consumer.key, rate_group.as_deref()))
        };
        let is_snoozing = rows.snoozed > 0 && rows.oldest_snoozed == rows.oldest_live;
        let oldest_unexplained = match consumer.declared_ordering() {
            Ordering::Fifo if is_snoozing => None,
            _ => unreached.into_iter().chain(rows.oldest_unexplained).min(),
        };
        Self {
            limited: (rows.live > 0 || unreached.is_some()) && limits.into_iter().any(is_limiting),
            rate,
            rate_per_tenant,
            rate_group,
            rate_overridden: flow.rate.is_some() || flow.rate_per_tenant.is_some(),
            concurrency,
            concurrency_per_tenant,
            fair,
            snoozed: rows.snoozed,
            paused_tenants: flow.paused_tenants.iter().cloned().collect(),
            unavailable: flow.outage.as_ref().map(|it| {
                let since = time::from_micros(it.since_micros);
                Unavailable { since, lasted: age(since), last_error: it.last_error.clone() }
            }),
            oldest_snoozed: rows.oldest_snoozed.map(age),
            oldest_unexplained: oldest_unexplained.map(age),
        }
    }
}

impl Admin {
    /// Sets a consumer's rate, such as `10/s`, and that of its whole `rate_group`. It lasts through
    /// deploys, until `None` goes back to what the code says.
    pub async fn set_rate(&self, consumer: &str, rate: Option<&str>) -> Result<()> {
        let rate = checked(rate)?;
        let change = |all: &mut [ConsumerState]| {
            let named = ConsumerState::require(all, consumer)?;
            let (key, group) = (named.key, named.flow.declared.rate_group.clone());
            let sharing = all.iter_mut().filter(|it| {
                it.key == key || group.is_some() && it.flow.declared.rate_group == group
            });
            sharing.for_each(|it| it.flow.rate.clone_from(&rate));
            Ok(true)
        };
        self.announce(self.store_for_writing()?.change_flow(&change).await?).await
    }

    /// [`Self::set_rate`] for each of the consumer's tenants.
    pub async fn set_rate_per_tenant(&self, consumer: &str, rate: Option<&str>) -> Result<()> {
        let rate = checked(rate)?;
        self.change_tenants(consumer, rate.is_some(), |flow| flow.rate_per_tenant.clone_from(&rate))
            .await
    }

    /// Starts no more of one tenant's events in a `keyed` or `unordered` consumer, until it is resumed.
    /// The empty name stands for events without a tenant.
    pub async fn pause_tenant(&self, consumer: &str, tenant: &str) -> Result<()> {
        if tenant.contains('\0') {
            return Err(Error::Refused("no tenant's name has a NUL character".to_owned()));
        }
        self.change_tenants(consumer, true, |flow| {
            _ = flow.paused_tenants.insert(tenant_name(tenant).to_owned())
        })
        .await
    }

    /// Lets a paused tenant go on.
    pub async fn resume_tenant(&self, consumer: &str, tenant: &str) -> Result<()> {
        self.change_tenants(consumer, false, |flow| {
            _ = flow.paused_tenants.remove(tenant_name(tenant))
        })
        .await
    }

    async fn change_tenants(
        &self,
        consumer: &str,
        restricts: bool,
        change: impl Fn(&mut Flow) + Sync,
    ) -> Result<()> {
        let change = |all: &mut [ConsumerState]| {
            let key = ConsumerState::require(all, consumer)?.key;
            for named in all.iter_mut().filter(|it| it.key == key) {
                if restricts && named.declared_ordering() == Ordering::Fifo {
                    return Err(Error::Refused(format!(
                        "consumer {consumer:?} is `fifo`, so all tenants would wait behind one; steer \
                         the whole consumer, or make it `keyed`"
                    )));
                }
                change(&mut named.flow);
                if named.flow.paused_tenants.len() > MOST_PAUSED_TENANTS {
                    let most = format!(
                        "a consumer has at most {MOST_PAUSED_TENANTS} paused tenants; pause all of it"
                    );
                    return Err(Error::Refused(most));
                }
            }
            Ok(true)
        };
        self.announce(self.store_for_writing()?.change_flow(&change).await?).await
    }
}

fn checked(rate: Option<&str>) -> Result<Option<String>> {
    match rate {
        Some(rate) if interval_of(rate).is_none() => {
            Err(Error::Refused(format!("{rate:?} is no rate: {RATE_FORM}")))
        }
        rate => Ok(rate.map(|it| it.split_whitespace().collect())),
    }
}
