//! `eventbus tail`.

use std::time::{Duration, SystemTime};

use clap::Args;
use eventbus::{Admin, EventFilter, StoredEvent};

use crate::error::Result;
use crate::terminal::{Terminal, note};
use crate::{inert, json, times};

#[derive(Args)]
pub struct Tail {
    /// Begin with this many past events [default: 10, or all with --since]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Stop at the end of the log. --until implies it
    #[arg(long)]
    no_follow: bool,
    /// What it does anyway, for fingers that know tail(1)
    #[arg(long, short, hide = true, conflicts_with = "no_follow")]
    follow: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
struct Filter {
    /// Only events whose name fits, such as 'order.*'
    #[arg(long, value_name = "PATTERN")]
    name: Option<String>,
    /// Only events with this key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<String>,
    /// Only events of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only events with this correlation ID
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Only the event with this ID
    #[arg(long)]
    id: Option<String>,
    /// Only events whose payload contains this text
    #[arg(long, value_name = "TEXT")]
    containing: Option<String>,
    /// Only events published since this time, such as 2026-03-01T09:30Z or 90m
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    since: Option<SystemTime>,
    /// Only events published until this time
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    until: Option<SystemTime>,
}

impl From<Filter> for EventFilter {
    fn from(given: Filter) -> Self {
        let filter = given.name.into_iter().fold(Self::all(), Self::name);
        let filter = given.key.into_iter().fold(filter, Self::key);
        let filter = given.tenant.into_iter().fold(filter, Self::tenant);
        let filter = given.correlation_id.into_iter().fold(filter, Self::correlation_id);
        let filter = given.id.into_iter().fold(filter, Self::id);
        let filter = given.containing.into_iter().fold(filter, Self::containing);
        let filter = given.since.into_iter().fold(filter, Self::since);
        given.until.into_iter().fold(filter, Self::until)
    }
}

impl Tail {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let last = self.last.unwrap_or(if self.filter.since.is_some() { usize::MAX } else { 10 });
        let follows = self.follow || !self.no_follow && self.filter.until.is_none();
        let mut tail = admin.tail(self.filter.into(), last).await?;
        let mut printer = Printer { terminal, widths: [0; 3], printed: false };
        while let Some(event) = tail.try_next().await? {
            printer.print(&event)?;
        }
        if !printer.printed {
            note(if follows { "Waiting for events." } else { "No events found." });
        }
        if follows {
            loop {
                printer.print(&next_through_outages(&mut tail).await?)?;
            }
        }
        Ok(())
    }
}

async fn next_through_outages(tail: &mut eventbus::Tail) -> Result<StoredEvent> {
    let mut said = false;
    loop {
        match tail.next().await {
            Err(error @ eventbus::Error::Storage(_)) => {
                if !std::mem::replace(&mut said, true) {
                    note(format_args!("warning: {error}; trying again each second"));
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            other => return Ok(other?),
        }
    }
}

/// A stream has no widest row, so its columns widen as they have to.
struct Printer<'a> {
    terminal: &'a Terminal,
    widths: [usize; 3],
    printed: bool,
}

impl Printer<'_> {
    fn print(&mut self, event: &StoredEvent) -> Result<()> {
        const WIDEST: usize = 48;
        self.printed = true;
        if self.terminal.json {
            return self.terminal.json_line(&json::Event::stored(event));
        }
        let (position, envelope) = (event.position.to_string(), &event.envelope);
        let (name, key) = (envelope.name(), envelope.key().unwrap_or("-"));
        for (width, cell) in self.widths.iter_mut().zip([&*position, name, key]) {
            *width = cell.chars().count().clamp(*width, WIDEST);
        }
        let [for_position, for_name, for_key] = self.widths;
        self.terminal.line(format_args!(
            "{position:>for_position$}  {}  {}  {name:for_name$}  {key:for_key$}  {}",
            times::brief(event.published_at),
            envelope.id(),
            inert::payload(&event.payload().unwrap_or_default()),
        ))
    }
}
