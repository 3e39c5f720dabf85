//! `eventbus erase`.

use clap::Args;
use eventbus::{Admin, EraseFilter, Erasure};

use crate::arguments::filled;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::terminal::Terminal;
use crate::words::counted;

#[derive(Args)]
pub struct Erase {
    #[command(flatten)]
    choice: Choice,
    /// Only show what it would remove
    #[arg(long)]
    dry_run: bool,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
#[command(next_help_heading = "Which events (all that are given must fit)")]
struct Choice {
    /// This tenant's
    #[arg(long, value_parser = filled())]
    tenant: Option<String>,
    /// Those with this key
    #[arg(long, value_parser = filled())]
    key: Option<String>,
    /// Those whose name fits, such as 'customer.*'
    #[arg(long, value_name = "PATTERN", value_parser = filled())]
    name: Option<String>,
    /// Those with this header; repeat it for several
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// The one with this ID
    #[arg(long, value_parser = filled())]
    id: Option<String>,
}

fn header(text: &str) -> std::result::Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => Err("give a name and a value, such as actor=u-7"),
    }
}

impl Erase {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let Choice { tenant, key, name, header, id } = self.choice;
        let filter = tenant.into_iter().fold(EraseFilter::new(), EraseFilter::tenant);
        let filter = key.into_iter().fold(filter, EraseFilter::key);
        let filter = name.into_iter().fold(filter, EraseFilter::name);
        let filter = id.iter().map(|it| it.trim()).fold(filter, EraseFilter::id);
        let filter =
            header.into_iter().fold(filter, |filter, (name, value)| filter.header(name, value));
        if self.dry_run {
            return report("Would erase", &admin.preview_erasure(&filter).await?, terminal);
        }
        if !terminal.yes {
            let shown = amounts(&admin.preview_erasure(&filter).await?);
            terminal.confirm(format_args!(
                "This erases {shown} for good, and any that fit and are published meanwhile. Those that a consumer has yet to handle are never handled."
            ))?;
        }
        let total = admin.status().await?.events;
        let mut progress = Progress::searching(total);
        let erased = admin
            .erase_with_progress(&filter, |share| progress.reach((share * total as f64) as u64))
            .await;
        drop(progress);
        let erased =
            erased.map_err(|error| Error::from(error).hint("run it again to erase the rest"))?;
        report("Erased", &erased, terminal)
    }
}

fn amounts(it: &Erasure) -> String {
    format!(
        "{} in the log, {}, {}, {} and {}",
        counted(it.events, "event"),
        counted(it.delayed, "delayed event"),
        counted(it.retries, "retrying event"),
        counted(it.dead_letters, "dead letter"),
        counted(it.saga_instances, "saga instance"),
    )
}

fn report(verb: &str, erasure: &Erasure, terminal: &Terminal) -> Result<()> {
    if terminal.json {
        return terminal.json_line(erasure);
    }
    terminal.line(format_args!("{verb} {}.", amounts(erasure)))?;
    terminal.line("Out of its reach:")?;
    erasure.out_of_reach.iter().try_for_each(|place| terminal.line(format_args!("- {place}")))
}
