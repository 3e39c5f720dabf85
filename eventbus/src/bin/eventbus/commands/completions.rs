//! `eventbus completions`.

use clap::{Args, CommandFactory as _};
use clap_complete::Shell;

use crate::arguments::Arguments;
use crate::error::Result;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Completions {
    /// The shell to write it for
    shell: Shell,
}

impl Completions {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        // Into memory first, since the generator panics if its output is closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "eventbus", &mut script);
        terminal.verbatim(&String::from_utf8_lossy(&script))
    }
}
