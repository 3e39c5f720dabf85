//! A consumer's status in words. The command line compiles this file too.

use eventbus::{ConsumerStatus, FlowStatus, SagaStatus, ScheduleStatus};

use super::times;
pub use crate::text::{counted, number, span};

/// `~` marks an estimate.
pub fn backlog(consumer: &ConsumerStatus) -> String {
    format!("{}{}", if consumer.backlog_estimated { "~" } else { "" }, number(consumer.backlog))
}

/// `keyed`, `fifo, broadcast`, `saga`.
pub fn ordering(consumer: &ConsumerStatus) -> String {
    if consumer.saga.is_some() {
        return "saga".to_owned();
    }
    format!("{}{}", consumer.ordering, if consumer.broadcast { ", broadcast" } else { "" })
}

/// What holds a consumer up, or else its health.
pub fn state(it: &ConsumerStatus) -> String {
    let flags = [
        (it.paused, "paused"),
        (it.orphaned, "orphaned"),
        (it.held, "held"),
        (it.flow.unavailable.is_some(), "unavailable"),
        (it.flow.limited, "limited"),
        (it.flow.snoozed > 0, "snoozing"),
        (!it.unreadable.is_empty(), "unreadable events"),
        (!it.slow_handlers.is_empty(), "slow handler"),
    ];
    let flags: Vec<_> = flags.iter().filter(|(is, _)| *is).map(|(_, word)| *word).collect();
    if flags.is_empty() { it.health.to_string() } else { flags.join(", ") }
}

/// Each limit and each reason for a wait by design, such as `limited to 10/s`.
pub fn flow(it: &FlowStatus) -> Vec<String> {
    let group =
        it.rate_group.as_ref().map(|name| format!(" with the group {name}")).unwrap_or_default();
    let limits = [
        it.rate.as_ref().map(|rate| format!("{rate}{group}")),
        it.rate_per_tenant.as_ref().map(|rate| format!("{rate} per tenant")),
        it.concurrency.map(|calls| format!("{calls} at once")),
        it.concurrency_per_tenant.map(|calls| format!("{calls} at once per tenant")),
    ];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(", ");
    let by = if it.rate_overridden { " (rate set by an operator)" } else { "" };
    let phrases = [
        it.unavailable.as_ref().map(|outage| {
            let error = outage.last_error.lines().next().unwrap_or_default();
            format!("unavailable since {}, last error: {error}", times::brief(outage.since))
        }),
        (!limits.is_empty()).then(|| {
            format!(
                "{} {limits}{by}",
                if it.limited { "limited to" } else { "within its limit of" }
            )
        }),
        it.fair.then(|| "fair to its tenants".to_owned()),
        (it.snoozed > 0).then(|| format!("snoozing {}", counted(it.snoozed, "event"))),
        (!it.paused_tenants.is_empty())
            .then(|| format!("paused for the tenants {:?}", it.paused_tenants)),
    ];
    phrases.into_iter().flatten().collect()
}

/// `12 open instances, the oldest from 3m 20s ago; 1 waiting for a start`.
pub fn instances(it: &SagaStatus) -> String {
    let oldest = it
        .oldest_open
        .map(|age| format!(", the oldest from {} ago", span(age)))
        .unwrap_or_default();
    let phrases = [
        Some(format!("{}{oldest}", counted(it.open, "open instance"))),
        (it.waiting > 0).then(|| format!("{} waiting for a start", number(it.waiting))),
        (it.ignored > 0).then(|| counted(it.ignored, "ignored event")),
    ];
    Vec::from_iter(phrases.into_iter().flatten()).join("; ")
}

#[allow(dead_code, reason = "only the command line uses it")]
pub fn moment(time: Option<std::time::SystemTime>) -> String {
    time.map_or_else(|| "-".to_owned(), times::brief)
}

pub fn schedule_state(it: &ScheduleStatus) -> &'static str {
    match it {
        ScheduleStatus { paused: true, .. } => "paused",
        ScheduleStatus { error: Some(_), .. } => "failing",
        ScheduleStatus { overdue, .. } if !overdue.is_zero() => "due",
        _ => "waiting",
    }
}
