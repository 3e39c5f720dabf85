//! Running `eventbus`.

use std::path::PathBuf;
use std::process::Stdio;

use eventbus_tests::support::{Child, within};
use serde_json::Value;
use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;

use crate::stores::Store;

/// Cargo puts it above this test's own folder, for the sake of `eventbus/tests/operations.rs`.
fn path() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join("eventbus");
    assert!(path.exists(), "{path:?} is not built; run `cargo test` with `--workspace`");
    path
}

#[derive(Debug)]
pub struct Ending {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ending {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed(self, code: i32, saying: &str) {
        assert!(self.code == code && self.stderr.contains(saying), "{self:#?}");
        assert_eq!(self.stdout, "");
    }
}

/// The program, with its `DATABASE_URL`.
pub struct Program(pub String);

impl Program {
    pub fn on(store: &Store) -> Self {
        Self(store.url())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(path());
        command.args(arguments).env_clear().env("DATABASE_URL", &self.0).kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ending {
        self.feed(arguments, b"").await
    }

    pub async fn feed(&self, arguments: &[&str], input: &[u8]) -> Ending {
        let mut command = self.command(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _need_not_read = child.stdin.take().unwrap().write_all(input).await;
        let output = within("the command to end", child.wait_with_output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Ending { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub async fn text(&self, arguments: &[&str]) -> String {
        self.run(arguments).await.succeeded()
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[arguments, &["--json"]].concat()).await).unwrap()
    }

    /// At a pseudo-terminal, whose screen is the child's standard output.
    pub fn at_a_terminal(&self, arguments: &str) -> Child {
        let mut command = Command::new("script");
        command.args(["--quiet", "--return", "--command", &format!("\"$PROGRAM\" {arguments}")]);
        command.arg("/dev/null").env("PROGRAM", path()).env("DATABASE_URL", &self.0);
        Child::spawn(command.env("SHELL", "/bin/sh").env("TERM", "xterm"))
    }

    pub async fn consumer(&self, id: &str) -> Value {
        self.json(&["status", id]).await["consumers"][0].take()
    }

    pub async fn references(&self, options: &[&str]) -> Vec<String> {
        let listed = self.json(&[&["dead-letters", "list"], options].concat()).await;
        let letters = listed["dead_letters"].as_array().unwrap().iter();
        letters.map(|letter| letter["reference"].as_str().unwrap().to_owned()).collect()
    }
}

/// The words of the line that begins with `first`.
pub fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|row| row.first() == Some(&first)).unwrap_or_else(|| panic!("no {first} in {table}"))
}
