//! Child processes that never outlive their test.

use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};
use tokio::task::JoinSet;

use super::{Recorder, within};

/// A running program, killed on drop. A program that also exits at the end of its standard input
/// goes even when the test's own process is killed.
#[derive(Debug)]
pub struct Child {
    /// The lines of its standard output.
    pub stdout: Recorder<String>,
    /// The lines of its standard error, which a failing test also prints.
    pub stderr: Recorder<String>,
    process: tokio::process::Child,
    stdin: ChildStdin,
    readers: JoinSet<()>,
}

impl Child {
    /// Starts, for example, `Command::new(env!("CARGO_BIN_EXE_node")).arg(url)`.
    pub fn spawn(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = command.kill_on_drop(true).spawn();
        let mut process = spawned.unwrap_or_else(|error| panic!("{command:?} fails: {error}"));
        let (stdout, stderr) = (Recorder::new(), Recorder::new());
        let (out, err, id) = (stdout.clone(), stderr.clone(), process.id().unwrap_or_default());
        let mut readers = JoinSet::new();
        readers.spawn(each_line(process.stdout.take(), move |line| out.record(line)));
        readers.spawn(each_line(process.stderr.take(), move |line| {
            eprintln!("[{id}] {line}");
            err.record(line);
        }));
        let stdin = process.stdin.take().expect("it is piped");
        Self { stdout, stderr, process, stdin, readers }
    }

    pub fn id(&self) -> u32 {
        self.process.id().expect("the child has not been waited for")
    }

    /// Writes a line to its standard input.
    pub async fn send(&mut self, line: &str) {
        let line = format!("{line}\n");
        self.stdin.write_all(line.as_bytes()).await.expect("the child reads its input");
    }

    /// Sends a signal by its name, such as `TERM`, `STOP` or `CONT`.
    pub async fn signal(&self, name: &str) {
        let mut kill = Command::new("sh");
        kill.args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]);
        assert!(kill.status().await.expect("a shell").success(), "cannot send SIG{name}");
    }

    /// Ends it with SIGKILL, and waits as [`Self::wait`] does.
    pub async fn kill(&mut self) -> ExitStatus {
        if self.is_running() {
            self.process.start_kill().expect("the child can be killed");
        }
        self.wait().await
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().expect("the child's status").is_none()
    }

    /// Waits until it has exited and all of its output is recorded.
    pub async fn wait(&mut self) -> ExitStatus {
        within("the child to exit", async {
            let status = self.process.wait().await.expect("the child's status");
            while self.readers.join_next().await.is_some() {}
            status
        })
        .await
    }
}

async fn each_line(pipe: Option<impl AsyncRead + Unpin>, take: impl Fn(String)) {
    let mut lines = BufReader::new(pipe.expect("it is piped")).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        take(String::from_utf8_lossy(&line).into_owned());
    }
}
