//! `eventbus dead-letters show`.

use clap::Args;
use console::Style;
use eventbus::Admin;

use super::find;
use crate::error::Result;
use crate::terminal::Terminal;
use crate::{inert, json, times};

#[derive(Args)]
pub struct Show {
    /// Its reference, as `list` shows it
    reference: String,
}

impl Show {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let letter = find(admin, &self.reference).await?;
        if terminal.json {
            return terminal.json_line(&json::DeadLetter::new(&letter));
        }
        let event = &letter.envelope;
        for (label, value) in [
            ("Reference", Some(&*letter.reference)),
            ("Consumer", Some(&letter.consumer)),
            ("Event", Some(event.name())),
            ("Event ID", Some(event.id().as_str())),
            ("Key", event.key()),
            ("Tenant", event.tenant()),
            ("Correlation ID", Some(event.correlation_id())),
            ("Causation ID", event.causation_id()),
            ("Traceparent", event.traceparent()),
            ("Occurred", Some(&times::exact(event.occurred_at()))),
            ("Published", Some(&times::exact(letter.published_at))),
        ] {
            value.map_or(Ok(()), |value| terminal.line(format_args!("{label:<16}{value}")))?;
        }
        for (name, value) in event.headers() {
            terminal.line(format_args!("{:<16}{name}={value}", "Header"))?;
        }
        let section = |heading: &str, body: &str| {
            terminal.line("")?;
            terminal.styled(&Style::new().bold(), heading)?;
            body.lines().try_for_each(|line| terminal.line(format_args!("  {line}")))
        };
        section("Payload", &inert::payload(&letter.payload().unwrap_or_default()))?;
        letter.errors.iter().try_for_each(|failed| {
            let heading = format!("Attempt {}, at {}", failed.attempt, times::brief(failed.at));
            section(&heading, &failed.error)
        })
    }
}
