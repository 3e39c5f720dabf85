//! `eventbus pause`, `resume`, `seek` and `delete`.

use clap::Args;
use eventbus::__private::Console;
use eventbus::__private::cli::{backlog, counted};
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
}

impl Pause {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let id = &self.consumer;
        admin.pause(id).await?;
        let sentence = format!("Paused {id}. Handlers that are running will finish.");
        terminal.outcome(&json!({ "consumer": id, "paused": true }), sentence)
    }
}

#[derive(Args)]
pub struct Resume {
    /// The consumer's ID
    consumer: String,
}

impl Resume {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let id = &self.consumer;
        admin.resume(id).await?;
        terminal.outcome(&json!({ "consumer": id, "paused": false }), format!("Resumed {id}."))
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
    pub async fn run(self, admin: &Console, terminal: &Terminal) -> Result<()> {
        let (id, status) = (&self.consumer, admin.status().await?);
        if matches!(self.to, eventbus::Seek::Position(_)) && admin.reads_kafka(id).await? {
            let cause = format!("{id} reads Kafka, where the positions of `tail` do not apply");
            return Err(Code::Usage.because(cause).hint("give the event's time instead"));
        }
        let (before, place) = (find(&status, id)?, self.describe_place(&status)?);
        terminal.confirm(format_args!(
            "This moves {id}, which has {}, to {place}. It will handle every event from there on, \
             even those that it has handled or parked, and skip those that wait before it.",
            holdings(&before),
        ))?;
        admin.seek(id, self.to).await?;
        let after = find(&admin.status().await?, id)?;
        let paused = if after.paused { " It is still paused." } else { "" };
        let sentence =
            format!("Moved {id} to {place}. Its backlog is {}.{paused}", backlog(&after));
        terminal.outcome(&json!({ "consumer": id, "backlog": after.backlog }), sentence)
    }

    /// A place beyond the log is a slip that would skip the whole backlog, so it is refused.
    fn describe_place(&self, status: &eventbus::Status) -> Result<String> {
        let beyond = |cause| Code::Usage.because(cause).hint("`--to latest` skips all that waits");
        let (first, last) = (status.head - status.events + 1, status.head);
        Ok(match self.to {
            eventbus::Seek::Position(position) if position > last + 1 => {
                return Err(beyond(format!("the log ends at position {last}, before {position}")));
            }
            eventbus::Seek::Position(position) => {
                if position < first {
                    note(format_args!("The log has nothing before position {first}."));
                }
                format!("position {}", position.max(first))
            }
            eventbus::Seek::Time(time) if time > status.at => {
                let (time, now) = (times::brief(time), times::brief(status.at));
                return Err(beyond(format!("{time} is in the future; the store's time is {now}")));
            }
            eventbus::Seek::Time(time) => format!("the first event since {}", times::brief(time)),
            eventbus::Seek::Earliest => "the oldest event that is kept".to_owned(),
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
    format!("a backlog of {} and {dead_letters}", backlog(consumer))
}
