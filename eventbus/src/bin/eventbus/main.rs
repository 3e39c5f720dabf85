//! The `eventbus` command: an operator's view of a store, on top of [`eventbus::Admin`].

mod arguments;
mod commands;
mod error;
mod json;
mod store;
mod terminal;
mod text;

use std::process::ExitCode;

use clap::Parser as _;
use eventbus::__private::Console;
use eventbus::__private::cli::times;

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
            let console = Console(store.connect().await?);
            let done = command.run(&console, &terminal).await;
            console.0.close().await;
            done
        }
        Command::Migrate(migrate) => migrate.run(&store, &terminal).await,
        Command::Completions(completions) => completions.run(&terminal),
    }
}
