//! The `eventbus` command: an operator's view of a store, on top of [`eventbus::Admin`].

mod arguments;
mod commands;
mod error;
mod inert;
mod json;
mod progress;
mod store;
mod terminal;

// These have no place in the library's API, and both crates need them.
#[path = "../../signal.rs"]
mod signal;
#[path = "../../text.rs"]
mod text;
#[path = "../../dashboard/times.rs"]
mod times;
#[path = "../../dashboard/words.rs"]
mod words;

use std::process::ExitCode;

use clap::Parser as _;

use self::arguments::{Arguments, Command};
use self::error::Result;
use self::terminal::Terminal;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run().await.map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}

async fn run() -> Result<()> {
    arguments::check_for_stray_password(std::env::args_os())?;
    let Arguments { command, store, json, yes } = Arguments::parse();
    let terminal = Terminal { json, yes };
    match command {
        Command::OnStore(command) => {
            let admin = store.connect().await?;
            let done = command.run(&store, &admin, &terminal).await;
            admin.close().await;
            done
        }
        Command::Migrate(migrate) => migrate.run(&store, &terminal).await,
        Command::Completions(completions) => completions.run(&terminal),
    }
}
