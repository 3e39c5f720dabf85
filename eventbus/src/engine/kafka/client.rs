//! What all of a node's Kafka clients share: their settings, their log, and the news of whether
//! the brokers answer.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::settings::{Settings, without_values};
use crate::vocabulary::error::{Error, Result};

pub(super) struct Link {
    pub settings: Settings,
    /// How long one request may take.
    pub timeout: Duration,
    /// What librdkafka last said of a failed connection. Requests themselves only time out.
    cause: Mutex<Option<String>>,
    held_up: Mutex<BTreeSet<String>>,
}

impl Link {
    pub fn new(settings: Settings, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { settings, timeout, cause: Mutex::default(), held_up: Mutex::default() })
    }

    /// An error that names the brokers.
    pub fn failure(&self, what: impl Display) -> Error {
        Error::Storage(self.explain(what).into())
    }

    pub fn explain(&self, what: impl Display) -> String {
        let cause = self.cause.lock().as_ref().map(|it| format!("; last connection error: {it}"));
        format!("Kafka at {}: {what}{}", self.settings.brokers, cause.unwrap_or_default())
    }

    pub fn answered(&self) {
        if self.cause.lock().take().is_some() {
            tracing::info!(brokers = self.settings.brokers, "Kafka answers again");
        }
    }

    /// Logs when an activity begins to fail, and when it works again.
    pub fn report(&self, activity: &str, trouble: Option<&dyn Display>) {
        let mut held_up = self.held_up.lock();
        match trouble {
            Some(error) if held_up.insert(activity.to_owned()) => {
                tracing::warn!(%error, "{activity} is held up, and will go on when it can");
            }
            None if held_up.remove(activity) => tracing::info!("{activity} works again"),
            _ => {}
        }
    }
}

#[derive(Clone)]
pub(super) struct Context(pub Arc<Link>);

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // Failed connections come to `error` too, and each client is given the others' settings.
        let is_noise = ["FAIL", "CONFWARN"].contains(&facility);
        if is_noise || level as i32 > RDKafkaLogLevel::Warning as i32 {
            tracing::debug!(target: "librdkafka", facility, "{message}");
        } else {
            tracing::warn!(target: "librdkafka", facility, "{message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{Authentication, BrokerTransportFailure, Resolve, SSL};
        tracing::debug!(target: "librdkafka", %error, "{reason}");
        if let Some(Authentication | BrokerTransportFailure | Resolve | SSL) =
            error.rdkafka_error_code()
            && self.0.cause.lock().replace(reason.to_owned()).is_none()
        {
            tracing::warn!(brokers = self.0.settings.brokers, reason, "cannot connect to Kafka");
        }
    }
}

impl ConsumerContext for Context {}

pub(super) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    // Left to librdkafka, OpenSSL would free its state at exit, under threads that are still
    // closing clients, and crash the process. Started this way, it frees nothing.
    openssl_sys::init();
    config.create_with_context(context).map_err(|error| {
        Error::setup(format!("librdkafka refuses its settings: {}", without_values(&error)))
    })
}

/// Runs a call that blocks. The thread is not tokio's, whose shutdown would wait for it.
pub(super) async fn off_thread<T: Send + 'static>(
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    spawn(move || drop(answer.send(call())))?;
    answered.await.map_err(|error| Error::Storage(error.into()))
}

/// What the thread logs goes to the caller's subscriber.
pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let work = move || tracing::dispatcher::with_default(&subscriber, work);
    let spawned = std::thread::Builder::new().name("eventbus-kafka".to_owned()).spawn(work);
    spawned.map(|it| it.thread().clone()).map_err(|error| Error::Storage(error.into()))
}

/// Holds a client, and drops it on a thread of its own: closing one blocks, for seconds if Kafka
/// is down.
pub(super) struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Detached<T> {
    pub fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the client")
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        // If no thread can be had, the client is dropped here after all.
        let _ = spawn(move || drop(client));
    }
}
