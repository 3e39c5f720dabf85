//! A bar at a terminal, and elsewhere a line for each tenth of a long job.

use indicatif::{ProgressBar, ProgressStyle};

use crate::error::Error;
use crate::terminal::note;
use crate::words::number;

const LONG: u64 = 1000;

pub struct Progress {
    bar: ProgressBar,
    total: u64,
    /// What has become of those that it has reached.
    verb: &'static str,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len}, {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self { bar: ProgressBar::new(total).with_style(style), total, verb: "done" }
    }

    pub fn searching(total: u64) -> Self {
        Self { verb: "searched", ..Self::new(total) }
    }

    pub fn reach(&mut self, done: u64) {
        let tenth = |done| done * 10 / self.total;
        if self.bar.is_hidden() && self.total > LONG && tenth(done) > tenth(self.bar.position()) {
            note(format_args!("{} of {} {}", number(done), number(self.total), self.verb));
        }
        self.bar.set_position(done);
    }

    pub fn cut_short(&self, error: Error) -> Error {
        match self.bar.position() {
            0 => error,
            done => error.hint(format!("{} were done before that, and stay done", number(done))),
        }
    }
}
