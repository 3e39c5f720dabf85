//! `eventbus migrate`.

use clap::Args;
use serde_json::json;

use crate::error::Result;
use crate::store::{Database, Store};
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Migrate {
    /// Only print the SQL for an empty database of this kind [default: that of the URL]
    #[arg(long, value_name = "DATABASE")]
    sql: Option<Option<Database>>,
}

impl Migrate {
    pub async fn run(self, store: &Store, terminal: &Terminal) -> Result<()> {
        let Some(database) = self.sql else {
            store.migrate().await?.close().await;
            return terminal.outcome(&json!({ "up_to_date": true }), "The tables are up to date.");
        };
        let sql = store.migration_sql(database.map_or_else(|| store.database(), Ok)?);
        if terminal.json {
            terminal.json_line(&json!({ "sql": sql }))
        } else {
            terminal.verbatim(&sql)
        }
    }
}
