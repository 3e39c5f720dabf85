//! `eventbus schedules`.

use clap::Subcommand;
use eventbus::{Admin, ScheduleStatus};
use serde_json::json;

use crate::error::Result;
use crate::terminal::Column::Text;
use crate::terminal::{Table, Terminal};
use crate::words::{moment, schedule_state};

#[derive(Subcommand)]
pub enum Schedules {
    /// Show each one's last and next time
    List,
    /// Skip a schedule's times until it is resumed
    Pause { id: String },
    /// Let a paused schedule go on, from its next time
    Resume { id: String },
    /// Have a worker publish a schedule's event now
    Run { id: String },
    /// Forget a schedule that was removed from the code
    Delete { id: String },
}

impl Schedules {
    pub async fn run(self, admin: &Admin, terminal: &Terminal) -> Result<()> {
        match &self {
            Self::List => {}
            Self::Pause { id } => admin.pause_schedule(id).await?,
            Self::Resume { id } => admin.resume_schedule(id).await?,
            Self::Run { id } => admin.run_schedule(id).await?,
            Self::Delete { id } => admin.delete_schedule(id).await?,
        }
        match &admin.schedules().await?[..] {
            all if terminal.json => terminal.json_line(&json!({ "schedules": all })),
            [] => terminal.line("The store has no schedule."),
            all => terminal.table(&table(all)),
        }
    }
}

pub fn table(schedules: &[ScheduleStatus]) -> Table {
    let mut table = Table::new(["SCHEDULE", "WHEN", "LAST", "NEXT", "STATE"].map(Text));
    for it in schedules {
        table.add(&[&it.id, &it.when, &moment(it.last), &moment(it.next), schedule_state(it)]);
    }
    table
}
