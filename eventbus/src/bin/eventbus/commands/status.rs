//! `eventbus status`.

use crate::words::{backlog, counted, flow, instances, number, ordering, span, state};
use clap::{Args, ValueEnum};
use console::Style;
use eventbus::{Admin, ConsumerStatus, Health, Problem, ProblemKind};

use crate::error::{Code, Result};
use crate::terminal::Column::{Figure, Text};
use crate::terminal::{Table, Terminal};

#[derive(Args)]
pub struct Status {
    /// Only this consumer
    consumer: Option<String>,
    /// Exit with 6 if there is a problem this bad, or worse
    #[arg(long, value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "failing")]
    check: Option<Level>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Warning,
    Failing,
}

impl Status {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let mut status = admin.status().await?;
        if let Some(id) = &self.consumer {
            status.consumers = vec![find(&status, id)?];
            status.schedules.clear();
            status.problems.retain(|it| it.kind != ProblemKind::Schedule);
            status.problems.retain(|it| it.consumer.as_ref().is_none_or(|whose| whose == id));
            status.health = status.problems.first().map_or(Health::Healthy, |worst| worst.health);
        }
        let printed =
            if terminal.json { terminal.json_line(&status) } else { self.print(&status, terminal) };
        let least = self.check.map(|level| match level {
            Level::Warning => Health::Warning,
            Level::Failing => Health::Failing,
        });
        if least.is_some_and(|least| status.health >= least) {
            return Err(Code::Unhealthy.because(format!("the health is \"{}\"", status.health)));
        }
        printed
    }

    fn print(&self, status: &eventbus::Status, terminal: &Terminal) -> Result<()> {
        terminal.line(summary(status))?;
        terminal.line("")?;
        match &status.consumers[..] {
            [] => terminal
                .line("No consumer is registered yet. Each is, when its application starts.")?,
            consumers => terminal.table(&table(consumers))?,
        }
        for consumer in status.consumers.iter().filter(|_| self.consumer.is_some()) {
            terminal.line("")?;
            terminal
                .line(format_args!("Its releases have taken {}.", consumer.takes.join(", ")))?;
        }
        for consumer in &status.consumers {
            if let Some(saga) = &consumer.saga {
                terminal.line(format_args!("{} has {}", consumer.id, instances(saga)))?;
            }
            for phrase in flow(&consumer.flow) {
                terminal.line(format_args!("{} is {phrase}", consumer.id))?;
            }
            for it in &consumer.skipped {
                let (id, records) = (&consumer.id, counted(it.records, "record"));
                terminal.line(format_args!(
                    "{id} has skipped {records} of {}: {}",
                    it.topic, it.reason
                ))?;
            }
        }
        if !status.schedules.is_empty() {
            terminal.line("")?;
            terminal.table(&super::schedules::table(&status.schedules))?;
        }
        for problem in &status.problems {
            let whose = problem.consumer.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
            terminal.line("")?;
            let heading = format_args!("{}: {whose}{}", problem.health, problem.summary);
            terminal.styled(&style_of(problem.health), heading)?;
            terminal.line(format_args!("  {}", problem.advice))?;
            if let Some(command) = next_command(problem, status) {
                terminal.line(format_args!("  eventbus {command}"))?;
            }
        }
        Ok(())
    }
}

pub fn find(status: &eventbus::Status, id: &str) -> Result<ConsumerStatus> {
    let found = status.consumers.iter().find(|consumer| consumer.id == id).cloned();
    found.ok_or_else(|| eventbus::Error::UnknownConsumer(id.to_owned()).into())
}

fn summary(status: &eventbus::Status) -> String {
    let mut facts = vec![counted(status.nodes as u64, "live node")];
    facts.push(match status.events {
        0 => "an empty log".to_owned(),
        events => {
            format!("{} in the log, up to position {}", counted(events, "event"), status.head)
        }
    });
    if let Some(lag) = status.relay_lag {
        facts.push(format!("{} not yet relayed (oldest {})", number(status.unrelayed), span(lag)));
    }
    if status.delayed > 0 {
        facts.push(format!("{} delayed", number(status.delayed)));
    }
    format!("{}: {}", status.engine, facts.join("; "))
}

fn table(consumers: &[ConsumerStatus]) -> Table {
    let mut table = Table::new([
        Text("CONSUMER"),
        Text("ORDERING"),
        Figure("BACKLOG"),
        Figure("OLDEST"),
        Figure("RETRIES"),
        Figure("DEAD"),
        Figure("NODES"),
        Text("STATE"),
    ]);
    for it in consumers {
        table.add_styled(
            style_of(it.health),
            &[
                &it.id,
                &ordering(it),
                &backlog(it),
                &it.oldest_waiting.map_or_else(|| "-".to_owned(), span),
                &number(it.retries),
                &number(it.dead_letters),
                &it.nodes.to_string(),
                &state(it),
            ],
        );
    }
    table
}

fn style_of(health: Health) -> Style {
    match health {
        Health::Healthy => Style::new(),
        Health::Warning => Style::new().yellow(),
        _ => Style::new().red(),
    }
}

/// It is meant to be pasted, so there is none for an ID that a shell would read as more than a word.
fn next_command(problem: &Problem, status: &eventbus::Status) -> Option<String> {
    let is_word = |id: &&str| id.chars().all(|c| c.is_alphanumeric() || "._-:/".contains(c));
    let id = problem.consumer.as_deref().filter(is_word)?;
    match problem.kind {
        ProblemKind::Held => Some(format!("dead-letters list --consumer {id}")),
        ProblemKind::DeadLetters => Some(format!("dead-letters groups --consumer {id}")),
        ProblemKind::Behind => Some(format!("retries {id}")),
        ProblemKind::Paused if find(status, id).is_ok_and(|it| it.paused) => {
            Some(format!("resume {id}"))
        }
        _ => None,
    }
}
