//! `eventbus delayed`.

use clap::Subcommand;
use eventbus::{Admin, DelayedEvent, EventFilter};
use serde::Serialize;
use serde_json::json;

use crate::arguments::EventChoice;
use crate::error::{Code, Result};
use crate::terminal::Column::Text;
use crate::terminal::{Table, Terminal, note};
use crate::{json, times};

#[derive(Subcommand)]
pub enum Delayed {
    /// List them, soonest first
    List {
        #[command(flatten)]
        filter: EventChoice,
        /// List at most this many
        #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
        limit: u32,
    },
    /// Delete one, so that it is never delivered
    Cancel {
        /// Its ID, as `list` shows it
        id: String,
    },
}

#[derive(Serialize)]
struct Listing<'a> {
    delayed: Vec<Listed<'a>>,
    more: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    due_at: String,
    event: json::Event<'a>,
}

impl Delayed {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List { filter, limit } => {
                list(&filter.into(), limit as usize, admin, terminal).await
            }
            Self::Cancel { id } => cancel(id.trim(), admin, terminal).await,
        }
    }
}

async fn list(
    filter: &EventFilter,
    limit: usize,
    admin: &Admin,
    terminal: &Terminal,
) -> Result<()> {
    let mut found = Vec::new();
    // One beyond the limit shows that there are more.
    while let Some(wanted) = limit.checked_sub(found.len()) {
        let page =
            admin.delayed(filter, found.last().map(DelayedEvent::bookmark), wanted + 1).await?;
        if page.is_empty() {
            break;
        }
        found.extend(page);
    }
    let more = found.len() > limit;
    found.truncate(limit);
    if terminal.json {
        let listed = found.iter().map(|it| Listed {
            due_at: times::exact(it.due_at),
            event: json::Event::new(
                json::EventSummary::new(&it.envelope, None, it.due_at),
                it.payload(),
            ),
        });
        return terminal.json_line(&Listing { delayed: listed.collect(), more });
    }
    if found.is_empty() && !more {
        return terminal.line("No delayed events found.");
    }
    let mut table = Table::new(["ID", "DUE", "EVENT", "TENANT", "KEY"].map(Text));
    for DelayedEvent { due_at, envelope: it, .. } in &found {
        table.add(&[
            it.id().as_str(),
            &times::brief(*due_at),
            it.name(),
            it.tenant().unwrap_or("-"),
            it.key().unwrap_or("-"),
        ]);
    }
    terminal.table(&table)?;
    if more {
        note("There are more; raise --limit to see them.");
    }
    Ok(())
}

async fn cancel(id: &str, admin: &Admin, terminal: &Terminal) -> Result<()> {
    let unknown = || {
        let hint = "it may have fallen due; `eventbus delayed list` has those that have not";
        Code::NotFound.because(format!("there is no delayed event {id:?}")).hint(hint)
    };
    let event =
        admin.delayed(&EventFilter::all().id(id), None, 1).await?.pop().ok_or_else(unknown)?;
    let (name, due) = (event.envelope.name(), times::brief(event.due_at));
    terminal
        .confirm(format_args!("This deletes the {name} event that is due at {due}, for good."))?;
    if !admin.cancel(event.envelope.id()).await? {
        return Err(unknown());
    }
    terminal.outcome(
        &json!({ "id": id, "cancelled": true }),
        format!("Cancelled the {name} event {id}."),
    )
}
