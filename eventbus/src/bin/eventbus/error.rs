//! How a command fails, and the exit code that says so.

use std::io;
use std::process::ExitCode;

use crate::terminal;

pub type Result<T> = std::result::Result<T, Error>;

/// Scripts depend on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Whoever read the output has all that they want.
    ClosedPipe = 0,
    Io = 1,
    Usage = 2,
    NotFound = 3,
    Store = 4,
    Refused = 5,
    Unhealthy = 6,
}

impl Code {
    pub fn because(self, cause: impl Into<String>) -> Error {
        Error { code: self, cause: cause.into(), hint: None }
    }
}

#[derive(Debug)]
pub struct Error {
    code: Code,
    cause: String,
    hint: Option<String>,
}

impl Error {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn report(self) -> ExitCode {
        if self.code != Code::ClosedPipe {
            terminal::note(format_args!("error: {}", self.cause));
            self.hint.inspect(|hint| terminal::note(format_args!("hint: {hint}")));
        }
        ExitCode::from(self.code as u8)
    }
}

impl From<eventbus::Error> for Error {
    fn from(error: eventbus::Error) -> Self {
        use eventbus::Error::*;
        let cause = error.to_string();
        match error {
            Setup { problems, .. } => Code::Usage.because(problems.join("; ")),
            InvalidEvent { .. } => Code::Usage.because(cause),
            // The library's fix is a setting of the application's, which this program does not have.
            LimitExceeded { what, size, limit, .. } => {
                Code::Usage.because(format!("{what} is {size}, over the limit of {limit}"))
            }
            UnknownConsumer(_) => {
                Code::NotFound.because(cause).hint("`eventbus status` lists the consumers")
            }
            UnknownSchedule(_) => {
                Code::NotFound.because(cause).hint("`eventbus schedules list` names them")
            }
            Refused(_) => Code::Refused.because(cause),
            _ => Code::Store.because(cause),
        }
    }
}

/// An error of the standard output. Those of other files say which file it was.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
        let code = if is_closed { Code::ClosedPipe } else { Code::Io };
        code.because(format!("cannot write the output: {error}"))
    }
}
