//! `eventbus pause`, `resume`, `rate`, `seek` and `delete`.

use crate::words::{backlog, counted, flow};
use clap::Args;
use eventbus::{Admin, ConsumerStatus};
use serde_json::json;

use super::status::find;
use crate::error::{Code, Result};
use crate::terminal::{Terminal, note};
use crate::times;

#[derive(Args)]
pub struct Pause {
    /// The consumer's ID
    consumer: String,
    /// Only this tenant's events
    #[arg(long)]
    tenant: Option<String>,
}

impl Pause {
    /// With `paused` false, it resumes.
    pub async fn run(self, paused: bool, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let id = &self.consumer;
        match (&self.tenant, paused) {
            (None, true) => admin.pause(id).await?,
            (None, false) => admin.resume(id).await?,
            (Some(tenant), true) => admin.pause_tenant(id, tenant).await?,
            (Some(tenant), false) => admin.resume_tenant(id, tenant).await?,
        }
        let mut outcome = json!({ "consumer": id, "paused": paused });
        let whom = self.tenant.map_or(id.clone(), |tenant| {
            outcome["tenant"] = json!(tenant);
            format!("{id} for the tenant {tenant:?}")
        });
        let sentence = match paused {
            true => format!("Paused {whom}. Handlers that are running will finish."),
            false => format!("Resumed {whom}."),
        };
        terminal.outcome(&outcome, sentence)
    }
}

#[derive(Args)]
pub struct Rate {
    /// The consumer's ID
    consumer: String,
    /// Such as 10/s or 500/15m, or `default` for what its code says
    rate: String,
    /// For each tenant, in place of the whole consumer
    #[arg(long)]
    per_tenant: bool,
}

impl Rate {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let (id, rate) = (&self.consumer, Some(&*self.rate).filter(|it| *it != "default"));
        match self.per_tenant {
            true => admin.set_rate_per_tenant(id, rate).await?,
            false => admin.set_rate(id, rate).await?,
        }
        let now = find(&admin.status().await?, id)?.flow;
        let phrases = Some(flow(&now).join("; ")).filter(|it| !it.is_empty());
        let sentence = format!("{id} is now {}.", phrases.as_deref().unwrap_or("without a limit"));
        terminal.outcome(&json!({ "consumer": id, "flow": now }), sentence)
    }
}

#[derive(Args)]
pub struct Seek {
    /// The consumer's ID
    consumer: String,
    /// The first event to handle: earliest, latest (none so far), a position as `tail` shows it, a
    /// time such as 2026-03-01T09:30Z, or how long ago, such as 90m
    #[arg(long, value_name = "PLACE", value_parser = place)]
    to: eventbus::Seek,
}

fn place(text: &str) -> std::result::Result<eventbus::Seek, String> {
    Ok(match (text, text.parse()) {
        ("earliest", _) => eventbus::Seek::Earliest,
        ("latest", _) => eventbus::Seek::Latest,
        (_, Ok(position)) => eventbus::Seek::Position(position),
        _ => eventbus::Seek::Time(
            times::parse(text)
                .map_err(|fix| format!("{fix}; or a position, earliest or latest"))?,
        ),
    })
}

impl Seek {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let (id, status) = (&self.consumer, admin.status().await?);
        if matches!(self.to, eventbus::Seek::Position(_)) && find(&status, id)?.partitioned {
            let cause = format!("{id} reads Kafka, where the positions of `tail` do not apply");
            return Err(Code::Usage.because(cause).hint("give the event's time instead"));
        }
        let (before, place) = (find(&status, id)?, self.describe_place(&status)?);
        // A saga is refused, so there is nothing to ask.
        if before.saga.is_some() {
            admin.seek(id, self.to).await?;
        }
        terminal.confirm(format_args!(
            "This moves {id}, which has {}, to {place}. It will handle every event from there on, \
             even those that it has handled or parked, and skip those that wait before it.",
            holdings(&before),
        ))?;
        admin.seek(id, self.to).await?;
        let after = find(&admin.status().await?, id)?;
        let paused = if after.paused { " It is still paused." } else { "" };
        let pending = if after.seek_pending {
            " Until it runs, another seek takes this one back."
        } else {
            ""
        };
        let sentence =
            format!("Moved {id} to {place}. Its backlog is {}.{paused}{pending}", backlog(&after));
        terminal.outcome(&json!({ "consumer": id, "backlog": after.backlog }), sentence)
    }

    /// A place beyond the log is a slip that would skip the whole backlog, so it is refused.
    fn describe_place(&self, status: &eventbus::Status) -> Result<String> {
        let beyond = |cause| Code::Usage.because(cause).hint("`--to latest` skips all that waits");
        let (gone, last) = (status.head - status.events, status.head);
        Ok(match self.to {
            eventbus::Seek::Position(position) if position > last + 1 => {
                return Err(beyond(format!("the log ends at position {last}, before {position}")));
            }
            eventbus::Seek::Position(position) => format!("position {}", position.max(1)),
            eventbus::Seek::Time(time) if time > status.at => {
                let (time, now) = (times::brief(time), times::brief(status.at));
                return Err(beyond(format!("{time} is in the future; the store's time is {now}")));
            }
            eventbus::Seek::Time(time) => format!("the first event since {}", times::brief(time)),
            eventbus::Seek::Earliest => {
                if gone > 0 {
                    note(format_args!(
                        "Retention has deleted the first {}.",
                        counted(gone, "event")
                    ));
                }
                "the oldest event that is kept".to_owned()
            }
            _ => "the end of the log".to_owned(),
        })
    }
}

#[derive(Args)]
pub struct Delete {
    /// The consumer's ID
    consumer: String,
}

impl Delete {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let id = &self.consumer;
        let consumer = find(&admin.status().await?, id)?;
        if consumer.nodes > 0 {
            let cause = format!("{id} is running on {}", counted(consumer.nodes as u64, "node"));
            return Err(Code::Refused.because(cause).hint("deploy a version without it first"));
        }
        terminal
            .confirm(format_args!("This deletes {id} for good, with {}.", holdings(&consumer)))?;
        admin.delete_consumer(id).await?;
        terminal.outcome(&json!({ "consumer": id, "deleted": true }), format!("Deleted {id}."))
    }
}

fn holdings(consumer: &ConsumerStatus) -> String {
    let dead_letters = counted(consumer.dead_letters, "dead letter");
    let instances =
        consumer.saga.as_ref().map(|it| format!("{}, ", counted(it.open, "open instance")));
    format!(
        "{}a backlog of {} and {dead_letters}",
        instances.unwrap_or_default(),
        backlog(consumer)
    )
}
