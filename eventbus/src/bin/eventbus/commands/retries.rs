//! `eventbus retries`.

use std::time::SystemTime;

use crate::words::span;
use clap::Args;
use eventbus::{Admin, EventFilter, Retry};
use serde::Serialize;

use crate::arguments::EventChoice;
use crate::error::Result;
use crate::terminal::Column::{Figure, Text};
use crate::terminal::{Table, Terminal, note};
use crate::{inert, json, times};

#[derive(Args)]
pub struct Retries {
    /// The consumer's ID
    consumer: String,
    #[command(flatten)]
    filter: EventChoice,
    /// List at most this many, oldest first
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    limit: usize,
}

#[derive(Serialize)]
struct Listing<'a> {
    retries: Vec<Listed<'a>>,
    more: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    attempts: u32,
    running: bool,
    due_at: String,
    resubmitted_at: Option<String>,
    errors: Vec<json::Attempt<'a>>,
    event: json::Event<'a>,
}

impl Retries {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        const PAGE: usize = 1000;
        let (filter, mut retries) = (EventFilter::from(self.filter), Vec::new());
        // One beyond the limit shows that there are more.
        while let Some(wanted) = self.limit.checked_sub(retries.len()) {
            let page = admin
                .retries(
                    &self.consumer,
                    &filter,
                    retries.last().map(Retry::bookmark),
                    wanted.min(PAGE) + 1,
                )
                .await?;
            if page.is_empty() {
                break;
            }
            retries.extend(page);
        }
        let more = retries.len() > self.limit;
        retries.truncate(self.limit);
        if terminal.json {
            return terminal
                .json_line(&Listing { retries: retries.iter().map(listed).collect(), more });
        }
        if retries.is_empty() && !more {
            return terminal.line(format_args!("{} is retrying nothing.", self.consumer));
        }
        terminal.table(&table(&retries))?;
        if more {
            note("There are more; raise --limit to see them.");
        }
        Ok(())
    }
}

fn listed(retry: &Retry) -> Listed<'_> {
    Listed {
        attempts: retry.attempts,
        running: retry.running,
        due_at: times::exact(retry.due_at),
        resubmitted_at: retry.resubmitted_at.map(times::exact),
        errors: json::attempts(&retry.errors),
        event: json::Event::stored(&retry.event),
    }
}

fn table(retries: &[Retry]) -> Table {
    let mut table = Table::new([
        Figure("POSITION"),
        Text("EVENT"),
        Text("TENANT"),
        Text("KEY"),
        Figure("ATTEMPTS"),
        Text("NEXT"),
        Text("LAST ERROR"),
    ]);
    for retry in retries {
        let next = match retry.due_at.duration_since(SystemTime::now()) {
            _ if retry.running => "running".to_owned(),
            Ok(wait) => format!("in {}", span(wait)),
            Err(_) => "due".to_owned(),
        };
        table.add(&[
            &retry.event.position.to_string(),
            retry.event.envelope.name(),
            retry.event.envelope.tenant().unwrap_or("-"),
            retry.event.envelope.key().unwrap_or("-"),
            &retry.attempts.to_string(),
            &next,
            retry.errors.last().map_or("-", |last| inert::first_line(&last.error)),
        ]);
    }
    table
}
