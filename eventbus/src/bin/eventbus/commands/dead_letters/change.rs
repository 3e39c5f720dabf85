//! `eventbus dead-letters resubmit` and `discard`.

use std::collections::HashSet;

use crate::words::counted;
use clap::Args;
use eventbus::Admin;
use eventbus::DeadLetterChange as Change;
use eventbus::DeadLetterFilter;
use serde_json::json;

use super::{Filter, find, unknown};
use crate::error::Result;
use crate::progress::Progress;
use crate::terminal::Terminal;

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
    pub async fn change(self, change: Change, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let work = Work { change, admin, terminal };
        let changed = match self.references.is_empty() {
            true => work.on_matching(&self.filter.into()).await?,
            false => work.on_each(self.references).await?,
        };
        let letters = counted(changed, "dead letter");
        match change {
            Change::Resubmit => terminal
                .outcome(&json!({ "resubmitted": changed }), format!("Resubmitted {letters}.")),
            _ => {
                terminal.outcome(&json!({ "discarded": changed }), format!("Discarded {letters}."))
            }
        }
    }
}

struct Work<'a> {
    change: Change,
    admin: &'a Admin,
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
                _ => self.admin.discard(reference).await,
            };
            if !found.map_err(|error| progress.cut_short(error.into()))? {
                return Err(progress.cut_short(unknown(reference)));
            }
            progress.reach(done);
        }
        Ok(total)
    }

    async fn on_matching(&self, filter: &DeadLetterFilter) -> Result<u64> {
        // Those that are parked while the question waits for its answer are no part of it.
        let selection = self.admin.select_dead_letters(filter).await?;
        if selection.count() == 0 {
            return Ok(0);
        }
        self.confirm(selection.count())?;
        let mut progress = Progress::new(selection.count());
        let report = |done| progress.reach(done);
        let changed = self.admin.change_dead_letters(&selection, self.change, report).await;
        changed.map_err(|error| progress.cut_short(error.into()))
    }

    /// Resubmitting loses nothing, so it does not ask.
    fn confirm(&self, total: u64) -> Result<()> {
        if matches!(self.change, Change::Resubmit) {
            return Ok(());
        }
        let letters = counted(total, "dead letter");
        self.terminal.confirm(format_args!("This deletes {letters} for good, unhandled."))
    }
}
