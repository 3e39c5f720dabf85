//! `eventbus dead-letters resubmit` and `discard`.

use std::collections::HashSet;

use clap::Args;
use eventbus::__private::Console;
use eventbus::__private::cli::{Change, counted, number};
use eventbus::DeadLetterFilter;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{Filter, find, unknown};
use crate::error::{Error, Result};
use crate::terminal::{Terminal, note};

#[derive(Args)]
pub struct Chosen {
    /// Their references, as `list` shows them; or give filters, or --all
    #[arg(value_name = "REFERENCE", conflicts_with_all = ["filter", "all"])]
    #[arg(required_unless_present_any = ["filter", "all"])]
    references: Vec<String>,
    /// Every dead letter that matches the filters, even if there are none
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: Filter,
}

impl Chosen {
    pub async fn change(self, change: Change, admin: &Console, terminal: &Terminal) -> Result<()> {
        let work = Work { change, admin, terminal };
        let changed = match self.references.is_empty() {
            true => work.on_matching(&self.filter.into()).await?,
            false => work.on_each(self.references).await?,
        };
        let letters = counted(changed, "dead letter");
        match change {
            Change::Resubmit => terminal
                .outcome(&json!({ "resubmitted": changed }), format!("Resubmitted {letters}.")),
            Change::Discard => {
                terminal.outcome(&json!({ "discarded": changed }), format!("Discarded {letters}."))
            }
        }
    }
}

struct Work<'a> {
    change: Change,
    admin: &'a Console,
    terminal: &'a Terminal,
}

impl Work<'_> {
    /// All are looked up first, so that a mistyped one stops the command before it changes any.
    async fn on_each(&self, mut references: Vec<String>) -> Result<u64> {
        let mut seen = HashSet::new();
        references.retain(|reference| seen.insert(reference.clone()));
        for reference in &references {
            find(self.admin, reference).await?;
        }
        let total = references.len() as u64;
        self.confirm(total)?;
        let mut progress = Progress::new(total);
        for (done, reference) in (1..).zip(&references) {
            let found = match self.change {
                Change::Resubmit => self.admin.resubmit(reference).await,
                Change::Discard => self.admin.discard(reference).await,
            };
            if !found.map_err(|error| progress.cut_short(error.into()))? {
                return Err(progress.cut_short(unknown(reference)));
            }
            progress.reach(done);
        }
        Ok(total)
    }

    async fn on_matching(&self, filter: &DeadLetterFilter) -> Result<u64> {
        let (mut agreed, mut total) = (0, self.admin.count_dead_letters(filter).await?);
        // More may be parked while the question waits for its answer.
        while total > agreed && self.confirm(total)? {
            (agreed, total) = (total, self.admin.count_dead_letters(filter).await?);
        }
        if total == 0 {
            return Ok(0);
        }
        let mut progress = Progress::new(total);
        let report = &mut |done| progress.reach(done);
        let changed = self.admin.change_reporting(filter, self.change, report).await;
        changed.map_err(|error| progress.cut_short(error.into()))
    }

    /// Says whether it had to ask. Resubmitting loses nothing, so it does not.
    fn confirm(&self, total: u64) -> Result<bool> {
        if matches!(self.change, Change::Resubmit) || self.terminal.yes {
            return Ok(false);
        }
        let letters = counted(total, "dead letter");
        self.terminal.confirm(format_args!("This deletes {letters} for good, unhandled."))?;
        Ok(true)
    }
}

/// A bar at a terminal, and elsewhere a line for each tenth of a long job.
struct Progress {
    bar: ProgressBar,
    total: u64,
}

impl Progress {
    const LONG: u64 = 1000;

    fn new(total: u64) -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len}, {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: ProgressBar::new(total).with_style(style), total }
    }

    fn reach(&mut self, done: u64) {
        let tenth = |done| done * 10 / self.total;
        if self.bar.is_hidden()
            && self.total > Self::LONG
            && tenth(done) > tenth(self.bar.position())
        {
            note(format_args!("{} of {} done", number(done), number(self.total)));
        }
        self.bar.set_position(done);
    }

    fn cut_short(&self, error: Error) -> Error {
        match self.bar.position() {
            0 => error,
            done => error.hint(format!("{} were done before that, and stay done", number(done))),
        }
    }
}
