//! The least that each store can do for the same work, with no library in between.

mod channel;
mod kafka;
mod table;

use anyhow::Result;
use bench_harness::{Scenario, Store, run};

#[tokio::main]
async fn main() -> Result<()> {
    match Scenario::from_arguments()?.store {
        Store::Memory => run::<channel::Channel>().await,
        Store::Sqlite => run::<table::SqliteTable>().await,
        Store::Postgres => run::<table::PostgresTable>().await,
        Store::Kafka => run::<kafka::Topic>().await,
    }
}
