//! `eventbus trace`.

use clap::Args;
use console::Style;
use eventbus::{Admin, TracedEvent};
use serde::Serialize;

use crate::error::{Code, Result};
use crate::terminal::Column::{Figure, Text};
use crate::terminal::{Table, Terminal, note};
use crate::{json, times};

/// A longer chain is drawn without further indenting, or it would leave the screen.
const DEEPEST_DRAWN: usize = 20;

#[derive(Args)]
pub struct Trace {
    /// A correlation ID, or the ID of any event under it
    id: String,
}

#[derive(Serialize)]
struct Tree<'a> {
    correlation_id: &'a str,
    truncated: bool,
    events: Vec<Node<'a>>,
}

#[derive(Serialize)]
struct Node<'a> {
    depth: usize,
    #[serde(flatten)]
    heading: json::EventSummary<'a>,
    dead_letters: Vec<serde_json::Value>,
}

impl Trace {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let trace = admin.trace(&self.id).await?;
        if trace.events.is_empty() {
            let cause = format!("the log has no event with the ID or correlation ID {:?}", self.id);
            let hint = "an event is there from when a node relays it until retention deletes it";
            return Err(Code::NotFound.because(cause).hint(hint));
        }
        let (correlation_id, truncated) = (&trace.correlation_id, trace.truncated);
        if terminal.json {
            let events = trace.events.iter().map(node).collect();
            return terminal.json_line(&Tree { correlation_id, truncated, events });
        }
        terminal.line(format_args!("Correlation ID {correlation_id}"))?;
        terminal.line("")?;
        terminal.table(&table(&trace.events))?;
        if truncated {
            note("These are the oldest; `eventbus tail --correlation-id` lists them all.");
        }
        Ok(())
    }
}

fn node(event: &TracedEvent) -> Node<'_> {
    let parked = event.parked.iter();
    Node {
        depth: event.depth,
        heading: json::EventSummary::new(&event.envelope, Some(event.position), event.published_at),
        dead_letters: parked
            .map(|it| serde_json::json!({ "consumer": it.consumer, "reference": it.reference }))
            .collect(),
    }
}

fn table(events: &[TracedEvent]) -> Table {
    let mut table = Table::new([
        Text("EVENT"),
        Text("ID"),
        Figure("POSITION"),
        Text("PUBLISHED"),
        Text("PARKED BY"),
    ]);
    // For each ancestor below the root, the line that passes it on the way to a later sibling.
    let mut rails = Vec::<&str>::new();
    for event in events {
        rails.truncate(event.depth.saturating_sub(1));
        let mut branch = rails[..rails.len().min(DEEPEST_DRAWN)].concat();
        if event.depth > 0 {
            branch.push_str(if event.last_sibling { "└─ " } else { "├─ " });
            rails.push(if event.last_sibling { "   " } else { "│  " });
        }
        let parked: Vec<_> = event.parked.iter().map(|it| it.consumer.as_str()).collect();
        table.add_styled(
            if parked.is_empty() { Style::new() } else { Style::new().red() },
            &[
                &(branch + event.envelope.name()),
                event.envelope.id().as_str(),
                &event.position.to_string(),
                &times::brief(event.published_at),
                &parked.join(", "),
            ],
        );
    }
    table
}
