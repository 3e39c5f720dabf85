//! `eventbus sagas`.

use std::time::SystemTime;

use clap::{Args, Subcommand, ValueEnum};
use eventbus::{Admin, SagaFilter, SagaInstance, SagaPhase};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::{Code, Result};
use crate::terminal::Column::Text;
use crate::terminal::{Table, Terminal, note};
use crate::words::counted;
use crate::{inert, times};

#[derive(Subcommand)]
pub enum Sagas {
    /// List a saga's instances, oldest first
    List(List),
    /// Show one instance, with its state, timers and history
    Show(One),
    /// End an open instance and cancel its timers, with no step run
    End(One),
}

#[derive(Args)]
pub struct List {
    /// The saga's ID
    saga: String,
    /// Only those in this phase [default: open, or any with --ignored]
    #[arg(long)]
    phase: Option<Phase>,
    /// Only those of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only those that started before this time, such as 2026-03-01T09:30Z or 90m
    #[arg(long, value_name = "TIME", value_parser = times::parse)]
    older_than: Option<SystemTime>,
    /// Only those whose state's JSON contains this text, such as '"paid":false'
    #[arg(long, value_name = "TEXT")]
    state: Option<String>,
    /// Only those that have ignored an event
    #[arg(long)]
    ignored: bool,
    /// List at most this many
    #[arg(long, short = 'n', default_value_t = 50, value_name = "N")]
    limit: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Phase {
    Waiting,
    Open,
    Completed,
    Ended,
    Any,
}

#[derive(Args)]
pub struct One {
    /// The saga's ID
    saga: String,
    /// The instance's key
    key: String,
    /// Its tenant, if several have this key
    #[arg(long)]
    tenant: Option<String>,
}

impl Sagas {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        match self {
            Self::List(list) => list.run(admin, terminal).await,
            Self::Show(one) => show(&one.find(admin).await?, terminal),
            Self::End(one) => one.end(admin, terminal).await,
        }
    }
}

impl List {
    async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let phase = match self.phase.unwrap_or(if self.ignored { Phase::Any } else { Phase::Open })
        {
            Phase::Waiting => Some(SagaPhase::Waiting),
            Phase::Open => Some(SagaPhase::Open),
            Phase::Completed => Some(SagaPhase::Completed),
            Phase::Ended => Some(SagaPhase::Ended),
            Phase::Any => None,
        };
        let filter = phase.into_iter().fold(SagaFilter::all(), SagaFilter::phase);
        let filter = self.tenant.into_iter().fold(filter, SagaFilter::tenant);
        let filter = self.older_than.into_iter().fold(filter, SagaFilter::started_before);
        let filter = self.state.into_iter().fold(filter, SagaFilter::containing);
        let (filter, limit) =
            (if self.ignored { filter.has_ignored() } else { filter }, self.limit as usize);
        let mut found =
            admin.saga_instances(&self.saga, &filter, 0, limit.saturating_add(1)).await?;
        let more = found.len() > limit;
        found.truncate(limit);
        if terminal.json {
            return terminal
                .json_line(&Listing { instances: found.iter().map(Shown::new).collect(), more });
        }
        if found.is_empty() && !more {
            return terminal.line("No instances found.");
        }
        let mut table =
            Table::new(["KEY", "TENANT", "PHASE", "STARTED", "NEXT TIMER", "STATE"].map(Text));
        for it in &found {
            let timer = it.timers.iter().min_by_key(|timer| timer.due_at);
            table.add(&[
                &it.key,
                it.tenant.as_deref().unwrap_or("-"),
                &it.phase.to_string(),
                &times::brief(it.started_at),
                &timer.map_or("-".to_owned(), |it| {
                    format!("{} {}", it.name, times::brief(it.due_at))
                }),
                it.json.as_deref().unwrap_or("-"),
            ]);
        }
        terminal.table(&table)?;
        if more {
            note("There are more; raise --limit to see them.");
        }
        Ok(())
    }
}

impl One {
    async fn find(&self, admin: &Admin) -> Result<SagaInstance> {
        let Self { saga, key, tenant } = self;
        admin.saga_instance(saga, key, tenant.as_deref()).await?.ok_or_else(|| {
            let cause = format!("{saga} has no instance with the key {key:?}");
            Code::NotFound.because(cause).hint("`eventbus sagas list` shows those that it has")
        })
    }

    async fn end(&self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        let (saga, SagaInstance { key, tenant, phase, timers, .. }) =
            (&self.saga, self.find(admin).await?);
        let not_open =
            || Code::Refused.because(format!("the instance {key:?} of {saga} is not open"));
        if phase != SagaPhase::Open {
            return Err(not_open());
        }
        let whose = tenant.as_ref().map(|it| format!(" for the tenant {it:?}")).unwrap_or_default();
        let timers = counted(timers.len() as u64, "timer");
        terminal.confirm(format_args!(
            "This ends the instance {key:?} of {saga}{whose} for good, and cancels {timers}. No step runs, so nothing is compensated."
        ))?;
        if !admin.end_saga_instance(saga, &key, tenant.as_deref()).await? {
            return Err(not_open());
        }
        let outcome = json!({ "saga": saga, "key": key, "tenant": tenant, "ended": true });
        terminal.outcome(&outcome, format!("Ended the instance {key:?} of {saga}{whose}."))
    }
}

fn show(it: &SagaInstance, terminal: &Terminal) -> Result<()> {
    if terminal.json {
        return terminal.json_line(&Shown::new(it));
    }
    let timers =
        it.timers.iter().map(|it| ("Timer", format!("{} at {}", it.name, times::brief(it.due_at))));
    let facts = [
        ("Key", it.key.clone()),
        ("Tenant", it.tenant.clone().unwrap_or_else(|| "-".to_owned())),
        ("Phase", it.phase.to_string()),
        ("Started", times::brief(it.started_at)),
        ("Correlation", it.correlation_id.clone()),
        ("Ignored", counted(it.ignored, "event")),
        ("State", it.json.as_deref().map_or("-".to_owned(), inert::payload)),
    ];
    for (name, value) in facts.into_iter().chain(timers) {
        terminal.line(format_args!("{name:<13}{value}"))?;
    }
    terminal.line("")?;
    let mut table = Table::new(["AT", "EFFECT", "CAUSE", "EVENT ID"].map(Text));
    for step in &it.history {
        table.add(&[&times::brief(step.at), &step.effect.to_string(), &step.cause, &step.event_id]);
    }
    terminal.table(&table)
}

#[derive(Serialize)]
struct Listing<'a> {
    instances: Vec<Shown<'a>>,
    more: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    facts: Value,
    /// The stored text itself, so that no number is rounded.
    state: Option<&'a RawValue>,
}

impl<'a> Shown<'a> {
    fn new(it: &'a SagaInstance) -> Self {
        let timers = it
            .timers
            .iter()
            .map(|it| json!({ "name": it.name, "due_at": times::exact(it.due_at) }));
        let history = it.history.iter().map(|it| {
            json!({ "at": times::exact(it.at), "effect": it.effect, "cause": it.cause, "event_id": it.event_id })
        });
        let facts = json!({
            "key": it.key, "tenant": it.tenant, "phase": it.phase, "correlation_id": it.correlation_id,
            "started_at": times::exact(it.started_at), "updated_at": times::exact(it.updated_at),
            "ignored": it.ignored, "timers": Vec::from_iter(timers), "history": Vec::from_iter(history),
        });
        Self { facts, state: it.json.as_deref().and_then(crate::json::parsed) }
    }
}
