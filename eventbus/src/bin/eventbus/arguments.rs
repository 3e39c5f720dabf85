//! The commands, and the options that all of them take.

use std::ffi::OsString;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use eventbus::{Admin, EventFilter};

use crate::commands::consumers::{Delete, Pause, Rate, Seek};
use crate::commands::{
    completions, dashboard, dead_letters, delayed, erase, migrate, publish, retries,
};
use crate::commands::{sagas, schedules, status, tail, trace};
use crate::error::{Code, Result};
use crate::store::Store;
use crate::terminal::Terminal;

/// The heading of the options that every command takes.
pub const COMMON: &str = "Common options";

const EXIT_CODES: &str = "\
Exit codes:
  0  Done
  1  Reading the input or writing the output failed
  2  The arguments or the input are wrong
  3  There is no such consumer, schedule, instance, dead letter or event
  4  The store is unreachable, or has no usable eventbus tables
  5  Not confirmed, or refused by the store
  6  `status --check` found a problem";

/// Inspect and steer an event bus, through its database
#[derive(Parser)]
#[command(name = "eventbus", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub store: Store,
    /// Print JSON
    #[arg(long, global = true, help_heading = COMMON)]
    pub json: bool,
    /// Do not ask for confirmation
    #[arg(long, short, global = true, help_heading = COMMON)]
    pub yes: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    OnStore(Box<StoreCommand>),
    /// Create or upgrade the store's tables, or print the SQL that creates them
    Migrate(migrate::Migrate),
    /// Print a script that completes these commands in a shell
    Completions(completions::Completions),
}

/// The commands that need a store which already has its tables.
#[derive(Subcommand)]
pub enum StoreCommand {
    /// Show each consumer's backlog, retries and dead letters, and what is wrong
    Status(status::Status),
    /// List the events that a consumer is retrying, with their errors
    Retries(retries::Retries),
    /// List, show, resubmit or discard the events that consumers gave up on
    #[command(subcommand, visible_alias = "dl")]
    DeadLetters(dead_letters::DeadLetters),
    /// List or cancel the events that wait for their time
    #[command(subcommand)]
    Delayed(delayed::Delayed),
    /// Start no more of a consumer's handlers, on any node
    Pause(Pause),
    /// Let a paused consumer go on
    Resume(Pause),
    /// Change how often a consumer's handler may start, over all nodes
    Rate(Rate),
    /// Move a consumer back to replay events, or forward to skip them
    Seek(Seek),
    /// Delete a consumer that no node runs, with its backlog and dead letters
    Delete(Delete),
    /// List, show or end the instances of a saga
    #[command(subcommand)]
    Sagas(sagas::Sagas),
    /// List, pause, resume, run or delete schedules
    #[command(subcommand)]
    Schedules(schedules::Schedules),
    /// Print the latest events, and new ones as they come
    Tail(tail::Tail),
    /// Draw the tree of the events under a correlation ID
    Trace(trace::Trace),
    /// Publish an event from JSON
    Publish(publish::Publish),
    /// Remove the content of some events from every table, for good
    Erase(erase::Erase),
    /// Serve the web dashboard
    Dashboard(dashboard::Dashboard),
}

impl StoreCommand {
    pub async fn run(self, store: &Store, admin: &Admin, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Status(command) => command.run(admin, terminal).await,
            Self::Retries(command) => command.run(admin, terminal).await,
            Self::DeadLetters(command) => command.run(admin, terminal).await,
            Self::Delayed(command) => command.run(admin, terminal).await,
            Self::Erase(command) => command.run(admin, terminal).await,
            Self::Pause(command) => command.run(true, admin, terminal).await,
            Self::Resume(command) => command.run(false, admin, terminal).await,
            Self::Rate(command) => command.run(admin, terminal).await,
            Self::Seek(command) => command.run(admin, terminal).await,
            Self::Delete(command) => command.run(admin, terminal).await,
            Self::Sagas(command) => command.run(admin, terminal).await,
            Self::Schedules(command) => command.run(admin, terminal).await,
            Self::Tail(command) => command.run(admin, terminal).await,
            Self::Trace(command) => command.run(admin, terminal).await,
            Self::Publish(command) => command.run(store, admin, terminal).await,
            Self::Dashboard(command) => command.run(admin, terminal).await,
        }
    }
}

/// No text may be empty: an unset shell variable would otherwise choose everything, or nothing.
pub fn filled() -> NonEmptyStringValueParser {
    NonEmptyStringValueParser::new()
}

#[derive(Args)]
pub struct EventChoice {
    /// Only this tenant's events
    #[arg(long, value_parser = filled())]
    tenant: Option<String>,
    /// Only events with this key
    #[arg(long, value_parser = filled())]
    key: Option<String>,
    /// Only events whose name fits, such as 'order.*'
    #[arg(long, value_name = "PATTERN", value_parser = filled())]
    name: Option<String>,
}

impl From<EventChoice> for EventFilter {
    fn from(EventChoice { tenant, key, name }: EventChoice) -> Self {
        let filter = tenant.into_iter().fold(Self::all(), Self::tenant);
        name.into_iter().fold(key.into_iter().fold(filter, Self::key), Self::name)
    }
}

/// An error quotes the argument that it is about, so a misplaced URL must not get that far.
pub fn check_for_stray_password(arguments: impl Iterator<Item = OsString>) -> Result<()> {
    let mut is_url = false;
    for argument in arguments {
        let argument = argument.to_string_lossy();
        let is_stray = |(before, url): (&str, &str)| {
            // A payload may hold any text.
            let is_ours = before.ends_with("postgres") || before.ends_with("postgresql");
            let is_expected = is_url || before.starts_with("--url=") || before.contains('"');
            is_ours && !is_expected && (url.contains('@') || url.contains("password="))
        };
        if argument.split_once("://").is_some_and(is_stray) {
            return Err(
                Code::Usage.because("a database's URL goes after --url, or in DATABASE_URL")
            );
        }
        is_url = argument == "--url";
    }
    Ok(())
}
