//! The contract gate. Two types cannot share a name in one binary, so a change is a pair of
//! events, `old.….v1` and `new.….v1`, and the first one's lock is renamed for the second.

mod accepting;
mod enums;
mod fields;
mod lock_file;
mod table;
mod values;

use std::fs;
use std::path::PathBuf;

use eventbus::contracts::{Catalogue, Change};
use tempfile::TempDir;

/// A lock file that does not exist yet.
struct Lock {
    path: PathBuf,
    _folder: TempDir,
}

impl Lock {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("events.lock"), _folder: folder }
    }

    fn of(prefix: &str) -> Self {
        let lock = Self::new();
        events(prefix).accept(&lock.path, []).unwrap();
        lock
    }

    /// As if the events that start with `from` had since become those that start with `to`.
    fn renamed(self, from: &str, to: &str) -> Self {
        fs::write(&self.path, self.text().replace(&format!("\"{from}"), &format!("\"{to}")))
            .unwrap();
        self
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    fn changes(&self, prefix: &str) -> Vec<Change> {
        let Err(error) = events(prefix).verify(&self.path) else { return Vec::new() };
        assert!(!error.changes().is_empty(), "{error}");
        error.changes().to_vec()
    }
}

fn events(prefix: &str) -> Catalogue {
    Catalogue::linked().retain(|name| name.starts_with(prefix))
}

/// Derives what the gate needs on each item, and makes the first an event.
macro_rules! event {
    ([$($arguments:tt)*] $event:item $($other:item)*) => {
        #[eventbus::event($($arguments)*)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $event
        $(#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)] $other)*
    };
}
use event;
