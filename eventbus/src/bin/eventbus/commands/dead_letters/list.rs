//! `eventbus dead-letters list` and `groups`.

use crate::words::number;
use clap::Args;
use eventbus::{Admin, DeadLetter, DeadLetterFilter};
use serde_json::json;

use super::{Filter, find};
use crate::error::Result;
use crate::terminal::Column::{Figure, Text};
use crate::terminal::{Table, Terminal, note, to_json};
use crate::{inert, json, times};

const NONE: &str = "No dead letters found.";

#[derive(Args)]
pub struct List {
    /// List at most this many
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    limit: usize,
    /// List all that match, however many
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Start after this one: the last of the page before
    #[arg(long, value_name = "REFERENCE")]
    after: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

impl List {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let mut filter = DeadLetterFilter::from(self.filter);
        if let Some(reference) = &self.after {
            filter = filter.after(&find(admin, reference).await?);
        }
        let total = admin.count_dead_letters(&filter).await?;
        let pages = Pages { admin, filter, wanted: if self.all { usize::MAX } else { self.limit } };
        match total {
            _ if terminal.json => pages.print_json(total, terminal).await,
            0 => terminal.line(NONE),
            _ => pages.print_table(total, terminal).await,
        }
    }
}

/// Only one page of payloads is in memory at a time.
struct Pages<'a> {
    admin: &'a Admin,
    filter: DeadLetterFilter,
    wanted: usize,
}

impl Pages<'_> {
    async fn next(&mut self) -> Result<Option<Vec<DeadLetter>>> {
        const PAGE: usize = 200;
        let page = self.admin.dead_letters(&self.filter, self.wanted.min(PAGE)).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.filter = std::mem::take(&mut self.filter).after(last);
        self.wanted -= page.len();
        Ok(Some(page))
    }

    async fn print_json(mut self, total: u64, terminal: &Terminal) -> Result<()> {
        terminal.verbatim(&format!(r#"{{"total":{total},"dead_letters":["#))?;
        let mut separator = "";
        while let Some(page) = self.next().await? {
            let letters = page.iter().map(|letter| to_json(&json::DeadLetter::new(letter)));
            let letters = letters.collect::<Result<Vec<_>>>()?.join(",");
            terminal.verbatim(&format!("{separator}{letters}"))?;
            separator = ",";
        }
        terminal.verbatim("]}\n")
    }

    async fn print_table(mut self, total: u64, terminal: &Terminal) -> Result<()> {
        let headings =
            ["REFERENCE", "CONSUMER", "EVENT", "TENANT", "KEY", "PUBLISHED", "LAST ERROR"];
        let (mut table, mut shown, mut last) = (Table::new(headings.map(Text)), 0, None);
        while let Some(page) = self.next().await? {
            for letter in page {
                table.add(&[
                    &letter.reference,
                    &letter.consumer,
                    letter.envelope.name(),
                    letter.envelope.tenant().unwrap_or("-"),
                    letter.envelope.key().unwrap_or("-"),
                    &times::brief(letter.published_at),
                    inert::first_line(&letter.last_error),
                ]);
                (shown, last) = (shown + 1, Some(letter.reference));
            }
        }
        terminal.table(&table)?;
        if let Some(last) = last.filter(|_| shown < total) {
            let more = number(total - shown);
            note(format_args!("And {more} more. For the next page, add --after {last}"));
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Groups {
    /// List at most this many
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    filter: Filter,
}

impl Groups {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let limit = self.limit as usize;
        let mut groups =
            admin.dead_letter_groups(&self.filter.into(), 0, limit.saturating_add(1)).await?;
        let more = groups.len() > limit;
        groups.truncate(limit);
        if terminal.json {
            let groups = groups.iter().map(|it| {
                let (oldest, newest) = (times::exact(it.oldest), times::exact(it.newest));
                json!({
                    "consumer": it.consumer, "cause": it.cause, "count": it.count,
                    "oldest": oldest, "newest": newest,
                })
            });
            return terminal.json_line(&json!({ "groups": Vec::from_iter(groups), "more": more }));
        }
        if groups.is_empty() && !more {
            return terminal.line(NONE);
        }
        let mut table = Table::new([
            Figure("COUNT"),
            Text("CONSUMER"),
            Text("OLDEST"),
            Text("NEWEST"),
            Text("CAUSE"),
        ]);
        for it in &groups {
            let (oldest, newest) = (times::brief(it.oldest), times::brief(it.newest));
            table.add(&[&number(it.count), &it.consumer, &oldest, &newest, &it.cause]);
        }
        terminal.table(&table)?;
        if more {
            note("There are more; raise --limit to see them.");
        }
        Ok(())
    }
}
