//! A server that one test has to itself, and so may crash.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::process::Command;

use super::server_variable;

/// It is stopped and deleted on drop.
#[derive(Debug)]
pub struct Server {
    script: PathBuf,
    folder: TempDir,
    address: String,
}

impl Server {
    /// Creates and starts one with the script of this `kind` in `tests/servers`: `postgres`,
    /// `pgbouncer`, `kafka` or `kafka-cluster`. The `arguments` are those of the script's `create`.
    pub async fn create(kind: &str, arguments: &[&str]) -> Self {
        let script =
            PathBuf::from(server_variable("EVENTBUS_TEST_SERVERS")).join(format!("{kind}.sh"));
        let folder = TempDir::with_prefix_in(kind, server_variable("EVENTBUS_TEST_SCRATCH"));
        let mut server = Self { script, folder: folder.expect("a folder"), address: String::new() };
        server.order("create", arguments).await;
        server.address = server.order("start", &[]).await;
        server
    }

    /// Its URL, or for Kafka its host and port. A restart does not change it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Returns once it accepts connections.
    pub async fn start(&self) {
        self.order("start", &[]).await;
    }

    pub async fn stop(&self) {
        self.order("stop", &[]).await;
    }

    /// Ends it at once, so that the next start has to recover.
    pub async fn crash(&self) {
        self.order("crash", &[]).await;
    }

    /// Runs any command of the script, and returns what it prints.
    pub async fn order(&self, verb: &str, arguments: &[&str]) -> String {
        output_of(self.command(verb).args(arguments)).await
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.script);
        command.arg(verb).arg(self.folder.path());
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // If this fails, `tests/run` still ends whatever runs in its scratch folder.
        let stopped = self.command("stop").into_std().output().is_ok_and(|it| it.status.success());
        self.folder.disable_cleanup(!stopped);
    }
}

/// Runs a program that must succeed, and returns what it prints.
pub async fn output_of(command: &mut Command) -> String {
    let described = format!("{:?}", command.as_std());
    let output = command.output().await;
    let output = output.unwrap_or_else(|error| panic!("{described} cannot start: {error}"));
    assert!(output.status.success(), "{described}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
