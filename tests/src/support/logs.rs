//! One test's logs, kept apart from those of the tests that run beside it.

use std::cell::RefCell;
use std::io;
use std::ops::Deref;
use std::sync::{LazyLock, Once};

use tracing_subscriber::EnvFilter;

use super::Recorder;

thread_local! {
    static OF_THIS_THREAD: RefCell<Option<Logs>> = const { RefCell::new(None) };
}

/// Formatted lines, such as `WARN eventbus::runtime: text field=value`, which a failing test also
/// prints. `RUST_LOG` replaces the default filter, `warn,eventbus=debug`.
#[derive(Clone, Debug, Default)]
pub struct Logs(Recorder<String>);

impl Logs {
    /// Captures what this thread logs from now on, which under a plain `#[tokio::test]` is all.
    pub fn capture() -> Self {
        let logs = Self::default();
        logs.capture_this_thread();
        logs
    }

    /// What the threads that no test captures have logged, such as those that read Kafka. All
    /// tests share it.
    pub fn of_other_threads() -> &'static Self {
        static OTHERS: LazyLock<Logs> = LazyLock::new(Logs::default);
        Self::subscribe();
        &OTHERS
    }

    /// A runtime with two workers, whose logs are captured too.
    pub fn runtime(&self) -> tokio::runtime::Runtime {
        let logs = self.clone();
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .on_thread_start(move || logs.capture_this_thread())
            .enable_all()
            .build()
            .expect("a runtime")
    }

    fn capture_this_thread(&self) {
        Self::subscribe();
        OF_THIS_THREAD.set(Some(self.clone()));
    }

    fn subscribe() {
        // One global subscriber, because `tracing` caches for all threads whether a line is wanted.
        static SUBSCRIBER: Once = Once::new();
        SUBSCRIBER.call_once(|| {
            let filter = EnvFilter::try_from_default_env();
            tracing_subscriber::fmt()
                .with_env_filter(filter.unwrap_or_else(|_| "warn,eventbus=debug".into()))
                .with_ansi(false)
                .with_writer(|| LineWriter)
                .init();
        });
    }
}

impl Deref for Logs {
    type Target = Recorder<String>;

    fn deref(&self) -> &Recorder<String> {
        &self.0
    }
}

/// The subscriber hands it each line in one call.
struct LineWriter;

impl io::Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line).trim_end().to_owned();
        if let Ok(Some(logs)) = OF_THIS_THREAD.try_with(|logs| logs.borrow().clone()) {
            eprintln!("{text}");
            logs.record(text);
        } else {
            Logs::of_other_threads().record(text);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
