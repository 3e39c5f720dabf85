//! `eventbus dead-letters`.

mod change;
mod list;
mod show;

use std::time::SystemTime;

use clap::{Args, Subcommand};
use eventbus::DeadLetterChange as Change;
use eventbus::{Admin, DeadLetter, DeadLetterFilter};

use crate::arguments::filled;
use crate::error::{Code, Error, Result};
use crate::terminal::Terminal;
use crate::times;

#[derive(Subcommand)]
pub enum DeadLetters {
    /// Count them by consumer and cause, largest group first
    Groups(list::Groups),
    /// List them, oldest first
    List(list::List),
    /// Show one, with its payload and each attempt's error
    Show(show::Show),
    /// Have them handled again, with a fresh budget of attempts
    Resubmit(change::Chosen),
    /// Delete them for good
    Discard(change::Chosen),
}

impl DeadLetters {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Groups(command) => command.run(admin, terminal).await,
            Self::List(command) => command.run(admin, terminal).await,
            Self::Show(command) => command.run(admin, terminal).await,
            Self::Resubmit(chosen) => chosen.change(Change::Resubmit, admin, terminal).await,
            Self::Discard(chosen) => chosen.change(Change::Discard, admin, terminal).await,
        }
    }
}

#[derive(Args)]
#[group(id = "filter")]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only those of this consumer
    #[arg(long, value_name = "ID", value_parser = filled())]
    consumer: Option<String>,
    /// Only those of events with this name, version included
    #[arg(long, value_parser = exact_name)]
    name: Option<String>,
    /// Only those of this tenant
    #[arg(long, value_parser = filled())]
    tenant: Option<String>,
    /// Only those of events with this key
    #[arg(long, value_parser = filled())]
    key: Option<String>,
    /// Only those whose last error contains this text
    #[arg(long, value_name = "TEXT", value_parser = filled())]
    error: Option<String>,
    /// Only those with this cause, as `groups` shows it
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    /// Only those published since this time, such as 2026-03-01T09:30Z or 90m
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    since: Option<SystemTime>,
    /// Only those published until this time
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    until: Option<SystemTime>,
}

/// `tail --name` takes a pattern, which here would match nothing without a word.
fn exact_name(name: &str) -> std::result::Result<String, &'static str> {
    if name.is_empty() || name.contains(['*', '?']) {
        return Err("give a whole name, such as order.paid.v1, and not a pattern");
    }
    Ok(name.to_owned())
}

impl From<Filter> for DeadLetterFilter {
    fn from(Filter { consumer, name, tenant, key, error, cause, since, until }: Filter) -> Self {
        let filter = consumer.into_iter().fold(Self::all(), Self::consumer);
        let filter = name.into_iter().fold(filter, Self::event_name);
        let filter = tenant.into_iter().fold(filter, Self::tenant);
        let filter = key.into_iter().fold(filter, Self::key);
        let filter = error.into_iter().fold(filter, Self::error);
        let filter = cause.into_iter().fold(filter, Self::cause);
        let filter = since.into_iter().fold(filter, Self::since);
        until.into_iter().fold(filter, Self::until)
    }
}

async fn find(admin: &Admin, reference: &str) -> Result<DeadLetter> {
    admin.dead_letter(reference).await?.ok_or_else(|| unknown(reference))
}

fn unknown(reference: &str) -> Error {
    Code::NotFound.because(format!("there is no dead letter {reference:?}")).hint(
        "a reference ends when it is resubmitted or discarded; `eventbus dead-letters list` has \
         the current ones",
    )
}
